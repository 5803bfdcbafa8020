"""Whether a task that is too small to show in the total gap is optimal given the other tasks.

FISTA re-solves the task with the other columns of W held fixed. They are held by adjusting their
input to the penalty's prox until it returns them, so this needs nothing but that prox.
"""

from dataclasses import replace

import numpy as np

from cvxfqi.arrays import EPS, Array
from cvxfqi.certificate.result import Certificate, Improvement
from cvxfqi.data.linear_algebra import replace_zero_scales
from cvxfqi.momentum import RestartedMomentum
from cvxfqi.penalties.sum_prox import SumProx
from cvxfqi.penalties.sums import get_common_row_steps
from cvxfqi.problem.regression import Regression

SMALL_FRACTION = 1e-2  # of the mean task's objective; a larger task shows in the total gap
MAX_ITERATIONS = 2000
# FISTA stops once a step gains less than this fraction of tol: at that rate, MAX_ITERATIONS more
# steps with momentum could not gain tol.
MIN_STEP_GAIN = 1e-7
SUBGRADIENT_STEP = 1e-6  # relative to W; the prox then gives a subgradient to 10 digits
TARGET_ROUNDING = 32 * EPS  # of float64 residuals, relative to y
PENALTY_ROUNDING = 32 * EPS  # of a penalty's value, which may come from an SVD
BACKTRACKING_SLACK = 1e-9  # relative; rounding error alone must not shorten the step


def check_small_tasks(
    problem: Regression, W: Array, theta: Array, certificate: Certificate
) -> Certificate:
    """Return the certificate of W, whose residual is z - Z W = theta, with any improvement."""
    if not problem.is_least_squares or len(certificate.get_parts().values) == W.shape[1]:
        return certificate
    improvement = _improve_small_tasks(problem, W, theta, certificate.tol)
    return certificate if improvement is None else replace(certificate, improvement=improvement)


def _improve_small_tasks(
    problem: Regression, W: Array, theta: Array, tol: float
) -> Improvement | None:
    """Return the largest improvement found for a small task, with all those above tol applied."""
    data = problem.loss
    # At an optimum, a task's part of a norm penalty is <2 Z'theta, w> = 2 theta . (z - theta).
    objectives = data.sum_by_task(theta**2) + 2 * np.abs(
        data.sum_by_task(theta * (data.target - theta))
    )
    is_small = objectives < SMALL_FRACTION * objectives.mean()
    if not is_small.any():
        return None
    floors = (TARGET_ROUNDING**2) * data.sum_by_task(data.apply_weights(problem.tasks.y) ** 2)
    is_small &= data.sum_by_task(data.target**2) > floors  # or else it has no scale of its own
    worst, excess = -1, 0.0
    for t in np.flatnonzero(is_small & (objectives > 0)).tolist():
        improved, gain = _solve_given_others(problem, W, t, tol * objectives[t])
        gain -= floors[t]
        if gain > tol * objectives[t] / 2:
            W = improved
        if gain > excess * objectives[t]:
            worst, excess = t, gain / objectives[t]
    return Improvement(worst, excess, W) if excess else None


def _solve_given_others(
    problem: Regression, W: Array, task: int, tolerance: float
) -> tuple[Array, float]:
    """Return W with column `task` re-solved, and how much lower the objective is there."""
    design, target = problem.loss.designs[task], problem.loss.targets[task]
    prox, squares = SumProx(problem.terms), replace_zero_scales(design.norms**2)
    steps = get_common_row_steps(problem.terms, 0.5 / squares)
    shrunk = np.abs(W - prox(W, steps)).max()
    probe = steps * min(1.0, SUBGRADIENT_STEP * np.abs(W).max() / (shrunk or np.inf) or 1.0)
    V = W + (W - prox(W, probe)) * (steps / probe)
    w = extrapolated = W[:, task]
    momentum = RestartedMomentum()
    for _ in range(MAX_ITERATIONS):
        gradient = 2 * design.multiply_transposed(target - design.multiply(extrapolated))
        V[:, task] = extrapolated + np.ravel(steps) * gradient
        P = prox(V, steps)
        move, slope = P[:, task] - extrapolated, (V - P)[:, task] / np.ravel(steps)
        length = move @ (move / np.ravel(steps)) / 2
        if np.sum(design.multiply(move) ** 2) > length * (1 + BACKTRACKING_SLACK):
            V, steps = W + (V - W) / 2, steps / 2
            continue
        V += W - P
        momentum.advance(restart=np.vdot(move / np.ravel(steps), P[:, task] - w) < 0)
        w, extrapolated = P[:, task], momentum.extrapolate(P[:, task], w)
        if length <= MIN_STEP_GAIN * tolerance:
            break
    improved = W.copy()
    improved[:, task] = w
    losses = [np.sum((target - design.multiply(each)) ** 2) for each in (W[:, task], w)]
    before, after = problem.compute_penalty_value(W), problem.compute_penalty_value(improved)
    # Beside large tasks, the difference of the penalties may be all rounding. Within that error,
    # convexity gives a lower bound on it from the subgradient at the new point.
    error = PENALTY_ROUNDING * before
    saving = np.clip(slope @ (W[:, task] - w), before - after - error, before - after + error)
    return improved, float(losses[0] - losses[1] + saving)
