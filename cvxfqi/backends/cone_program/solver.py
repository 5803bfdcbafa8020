"""Clarabel and ADMM on a penalty's conic form.

The form is canonicalized once. As in `conic.dual_search`, its q is shifted so that the solver's
dual point is inside the dual cone by a margin. That point proves the bound, with no second solve.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from cvxfqi.arrays import Array
from cvxfqi.backends.base import Attempt
from cvxfqi.backends.cone_program.admm import Admm
from cvxfqi.backends.cone_program.loss_prox import ScaledLoss, count_loss_entries
from cvxfqi.backends.polish.general import DEGENERATE_TOLERANCE, ZERO_THRESHOLDS
from cvxfqi.certificate import Dual
from cvxfqi.certificate.cone_form import ConeForm, get_cone_form
from cvxfqi.conic.dual_search import MAX_MARGIN, MIN_SCALED_GAP
from cvxfqi.conic.program import ConicSolution, compute_objective, solve_with_clarabel
from cvxfqi.conic.solvers import Options
from cvxfqi.data.workspace import Workspace
from cvxfqi.problem.regression import Regression
from cvxfqi.proof.conic import ConeProgram
from cvxfqi.proof.conic_loss import SquaredResidual, add_squared_loss

MARGIN_FRACTION = 0.2  # of the allowed gap; the value of auxiliary variables takes as much again
MAX_LOSS_ENTRIES = 50_000_000  # 400 MB of dense matrices
MAX_SMALL_HESSIAN = 10_000  # entries up to which Clarabel is faster than ADMM
MAX_CLARABEL_ENTRIES = 5_000_000  # of the loss's Hessian or designs, if ADMM has failed
MAX_CLARABEL_PSD_SIDE = 24
MAX_CLARABEL_ITERATIONS = 50  # a solve that needs more is badly scaled
CLARABEL_TOLERANCE_FRACTION = 1e-5  # of tol; the dual residual must be well below the margin
CHECK_INTERVAL, ADAPTATION_INTERVAL = 5, 15  # in iterations of ADMM
# ADMM stops if its error has not halved in this many iterations.
STALL_ITERATION_COUNT, MAX_ITERATION_COUNT = 200, 3000
ROUGH_ERROR_FACTOR = 10.0  # by which a cone's mismatch may overstate its distance to the cone
MAX_MARGIN_USE = 0.7  # by the dual point's distance to its cone; the verifier needs the rest
MAX_ATTEMPT_COUNT, ATTEMPT_ERROR_FACTOR = 3, 0.1  # each further attempt has a smaller error


def generate_attempts(problem: Regression, workspace: Workspace, tol: float) -> Iterator[Attempt]:
    """Clarabel's attempts on a small problem, and otherwise first those of ADMM."""
    if count_loss_entries(problem.loss) > MAX_LOSS_ENTRIES:
        return
    if (form := get_cone_form(problem, workspace)) is None:
        return
    solver = workspace.get_cached(_Solver, form, lambda: _Solver(problem, form))
    solver.set_problem(problem, tol)
    (d, task_count), sample_count = problem.shape, len(problem.loss.target)
    is_small = d * d * task_count <= MAX_SMALL_HESSIAN
    psd_side = max(form.program.cones.semidefinite, default=0)
    fits_clarabel = psd_side <= MAX_CLARABEL_PSD_SIDE
    if psd_side or not is_small:  # Clarabel often stalls at 7 digits on a semidefinite block
        yield from solver.generate_admm_attempts()
    if fits_clarabel and d * min(d * task_count, sample_count) <= MAX_CLARABEL_ENTRIES:
        yield from solver.generate_clarabel_attempts(is_small)


