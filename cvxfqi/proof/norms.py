"""The closed list of penalties with a cost. Each is convex and never negative.

For a slope G, a term g supplies a minorant: `limit` and `value` with, for 0 <= s <= min(limit, 1),

    g(V) >= s (value + <G, V - W>)    for every V.

For lam times a norm, the limit is lam / dual_norm(G) and the value is <G, W>. A result that belongs
to one task has shape (T,); where tasks are coupled, only the least limit and the sum of the values
are meaningful. Weights have shape (d, 1), or are a number; a weight of 0 takes a slope of 0 only.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import scipy.linalg

from cvxfqi.proof.rounding import (
    LONG_UNIT,
    SAFETY,
    TINY,
    TINY_NORM,
    Array,
    Indices,
    Interval,
    bound_least_eigenvalue,
    bound_norm,
    bound_sum_error,
    gamma,
    sum_columns,
    sum_segments,
)
from cvxfqi.proof.samples import Precision

type Weights = Array | float


class Coefficients(NamedTuple):
    """W (d, T), the indices of its nonzero rows, and the precision at which to evaluate it."""

    W: Array
    support: Indices
    precision: Precision


class Minorant(NamedTuple):
    """See the module's docstring."""

    limit: Array | float
    value: Array


class Term:
    """A penalty on the closed list. By default it has no cost."""

    is_separable: ClassVar[bool] = True  # a sum of functions of single columns of W

    def count_parts(self, task_count: int) -> int:
        """Return into how many equally wide blocks of consecutive tasks the term separates."""
        return task_count if self.is_separable else 1

    def enclose_value(self, point: Coefficients) -> Interval:
        """Return the cost; center + radius is at least its exact value."""
        return Interval(*np.zeros((2, point.W.shape[1])))

    def bound_minorant(self, slope: Interval, point: Coefficients) -> Minorant:
        """Return a minorant that is valid for every slope in the interval."""
        raise NotImplementedError


def bound_pairing(slope: Interval, W: Array, support: Indices | slice) -> Array:
    """Bound each column's <G, W> from below."""
    center, W, radius = slope.center[support], W[support], slope.radius
    if isinstance(radius, np.ndarray) and len(radius) > 1:
        radius = radius[support]
    error = gamma(3) + bound_sum_error(len(W))
    radius = radius * (1 + 2 * error) + error * np.abs(center)
    return sum_columns(center * W - radius * np.abs(W)) - TINY


def enclose_sum(values: Array, operation_count: int) -> Interval:
    """Sum the columns of non-negative values that each took `operation_count` roundings."""
    total = sum_columns(values)
    return Interval(total, (gamma(operation_count) + bound_sum_error(len(values))) * total + TINY)


def divide_sizes(slope: Interval, weights: Weights) -> Array:
    """Return the largest |G| / weights, with two roundings; 0 / 0 is 0."""
    sizes = np.abs(slope.center)
    sizes += slope.radius
    is_positive = isinstance(weights, float) and weights > 0
    return np.divide(sizes, weights, out=sizes, where=is_positive or sizes != 0)


def get_support_weights(weights: Weights, point: Coefficients) -> Weights:
    """Return the weights of the nonzero rows of W."""
    return weights[point.support] if isinstance(weights, np.ndarray) else weights


@dataclass(frozen=True)
class L1Norm(Term):
    """sum of weights * |W|. The dual norm is the largest |G| / weights."""

    weights: Weights

    def enclose_value(self, point: Coefficients) -> Interval:
        return enclose_sum(
            get_support_weights(self.weights, point) * np.abs(point.W[point.support]), 1
        )

    def bound_minorant(self, slope: Interval, point: Coefficients) -> Minorant:
        limit = (1 - gamma(4)) / divide_sizes(slope, self.weights).max(axis=0)
        return Minorant(limit, bound_pairing(slope, point.W, point.support))


@dataclass(frozen=True)
class RowMaxNorm(Term):
    """sum_j weights_j max_t |W_jt|. The dual norm is the largest ||G_j||_1 / weights_j."""

    weights: Weights
    is_separable = False

    def enclose_value(self, point: Coefficients) -> Interval:
        return enclose_sum((self.weights * np.abs(point.W)).max(axis=1, keepdims=True), 1)

    def bound_minorant(self, slope: Interval, point: Coefficients) -> Minorant:
        largest = divide_sizes(slope, self.weights).sum(axis=1).max()
        limit = (1 - gamma(point.W.shape[1] + 4)) / largest
        return Minorant(limit, bound_pairing(slope, point.W, point.support))


