"""The closed list of constraints: penalties that are 0 on a convex set and infinite outside it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cvxfqi.proof.norms import Coefficients, Minorant, Term
from cvxfqi.proof.rounding import (
    TINY,
    Array,
    Indices,
    Interval,
    Matrix,
    bound_norm,
    bound_sum_error,
    gamma,
    multiply_accurately,
    sum_columns,
)
from cvxfqi.proof.samples import Precision

# A row whose bound is below this fraction of |phi| . |w| + |c| is an equality, which float64
# coefficients cannot meet exactly. It has to hold to the same fraction: 14 digits.
EQUALITY_TOLERANCE = gamma(128)
# Coefficients count toward that size up to this multiple of what the data can call for. Without
# a limit, huge coefficients that cancel would turn every row into an equality that holds.
MAX_CANCELLATION = 1e4


def bound_signed_sum(values: Array, operation_count: int) -> Array:
    """Bound the column sums from below, for values that each took `operation_count` roundings."""
    error = gamma(operation_count + 1) + bound_sum_error(len(values))
    return sum_columns(values - error * np.abs(values)) - TINY


@dataclass(frozen=True)
class Box(Term):
    """lower <= W <= upper, where either side may be infinite."""

    lower: Array
    upper: Array

    def bound_violation(self, point: Coefficients) -> Array:
        """Bound each task's largest excess, relative to the side that it passes."""
        inside = np.clip(point.W, self.lower, self.upper)
        excess = np.abs(point.W - inside)
        excess = np.divide(excess, np.abs(inside), out=excess, where=excess != 0).max(axis=0)
        return excess * (1 + gamma(3))

    def bound_minorant(self, slope: Interval, point: Coefficients) -> Minorant:
        """The value is the least <G, W - V> over the box: concave in G, so least at an end."""
        ends = np.array([slope.center - slope.radius, slope.center + slope.radius])
        corners = np.where(ends > 0, self.upper, self.lower)
        values = np.where(ends == 0, 0.0, ends * (point.W - corners)).min(axis=0)
        return Minorant(1.0, bound_signed_sum(values, 3))


class RowMultipliers(NamedTuple):
    """One task's mu on some rows of a functional bound; positive at an upper limit."""

    rows: Indices
    values: Array


@dataclass(frozen=True)
class FunctionalBound(Term):
    """|F w + c| <= bound for each column w. Its slopes are F'mu, for any multipliers mu:

        0 >= mu . (F v + c) - bound ||mu||_1 = [mu . (F w + c) - bound ||mu||_1] + <F'mu, v - w>

    for every feasible v. `row_norm` is at least the norm of each row of F. `natural_sizes` (d, T)
    says how large a coefficient the data can call for; only equalities use it.
    """

    matrix: Matrix
    offset: Array
    bound: float
    row_norm: float
    natural_sizes: Array | float = 0.0

    def get_rows(self, rows: Indices) -> Array:
        """Return F[rows] as a dense matrix."""
        block = self.matrix[rows]
        return block if isinstance(block, np.ndarray) else block.toarray()

    def bound_violation(self, point: Coefficients) -> Array:
        """Bound each task's largest excess over the bound, relative to the bound."""
        values = np.abs(self.matrix @ point.W + self.offset[:, None])
        sizes = self.row_norm * np.array([bound_norm(w) for w in point.W.T])
        errors = gamma(len(point.W)) * sizes + gamma(2) * values.max(axis=0) + TINY
        excess = values.max(axis=0) - self.bound + errors
        if point.precision > Precision.COARSE:
            natural_sizes = np.broadcast_to(self.natural_sizes, point.W.shape)
            for t, w in enumerate(point.W.T):
                rows = np.flatnonzero(~(values[:, t] + errors[t] <= self.bound))
                excess[t] = self._bound_excess(rows, w, natural_sizes[:, t])
        excess = np.maximum(excess, 0) * (1 + gamma(4))
        return np.divide(excess, self.bound, out=excess, where=excess != 0)

    def _bound_excess(self, rows: Indices, w: Array, natural_sizes: Array) -> float:
        F, c = self.get_rows(rows), self.offset[rows]
        values, errors = multiply_accurately(F, w, c)
        largest = MAX_CANCELLATION * (np.abs(F) @ natural_sizes + np.abs(c) + self.bound)
        sizes = np.minimum(np.abs(F) @ np.abs(w), largest) + np.abs(c)
        limits = np.maximum(self.bound, EQUALITY_TOLERANCE * sizes + 2 * TINY)
        return float((np.abs(values) - limits + errors).max(initial=0))

    def enclose_slope(self, multipliers: list[RowMultipliers], precision: Precision) -> Interval:
        """Enclose F'mu for each task."""
        columns = [
            _enclose_product(self.get_rows(rows).T, mu, precision) for rows, mu in multipliers
        ]
        return Interval(*(np.array(each).T for each in zip(*columns, strict=True)))

    def enclose_rows(self, rows: Indices, w: Array, precision: Precision) -> Interval:
        """Enclose F[rows] w + c[rows]."""
        return _enclose_product(self.get_rows(rows), w, precision, self.offset[rows])

    def bound_value(self, multipliers: RowMultipliers, w: Array, precision: Precision) -> float:
        """Bound mu . (F w + c) - bound ||mu||_1 from below, as minus the sum of |mu| * slack."""
        values, errors = self.enclose_rows(multipliers.rows, w, precision)
        slack = self.bound - np.sign(multipliers.values) * values
        parts = np.abs(multipliers.values) * np.array([slack, errors])
        return float(bound_signed_sum(-parts.ravel(), 2))


def _enclose_product(A: Array, x: Array, precision: Precision, *addends: Array) -> Interval:
    if precision == Precision.DOUBLED:
        return multiply_accurately(A, x, *addends)
    center = sum(addends, A @ x)
    radius = gamma(len(x)) * (np.abs(A) @ np.abs(x)) + gamma(1) * np.abs(center)
    return Interval(center, radius + TINY * x.any())
