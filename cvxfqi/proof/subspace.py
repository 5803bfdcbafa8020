"""Directions of W that no penalty limits, along which the slopes must cancel exactly.

Stack one task's weighted design and some rows of its functional bounds, along these directions,
into M. Changing the dual point by delta (v by h delta, and mu by scale * delta) changes the
mismatch R of the slopes by M'delta. Let Q = M T, for any T, have r independent columns. Then
delta = -Q (Q'Q)^-1 T'R has norm at most ||T'R|| / sigma_min(Q), and leaves T'R = 0. That implies
R = 0 if T is square, or if M has exact rank r and R is a combination of the rows of M.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxfqi.proof.elimination import MIN_SPARSE_SIZE, bound_sparse_eigenvalue
from cvxfqi.proof.rank import bound_nullity, bound_rank
from cvxfqi.proof.rounding import (
    SAFETY,
    TINY,
    TINY_NORM,
    Array,
    Indices,
    Interval,
    Matrix,
    bound_column_norms,
    bound_least_eigenvalue,
    bound_norm,
    gamma,
    multiply_accurately,
)
from cvxfqi.proof.samples import Samples

# A column of Q whose float64 error may exceed this fraction of it is recomputed more accurately.
MAX_COLUMN_ERROR = 1e-7


class ConstraintRows(NamedTuple):
    """`matrix` is F[rows] of the functional bound that is term `term_index`."""

    term_index: int
    rows: Indices
    matrix: Array
    scale: float


class Subspace:
    """M for the features in `columns`, or with `columns=None` for the sum of all features.

    With `uses_samples` it has the task's rows, and the intercept as a last direction if any.
    """

    def __init__(
        self,
        samples: Samples,
        task: int,
        columns: Indices | None,
        uses_samples: bool = True,
        constraints: tuple[ConstraintRows, ...] = (),
    ) -> None:
        self.samples, self.task, self.columns = samples, task, columns
        self.uses_samples, self.constraints = uses_samples, constraints
        self.has_intercept = uses_samples and samples.intercept
        blocks = [each.matrix for each in constraints]
        scales = [np.full(len(each.matrix), each.scale) for each in constraints]
        # Bounds on what a unit delta does to the slope of each of the d features.
        self.influence = sum(map(bound_column_norms, blocks, scales, strict=True), np.zeros(1))
        if uses_samples:
            blocks.insert(0, samples.matrices[task])
            scales.insert(0, samples.h[samples.slices[task]])
            norms = samples.column_norms[:, 0 if samples.is_shared else task]
            self.influence = self.influence + norms
        self.row_scales = np.concatenate(scales)
        stack = np if all(isinstance(block, np.ndarray) for block in blocks) else sp
        if columns is not None and not np.array_equal(columns, np.arange(blocks[0].shape[1])):
            blocks = [block[:, columns] for block in blocks]
        matrix = stack.vstack(blocks) if len(blocks) > 1 else blocks[0]
        ones = np.zeros((matrix.shape[0], int(self.has_intercept)))
        ones[: samples.sizes[task]] = 1
        exact = stack.hstack([matrix, ones]) if self.has_intercept else matrix
        self._exact: Matrix = exact if stack is np else sp.csc_array(exact)
        self.matrix, self.sum_error, self._summed_count = self._exact, 0.0, 0
        if columns is None:  # `matrix` then holds the rounded sum, and `_exact` its terms
            total = multiply_accurately(matrix, np.ones(matrix.shape[1]))
            self.matrix, self._summed_count = np.column_stack([total.center, ones]), matrix.shape[1]
            self.sum_error = bound_norm(self.row_scales * total.radius)
        self.column_norms = bound_column_norms(self.matrix, self.row_scales)
        self._ranks: dict[int, int | None] = {}
        self.max_rank: int = self.matrix.shape[1]

    def limit_rank(self, null_vectors: Array, columns: Indices) -> None:
        """Lower `max_rank` by what integer null vectors, one for each of `columns`, can show."""
        if self.columns is not None:
            is_weighted = self.row_scales != 0
            weighted = self.matrix if is_weighted.all() else self.matrix[is_weighted]
            nullity = bound_nullity(weighted, null_vectors, columns)
            self.max_rank = min(self.max_rank, self.matrix.shape[1] - nullity)

    def bound_rank(self, rank: int) -> int | None:
        """Return the exact rank of M, or a bound of at most `rank`; None if M is too large."""
        if rank >= self.max_rank:
            return self.max_rank
        if rank not in self._ranks:
            weighted = self._exact[np.flatnonzero(self.row_scales)]
            self._ranks[rank] = bound_rank(weighted, rank, self._summed_count)
        return self._ranks[rank]

    def multiply(self, directions: Array) -> Interval:
        """Enclose M @ directions; the radius bounds the norm of each column's error."""
        product = (self.matrix @ directions) * self.row_scales[:, None]
        errors = gamma(len(directions) + 1) * (self.column_norms @ np.abs(directions))
        for j in np.flatnonzero(~(errors < MAX_COLUMN_ERROR * np.linalg.norm(product, axis=0))):
            center, radius = multiply_accurately(self.matrix, directions[:, j])
            product[:, j] = center * self.row_scales
            errors[j] = bound_norm((radius + gamma(1) * np.abs(center)) * self.row_scales)
        return Interval(product, errors + self.sum_error * np.abs(directions[0]) + TINY_NORM)

    def restrict(self, mismatch: Interval) -> Interval:
        """Enclose R, from one task's mismatch over all features. The intercept's is exactly 0."""
        if self.columns is None:
            total = multiply_accurately(mismatch.center[None], np.ones(len(mismatch.center)))
            parts = total.center, total.radius + np.sum(mismatch.radius) * SAFETY
        else:
            parts = mismatch.center[self.columns], np.asarray(mismatch.radius)[self.columns]
        return Interval(*(np.append(part, [0.0] * self.has_intercept) for part in parts))


