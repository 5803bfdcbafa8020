"""Linear expressions whose entries are multiples of single entries of W, without any rounding."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack

from cvxfqi.arrays import Array
from cvxfqi.conic.expression_trees import to_dense

# Each entry of the result is one entry of an argument.
REARRANGING_ATOMS = (index, special_index, cp.reshape, cp.transpose, Promote, cp.broadcast_to)
STACKING_ATOMS = (Hstack, Vstack)
# Products of a few numbers within these limits neither underflow nor overflow.
MIN_MAGNITUDE, MAX_MAGNITUDE = 2.0**-200, 2.0**200


class NotRecognisedError(Exception):
    """No rule applies to the expression."""


def require(condition: object) -> None:
    """Raise NotRecognisedError unless the condition holds."""
    if not condition:
        raise NotRecognisedError


def require_moderate(values: Array) -> Array:
    """The values, if each is 0 or has a magnitude within the limits."""
    sizes = np.abs(values)
    require(((sizes == 0) | ((sizes > MIN_MAGNITUDE) & (sizes < MAX_MAGNITUDE))).all())
    return values


def get_common_value(values: Array) -> float:
    """The value that all entries have."""
    require(values.size and values.min() == values.max())
    return float(values.flat[0])


@dataclass(frozen=True)
class Factors:
    """The exact product scalar * array."""

    scalar: Fraction
    array: Array

    def scale(self, factor: Fraction | int) -> Factors:
        """The product with a number."""
        return Factors(self.scalar * factor, self.array)

    def multiply(self, values: Array) -> Factors:
        """The product with an array, entry by entry, if it needs no rounding."""
        if require_moderate(values).min() == values.max():
            return self.scale(Fraction(values.flat[0]))
        is_exact = _is_power_of_two(values) | _is_power_of_two(self.array)
        require(is_exact.all())
        return Factors(self.scalar, require_moderate(self.array * values))

    def round_to_floats(self) -> Array:
        """The product, with at most two roundings."""
        require(not self.scalar or MIN_MAGNITUDE < abs(self.scalar) < MAX_MAGNITUDE)
        return float(self.scalar) * self.array


def _is_power_of_two(values: Array) -> Array:
    """Where the magnitude is a power of 2, or is 0."""
    return np.abs(np.frexp(values)[0]) <= 0.5


class Entries(NamedTuple):
    """The array factors * W.flat[indices]."""

    indices: Array
    factors: Factors


def evaluate_constant(node: cp.Expression) -> Array:
    """The value of a constant that is only rearranged, negated or broadcast, and so is exact."""
    if type(node) is cp.Constant:
        value = to_dense(node.value)
        require(value.dtype.kind in "fb" and value.size and not np.isnan(value).any())
        return value.astype(float).reshape(node.shape)
    if type(node) is MulExpression:  # CVXPY broadcasts by an outer product with ones
        left, right = map(evaluate_constant, node.args)
        require(left.ndim == right.ndim == 2 and len(right) == 1)
        require((left == 1).all() or (right == 1).all())
        return left * right
    require(type(node) in (*REARRANGING_ATOMS, NegExpression))
    return np.reshape(node.numeric([evaluate_constant(node.args[0])]), node.shape)


def split_product(node: cp.Expression, factors: Factors) -> tuple[cp.Expression, Factors]:
    """For a negation, or a product or quotient with a constant: the operand and its factors."""
    if type(node) is NegExpression:
        return node.args[0], factors.scale(-1)
    operand, constant = node.args
    if type(node) is DivExpression:
        divisor = get_common_value(require_moderate(evaluate_constant(constant)))
        require(divisor and operand.shape == node.shape)
        return operand, factors.scale(1 / Fraction(divisor))
    if operand.is_constant():
        operand, constant = constant, operand
    require(operand.shape == node.shape)
    return operand, factors.multiply(np.broadcast_to(evaluate_constant(constant), node.shape))


def parse_entries(node: cp.Expression, W: cp.Variable) -> Entries:
    """The expression as multiples of single entries of W."""
    summands = parse_sum(node, W)
    require(len(summands) == 1)
    return summands[0]


def parse_sum(node: cp.Expression, W: cp.Variable) -> list[Entries]:
    """The expression as a sum of Entries, each of its shape."""
    node_type = type(node)
    require(node.size)
    if node is W:
        return [Entries(np.arange(W.size).reshape(W.shape), Factors(Fraction(1), np.ones(W.shape)))]
    if node_type is AddExpression:
        require(all(argument.shape == node.shape for argument in node.args))
        return [summand for argument in node.args for summand in parse_sum(argument, W)]
    if node_type in REARRANGING_ATOMS:
        return [_rearrange(node, [summand]) for summand in parse_sum(node.args[0], W)]
    if node_type in STACKING_ATOMS:
        return [_rearrange(node, [parse_entries(argument, W) for argument in node.args])]
    if node_type is MulExpression:
        return _parse_matrix_product(node, W)
    require(node_type in (NegExpression, cp.multiply, DivExpression))
    operand, outer = split_product(node, Factors(Fraction(1), np.ones(node.shape)))
    return [
        Entries(indices, inner.multiply(outer.array).scale(outer.scalar))
        for indices, inner in parse_sum(operand, W)
    ]


def _rearrange(node: cp.Expression, arguments: list[Entries]) -> Entries:
    scalar = arguments[0].factors.scalar
    require(all(each.factors.scalar == scalar for each in arguments))
    indices = np.reshape(node.numeric([each.indices for each in arguments]), node.shape)
    array = np.reshape(node.numeric([each.factors.array for each in arguments]), node.shape)
    return Entries(indices.astype(np.intp), Factors(scalar, array))


def _parse_matrix_product(node: MulExpression, W: cp.Variable) -> list[Entries]:
    """A constant matrix with one or two entries in each row, times Entries."""
    constant, operand = node.args
    require(type(constant) is cp.Constant and constant.ndim == 2 and operand.ndim in (1, 2))
    require(constant.value.dtype.kind == "f")
    matrix = sp.csr_array(constant.value)
    counts = np.diff(matrix.indptr)
    count = counts.max()
    require(count in (1, 2) and ((counts == count) | (counts == 0)).all())
    indices, factors = parse_entries(operand, W)
    summands = []
    for offset in range(count):
        stored = np.minimum(matrix.indptr[:-1] + offset, matrix.nnz - 1)
        rows, values = matrix.indices[stored], np.where(counts > 0, matrix.data[stored], 0.0)
        selected = Factors(factors.scalar, factors.array[rows])
        values = np.broadcast_to(values, selected.array.T.shape).T
        summands.append(Entries(indices[rows], selected.multiply(values)))
    require(summands[0].indices.shape == node.shape)
    return summands
