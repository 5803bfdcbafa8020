"""A weighted norm's problem as an unweighted one, with the unpenalised rows eliminated."""

from collections.abc import Sequence

import numpy as np

from cvxfqi.arrays import EPS, Array
from cvxfqi.backends.base import Attempt
from cvxfqi.backends.reductions.base import Reduction
from cvxfqi.backends.reductions.compressed import CompressedData
from cvxfqi.certificate import Dual
from cvxfqi.data.linear_algebra import compute_svd
from cvxfqi.data.workspace import Workspace
from cvxfqi.penalties.weighted import WeightedNorm
from cvxfqi.problem.regression import Regression

RANK_TOLERANCE = 64 * EPS  # a relative singular value or projection below this is rounding error


class StandardForm(Reduction[tuple[Array, Array], tuple[Array, Array]]):
    """The data (Z, z) on some `rows` of W and some `tasks`; a solution is (V, residuals).

    Z is (P, m, k) and z is (P, m, S): P designs, padded with zero rows, for S tasks each. Either
    P = 1 (a shared design) or S = 1. The unknown V is (k, T), with a row per penalised row.
    """

    def __init__(
        self,
        problem: Regression,
        workspace: Workspace,
        rows: Array | None = None,
        tasks: Sequence[int] | None = None,
    ) -> None:
        d, is_shared = problem.shape[0], problem.loss.is_shared
        rows = np.arange(d) if rows is None else rows
        self.compressed = compressed = CompressedData(problem.loss, workspace, rows, tasks)
        weights = problem.get_single_term(WeightedNorm).penalty.get_row_weights(d)[rows]
        penalised = weights > 0
        self.rows, self.weights = rows[penalised], weights[penalised]
        self.free_rows = rows[~penalised]
        designs = compressed.designs[:1] if is_shared else compressed.designs
        m = max(1, *(len(design) for design in designs))
        self.Z = np.zeros((len(designs), m, len(self.rows)))
        self.z = np.zeros((len(designs), m, len(compressed.tasks) if is_shared else 1))
        self._free_fits: list[tuple[Array, Array]] = []  # (A, b): the free rows are b - A v
        for p, design in enumerate(designs):
            Z = design[:, penalised] / self.weights
            z = np.column_stack(compressed.targets) if is_shared else compressed.targets[p][:, None]
            if len(self.free_rows):
                norms = problem.loss.designs[compressed.tasks[p]].raw_norms[self.free_rows]
                Z, z = self._eliminate_free_rows(design[:, ~penalised], norms, Z, z)
            self.Z[p, : len(Z)], self.z[p, : len(Z)] = Z, z

    def _eliminate_free_rows(
        self, free_columns: Array, free_norms: Array, Z: Array, z: Array
    ) -> tuple[Array, Array]:
        """Z and z projected onto the orthogonal complement of the free columns."""
        scales = np.where(free_norms > 0, free_norms, 1)
        U, s, Vt = compute_svd(free_columns / scales)
        rank = int((s > RANK_TOLERANCE * max(1.0, s.max(initial=0))).sum())
        U, inverse = U[:, :rank], (Vt[:rank].T / s[:rank]) / scales[:, None]
        self._free_fits.append((inverse @ (U.T @ Z), inverse @ (U.T @ z)))
        norms = np.linalg.norm(Z, axis=0)
        for _ in range(2):
            Z, z = Z - U @ (U.T @ Z), z - U @ (U.T @ z)
        return Z * (np.linalg.norm(Z, axis=0) > RANK_TOLERANCE * norms), z

    def reduce_problem(self) -> tuple[Array, Array]:
        return self.Z, self.z

    def reduce_coefficients(self, W: Array) -> Array:
        """V for these tasks' columns of W."""
        return W[self.rows] * self.weights[:, None]

    def lift_solution(self, solution: tuple[Array, Array]) -> Attempt:
        V, residuals = solution
        return Attempt(self.lift_coefficients(V), Dual(self.lift_residuals(residuals)))

    def lift_coefficients(self, V: Array) -> Array:
        """These tasks' columns of W, with the best values on the free rows."""
        W = np.zeros((self.compressed.data.shape[0], V.shape[1]))
        W[self.rows] = V / self.weights[:, None]
        if self._free_fits:
            fits = zip(self._free_fits, to_batches(V, len(self.Z)), strict=True)
            W[self.free_rows] = np.hstack([b - A @ v for (A, b), v in fits])
        return W

    def lift_residuals(self, residuals: Array) -> Array:
        """The residuals of the original data, from residuals shaped like z."""
        tasks = zip(from_batches(residuals).T, self.compressed.targets, strict=True)
        return self.compressed.lift_residuals([r[: len(z)] for r, z in tasks])


def to_batches(V: Array, design_count: int) -> Array:
    """(k, T) as (P, k, S), to be multiplied by Z."""
    return V[None] if design_count == 1 else V.T[:, :, None]


def from_batches(V: Array) -> Array:
    """(P, k, S) as (k, T)."""
    return V[0] if len(V) == 1 else V[:, :, 0].T