class _Solver:
    """Both methods, in the form's scaled variables, for one sequence of problems."""

    def __init__(self, problem: Regression, form: ConeForm) -> None:
        self.form, self.indices = form, form.W_indices.ravel(order="F")
        self.loss = ScaledLoss(problem.loss, form.row_scales, form.target_scale)
        self.shift_direction = form.scaled.A.T @ form.interior
        self.admm: Admm | None = None
        self.relative_margin = MARGIN_FRACTION / max(form.interior.sum(), 1.0) / 10

    def set_problem(self, problem: Regression, tol: float) -> None:
        self.problem, self.tol, self.weight = problem, tol, self.form.get_scaled_weight(problem)
        self.margin = min(self.relative_margin * tol, MAX_MARGIN)
        self.loss.set_targets(problem.loss)

    def _build_program(self) -> ConeProgram:
        scaled = self.form.scaled
        q = self.weight * scaled.q + self.margin * self.shift_direction
        return replace(scaled, q=q, curvature=self.weight * scaled.curvature)

    def _unscale(self, w: Array) -> Array:
        return w.reshape(self.problem.shape, order="F") * self.form.row_scales[:, None]

    def _estimate_allowed_gap(self, x: Array) -> float:
        loss = self.problem.compute_loss(self._unscale(x[self.indices])) / self.form.target_scale**2
        return self.tol * abs(loss + self.weight * compute_objective(self.form.scaled, x))

    def _update_margin(self, allowed_gap: float, slack: Array) -> bool:
        """Choose the margin that costs MARGIN_FRACTION of the gap; False if it hardly changes."""
        gap_per_margin = max(float(self.form.interior @ slack), allowed_gap / MAX_MARGIN)
        margin = MARGIN_FRACTION * allowed_gap / gap_per_margin if allowed_gap > 0 else 0.0
        if self.margin / 1.5 <= margin <= 2 * self.margin:
            return False
        self.margin, self.relative_margin = margin, margin / self.tol
        return True

    @cached_property
    def _hessian(self) -> sp.csc_array:
        """The loss's upper triangle in x. The last stored entry of each column is its diagonal."""
        blocks, indices = self.loss.compute_hessians(), self.form.W_indices.T
        rows, columns = np.broadcast_arrays(indices[:, :, None], indices[:, None, :])
        is_upper, diagonal = rows <= columns, np.arange(len(self.shift_direction))
        coordinates = np.r_[rows[is_upper], diagonal], np.r_[columns[is_upper], diagonal]
        return sp.csc_array((np.r_[blocks[is_upper], 0.0 * diagonal], coordinates))

    def _solve_with_hessian(self, program: ConeProgram, options: Options) -> ConicSolution:
        P = self._hessian.copy()
        P.data[P.indptr[1:] - 1] += program.curvature
        program.q[self.indices] -= 2 * self.loss.correlations.ravel()
        return solve_with_clarabel(program, P, options)

    def _solve_with_residuals(self, program: ConeProgram, options: Options) -> ConicSolution:
        """With a variable per sample, which on a wide design is far smaller than the Hessian."""
        data, residuals = self.problem.loss, []
        for Z, z in zip(data.designs, data.targets, strict=True):
            matrix = np.column_stack([Z.to_dense() * self.form.row_scales, z])
            error = sp.csr_array(matrix.shape)
            residuals.append(SquaredResidual(matrix / self.form.target_scale, error, 1.0))
        full = add_squared_loss(program, self.form.W_indices, residuals)
        x, slack, z = solve_with_clarabel(full, sp.diags_array(full.curvature).tocsc(), options)
        return ConicSolution(x[: len(program.q)], slack[len(data.target) :], z[len(data.target) :])

    def generate_clarabel_attempts(self, is_small: bool) -> Iterator[Attempt]:
        """One solve, and then a tight one with the margin that the first solution calls for."""
        has_hessian = is_small or self.loss.is_tall
        solve = self._solve_with_hessian if has_hessian else self._solve_with_residuals
        for solver_tol in (CLARABEL_TOLERANCE_FRACTION * self.tol, MIN_SCALED_GAP):
            options = {"tol_gap_rel": solver_tol, "max_iter": MAX_CLARABEL_ITERATIONS}
            margin, solution = self.margin, solve(self._build_program(), options)
            if not all(np.isfinite(each).all() for each in solution):
                return
            self._update_margin(self._estimate_allowed_gap(solution.x), solution.slack)
            if MARGIN_FRACTION * margin <= self.margin:  # or else the margin costs the whole gap
                yield from self._propose(solution, margin, solution.x[self.indices], "clarabel")

    def generate_admm_attempts(self) -> Iterator[Attempt]:
        """Iterate from the last problem's state, and propose points that are likely to meet tol."""
        admm = self.admm or Admm(self._build_program(), self.form.W_indices, self.loss)
        self.admm, count = None, admm.row_count  # a state that failed is not used again
        admm.restart(self._build_program())
        max_error, least_error, last_progress, attempt_count = 1.0, math.inf, 0, 0
        next_adaptation = ADAPTATION_INTERVAL
        for iteration in range(CHECK_INTERVAL, MAX_ITERATION_COUNT, CHECK_INTERVAL):
            with np.errstate(all="ignore"):
                for _ in range(CHECK_INTERVAL):
                    admm.run_step()
                allowed_gap = self._estimate_allowed_gap(admm.x)
                error = self._estimate_error(admm, allowed_gap)
            if error < least_error / 2:
                least_error, last_progress = error, iteration
            if not math.isfinite(error) or iteration > last_progress + STALL_ITERATION_COUNT:
                break
            has_changed = self._update_margin(allowed_gap, admm.y[:count])
            if error < max_error and not has_changed:
                self.admm = admm
                yield from self._propose(admm.get_solution(), self.margin, admm.y[count:], "admm")
                self.admm, attempt_count = None, attempt_count + 1
                max_error = error * ATTEMPT_ERROR_FACTOR
                if attempt_count == MAX_ATTEMPT_COUNT:
                    break
            if iteration >= next_adaptation:  # ever more rarely, so that the iteration converges
                next_adaptation += ADAPTATION_INTERVAL + iteration // 10
                admm.adapt_rho()
            if has_changed or admm.solver is None:
                admm.restart(self._build_program())

    def _estimate_error(self, admm: Admm, allowed_gap: float) -> float:
        """The largest ratio of a residual to the size that the certificate is likely to allow."""
        form, count, budget = self.form, admm.row_count, MARGIN_FRACTION * allowed_gap
        mismatch, curvature = np.abs(admm.rho * admm.residual), form.scaled_loss_curvature
        is_curved, W_mismatch = curvature > 0, mismatch[count:]
        error = max(
            W_mismatch[~is_curved].max(initial=0) * 2 / self.margin,
            np.sum(W_mismatch[is_curved] ** 2 / (2 * curvature[is_curved])) / budget,
            np.abs(admm.multipliers[:count]) @ np.abs(admm.residual[:count]) / budget,
        )
        # Most of a cone's mismatch may point into the cone, but that takes a projection to see.
        rough_error = mismatch[:count].max(initial=0) / self.margin / ROUGH_ERROR_FACTOR
        if not max(error, rough_error) < 1:
            return max(error, rough_error)
        x, _, z = admm.get_solution()
        distances = np.sqrt(np.bincount(admm.labels, form.projection.project(-z) ** 2))
        error = max(error, distances.max(initial=0) / (MAX_MARGIN_USE * self.margin))
        return max(error, form.measure_infeasibility(x)[1] * 2 / self.tol)

    def _propose(
        self, solution: ConicSolution, margin: float, fitted_w: Array, solver: str
    ) -> Iterator[Attempt]:
        """The solution with exact zeros. The residuals of `fitted_w` match its dual point."""
        dual = Dual(self.problem.loss.residuals(self._unscale(fitted_w)))
        z, sizes = solution.z + margin * self.form.interior, np.abs(solution.x[self.indices])
        thresholds = [math.inf] * bool(sizes.max() < DEGENERATE_TOLERANCE) + [*ZERO_THRESHOLDS]
        zero_counts = set()
        for threshold in thresholds:
            zeros = self.indices[sizes < threshold]
            if len(zeros) not in zero_counts:
                zero_counts.add(len(zeros))
                x = solution.x.copy()
                x[zeros] = 0
                W = self.form.set_candidate(self.problem, ConicSolution(x, solution.slack, z))
                yield Attempt(W, dual, ("scaling", "cone program"), solver)
