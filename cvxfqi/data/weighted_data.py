"""All tasks as one operator Z and one target z, which is what `problem.loss` holds.

At the best intercepts, sum_t c_t ||y_t - X_t w_t - b_t||^2 equals ||z - Z W||^2. Vectors over
samples, such as z and the residual, are the concatenation of all tasks.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.data.design import Design
from cvxfqi.data.immutable import copy_with, freeze, frozen_property, immutable, set_attributes
from cvxfqi.data.tasks import Tasks
from cvxfqi.errors import InputError
from cvxfqi.proof.products import TaskProducts, find_support

# name: (factor, whether it is divided by the task's total weight)
SCALES = {
    "sum": (1.0, False),
    "mean": (1.0, True),
    "half_sum": (0.5, False),
    "half_mean": (0.5, True),
}


@immutable
class WeightedData:
    """Designs Z_t and targets z_t, which include the scale, sample weights and intercepts."""

    shape: tuple[int, int]  # of W
    sample_counts: tuple[int, ...]
    starts: tuple[int, ...]  # of each task in a vector over samples
    slices: tuple[slice, ...]
    scale_factors: tuple[float, ...]  # c_t
    is_shared: bool  # whether all tasks have the same Z
    designs: tuple[Design, ...]
    distinct_designs: tuple[Design, ...]  # a shared design only once
    stack: Array | None  # as in Tasks
    sqrt_weights: Array | float
    intercept_basis: Array | None
    weight_sums: Array  # of each task: the curvature of the loss in its intercept
    target: Array  # z
    target_norm: float
    y_norm: float  # the norm of z before centring
    y_means: Array | None
    _products: TaskProducts
    _column_statistics: dict[str, Array]  # shared with the copies that have other targets

    def __init__(self, tasks: Tasks, scale: str, intercept: bool) -> None:
        if not isinstance(scale, str) or scale not in SCALES:
            raise InputError(f"scale is {scale!r}; choose one of {', '.join(SCALES)}")
        factor, is_averaged = SCALES[scale]
        sample_counts, weights = tuple(map(len, tasks.y)), tasks.sample_weight
        ends = tuple(itertools.accumulate(sample_counts))
        starts = (0, *ends[:-1])
        totals = sample_counts if weights is None else [w.sum() for w in weights]
        scale_factors = tuple(factor / total if is_averaged else factor for total in totals)
        is_shared = tasks.layout != "tasks" and (weights is None or weights[0] is weights[-1])
        distinct_designs = tuple(
            Design(tasks.X[t], np.sqrt(c * weights[t]) if weights else math.sqrt(c), intercept)
            for t, c in enumerate(scale_factors[:1] if is_shared else scale_factors)
        )
        designs = distinct_designs * (len(ends) if is_shared else 1)
        is_unmodified = all(Z.X is X for Z, X in zip(designs, tasks.X, strict=True))
        stack, slices = (
            tasks.stack if is_unmodified else None,
            tuple(map(slice, starts, ends, strict=True)),
        )
        matrices = [Z.X for Z in distinct_designs] if stack is None else stack
        sqrt_weights = _concatenate_sqrt_weights(designs)
        bases = [Z.intercept_basis for Z in designs if Z.intercept_basis is not None]
        set_attributes(
            self,
            shape=(tasks.X[0].shape[1], len(tasks.X)),
            sample_counts=sample_counts,
            starts=starts,
            slices=slices,
            scale_factors=scale_factors,
            is_shared=is_shared,
            designs=designs,
            distinct_designs=distinct_designs,
            stack=stack,
            sqrt_weights=sqrt_weights,
            intercept_basis=np.concatenate(bases) if intercept else None,
            weight_sums=np.array([Z.weight_sum for Z in designs] if intercept else []),
            _products=TaskProducts(matrices),
            _column_statistics={},
        )
        self._set_targets(tasks.y)

    def with_targets(self, y: Sequence[Array]) -> WeightedData:
        """The data with other targets, sharing the designs."""
        other = copy_with(self)
        vars(other).pop("correlations", None)
        other._set_targets(y)
        return other

    def _set_targets(self, y: Sequence[Array]) -> None:
        target, y_means = self.apply_weights(y), None
        y_norm = target_norm = math.sqrt(target @ target)
        if self.intercept_basis is not None:
            # Subtracting an approximate mean first is exact, so a large mean loses no digits.
            values, fractions = np.concatenate(y), self.intercept_basis**2
            approximate_means = self.sum_by_task(fractions * values)
            values -= approximate_means.repeat(self.sample_counts)
            y_means = approximate_means + self.sum_by_task(fractions * values)
            target = self.remove_intercept(values * self.sqrt_weights)
            target_norm = math.sqrt(target @ target)
        set_attributes(self, target=target, target_norm=target_norm, y_norm=y_norm, y_means=y_means)

    @property
    def targets(self) -> list[Array]:
        """z_t for each task."""
        return self.split_by_task(self.target)

    @frozen_property
    def correlations(self) -> Array:
        """Z'z."""
        return self.correlate(self.target)

    def apply_weights(self, vectors: Sequence[Array]) -> Array:
        """Concatenate per-task vectors in the units of y, and convert them to the units of z."""
        return (vectors[0] if len(vectors) == 1 else np.concatenate(vectors)) * self.sqrt_weights

    def split_by_task(self, vector: Array) -> list[Array]:
        """Each task's part of a vector over samples."""
        return [vector[rows] for rows in self.slices]

    def sum_by_task(self, vector: Array) -> Array:
        """The sum of each task's part of a vector over samples."""
        return np.add.reduceat(vector, self.starts)

    def remove_intercept(self, vector: Array) -> Array:
        """The vector without the component that the intercepts can fit."""
        q = self.intercept_basis
        if q is None:
            return vector
        return vector - q * self.sum_by_task(q * vector).repeat(self.sample_counts)

    def predict(self, W: Array) -> Array:
        """Z W."""
        fitted = self._products.multiply(W, find_support(W))
        return self.remove_intercept(fitted * self.sqrt_weights)

    def residuals(self, W: Array) -> Array:
        """z - Z W."""
        return self.target - self.predict(W)

    def correlate(self, vector: Array, factor: float = 1.0) -> Array:
        """The (d, T) matrix with columns factor * Z_t' vector_t."""
        weighted = self.remove_intercept(vector) * (factor * self.sqrt_weights)
        return self._products.correlate(weighted)

    def _stack_statistic(self, name: str) -> Array:
        """The (d, T) matrix of a per-column attribute of the designs."""
        cache = self._column_statistics
        if name not in cache:
            cache[name] = freeze(np.array([getattr(Z, name) for Z in self.designs]).T)
        return cache[name]

    def column_norms(self, raw: bool = False) -> Array:
        """The (d, T) column norms of the designs, after centring or (`raw`) before it."""
        return self._stack_statistic("raw_norms" if raw else "norms")

    def compute_intercepts(self, W: Array) -> Array:
        """The best intercept of each task for these coefficients; zeros if there is none."""
        if self.y_means is None:
            return np.zeros(W.shape[1])
        return self.y_means - np.vecdot(self._stack_statistic("means").T, W.T)


def _concatenate_sqrt_weights(designs: Sequence[Design]) -> Array | float:
    """One number if all samples have the same weight, or else a vector over samples."""
    first = designs[0].sqrt_weights
    if isinstance(first, float) and all(Z.sqrt_weights == first for Z in designs):
        return first
    return np.concatenate([np.full(Z.shape[0], Z.sqrt_weights) for Z in designs])
