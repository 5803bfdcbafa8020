"""ADMM for a squared loss plus a cone program, with X kept out of the sparse linear system.

    minimise  x'Px / 2 + q'x + loss(w)   subject to   (s, w) = (b - A x, x[W_indices]),  s in K

One step solves a sparse system of the program alone. The other projects s onto K and applies the
loss's prox to w. Each cone has its own step parameter rho, which moves toward the ratio of its
multiplier to its slack, so active constraints become nearly exact and inactive ones nearly absent.
"""

import numpy as np
import qdldl
import scipy.sparse as sp

from cvxfqi.arrays import Array
from cvxfqi.backends.anderson import Anderson
from cvxfqi.backends.cone_program.loss_prox import ScaledLoss
from cvxfqi.conic.cone_projection import ConeProjection
from cvxfqi.conic.equilibration import label_cones
from cvxfqi.conic.program import ConicSolution
from cvxfqi.proof.conic import DENSE_ROW_LENGTH, ConeProgram

RELAXATION = 1.6
PROXIMAL_WEIGHT = 1e-9  # of ||x - last x||^2 / 2, for variables that no row determines
# Each rho stays within the first factor of 1, and changes by at most the second at a time.
CONE_RHO_LIMITS, LOSS_RHO_LIMITS = (300.0, 5.0), (30.0, 3.0)
MIN_RHO_CHANGE = 1.6  # a smaller factor is not worth a factorization
NEGLIGIBLE_NORM = 1e-30  # added to both sides of a ratio, so that 0 / 0 is 1


class Admm:
    """The state of the iteration, which serves all programs with the same A, b and cones.

    After a step, y = (s, w), `multipliers` are in the dual cone or are minus the loss's gradient,
    and `residual` is (b - A x, x[W_indices]) - y.
    """

    def __init__(self, program: ConeProgram, W_indices: Array, loss: ScaledLoss) -> None:
        self.program, self.loss, self.row_count = program, loss, len(program.b)
        selection = sp.eye_array(len(program.q), format="csr")[W_indices.ravel(order="F")]
        self.M = sp.vstack([-program.A, selection], format="csr")
        self.M_transposed, self.offset = (
            self.M.T.tocsr(),
            np.r_[program.b, np.zeros(W_indices.size)],
        )
        self.is_dense = np.diff(self.M.indptr) > DENSE_ROW_LENGTH
        self.sparse_rows, self.dense_rows = self.M[~self.is_dense], self.M[self.is_dense]
        self.projection, self.labels = ConeProjection(program.cones), label_cones(program.cones)
        # A power cone is invariant if its bases are scaled apart, so each has a rho of its own.
        self.power_rows = np.arange(self.row_count - 3 * len(program.cones.power), self.row_count)
        self.labels[self.power_rows] = self.power_rows
        self.rho = np.ones(len(self.offset))
        self.rho[: program.cones.zero] = CONE_RHO_LIMITS[0]
        self.x = np.zeros(len(program.q))
        self.y = self.multipliers = self.residual = np.zeros(len(self.offset))
        self.solver: qdldl.Solver | None = None

    def restart(self, program: ConeProgram) -> None:
        """Continue from the last step with this objective and the current rho."""
        self.q, self.point = program.q, self.y - self.multipliers / self.rho
        self.anderson = Anderson(len(self.point))
        is_same_matrix = np.array_equal(program.curvature, self.program.curvature)
        self.program = program
        if self.solver is None or not is_same_matrix:
            self._factorize()

    def _factorize(self) -> None:
        """Sparse rows enter the normal equations. A dense row would fill them, and stays apart."""
        self.sqrt_rho, rows = np.sqrt(self.rho), self.sparse_rows
        matrix = rows.T @ (sp.diags_array(self.rho[~self.is_dense]) @ rows)
        matrix += sp.diags_array(self.program.curvature + PROXIMAL_WEIGHT)
        if self.is_dense.any():
            corner = sp.diags_array(-1 / self.rho[self.is_dense])
            matrix = sp.block_array([[matrix, self.dense_rows.T], [self.dense_rows, corner]])
        self.solver, self.right_side = qdldl.Solver(matrix.tocsc()), np.zeros(matrix.shape[0])

    def run_step(self) -> None:
        """One iteration, with Anderson acceleration."""
        assert self.solver is not None
        point, count, size = self.point, self.row_count, len(self.x)
        sqrt_rho = self.sqrt_rho[:count]
        slack = self.projection.project(point[:count] * sqrt_rho) / sqrt_rho
        self.y = np.concatenate([slack, self.loss.prox(point[count:], self.rho[-1])])
        self.multipliers = self.rho * (self.y - point)
        shifted = self.y - self.offset
        gradient = self.M_transposed @ (self.rho * shifted + self.multipliers)
        self.right_side[:size] = gradient - self.q + PROXIMAL_WEIGHT * self.x
        self.x = self.solver.solve(self.right_side)[:size]
        self.residual = self.M @ self.x - shifted
        image = point + RELAXATION * self.residual
        self.point = self.anderson.extrapolate(image, self.residual * self.sqrt_rho)

    def adapt_rho(self) -> None:
        """Move each rho toward ||multiplier|| / ||slack||; `restart` must follow."""
        count, rho = self.row_count, self.rho.copy()
        z, s = (
            np.sqrt(np.bincount(self.labels, each[:count] ** 2))[self.labels]
            for each in (self.multipliers, self.y)
        )
        rho[:count] = _approach_ratio(rho[:count], z, s, CONE_RHO_LIMITS)
        (first, second, last), exponents = (
            self.power_rows.reshape(-1, 3).T,
            self.projection.exponents,
        )
        rho[last] = rho[first] ** exponents * rho[second] ** (1 - exponents)
        z, s = (np.linalg.norm(each[count:], keepdims=True) for each in (self.multipliers, self.y))
        if _differs(loss_rho := _approach_ratio(rho[-1:], z, s, LOSS_RHO_LIMITS), rho[-1:]):
            rho[count:] = loss_rho
        if _differs(rho, self.rho):
            self.rho, self.solver = rho, None

    def get_solution(self) -> ConicSolution:
        """The last iterate, with the multipliers for which x is exactly stationary."""
        z = (self.multipliers - self.rho * self.residual)[: self.row_count]
        return ConicSolution(self.x, self.y[: self.row_count], z)


def _approach_ratio(rho: Array, z: Array, s: Array, limits: tuple[float, float]) -> Array:
    ratio, (max_rho, max_change) = (z + NEGLIGIBLE_NORM) / (s + NEGLIGIBLE_NORM), limits
    return np.clip(np.clip(ratio, rho / max_change, rho * max_change), 1 / max_rho, max_rho)


def _differs(new: Array, old: Array) -> bool:
    return bool(np.maximum(new / old, old / new).max() > MIN_RHO_CHANGE)