@dataclass(frozen=True)
class ElasticNet(Term):
    """l1 ||W||_1 + l2 ||W||^2, l2 > 0. The conjugate is the sum of max(|G| - l1, 0)^2 / (4 l2)."""

    l1: float
    l2: float

    def enclose_value(self, point: Coefficients) -> Interval:
        sizes = np.abs(point.W[point.support])
        return enclose_sum(self.l1 * sizes + (np.sqrt(self.l2) * sizes) ** 2, 6)

    def bound_minorant(self, slope: Interval, point: Coefficients) -> Minorant:
        excess = np.maximum(divide_sizes(slope, 1 - gamma(4)) - self.l1, 0)
        conjugate = enclose_sum((excess / (2 * np.sqrt(self.l2))) ** 2, 9)
        pairing = bound_pairing(slope, point.W, point.support)
        return Minorant(1.0, pairing - (conjugate.center + conjugate.radius))


@dataclass(frozen=True)
class GroupNorm(Term):
    """l1 ||W||_1 + sum_g weights_g ||W_g||_F. Group g is rows[starts[g] : starts[g + 1]].

    Without `rows`, each row is a group. G is a subgradient at 0 if ||soft(G_g, l1)|| <= weights_g
    for each g. Otherwise let q = (||soft(G_g, l1)|| + l1) / (weights_g + l1) > 1. Raising the
    threshold to q l1 lowers that norm by at least (q - 1) l1, to q weights_g; so G / q is one.
    """

    weights: Weights  # one per group
    rows: Indices | None = None
    starts: Indices | None = None
    l1: float = 0.0
    is_separable = False

    def bound_group_norms(self, values: Array, nonzero_rows: Indices | slice) -> Interval:
        """Return each group's norm as a column, exactly 0 for zeros, and a relative radius."""
        squares, block = np.zeros(len(values)), values[nonzero_rows]
        squares[nonzero_rows] = np.einsum("jt,jt->j", block, block) + TINY
        if self.rows is not None and self.starts is not None:
            squares = sum_segments(squares[self.rows], self.starts)
        error = gamma(values.shape[1] + 3) + bound_sum_error(len(values))
        return Interval(np.sqrt(squares)[:, None], error)

    def enclose_value(self, point: Coefficients) -> Interval:
        norms, error = self.bound_group_norms(point.W, point.support)
        values = self.weights * norms
        if self.l1:
            values = np.append(values, self.l1 * np.abs(point.W[point.support]))[:, None]
        total = enclose_sum(values, 1)
        return Interval(total.center, total.radius + error * total.center)

    def bound_minorant(self, slope: Interval, point: Coefficients) -> Minorant:
        excess = np.abs(slope.center)
        excess += slope.radius
        if self.l1:
            excess = np.maximum(excess * (1 + gamma(4)) - self.l1, 0)
        is_weighted = isinstance(self.weights, np.ndarray) or not self.weights
        nonzero_rows = np.flatnonzero(excess.any(axis=1)) if is_weighted else slice(None)
        norms, error = self.bound_group_norms(excess, nonzero_rows)
        ratios = divide_sizes(Interval(norms, self.l1), self.weights + self.l1)
        limit = (1 - gamma(6) - error) / ratios.max()
        return Minorant(limit, bound_pairing(slope, point.W, point.support))


@dataclass(frozen=True)
class OverlappingGroupNorm(GroupNorm):
    """The least sum_g weights_g ||V_g|| over parts V_g that sum to W; its dual norm is as above.

    Any eta >= 0 gives such parts: V_g = eta_g W / z on group g, where z_j sums the eta_g of row j.
    """

    eta: Array | None = None

    def enclose_value(self, point: Coefficients) -> Interval:
        assert self.rows is not None and self.starts is not None and self.eta is not None
        eta = np.abs(self.eta)
        repeated = eta.repeat(np.diff(self.starts, append=len(self.rows)))
        z = np.bincount(self.rows, repeated, len(point.W))[:, None]
        norms, error = self.bound_group_norms(
            divide_sizes(Interval(point.W, 0.0), z), point.support
        )
        total = enclose_sum(
            self.weights * norms * eta[:, None], int(np.bincount(self.rows).max()) + 4
        )
        return Interval(total.center, total.radius + error * total.center)


