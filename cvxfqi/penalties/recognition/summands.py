"""A CVXPY cost as a sum of known atoms, each of weighted entries of W."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Literal, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.power import Power, PowerApprox
from cvxpy.atoms.pnorm import PnormApprox

from cvxfqi.arrays import Array
from cvxfqi.penalties.recognition.entries import (
    STACKING_ATOMS,
    Entries,
    Factors,
    evaluate_constant,
    get_common_value,
    parse_entries,
    parse_sum,
    require,
    split_product,
)

type Kind = Literal["linear", "abs", "square", "difference", "l2", "max", "sorted", "nuclear"]


class Summand(NamedTuple):
    """The sum over k of a function of v = W.flat[indices[k]] and c = weights[k].

    linear, abs, square   c v, c |v| and c v^2
    difference            c |v - (the entry of W below v)|
    l2, max               c ||v||_2 and c ||v||_inf, for a vector v
    sorted                sum_j c_j (the j-th largest of |v|), for vectors v and c

    For "nuclear" it is the trace norm of the matrix with the rows c v.
    """

    kind: Kind
    indices: Array
    weights: Array


def generate_summands(node: cp.Expression, outer: Factors, W: cp.Variable) -> Iterator[Summand]:
    """The summands of sum(outer * node), where `outer` has the node's shape."""
    node_type, arguments = type(node), node.args
    require(node.size)
    if node_type is cp.Constant:
        require(not evaluate_constant(node).any())
    elif node_type is AddExpression:
        for argument in arguments:
            require(argument.shape == node.shape)
            yield from generate_summands(argument, outer, W)
    elif node_type in (NegExpression, cp.multiply, DivExpression):
        yield from generate_summands(*split_product(node, outer), W)
    elif node_type is MulExpression and arguments[0].ndim == arguments[1].ndim == 1:
        operand, constant = arguments[::-1] if arguments[0].is_constant() else arguments
        factors = _fill(outer, operand).multiply(evaluate_constant(constant))
        yield from generate_summands(operand, factors, W)
    elif _is_sum_of_entries(node):
        yield from generate_summands(arguments[0], _expand(outer, node), W)
    elif node_type in (cp.reshape, cp.transpose, *STACKING_ATOMS):
        for argument in arguments:
            yield from generate_summands(argument, _fill(outer, argument), W)
    elif node.is_affine():
        indices, inner = parse_entries(node, W)
        weights = outer.multiply(inner.array).scale(inner.scalar).round_to_floats()
        yield Summand("linear", indices.ravel(), weights.ravel())
    else:
        require(outer.scalar >= 0 and outer.array.min() >= 0)
        yield _parse_atom(node, outer, W)


def _is_sum_of_entries(node: cp.Expression) -> bool:
    if type(node) is cp.norm1:
        return node.args[0].is_nonneg()
    return type(node) is Sum or (type(node) is cp.max and node.args[0].size == node.size)


def _fill(outer: Factors, operand: cp.Expression) -> Factors:
    """Equal factors, in the operand's shape."""
    return Factors(outer.scalar, np.full(operand.shape, get_common_value(outer.array)))


def _expand(outer: Factors, node: cp.Expression) -> Factors:
    """The factors of a reduction along an axis, for each entry of its argument."""
    array = outer.array
    if node.axis is not None and not node.keepdims:
        array = np.expand_dims(array, node.axis)
    return Factors(outer.scalar, np.broadcast_to(array, node.args[0].shape))


