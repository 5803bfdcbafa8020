"""Newton's method on the structure of a nearly optimal point: its support, rank or active rows.

A few steps give any backend's point exact zeros and full accuracy.
"""

from collections.abc import Callable, Iterator

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.backends.base import Attempt
from cvxfqi.backends.polish.bounded import minimise_at_zero_bound, minimise_on_face
from cvxfqi.backends.polish.general import polish_any_penalty
from cvxfqi.backends.polish.groups import minimise_groups, remove_inactive_groups
from cvxfqi.backends.polish.least_squares import solve_least_squares
from cvxfqi.backends.polish.low_rank import minimise_low_rank
from cvxfqi.backends.reductions.compressed import CompressedData
from cvxfqi.backends.reductions.standard_form import StandardForm
from cvxfqi.certificate import Dual
from cvxfqi.data.workspace import Workspace
from cvxfqi.penalties.analysed import TermDual
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.penalties.group_norm import GroupNorm
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.sums import get_common_row_blocks
from cvxfqi.penalties.trace_norm import TraceNorm
from cvxfqi.penalties.weighted import WeightedNorm
from cvxfqi.problem.regression import Regression
from cvxfqi.problem.scales import estimate_coefficient_scales

STEP_COUNT = 12  # quadratic convergence needs few; more would replace the backend's own work
MAX_DENSE_ENTRIES = 30_000_000  # 240 MB of dense designs
MAX_NEWTON_TOLERANCE = 1e-11  # one more step is cheap, so a loose tol does not stop earlier

type Polish = Callable[[Regression, Workspace, Array, Dual | None, float], tuple[Array, Dual]]


def has_newton_polish(problem: Regression) -> bool:
    """Whether Newton's method can finish a loose solve of this problem."""
    return problem.is_least_squares and type(problem.single_penalty) in NEWTON_POLISHES


def polish_candidate(
    problem: Regression, workspace: Workspace, attempt: Attempt, tol: float
) -> Iterator[Attempt]:
    """Polished versions of the attempt; none if the problem is too large."""
    W, dual = attempt.W, attempt.dual
    assert W is not None
    if not problem.terms and problem.is_least_squares:
        W, dual = W + solve_least_squares(problem, workspace, problem.loss.residuals(W)), None
    elif not has_newton_polish(problem):
        yield from polish_any_penalty(problem, workspace, attempt)
        return
    else:
        k = int(W.any(axis=1).sum())
        if sum(min(n, k) * k for n in problem.loss.sample_counts) > MAX_DENSE_ENTRIES:
            return
        polish = NEWTON_POLISHES[type(problem.single_penalty)]
        W, dual = polish(problem, workspace, W, dual, min(tol / 100, MAX_NEWTON_TOLERANCE))
    yield attempt._replace(W=W, dual=dual, wrappers=(*attempt.wrappers, "polish"))


def _polish_support(
    problem: Regression, workspace: Workspace, W: Array, tol: float, tasks: list[int] | None
) -> tuple[Array, Array]:
    """W and its residuals after Newton steps on the nonzero groups and the unpenalised rows."""
    blocks = get_common_row_blocks(problem.terms, len(W))
    assert blocks is not None
    lam, penalty = problem.get_single_term(WeightedNorm)
    is_used = np.isin(blocks, blocks[W.any(axis=1)]) | (penalty.get_row_weights(len(W)) == 0)
    form = StandardForm(problem, workspace, np.flatnonzero(is_used), tasks)
    Z, z = form.reduce_problem()
    labels = np.unique(blocks[form.rows], return_inverse=True)[1]
    V = remove_inactive_groups(Z, z, labels, lam, form.reduce_coefficients(W))
    V, residuals = minimise_groups(Z, z, labels, lam, V, tol, STEP_COUNT)
    return form.lift_coefficients(V), form.lift_residuals(residuals)


def _polish_lasso(
    problem: Regression, workspace: Workspace, W: Array, dual: Dual | None, tol: float
) -> tuple[Array, Dual]:
    tasks = [_polish_support(problem, workspace, W[:, [t]], tol, [t]) for t in range(W.shape[1])]
    return np.hstack([w for w, _ in tasks]), Dual(np.concatenate([r for _, r in tasks]))


def _polish_group_lasso(
    problem: Regression, workspace: Workspace, W: Array, dual: Dual | None, tol: float
) -> tuple[Array, Dual]:
    W, theta = _polish_support(problem, workspace, W, tol, None)
    return W, Dual(theta)


def _polish_trace_norm(
    problem: Regression, workspace: Workspace, W: Array, dual: Dual | None, tol: float
) -> tuple[Array, Dual]:
    form, lam = StandardForm(problem, workspace), problem.terms[0].weight
    V = form.reduce_coefficients(W)
    V, residuals = minimise_low_rank(*form.reduce_problem(), lam, V, tol, STEP_COUNT)
    return form.lift_coefficients(V), Dual(form.lift_residuals(residuals))


def _polish_bounded(
    problem: Regression, workspace: Workspace, W: Array, dual: Dual | None, tol: float
) -> tuple[Array, Dual]:
    data, penalty = problem.loss, problem.get_single_term(FunctionalBound).penalty
    if penalty.bound == 0:
        W = minimise_at_zero_bound(data, workspace, penalty.feature_set)
        return W, Dual(data.residuals(W), [TermDual(np.zeros_like(W))])
    if dual is not None and dual.term_duals is not None:
        estimates = dual.term_duals[0].multipliers
    else:
        estimates = penalty.subgradient(W, data.correlate(data.residuals(W), 2.0), 1.0).multipliers
    assert estimates is not None
    compressed = CompressedData(data, workspace, np.arange(len(W)))
    scales = estimate_coefficient_scales(data, problem.terms)
    tasks = zip(compressed.designs, compressed.targets, W.T, estimates, strict=True)
    results = [minimise_on_face(R, z, penalty, scales, w, mu, STEP_COUNT) for R, z, w, mu in tasks]
    W = np.array([w for w, _ in results]).T
    return W, Dual(data.residuals(W), [penalty.build_term_dual([mu for _, mu in results])])


NEWTON_POLISHES: dict[type, Polish] = {
    L1Norm: _polish_lasso,
    GroupNorm: _polish_group_lasso,
    TraceNorm: _polish_trace_norm,
    FunctionalBound: _polish_bounded,
}