@dataclass(frozen=True)
class TraceNorm(Term):
    """The sum of the singular values of A = weights * W. The dual norm is the spectral norm."""

    weights: Weights
    is_separable = False

    def enclose_value(self, point: Coefficients) -> Interval:
        """For any V, ||A||_* <= ||A V||_* ||V^-1||, and ||A V||_* <= the sum of its column norms.

        The computed singular vectors make this tight, and need not be trusted: ||V^-1|| is at
        most 1 / (1 - ||V'V - I||). Each column of A V is off by at most gamma(k + 1) ||A||_F.
        """
        A = (self.weights * point.W)[point.support]
        if not A.any():
            return Interval(np.zeros(1), np.full(1, TINY))
        A = A if A.shape[0] >= A.shape[1] else A.T
        size, norm = A.shape[1], bound_norm(A)
        if not np.isfinite(norm):
            return Interval(np.full(1, np.inf), np.zeros(1))
        V = scipy.linalg.svd(np.linalg.qr(A, "r"), lapack_driver="gesvd", check_finite=False)[2].T
        deviation = bound_norm(V.T @ V - np.eye(size)) + gamma(size) * bound_norm(V) ** 2
        total = enclose_sum(np.sqrt(sum_columns((A @ V) ** 2))[:, None], 2)
        radius = total.radius + size * (gamma(size + 1) * norm + TINY_NORM)
        radius += (2 * deviation if deviation < 0.25 else np.inf) * (total.center + radius)
        return Interval(total.center, radius + bound_sum_error(len(A)) * total.center)

    def bound_minorant(self, slope: Interval, point: Coefficients) -> Minorant:
        """||A + E|| <= sqrt(the largest eigenvalue of A'A) + ||E||_F, for A = center / weights."""
        zeros = np.zeros(slope.center.shape)
        A = np.divide(slope.center, self.weights, out=zeros.copy(), where=slope.center != 0)
        A = A if A.shape[0] >= A.shape[1] else A.T
        norm, gram = bound_norm(A), A.T @ A
        if not np.isfinite(gram).all():
            return Minorant(0.0, np.zeros(point.W.shape[1]))
        estimate = np.linalg.eigvalsh(gram)[-1] * (1 + gamma(16 * len(gram))) + TINY_NORM
        largest = gamma(len(A)) * norm**2 - bound_least_eigenvalue(-gram, -estimate)
        radius = bound_norm(divide_sizes(Interval(zeros, slope.radius), self.weights))
        limit = (1 - gamma(4)) / (np.sqrt(largest) + gamma(1) * norm + radius)
        return Minorant(limit, bound_pairing(slope, point.W, point.support))


@dataclass(frozen=True)
class TotalVariation(Term):
    """weight * sum |W[j + 1] - W[j]|, for slopes whose columns sum to exactly 0.

    Such a slope is D'mu, for the differences D and mu = -cumsum(G). The dual norm is the largest
    |mu| / weight, and <G, W> = <mu, D W>. The caller guarantees the sums.
    """

    weight: float

    def enclose_value(self, point: Coefficients) -> Interval:
        return enclose_sum(self.weight * np.abs(np.diff(point.W, axis=0)), 2)

    def bound_minorant(self, slope: Interval, point: Coefficients) -> Minorant:
        center = slope.center[:-1]
        radius = np.broadcast_to(slope.radius, slope.center.shape)[:-1]
        mu = -np.cumsum(center, axis=0, dtype=np.longdouble).astype(np.float64)
        radius = np.cumsum(radius + len(center) * LONG_UNIT * np.abs(center), axis=0)
        # One rounding of mu, and one of the differences that it is paired with.
        multipliers = Interval(mu, radius * SAFETY + gamma(2) * np.abs(mu))
        limit = (1 - gamma(4)) / divide_sizes(multipliers, self.weight).max(axis=0, initial=0)
        return Minorant(limit, bound_pairing(multipliers, np.diff(point.W, axis=0), slice(None)))
