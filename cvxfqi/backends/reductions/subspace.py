"""A low-rank W needs only a subspace for its columns."""

import numpy as np

from cvxfqi.arrays import TINY, Array
from cvxfqi.backends.base import Attempt
from cvxfqi.backends.reductions.identity import IdentityReduction, ReducedProblem, ReducedSolution
from cvxfqi.backends.reductions.standard_form import StandardForm, from_batches, to_batches
from cvxfqi.data.linear_algebra import compute_svd
from cvxfqi.data.workspace import Workspace
from cvxfqi.penalties.base import Term
from cvxfqi.penalties.trace_norm import TraceNorm
from cvxfqi.problem.regression import Regression

RANK_TOLERANCE = 1e-6  # a smaller relative singular value of W is the conic solver's error
BASIS_TOLERANCE = 1e-8  # a unit vector this near the span of the others adds nothing to it
NEAR_VIOLATION = 0.9  # directions of the gradient above this fraction of lam enter the subspace
# Polish once the dual constraint is violated by less than this fraction, and at this interval.
POLISH_VIOLATION, POLISH_INTERVAL = 0.05, 5
MAX_ROUND_COUNT = 40
RELAXED_PENALTY_FACTOR = 1e-4  # keeps scales finite on null columns when lam is otherwise ignored


def is_subspace_smaller(problem: Regression) -> bool:
    """Whether this is a trace norm with so many more rows than columns that Subspace is smaller."""
    if not problem.is_least_squares:
        return False
    if not problem.terms or not isinstance(penalty := problem.single_penalty, TraceNorm):
        return False
    d, task_count = problem.shape
    free = penalty.free_directions(problem.shape)
    return d - (0 if free is None else len(free)) > 3 * task_count + 10


class Subspace(IdentityReduction):
    """The trace norm on the span of the current W, the previous W and the gradient."""

    def __init__(self, problem: Regression, workspace: Workspace, start: Array | None) -> None:
        super().__init__(problem, workspace, None)
        self.wrappers.append("subspace")
        self.lam, self.round_count = problem.terms[0].weight, 0
        self.form = form = StandardForm(problem, workspace)
        self.previous_span = np.zeros((len(form.rows), 0))
        self.V = form.reduce_coefficients(np.zeros(problem.shape) if start is None else start)
        self._update_basis(form.z - form.Z @ to_batches(self.V, len(form.Z)))

    def _update_basis(self, residuals: Array) -> None:
        Z = self.form.Z
        negative_gradient = from_batches(Z.mT @ residuals) * (2 / self.lam)
        U, s, Vt = compute_svd(self.V)
        used = s > RANK_TOLERANCE * s.max()
        span, right = U[:, used], Vt[used].T
        gradient_U, gradient_s, _ = compute_svd(negative_gradient)
        self.dual_violation = gradient_s[0] - 1
        violating = gradient_U[:, gradient_s > NEAR_VIOLATION * min(1, gradient_s[0])]
        # The gradient of the factor A in W = A B', under its Jacobi preconditioner.
        curvature = np.broadcast_to((Z * Z).sum(axis=1), self.V.T.shape).T @ right**2
        descent = (negative_gradient @ right - span) / (curvature * s[used] + self.lam / 2)
        descent /= np.linalg.norm(descent, axis=0) + TINY
        basis, basis_s, _ = compute_svd(np.hstack([span, violating, descent, self.previous_span]))
        basis, self.previous_span = basis[:, basis_s > BASIS_TOLERANCE], span
        basis = basis if basis.size else np.eye(len(basis), 1)
        # Axes along which the designs are orthogonal can each have their own scale.
        fitted = (Z @ basis).reshape(-1, basis.shape[1])
        self.basis = basis @ np.linalg.svd(fitted, full_matrices=len(fitted) < fitted.shape[1])[2].T

    def reduce_problem(self) -> ReducedProblem:
        designs = self.form.Z @ self.basis
        design_count, m, k = designs.shape
        self.Q = np.broadcast_to(np.eye(m), (design_count, m, m))
        if m > k:
            self.Q, designs = np.linalg.qr(designs)
        self.targets = self.Q.mT @ self.form.z
        self.column_norms = np.linalg.norm(designs, axis=1).max(axis=0)
        task_designs = list(designs) * (self.V.shape[1] // design_count)
        targets = list(from_batches(self.targets).T)
        return ReducedProblem(task_designs, targets, [Term(self.lam, TraceNorm())], {})

    def estimate_row_scales(self, target_scale: float, use_penalty: bool) -> Array:
        least_norm = self.lam / target_scale * (1 if use_penalty else RELAXED_PENALTY_FACTOR)
        return target_scale / np.maximum(self.column_norms, least_norm)

    def lift_solution(self, solution: ReducedSolution) -> Attempt:
        self.V = self.basis @ solution.W
        theta = to_batches(np.array(solution.theta).T, len(self.Q))
        self.residuals = self.form.z + self.Q @ (theta - self.targets)
        return self.form.lift_solution((self.V, self.residuals))

    def expand_working_set(self, attempt: Attempt, tol: float) -> bool:
        self.round_count += 1
        self._update_basis(self.residuals)
        is_polish_due = self.round_count % POLISH_INTERVAL == 0
        self.is_nearly_optimal = self.dual_violation < POLISH_VIOLATION or is_polish_due
        return self.dual_violation > tol / 4 and self.round_count < MAX_ROUND_COUNT
