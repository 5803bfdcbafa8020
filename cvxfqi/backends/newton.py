"""The proximal Newton method for a smooth loss. Each step is a weighted least-squares problem.

With slopes g and curvatures c at the predictions p, the loss of new predictions q is about
sum_i (c_i / 2) (p_i - g_i / c_i - q_i)^2 plus a constant. Another backend minimises that.
"""

import math
from collections.abc import Iterator

import numpy as np

from cvxfqi.arrays import EPS, Array
from cvxfqi.backends.acceptance import Acceptance
from cvxfqi.backends.base import Attempt, Backend
from cvxfqi.certificate import Dual
from cvxfqi.data.workspace import Workspace
from cvxfqi.losses.builtin import SMOOTH_LOSSES
from cvxfqi.losses.elementwise import SmoothLoss
from cvxfqi.penalties.sums import has_prox
from cvxfqi.problem.regression import Regression

MAX_STEP_COUNT = 100  # nearly separable classes take a step per factor of e in the loss
MAX_HALVING_COUNT = 30
# Less damping would make the model's objective so large that its relative gap says little.
MIN_DAMPING, DAMPING_FACTOR = 1e-2, 10
MAX_MODEL_TOL, MIN_MODEL_TOL = 1e-3, 1e-12
MODEL_TOL_FRACTION = 1e-2  # of the last step's relative decrease, and in the end of `tol`
OBJECTIVE_ROUNDING = 64 * EPS  # a step that raises the objective by less is not rejected


class Newton(Backend):
    """The proximal Newton method around a least-squares backend."""

    name = "newton"
    losses = SMOOTH_LOSSES

    def __init__(self, inner: Backend) -> None:
        self.inner = inner

    def refusal(self, problem: Regression) -> str | None:
        return None if has_prox(problem.terms) else "one conic solve is faster than one per step"

    def attempts(self, problem: Regression, start: Array | None, tol: float) -> Iterator[Attempt]:
        inner = self.inner.prepare(self.workspace, self.plain)
        return generate_newton_attempts(inner, problem, start, tol)


def generate_newton_attempts(
    inner: Backend, problem: Regression, start: Array | None, tol: float, is_near: bool = False
) -> Iterator[Attempt]:
    """Yield the points of the last steps. `is_near` says that `start` is nearly optimal."""
    loss, W = problem.sampled_loss, np.zeros(problem.shape) if start is None else start
    final_tol = max(MODEL_TOL_FRACTION * tol, MIN_MODEL_TOL)
    model_tol, damping = (final_tol, MIN_DAMPING) if is_near else (MAX_MODEL_TOL, 1.0)
    predictions = loss.predict(W, problem.compute_intercepts(W))
    objective = loss.compute_value(predictions) + problem.compute_penalty_value(W)
    if not math.isfinite(objective) and start is not None:
        yield from generate_newton_attempts(inner, problem, None, tol)
        return
    if any(penalty.has_constraints for _, penalty in problem.terms):
        objective = math.inf  # the start may be infeasible, so the first step is taken in full
    attempt = Attempt(None, note="a step of Newton's method failed")
    for _ in range(MAX_STEP_COUNT):
        model = _build_model(problem, predictions, damping)
        if model is None:
            break
        best = Acceptance(inner.prepare(Workspace(), inner.plain), model, model_tol).run(W.copy())
        if best is None:
            break
        proposed, step = loss.predict(best.W, best.intercepts), 1.0
        for _ in range(MAX_HALVING_COUNT):
            new_W = best.W if step == 1 else W + step * (best.W - W)
            new = [p + step * (q - p) for p, q in zip(predictions, proposed, strict=True)]
            value = loss.compute_value(new) + problem.compute_penalty_value(new_W)
            if value <= objective + (OBJECTIVE_ROUNDING + model_tol) * abs(objective):
                break
            step /= 2
        decrease = (objective - value) / (abs(value) or 1.0)
        W, predictions, objective = new_W, new, value
        dual = _convert_dual(best.certificate.dual, model, problem)
        wrappers = (*best.attempt.wrappers, "Newton steps")
        attempt = Attempt(W, dual, wrappers, best.attempt.solver)
        if model_tol == final_tol:
            if not decrease > OBJECTIVE_ROUNDING:
                break
            if decrease < math.sqrt(tol):
                yield attempt._replace(tentative=not is_near)
        model_tol = max(min(model_tol, MODEL_TOL_FRACTION * decrease), final_tol)
        damping = damping / DAMPING_FACTOR if step == 1 else damping * DAMPING_FACTOR
        damping = min(max(damping, MIN_DAMPING), 1.0)
    yield attempt


@np.errstate(all="ignore")
def _build_model(
    problem: Regression, predictions: list[Array], damping: float
) -> Regression | None:
    """The least-squares problem of one step; None if the curvatures overflow or underflow."""
    loss, targets, weights = problem.sampled_loss, [], []
    assert isinstance(loss.function, SmoothLoss)
    for p, task in zip(predictions, loss.tasks, strict=True):
        curvatures = loss.function.compute_curvatures(p, task.y, damping)
        curvatures = np.maximum(curvatures, EPS * curvatures.max())
        targets.append(p - loss.function.compute_slopes(p, task.y) / curvatures)
        weights.append(task.weights * curvatures / 2)
        if not math.isfinite(weights[-1] @ targets[-1] ** 2):
            return None
    return problem.build_least_squares(loss.expand_samples(targets), loss.expand_samples(weights))


def _convert_dual(dual: Dual | None, model: Regression, problem: Regression) -> Dual | None:
    """The model's dual point for the problem: both have the same vector sqrt_weights * theta."""
    if dual is None:
        return None
    sqrt_weights = np.where(problem.loss.sqrt_weights > 0, problem.loss.sqrt_weights, np.inf)
    return dual._replace(theta=dual.theta * model.loss.sqrt_weights / sqrt_weights)