def _parse_atom(node: cp.Expression, outer: Factors, W: cp.Variable) -> Summand:
    node_type, argument = type(node), node.args[0]
    if node_type is cp.abs:
        return _parse_absolute_values(argument, outer, W)
    if node_type is cp.norm1:
        return _parse_absolute_values(argument, _expand(outer, node), W)
    if node_type is cp.quad_over_lin:
        divisor = get_common_value(evaluate_constant(node.args[1]))
        require(0 < divisor < np.inf)
        return _parse_squares(argument, _expand(outer, node).scale(1 / Fraction(divisor)), W)
    if node_type in (Power, PowerApprox):
        require(node.p.value == 2)
        if _is_euclidean_norm(argument):
            return _parse_squares(argument.args[0], _expand(outer, argument), W)
        return _parse_squares(argument, outer, W)
    if _is_euclidean_norm(node):
        return _parse_groups("l2", node, outer, W)
    if node_type is cp.norm_inf or (node_type is cp.max and type(argument) is cp.abs):
        return _parse_groups("max", node, outer, W)
    if node_type is cp.normNuc:
        entries = parse_entries(argument, W)
        indices, weights = entries.indices, _compute_weights(_fill(outer, argument), entries)
        signed = entries.factors.array  # a sign that varies within a row changes the norm
        if np.ptp(indices // W.shape[1], axis=-1).any():  # its rows are not rows of W
            indices, weights, signed = indices.T, weights.T, signed.T
        require(indices.ndim == 2 and (signed == signed[:, :1]).all())
        return Summand("nuclear", indices, weights[:, 0])
    require(node_type in (cp.dotsort, cp.sum_largest) and type(argument) is cp.abs)
    return _parse_sorted_sum(node, outer, W)


def _is_euclidean_norm(node: cp.Expression) -> bool:
    return type(node) in (cp.Pnorm, PnormApprox) and node.p == 2 == node.original_p


def _parse_magnitudes(node: cp.Expression, W: cp.Variable) -> Entries:
    """The argument of an atom that depends only on the magnitude of each entry."""
    return parse_entries(node.args[0] if type(node) is cp.abs else node, W)


def _compute_weights(outer: Factors, entries: Entries) -> Array:
    factors = outer.multiply(entries.factors.array).scale(entries.factors.scalar)
    return np.abs(factors.round_to_floats())


def _parse_absolute_values(argument: cp.Expression, outer: Factors, W: cp.Variable) -> Summand:
    first, *others = parse_sum(argument, W)
    weights = _compute_weights(outer, first).ravel()
    if not others:
        return Summand("abs", first.indices.ravel(), weights)
    second = others[0]
    require(len(others) == 1 and (np.abs(first.indices - second.indices) == W.shape[1]).all())
    require(first.factors.scalar and abs(first.factors.scalar) == abs(second.factors.scalar))
    sign = int(second.factors.scalar / first.factors.scalar)
    require(np.array_equal(first.factors.array, -sign * second.factors.array))
    return Summand("difference", np.minimum(first.indices, second.indices).ravel(), weights)


def _parse_squares(argument: cp.Expression, outer: Factors, W: cp.Variable) -> Summand:
    indices, inner = _parse_magnitudes(argument, W)
    factors = outer.multiply(inner.array).multiply(inner.array).scale(inner.scalar**2)
    return Summand("square", indices.ravel(), factors.round_to_floats().ravel())


def _parse_groups(kind: Kind, node: cp.Expression, outer: Factors, W: cp.Variable) -> Summand:
    require(not isinstance(node.axis, tuple))
    entries = _parse_magnitudes(node.args[0], W)
    weights = _compute_weights(_expand(outer, node), entries)
    indices, weights, magnitudes = (
        (each if node.axis is None else np.moveaxis(each, node.axis, -1)).reshape(node.size, -1)
        for each in (entries.indices, weights, np.abs(entries.factors.array))
    )
    require((magnitudes == magnitudes[:, :1]).all())
    if indices.shape[1] == 1:
        return Summand("abs", indices[:, 0], weights[:, 0])
    return Summand(kind, indices, weights[:, 0])


def _parse_sorted_sum(node: cp.Expression, outer: Factors, W: cp.Variable) -> Summand:
    indices, inner = _parse_magnitudes(node.args[0], W)
    if type(node) is cp.dotsort:
        given = np.sort(evaluate_constant(node.args[1]), axis=None)[::-1]
        require(given[-1] >= 0)
    else:
        require(node.axis is None and node.k == int(node.k))
        given = np.ones(min(int(node.k), indices.size))
    scalar = outer.scalar * Fraction(get_common_value(outer.array))
    scalar *= abs(inner.scalar) * Fraction(get_common_value(np.abs(inner.array)))
    padded = np.r_[given, np.zeros(indices.size - len(given))]
    weights = Factors(scalar, np.ones(indices.size)).multiply(padded).round_to_floats()
    return Summand("sorted", indices.reshape(1, -1), weights[None])
