"""The built-in penalties that a CVXPY expression states, if it states nothing else.

Proofs rely on this package. Its rules match the exact types of atoms, and multiply constants
exactly. A bound is exact. A weight has at most two roundings, which the verifier's
TERM_WEIGHT_ERROR covers together with the two for the term's factor and for lam.
"""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

import cvxpy as cp
import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.penalties.analysed import AnalysedPenalty
from cvxfqi.penalties.base import Term
from cvxfqi.penalties.box import Box, NonNegative
from cvxfqi.penalties.fused import FusedLasso
from cvxfqi.penalties.group_norm import GroupNorm
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.protocols import Shape
from cvxfqi.penalties.recognition.entries import (
    Factors,
    NotRecognisedError,
    evaluate_constant,
    get_common_value,
    parse_entries,
    require,
)
from cvxfqi.penalties.recognition.summands import Kind, Summand, generate_summands
from cvxfqi.penalties.ridge import Ridge
from cvxfqi.penalties.row_max import RowMaxNorm
from cvxfqi.penalties.sorted_l1 import SortedL1Norm
from cvxfqi.penalties.trace_norm import TraceNorm

MAX_TERM_COUNT = 4  # solvers of built-in penalties are slow on longer sums

type BuiltinTerm = Term[AnalysedPenalty]


def recognise_terms(
    cost: cp.Expression, constraints: Sequence[cp.Constraint], W: cp.Variable
) -> tuple[BuiltinTerm, ...] | None:
    """Built-in terms with the same feasible set, and with the same cost on it; or None."""
    try:
        lower, upper = _parse_bounds(constraints, W)
        summands = []
        for summand in generate_summands(cost, Factors(Fraction(1), np.ones(())), W):
            if summand.kind == "linear":  # c v = c |v| if c >= 0 and v >= 0
                require(summand.weights.min() >= 0 and lower.flat[summand.indices].min() >= 0)
                summand = summand._replace(kind="abs")
            summands.append(summand)
        layers = list(_generate_disjoint_layers(summands, W.size))
        terms = [_build_term(layer, W.shape) for layer in layers]
    except NotRecognisedError:
        return None
    return (*terms, Term(1.0, _build_box(lower, upper))) if constraints else tuple(terms) or None


def _generate_disjoint_layers(summands: list[Summand], size: int) -> Iterator[list[Summand]]:
    """Lists of summands of one kind, within each of which no entry of W occurs twice."""
    layers: list[tuple[Kind, Array, list[Summand]]] = []
    for summand in (each for each in summands if each.weights.any()):
        kind, indices = summand.kind, summand.indices.ravel()
        require(np.bincount(indices).max() == 1)
        layer = next(
            (each for each in layers if each[0] == kind and not each[1][indices].any()), None
        )
        if layer is None:
            require(len(layers) < MAX_TERM_COUNT)
            layers.append(layer := (kind, np.zeros(size, bool), []))
        layer[1][indices] = True
        layer[2].append(summand)
    return (members for _, _, members in layers)


def _collapse_rows(layer: list[Summand], values: list[Array], shape: Shape, fill: float) -> Array:
    """The value of each row of W, given one per summand's entry or group that holds whole rows."""
    matrix = np.full(math.prod(shape), fill)
    for summand, each in zip(layer, values, strict=True):
        matrix[summand.indices.T] = each
    matrix = matrix.reshape(shape)
    require((matrix == matrix[:, :1]).all())
    return matrix[:, 0].copy()


def _build_term(layer: list[Summand], shape: Shape) -> BuiltinTerm:
    kind, (d, task_count) = layer[0].kind, shape
    if kind == "sorted":
        weights = layer[0].weights[0]
        require(len(layer) == task_count and len(weights) == d)
        for summand in layer:
            get_common_value(summand.indices % task_count)
            require(np.array_equal(summand.weights[0], weights))
        return Term(1.0, SortedL1Norm(weights))
    weights = _collapse_rows(layer, [summand.weights for summand in layer], shape, 0.0)
    if kind == "square":
        return Term(get_common_value(weights), Ridge())
    if kind == "difference":
        return Term(get_common_value(weights[:-1]), FusedLasso())
    if kind == "abs":
        factor, row_weights = _factor_out(weights)
        return Term(factor, L1Norm(row_weights))
    ends = np.cumsum([len(summand.indices) for summand in layer])
    numbers = [
        np.arange(end - len(each.indices), end) for each, end in zip(layer, ends, strict=True)
    ]
    labels = _collapse_rows(layer, numbers, shape, -1)
    if any(summand.indices.shape[1] != task_count for summand in layer):
        require(kind == "l2")
        _, first_rows, labels = np.unique(labels, return_index=True, return_inverse=True)
        factor, group_weights = _factor_out(weights[first_rows])
        return Term(factor, GroupNorm(labels, group_weights))
    factor, row_weights = _factor_out(weights)
    if kind == "nuclear":  # permuting the columns differently in each row changes the norm
        require(len(layer) == 1 and (layer[0].indices % task_count == np.arange(task_count)).all())
        return Term(factor, TraceNorm(row_weights))
    return Term(factor, GroupNorm(None, row_weights) if kind == "l2" else RowMaxNorm(row_weights))


def _factor_out(weights: Array) -> tuple[float, Array | None]:
    """A term's factor and its weights; solvers are faster without weights."""
    return (float(weights[0]), None) if weights.min() == weights.max() else (1.0, weights)


def _parse_bounds(constraints: Sequence[cp.Constraint], W: cp.Variable) -> tuple[Array, Array]:
    """The lower and the upper bound on each entry of W."""
    lower, upper = np.full(W.size, -np.inf), np.full(W.size, np.inf)
    for constraint in constraints:
        require(type(constraint) in (cp.constraints.Inequality, cp.constraints.Equality))
        is_reversed = constraint.args[0].is_constant()
        operand, constant = constraint.args[::-1] if is_reversed else constraint.args
        require(operand.shape == constraint.shape)
        limits = np.broadcast_to(evaluate_constant(constant), operand.shape)
        # The constraint is sign * operand <= limit for each of these.
        sides = [(-1, -limits) if is_reversed else (1, limits)]
        if type(constraint) is cp.constraints.Equality:
            sides = [(1, limits), (-1, -limits)]
        elif type(operand) is cp.abs and not is_reversed:
            operand, sides = operand.args[0], [(1, limits), (-1, limits)]
        indices, factors = parse_entries(operand, W)
        require(abs(factors.scalar) == 1 and (np.abs(factors.array) == 1).all())
        for sign, values in sides:
            is_upper = sign * factors.round_to_floats() > 0
            np.minimum.at(upper, indices[is_upper], values[is_upper])
            np.maximum.at(lower, indices[~is_upper], -values[~is_upper])
    require(((lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all())
    return lower.reshape(W.shape) + 0.0, upper.reshape(W.shape) + 0.0


def _build_box(lower: Array, upper: Array) -> Box:
    sides = np.array([lower, upper])
    for axis in (2, 1):
        first = sides.take([0], axis)
        sides = first if (sides == first).all() else sides
    return NonNegative() if sides.ravel().tolist() == [0, np.inf] else Box(*sides)