class Basis:
    """Q = M T. T has a column `scales[i]` * e_j for each j = `selected[i]`, then `directions`."""

    def __init__(
        self, subspace: Subspace, selected: Indices, scales: Array, directions: Array
    ) -> None:
        self.subspace, self.selected, self.scales = subspace, selected, scales
        self.directions, self.rank = directions, len(selected) + directions.shape[1]
        row_scales = subspace.row_scales[:, None]
        self.Q = _scale_columns(subspace.matrix, selected, scales, subspace.row_scales)
        errors = gamma(2) * subspace.column_norms[selected] + subspace.sum_error * (selected == 0)
        self._error = bound_norm(errors * scales) + TINY_NORM * bound_norm(row_scales)
        if directions.size:
            product, errors = subspace.multiply(directions)
            self.Q = (np if isinstance(self.Q, np.ndarray) else sp).hstack([self.Q, product])
            self._error += bound_norm(np.asarray(errors))
        self.Q = self.Q if isinstance(self.Q, np.ndarray) else sp.csc_array(self.Q)

    @cached_property
    def gram(self) -> Matrix:
        """Q'Q, which is sparse if Q is sparse and large."""
        gram = self.Q.T @ self.Q
        return (
            gram if isinstance(gram, np.ndarray) or self.rank > MIN_SPARSE_SIZE else gram.toarray()
        )

    def bound_singular_value(self, eigenvalue: float) -> float:
        """Bound sigma_min(Q) from below, given a guess below the least eigenvalue of `gram`."""
        error = gamma(self.Q.shape[0]) * self.gram.trace() * SAFETY
        if isinstance(self.gram, np.ndarray):
            least = bound_least_eigenvalue(self.gram, eigenvalue) - error
        else:
            least = bound_sparse_eigenvalue(self.gram, eigenvalue) - error
        return math.sqrt(max(least, 0)) / SAFETY - self._error * SAFETY

    def apply_transpose(self, R: Interval) -> Interval:
        """Enclose T'R."""
        center, radius = R.center, R.radius + gamma(len(R.center)) * np.abs(R.center)
        centers = center[self.selected] * self.scales, center @ self.directions
        radii = radius[self.selected] * np.abs(self.scales), radius @ np.abs(self.directions)
        return Interval(np.concatenate(centers), np.concatenate(radii) + TINY)


def _scale_columns(matrix: Matrix, selected: Indices, scales: Array, row_scales: Array) -> Matrix:
    """Return diag(row_scales) matrix[:, selected] diag(scales), with two roundings per entry."""
    is_all = np.array_equal(selected, np.arange(matrix.shape[1]))
    if isinstance(matrix, np.ndarray):
        block = (matrix if is_all else matrix[:, selected]) * scales
        block *= row_scales[:, None]
        return block
    block = matrix.copy() if is_all else matrix[:, selected]
    block.data = block.data * scales.repeat(np.diff(block.indptr)) * row_scales[block.indices]
    block.eliminate_zeros()
    return block


class VerifiedBasis:
    """A Basis with its lower bound on sigma_min(Q), which is computed once per design."""

    def __init__(self, basis: Basis, eigenvalue: float) -> None:
        self.basis, self.subspace = basis, basis.subspace
        self.singular_value = basis.bound_singular_value(eigenvalue) if basis.rank else 1.0

    @cached_property
    def spans_subspace(self) -> bool:
        """Whether Q is known to have the exact rank of M. This may take exact arithmetic."""
        rank = self.subspace.bound_rank(self.basis.rank)
        return rank is not None and rank <= self.basis.rank

    def bound_correction(self, mismatch: Interval) -> float:
        """Bound the norm of the delta that makes T'R exactly 0."""
        center, radius = self.basis.apply_transpose(self.subspace.restrict(mismatch))
        norm = bound_norm(np.abs(center) + radius)
        return norm / self.singular_value if self.singular_value > 0 else math.inf
