"""Whether a failure on a generated case is the solver's fault, and not the case's difficulty.

A random case can be so ill-conditioned that a correct solver reaches its iteration limit. An
inexact answer therefore counts only if plain proximal gradient descent does much better. And
among thousands of solves, a line search or an interior-point method stalls by chance. A moderate
excess or an exception therefore counts only if it recurs when lam changes slightly. A gross error
counts on any case.
"""

from dataclasses import replace

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.certificate import certify
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.problem.regression import Regression
from cvxfqi.verify.cases.case import Case
from cvxfqi.verify.cases.penalties import find_prox
from cvxfqi.verify.cases.spec import compute_lam_scale
from cvxfqi.verify.runner import SolverRunner
from cvxfqi.verify.verdict import FAIL, Verdict

# The baseline must reach 1 / BASELINE_IMPROVEMENT of the solver's excess in this many iterations.
BASELINE_ITERATION_COUNT, BASELINE_IMPROVEMENT = 2000, 100
POWER_ITERATION_COUNT, OBJECTIVE_INTERVAL = 30, 20
# Many stopping rules are relative to the loss at 0. An objective below this fraction of it is a
# nearly exact fit, and the gap is then measured against that fraction.
MIN_OBJECTIVE_FRACTION = 1e-3
# An answer with this relative gap or constraint violation is of no use, however hard the case is.
GROSS_ERROR = 0.1
# A smaller excess must recur with each factor on lam.
LAM_FACTORS = (0.998, 1.002, 0.999, 1.001)


def is_certain_failure(runner: SolverRunner, verdict: Verdict) -> bool:
    """Return whether the verdict is a failure that no correct solver would have on this case."""
    if is_gross_error(verdict, runner.tol):
        return True
    if verdict.status != FAIL or not is_easy_to_avoid(verdict, runner.tol):
        return False
    is_marginal = verdict.reason == "suboptimal" and verdict.excess < GROSS_ERROR
    if not (is_marginal or verdict.reason in ("crash", "infeasible")):
        return True
    cases = (_scale_strength(verdict.case, factor) for factor in LAM_FACTORS)
    return all(runner.run_case(case).status == FAIL for case in cases)


def is_gross_error(verdict: Verdict, tol: float) -> bool:
    """Return whether the answer's relative gap or constraint violation exceeds GROSS_ERROR."""
    if verdict.reason == "infeasible":
        return certify(verdict.case.problem, verdict.coef).violation > GROSS_ERROR
    return compute_relative_gap(verdict, tol) > GROSS_ERROR


def compute_relative_gap(verdict: Verdict, tol: float) -> float:
    """Return how far a "suboptimal" answer is above the reference's objective, or else 0.

    Unlike `verdict.excess`, it does not approach 1 for a tiny error in a nearly exact fit.
    """
    if verdict.reason != "suboptimal" or (reference := verdict.case.solve_reference(tol)) is None:
        return 0.0
    objective_scale = max(abs(verdict.objective), _compute_min_objective(verdict.case.problem))
    # A path may fail at a larger lam than the case's; only `lower_bound` then refers to that lam.
    optimum = max(reference.objective, verdict.lower_bound)
    return (verdict.objective - optimum) / (objective_scale or 1.0)


def _compute_min_objective(problem: Regression) -> float:
    """Return the objective below which a fit is nearly exact."""
    null_loss = problem.compute_loss(np.zeros(problem.shape), np.zeros(problem.shape[1]))
    return MIN_OBJECTIVE_FRACTION * null_loss


def _scale_strength(case: Case, factor: float) -> Case:
    """Return the case with lam, or its bound, multiplied by `factor`."""
    problem, penalty = case.problem, case.problem.penalty
    if isinstance(penalty, FunctionalBound):
        return replace(case, problem=problem.replace(bound=factor * penalty.bound), optimum=None)
    return replace(case, problem=problem.replace(lam=factor * problem.lam), optimum=None)


def is_easy_to_avoid(verdict: Verdict, tol: float) -> bool:
    """Return whether the case has an optimum, which the baseline approaches much more closely."""
    case, problem = verdict.case, verdict.case.problem
    reference = case.solve_reference(tol)
    if reference is None or not reference.certificate.within(tol / 10):  # It may have no optimum.
        return False
    if verdict.reason not in ("suboptimal", "infeasible", "timeout"):
        return True
    excess = verdict.excess if verdict.reason == "suboptimal" else tol
    if verdict.reason == "suboptimal":
        gap = verdict.objective - verdict.lower_bound
        if not gap > tol * _compute_min_objective(problem) > 0:
            return False
    return _reaches_excess(_build_least_squares_case(case), excess / BASELINE_IMPROVEMENT, tol)


def _build_least_squares_case(case: Case) -> Case:
    """Return a case with the same designs and lam / lam_max, the squared loss, and a prox."""
    problem = case.problem
    if not problem.is_least_squares:
        y, weights = list(problem.tasks.y), problem.tasks.sample_weight
        squared = problem.build_least_squares(y, weights or [np.ones(len(each)) for each in y])
        ratio = problem.lam / compute_lam_scale(problem)
        problem = squared.replace(lam=ratio * compute_lam_scale(squared))
    if find_prox(problem) is None:
        problem = problem.replace(penalty=L1Norm(), lam=0.0)
    return case if problem is case.problem else Case("", problem, case.start, backend="auto")


def _reaches_excess(case: Case, excess: float, tol: float) -> bool:
    """Return whether proximal gradient descent gets within `excess` of the optimal objective."""
    problem, prox, reference = case.problem, find_prox(case.problem), case.solve_reference(tol)
    if prox is None or reference is None:
        return False
    step = 0.5 / (_estimate_squared_norm(problem) or 1.0)
    target_objective = reference.objective * (1 + excess) + reference.certificate.floor
    W = np.zeros(problem.shape) if case.start is None else problem.validate_coefficients(case.start)
    for _ in range(BASELINE_ITERATION_COUNT // OBJECTIVE_INTERVAL):
        for _ in range(OBJECTIVE_INTERVAL):
            W = prox(W + problem.loss.correlate(problem.loss.residuals(W), 2 * step), step)
        if problem.objective(W) <= target_objective:
            return True
    return False


def _estimate_squared_norm(problem: Regression) -> float:
    """Return the largest eigenvalue of Z'Z by power iteration; the error must stay below half."""
    data = problem.loss.with_targets([np.zeros(len(y)) for y in problem.tasks.y])
    V: Array = np.random.default_rng(0).standard_normal(problem.shape)
    norm = float(np.linalg.norm(V))
    for _ in range(POWER_ITERATION_COUNT):
        V = data.correlate(data.residuals(V / (norm or 1.0)), -1.0)
        norm = float(np.linalg.norm(V))
    return norm
