"""The polish for any penalty: exact zeros, and an exact fit where the penalty allows one."""

from collections.abc import Iterator

import numpy as np

from cvxfqi.arrays import EPS, Array
from cvxfqi.backends.base import Attempt
from cvxfqi.certificate import Dual
from cvxfqi.data.linear_algebra import replace_zero_scales
from cvxfqi.data.weighted_data import WeightedData
from cvxfqi.data.workspace import Workspace
from cvxfqi.penalties.sum_prox import SumProx
from cvxfqi.penalties.sums import get_common_row_steps, has_prox
from cvxfqi.problem.regression import Regression
from cvxfqi.problem.scales import estimate_coefficient_scales

# At a degenerate optimum, such as lam_max, a solver's error is about the root of its tolerance.
DEGENERATE_TOLERANCE = 1e-4
ZERO_THRESHOLDS = (1e-7, 1e-10)  # relative sizes of a solver's zeros, tried in turn
PROX_STEP = 0.05  # relative to 1 / ||column||^2: short, so that the dual's error moves W little
OBJECTIVE_ROUNDING = 4 * EPS  # a smaller relative increase does not count against a sparser point


def polish_any_penalty(
    problem: Regression, workspace: Workspace, attempt: Attempt
) -> Iterator[Attempt]:
    """Sparser versions of a nearly optimal attempt, for the certificate to accept or reject."""
    assert attempt.W is not None
    has_cost = any(weight and penalty.has_cost for weight, penalty in problem.terms)
    for W in _generate_sparse_points(problem, attempt.W, attempt.dual):
        if np.isfinite(W).all():
            refined = (
                W
                if has_cost or not problem.is_least_squares
                else _refine_exact_fit(problem.loss, workspace, W)
            )
            for candidate in (*_remove_negligible_entries(problem, refined), refined):
                if not np.array_equal(candidate, attempt.W):
                    yield attempt._replace(W=candidate, wrappers=(*attempt.wrappers, "polish"))


def _remove_negligible_entries(problem: Regression, W: Array) -> Iterator[Array]:
    """W without the entries that hardly affect the fit, if that does not raise the objective."""
    effects = np.abs(W) * problem.loss.column_norms()
    negligible = (effects > 0) & (effects < DEGENERATE_TOLERANCE * problem.loss.target_norm)
    sparse = np.where(negligible, 0.0, W)
    if not negligible.any():
        return
    if problem.objective(sparse) <= problem.objective(W) * (1 + OBJECTIVE_ROUNDING):
        yield sparse


def _generate_sparse_points(problem: Regression, W: Array, dual: Dual | None) -> Iterator[Array]:
    data, terms = problem.loss, problem.terms
    if dual is None:
        yield W
    elif not has_prox(terms) or not problem.is_least_squares:
        scales = estimate_coefficient_scales(data, terms)
        for threshold in ZERO_THRESHOLDS:
            yield np.where(np.abs(W) > threshold * scales[:, None], W, 0.0)
    if dual is not None and has_prox(terms):
        # An optimal point is a fixed point of these steps, and the prox makes its zeros exact.
        squares = replace_zero_scales(data.column_norms().max(axis=1) ** 2)
        squares *= problem.estimate_relative_curvature()
        prox, steps = SumProx(terms), get_common_row_steps(terms, PROX_STEP / squares)
        if dual.term_duals is not None:
            duals = np.array([steps * term_dual.gradient for term_dual in dual.term_duals])
            yield prox.run_sweep(W, duals, steps)[0]
        yield prox(W + steps * data.correlate(dual.theta, 2.0), steps)


def _refine_exact_fit(data: WeightedData, workspace: Workspace, W: Array) -> Array:
    """Refit the support of a nearly exact fit: an optimum of 0 allows only rounding error."""
    residuals = data.residuals(W)
    if np.linalg.norm(residuals) > DEGENERATE_TOLERANCE * data.target_norm:
        return W
    corrections = [
        workspace.get_factor(Z, np.flatnonzero(w), "support").solve_least_squares(r)
        if w.any()
        else w
        for Z, w, r in zip(data.designs, W.T, data.split_by_task(residuals), strict=True)
    ]
    return W + np.array(corrections).T
