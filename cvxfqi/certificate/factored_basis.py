"""A basis Q = M T that can solve least-squares problems, by a Cholesky factorization."""

from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg.lapack import dpocon, dpotrf, dtrtrs

from cvxfqi.arrays import Array
from cvxfqi.data.linear_algebra import estimate_least_eigenvalue
from cvxfqi.proof.elimination import Elimination, eliminate_pivots
from cvxfqi.proof.rounding import Interval, Matrix
from cvxfqi.proof.subspace import Basis, VerifiedBasis

MAX_LAPACK_ESTIMATE_SIZE = 200  # its estimate is in the 1-norm, and too low by up to sqrt(size)
INVERSE_ITERATION_COUNT = 6  # enough for the least eigenvalue within a factor of 2


class FactoredBasis(Basis):
    """A Basis with the Cholesky factor R of its Gram matrix, which is sparse if that is."""

    @cached_property
    def _factor(self) -> tuple[Elimination, Array, bool]:
        """The sparse rounds, the upper factor of their core, and whether both succeeded."""
        elimination = eliminate_pivots(self.gram)
        upper, failed = dpotrf(elimination.densify_core().T)
        return elimination, upper, not (failed or elimination.dropped_count)

    def solve(self, right: Array) -> Array:
        """Return (Q'Q)^-1 right."""
        (elimination, upper, _), x = self._factor, np.array(right)
        for pivots, roots, others, coupling in elimination.rounds:
            x[pivots] = (x[pivots].T / roots).T
            x[others] -= coupling.T @ x[pivots]
        if len(core := elimination.core_indices):
            x[core] = dtrtrs(upper, x[core], trans=1)[0]
        return self.solve_upper(x)

    def solve_upper(self, x: Array) -> Array:
        """Overwrite x with R^-1 x, and return it."""
        elimination, upper, _ = self._factor
        if len(core := elimination.core_indices):
            x[core] = dtrtrs(upper, x[core])[0]
        for pivots, roots, others, coupling in reversed(elimination.rounds):
            x[pivots] = ((x[pivots] - coupling @ x[others]).T / roots).T
        return x

    def fit(self, vectors: Array) -> Array:
        """Return the a that minimises ||vectors - Q a||, for a vector or a matrix."""
        return self.solve(self._transposed @ vectors)

    @cached_property
    def _transposed(self) -> Matrix:
        return self.Q.T

    def expand(self, coordinates: Array) -> Array:
        """Return T coordinates, for a vector or a matrix."""
        result = self.directions @ coordinates[len(self.selected) :]
        result[self.selected] += (coordinates[: len(self.selected)].T * self.scales).T
        return result

    def solve_mismatch(self, mismatch: Array) -> Array:
        """Return the a for which delta = -Q a cancels one task's mismatch along the basis."""
        R = self.subspace.restrict(Interval(mismatch, np.zeros(len(mismatch))))
        return self.solve(self.apply_transpose(R).center)

    def append(self, directions: Array) -> Self:
        """Return the basis with more directions."""
        directions = np.hstack([self.directions, directions])
        return type(self)(self.subspace, self.selected, self.scales, directions)

    @cached_property
    def verified(self) -> VerifiedBasis:
        """The verifier's bound on the least singular value, from an estimate of it."""
        elimination, upper, succeeded = self._factor
        if not (succeeded and self.rank):
            estimate = 1.0
        elif elimination.rounds or self.rank > MAX_LAPACK_ESTIMATE_SIZE:
            estimate = estimate_least_eigenvalue(self.solve, self.rank, INVERSE_ITERATION_COUNT)
        else:
            estimate = dpocon(upper, 1.0)[0]
        return VerifiedBasis(self, estimate / 4)  # the estimate can be a few times too high
