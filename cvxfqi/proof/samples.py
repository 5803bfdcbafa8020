"""The designs and weights of all tasks, and enclosures of the two products X w and X'v.

A vector over samples holds all tasks end to end. With h the square roots of the samples' weights,
an error e in the predictions is measured by ||h e||, and an error e in a dual vector by ||e / h||.
"""

import copy
import itertools
import math
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cvxfqi.proof.products import TaskProducts
from cvxfqi.proof.rounding import (
    SAFETY,
    TINY,
    TINY_NORM,
    Array,
    Indices,
    Interval,
    Matrix,
    bound_column_norms,
    bound_sum_error,
    gamma,
    multiply_accurately,
    sum_segments,
)


class Precision(IntEnum):
    """How tight, and how expensive, an enclosure is. All three are rigorous."""

    COARSE = 0  # float64, with the Frobenius norm of X in place of each column's norm
    FLOAT = 1  # float64
    DOUBLED = 2  # twice the precision of float64


class Gradient(NamedTuple):
    """X'v' is in `interval`, for an exact v' with ||(v' - vector) / h|| <= distance in each task.

    v' is 0 where h is, and sums to 0 in each task if there is an intercept.
    """

    vector: Array
    interval: Interval
    distance: Array


class Samples:
    """X_t and h for each task: h_i^2 = factor * sample_weight_i, over their sum if `averaged`.

    `matrices` has one design per task, or is a (T, n, d) array. With `is_shared`, all tasks have
    the same design and weights. `norm_bounds` holds `bound_norm` of each design. The whole list of
    tasks is repeated `repeat_count` times.
    """

    def __init__(
        self,
        matrices: Sequence[Matrix] | Array,
        norm_bounds: Sequence[float],
        sample_weight: Sequence[Array] | None,
        factor: float,
        averaged: bool,
        intercept: bool,
        is_shared: bool,
        repeat_count: int = 1,
    ) -> None:
        self.products = TaskProducts(matrices[:1] if is_shared else matrices)
        if repeat_count > 1:
            matrices, norm_bounds = [*matrices] * repeat_count, [*norm_bounds] * repeat_count
            sample_weight = sample_weight and [*sample_weight] * repeat_count
        self.matrices, self.intercept, self.is_shared = matrices, intercept, is_shared
        sizes = [X.shape[0] for X in matrices]
        ends = list(itertools.accumulate(sizes))
        self.slices = [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
        self.sizes, self.starts = np.array(sizes), np.array([0, *ends[:-1]])
        self.sum_error, self.product_error = bound_sum_error(max(sizes)), gamma(max(sizes))
        weights = None if sample_weight is None else np.concatenate(sample_weight)
        totals = self.sizes.astype(np.float64) if weights is None else self.sum_tasks(weights)
        factors = factor / totals if averaged else np.full(len(sizes), factor)
        self.h = np.sqrt(factors).repeat(self.sizes)
        if weights is not None:  # two square roots, so that a subnormal weight loses no digits
            self.h *= np.sqrt(weights)
        self.weights = self.h * self.h
        self.weight_error = gamma(7) + self.sum_error  # of h^2, relative
        self.h_norms = np.sqrt(factors * totals)  # within weight_error
        self.divisors = self.h if sample_weight is None else np.where(self.h > 0, self.h, np.inf)
        self._coarse_norms = (np.maximum.reduceat(self.h, self.starts) * norm_bounds)[None]

    def select(self, is_kept: NDArray[np.bool_]) -> Self:
        """Return these samples with h = 0 outside a mask, which can only lower the optimum."""
        selected, h = copy.copy(self), np.where(is_kept, self.h, 0.0)
        largest = np.maximum.reduceat(h, self.starts)
        if not largest.all() or (self.is_shared and np.ptp(h.reshape(len(largest), -1), 0).any()):
            raise ValueError("each task must keep a sample, and shared tasks the same ones")
        selected.h, selected.weights, selected.divisors = h, h * h, np.where(h > 0, h, np.inf)
        selected.h_norms = largest * np.sqrt(self.sum_tasks((h / self.spread(largest)) ** 2))
        return selected

    def spread(self, values: Array) -> Array:
        """Return one value per task in a form that broadcasts against a vector over samples."""
        return values if len(values) == 1 else values.repeat(self.sizes)

    def sum_tasks(self, values: Array) -> Array:
        """Sum each task's entries, within `sum_error` of the sum of their magnitudes."""
        return sum_segments(values, self.starts)

    def bound_task_norms(self, values: Array) -> Array:
        """Bound the Euclidean norm of each task's entries from above."""
        return np.sqrt(np.add.reduceat(values * values, self.starts)) * SAFETY + TINY_NORM

    @cached_property
    def column_norms(self) -> Array:
        """Upper bounds on ||h X_j||: (d, T), or (d, 1) for a shared design."""
        tasks = range(1 if self.is_shared else len(self.sizes))
        norms = [bound_column_norms(self.matrices[t], self.h[self.slices[t]]) for t in tasks]
        return np.array(norms).T

    def enclose_residuals(
        self, offsets: Array, W: Array, support: Indices, intercepts: Array, precision: Precision
    ) -> Interval:
        """Enclose r = offsets - b - X w. The radius bounds ||h error|| in each task.

        In float64, with k = len(support) nonzero rows of W, the error is at most
        UNIT |offsets - b| + gamma(k) |X| |w| + UNIT |r|, and |offsets - b| <= |r| + |X| |w|.
        The radius has TINY_NORM to spare, for the underflow in a norm of r.
        """
        if precision == Precision.DOUBLED:
            shifts = intercepts.repeat(self.sizes)
            parts = [
                multiply_accurately(X, -w, offsets[rows], -shifts[rows])
                for X, w, rows in zip(self.matrices, W.T, self.slices, strict=True)
            ]
            center, radius = (np.concatenate(each) for each in zip(*parts, strict=True))
            return Interval(center, self.bound_task_norms(self.h * radius))
        center = (offsets - self.spread(intercepts)) - self.products.multiply(W, support)
        norms = self.column_norms[support] if precision else self._coarse_norms
        magnitudes = (norms * np.abs(W[support])).sum(axis=0)
        radius = gamma(len(support) + 1) * magnitudes + TINY_NORM
        return Interval(center, radius + gamma(2) * self.bound_task_norms(self.h * center))

    def enclose_gradient(
        self, vector: Array, precision: Precision, low_part: Array | None = None
    ) -> Gradient:
        """Enclose X'v, for v = vector + low_part; the low part counts at doubled precision only.

        In float64 the error of X_j'v is at most gamma(n) ||h X_j|| ||v / h||. With an intercept,
        v' = v - h^2 sum(v) / ||h||^2 sums to exactly 0. It is at distance |sum(v)| / ||h|| from v,
        which changes X_j'v by at most ||h X_j|| times that distance.
        """
        if self.divisors is not self.h:
            vector = np.where(self.h > 0, vector, 0.0)
        norms = self.column_norms if precision else self._coarse_norms
        if precision == Precision.DOUBLED:
            low = np.zeros_like(vector) if low_part is None else np.where(self.h > 0, low_part, 0)
            center, radius = self._correlate_accurately(vector).add(self._correlate_accurately(low))
            distance = self.bound_task_norms(low / self.divisors)
        else:
            size = self.bound_task_norms(vector / self.divisors)
            center, radius = self.products.correlate(vector), norms * (self.product_error * size)
            distance = np.zeros(len(size))
        if self.intercept:
            if precision == Precision.DOUBLED:
                sums = np.abs(self.sum_tasks_exactly(vector, low))
            else:
                sums = np.abs(self.sum_tasks(vector)) + self.sum_error * self.h_norms * size
            step = sums / self.h_norms * SAFETY
            radius, distance = radius + norms * step, distance + step
        return Gradient(vector, Interval(center, radius * SAFETY + TINY), distance)

    def sum_tasks_exactly(self, *vectors: Array) -> Array:
        """Sum each task's entries of all the vectors, with one rounding."""
        return np.array([math.fsum(np.concat([v[rows] for v in vectors])) for rows in self.slices])

    def _correlate_accurately(self, vector: Array) -> Interval:
        pairs = zip(self.slices, self.matrices, strict=True)
        parts = [multiply_accurately(X.T, vector[rows]) for rows, X in pairs]
        return Interval(*(np.array(each).T for each in zip(*parts, strict=True)))
