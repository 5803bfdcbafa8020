"""The package's own fast solvers: one engine for most penalties, and a few special methods."""

from collections.abc import Callable, Iterator
from typing import Protocol, Self

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.backends.base import Attempt, Backend
from cvxfqi.backends.native.bounded import BoundedSolver
from cvxfqi.backends.native.clustering import build_clustering, is_clustering
from cvxfqi.backends.native.coordinate import CoordinateSolver
from cvxfqi.backends.native.engine import Engine
from cvxfqi.backends.native.interior_point import suits_interior_point
from cvxfqi.backends.native.latent import LatentSolver, has_latent_form
from cvxfqi.backends.native.prox_gradient import ProxGradientSolver
from cvxfqi.backends.native.ridge import RidgeSolver
from cvxfqi.backends.native.separable import build_separable, is_separable
from cvxfqi.backends.native.trace_norm import TraceNormSolver
from cvxfqi.backends.polish import polish_candidate
from cvxfqi.backends.polish.least_squares import solve_least_squares
from cvxfqi.data.workspace import Workspace
from cvxfqi.losses.builtin import BUILTIN_LOSSES
from cvxfqi.losses.quantile import QuantileLoss
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.penalties.ridge import Ridge
from cvxfqi.penalties.trace_norm import TraceNorm
from cvxfqi.problem.regression import Regression


class NativeSolver(Protocol):
    """Constructed once for a sequence of problems; it keeps what the next solve can reuse."""

    def generate_attempts(self, problem: Regression, W: Array, tol: float) -> Iterator[Attempt]:
        """Yield attempts, starting from W, which may be overwritten."""


type SolverFactory = Callable[[Regression, Workspace], NativeSolver]

# For least squares with a single term of these types.
SOLVERS: dict[type, SolverFactory] = {
    Ridge: RidgeSolver,
    TraceNorm: TraceNormSolver,
    FunctionalBound: BoundedSolver,
}


def _build_coordinate_engine(problem: Regression, workspace: Workspace) -> NativeSolver:
    return Engine(problem, workspace, build_separable, CoordinateSolver(workspace.in_sequence))


def _build_prox_engine(problem: Regression, workspace: Workspace) -> NativeSolver:
    return Engine(problem, workspace, build_clustering, ProxGradientSolver())


def _find_solver(problem: Regression) -> SolverFactory | None:
    penalties = [penalty for _, penalty in problem.terms]
    if problem.is_least_squares and len(penalties) == 1 and type(penalties[0]) in SOLVERS:
        return SOLVERS[type(penalties[0])]
    if type(problem.loss_function) is QuantileLoss:
        return _build_coordinate_engine if suits_interior_point(problem) else None
    if is_separable(penalties, problem.shape[0]):
        return _build_coordinate_engine
    if has_latent_form(problem):
        return LatentSolver
    return _build_prox_engine if is_clustering(penalties) else None


class Native(Backend):
    """Working sets and reductions are part of these solvers, so `plain` drops only the polish."""

    name = "native"
    allows_refinement = True
    losses = tuple(BUILTIN_LOSSES.values())
    _solvers: dict[tuple[type, ...], NativeSolver]  # by the types of the terms that do not vanish

    def refusal(self, problem: Regression) -> str | None:
        if _find_solver(problem) is None:
            formula = " + ".join(penalty.formula for _, penalty in problem.terms)
            return f"it has no method for {formula} with {problem.loss_function!r}"
        return None

    def is_cheap_to_resume(self, problem: Regression) -> bool:
        return True

    def prepare(self, workspace: Workspace, plain: bool) -> Self:
        prepared = super().prepare(workspace, plain)
        prepared._solvers = {}
        return prepared

    def attempts(self, problem: Regression, start: Array | None, tol: float) -> Iterator[Attempt]:
        if problem.is_least_squares and not problem.terms:
            yield Attempt(solve_least_squares(problem, self.workspace, problem.loss.target))
            return
        is_cold = start is None or not problem.loss.target_norm
        W = np.zeros(problem.shape, order="F") if is_cold else np.array(start, order="F")
        key, last = tuple(type(penalty) for _, penalty in problem.terms), None
        if key not in self._solvers:
            factory = _find_solver(problem)
            assert factory is not None
            self._solvers[key] = factory(problem, self.workspace)
        for attempt in self._solvers[key].generate_attempts(problem, W, tol):
            if not (self.plain and "polish" in attempt.wrappers):
                yield attempt
            last = last if attempt.W is None else attempt
        if last is not None and not self.plain:
            yield from polish_candidate(problem, self.workspace, last._replace(intercept=None), tol)
