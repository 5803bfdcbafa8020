"""CVXPY's solvers on the problem's own statement, and the reference backend made of them."""

from collections.abc import Iterator

import numpy as np

from cvxfqi.arrays import EPS, Array
from cvxfqi.backends.acceptance import solve_tasks
from cvxfqi.backends.base import Attempt, Backend, Chain
from cvxfqi.backends.conic.general_loss import generate_loss_attempts
from cvxfqi.backends.conic.statement import Scaling, SolverFailedError, solve_reduced_problem
from cvxfqi.backends.polish import has_newton_polish, polish_candidate
from cvxfqi.backends.reductions.identity import IdentityReduction
from cvxfqi.backends.reductions.subspace import Subspace, is_subspace_smaller
from cvxfqi.backends.reductions.working_set import INITIAL_ROW_COUNT, WorkingSet
from cvxfqi.conic.solvers import describe_size_refusal, get_installed_solvers, has_cone
from cvxfqi.data.workspace import Workspace
from cvxfqi.errors import UnsupportedError
from cvxfqi.losses.builtin import ALL_LOSSES
from cvxfqi.penalties.builtin import are_builtin
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.penalties.sums import get_common_row_blocks, has_prox
from cvxfqi.problem.regression import Regression

__all__ = ["Conic", "Reference", "get_installed_solvers"]

# A loose solve identifies the support, rank or active rows; a tight one is the solver's best.
LOOSE_TOLERANCE, TIGHT_TOLERANCE = 1e-6, 1e-12
MAX_CLARABEL_FIRST_SIDE = 24  # SCS is faster on a larger semidefinite block
CENTRING_ROUNDING = 16 * EPS  # of ||y||; smaller centred targets are the error of a constant


def compute_psd_side(problem: Regression, plain: bool) -> int:
    """The side of the first statement's semidefinite block; 0 if there is none."""
    if not any(penalty.cone == "semidefinite" for _, penalty in problem.terms):
        return 0
    d, task_count = problem.shape
    return task_count + (task_count if is_subspace_smaller(problem) and not plain else d)


def choose_reduction(
    problem: Regression, workspace: Workspace, start: Array | None
) -> IdentityReduction:
    """The reduction that gives the smallest statement."""
    if is_subspace_smaller(problem):
        return Subspace(problem, workspace, start)
    if problem.shape[0] > INITIAL_ROW_COUNT and has_prox(problem.terms):
        blocks = get_common_row_blocks(problem.terms, problem.shape[0])
        if blocks is not None:
            return WorkingSet(problem, workspace, start, blocks)
    return IdentityReduction(problem, workspace, start)


class Conic(Backend):
    """One CVXPY solver."""

    losses = ALL_LOSSES
    allows_refinement = True

    def __init__(self, solver: str) -> None:
        self.solver, self.name = solver, solver.lower()

    def refusal(self, problem: Regression) -> str | None:
        if self.solver not in get_installed_solvers():
            return f"it is not installed (pip install {self.name}, which may need a C compiler)"
        if not has_cone(self.solver, "quadratic"):
            return "it cannot minimise a sum of squares"
        for _, penalty in problem.penalty_terms:
            if penalty.cone is not None and not has_cone(self.solver, penalty.cone):
                return f"it has no {penalty.cone} cone, which {penalty.formula} needs"
        return describe_size_refusal(self.solver, compute_psd_side(problem, self.plain))

    def attempts(self, problem: Regression, start: Array | None, tol: float) -> Iterator[Attempt]:
        if not problem.is_least_squares:
            yield from generate_loss_attempts(self, self.solver, problem, start, tol)
            return
        if self.plain:
            reduction = IdentityReduction(problem, self.workspace, None, plain=True)
            yield from self._solve_and_expand(reduction, TIGHT_TOLERANCE, Scaling(1.0, 1.0), tol)
            return
        target_scale = problem.loss.target_norm
        if target_scale <= CENTRING_ROUNDING * problem.loss.y_norm:  # the intercepts fit y exactly
            yield Attempt(np.zeros(problem.shape), wrappers=("reduction",))
            target_scale = 1.0
        reduction = choose_reduction(problem, self.workspace, start)
        has_several_cut_tasks = problem.shape[1] > 1 and "cutting planes" in reduction.wrappers
        if has_several_cut_tasks and isinstance(problem.single_penalty, FunctionalBound):
            # The tasks are independent, and each needs few of the others' cuts.
            tasks = list(range(problem.shape[1]))
            yield solve_tasks(self, problem, tasks, np.zeros(problem.shape), None, tol)
        scaling, objective = Scaling(target_scale, target_scale**2), target_scale**2
        if has_newton_polish(problem):
            yield from self._solve_and_expand(reduction, LOOSE_TOLERANCE, scaling, tol)
        largest = 0.0
        for attempt in self._solve_and_expand(reduction, TIGHT_TOLERANCE, scaling, tol):
            yield attempt
            if attempt.W is not None:
                objective, largest = abs(problem.objective(attempt.W)), np.abs(attempt.W).max()
        # Other scalings, for an optimum that is far from the scale of the targets.
        scaling = Scaling(target_scale, max(objective, EPS * target_scale**2))
        scalings = [scaling, scaling._replace(use_penalty=False)]
        if largest and not are_builtin(problem.terms):
            # The scales that an expression suggests can be far above those of the solution.
            scalings.insert(0, scaling._replace(max_row_scale=largest))
        for scaling in scalings:
            yield from self._solve_and_expand(reduction, TIGHT_TOLERANCE, scaling, tol)

    def _solve_and_expand(
        self, reduction: IdentityReduction, solver_tol: float, scaling: Scaling, tol: float
    ) -> Iterator[Attempt]:
        """Solve the reduced problem and expand it, until its solution solves the original."""
        problem = reduction.problem
        for _ in range(200 + 50 * problem.shape[0]):  # a safeguard: expansions are finite
            try:
                reduced = reduction.reduce_problem()
                scales = reduction.estimate_row_scales(scaling.target_scale, scaling.use_penalty)
                scales = np.minimum(scales, scaling.max_row_scale)
                solution = solve_reduced_problem(reduced, self.solver, solver_tol, scaling, scales)
            except (SolverFailedError, UnsupportedError) as error:
                yield Attempt(None, note=f"{self.solver}: {error}")
                return
            wrappers = tuple(dict.fromkeys(reduction.wrappers))
            attempt = reduction.lift_solution(solution)._replace(wrappers=wrappers)
            expanded = reduction.expand_working_set(attempt, max(tol, solver_tol))
            if not self.plain and (reduction.is_nearly_optimal or not expanded):
                yield from polish_candidate(problem, self.workspace, attempt, tol)
            if not expanded:
                break
        # An unpolished point has no exact zeros, so it is the last resort.
        if solver_tol == TIGHT_TOLERANCE:
            yield attempt


class Reference(Chain):
    """CVXPY's solvers in turn, until one is certified."""

    def __init__(self) -> None:
        super().__init__("reference", [Conic("CLARABEL"), Conic("SCS"), Conic("ECOS")])

    def order_members(self, problem: Regression) -> list[Backend]:
        clarabel, scs, ecos = self.members
        is_large = compute_psd_side(problem, self.plain) > MAX_CLARABEL_FIRST_SIDE
        return [scs, clarabel] if is_large else [clarabel, ecos, scs]
