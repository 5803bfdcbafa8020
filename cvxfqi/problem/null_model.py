"""The best fit by the intercepts and a few unpenalised directions, for any loss."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import scipy.linalg

from cvxfqi.arrays import EPS, Array
from cvxfqi.conic.solvers import solve_statement
from cvxfqi.data.factor import Factor
from cvxfqi.data.linear_algebra import replace_zero_scales
from cvxfqi.data.weighted_data import WeightedData
from cvxfqi.errors import InputError
from cvxfqi.losses.base import AnalysedLoss, CustomLoss
from cvxfqi.losses.elementwise import SmoothLoss
from cvxfqi.losses.quantile import QuantileLoss
from cvxfqi.losses.sampled import SampledLoss, TaskSamples
from cvxfqi.penalties.base import CustomPenalty, Penalty

if TYPE_CHECKING:
    import cvxpy as cp

# For each task separately, indices (k,) or a basis (d, k); or a list of directions of all of W.
type FreeDirections = Array | list[Array] | None

SOLVER_TOLERANCE = 1e-12
NEWTON_STEP_COUNT = 2  # from the five digits of a conic solver's point to all of them
TIE_TOLERANCE = 1e-9  # a residual below this fraction of the mean one is solver error around 0


def build_scaled_loss(
    function: AnalysedLoss, task: TaskSamples, start: Array, scale: float, change: cp.Variable
) -> cp.Expression:
    """One task's loss at start + scale * change, with numbers near 1 inside its atoms."""
    if not isinstance(function, CustomLoss):
        return function.build_total(start + scale * change, task.y, task.weights, scale)
    from cvxfqi.penalties.rescaling import Rescaling

    shifted = CustomPenalty(lambda step: function.build_total(start + step, task.y, task.weights))
    scaled = Rescaling(shifted, change, scale)
    return scaled.cost_scale * scaled.cost


def fit_intercepts(loss: SampledLoss, W: Array) -> Array:
    """The best intercept of each task for these coefficients; zeros if there is none."""
    intercepts = np.zeros(W.shape[1])
    if not loss.intercept:
        return intercepts
    for t, (task, start) in enumerate(zip(loss.tasks, loss.predict(W, intercepts), strict=True)):
        if not np.isfinite(start).all():
            continue
        if (best := loss.function.fit_intercept(start, task.y, task.weights)) is None:
            centre = np.median(task.estimates - start)
            ones = np.ones((len(start), 1))
            best = centre + _solve_conic(loss.function, [task], start + centre, ones)[0][0]
        intercepts[t] = best
    return intercepts


def compute_least_squares_gradient(data: WeightedData, free: FreeDirections) -> Array:
    """2 Z'r, for the residual r of the least-squares fit along the free directions."""
    residual = data.target
    if isinstance(free, np.ndarray):
        factors = {design: Factor(design, free) for design in data.distinct_designs}
        zero, tasks = np.zeros(data.shape[0]), zip(data.designs, data.targets, strict=True)
        residual = np.concatenate([factors[Z].project_onto_affine_set(z, zero) for Z, z in tasks])
    elif free:
        fits = np.column_stack([data.predict(direction) for direction in free])
        residual = residual - fits @ np.linalg.lstsq(fits, residual)[0]
    return data.correlate(residual, 2.0)


def list_directions(free: FreeDirections, shape: tuple[int, int]) -> list[Array]:
    """The free directions as matrices of the shape of W."""
    if not isinstance(free, np.ndarray):
        return free or []
    columns = [np.eye(1, shape[0], j)[0] for j in free] if free.ndim == 1 else free.T
    return [np.outer(column, row) for column in columns for row in np.eye(shape[1])]


def compute_null_slopes(loss: SampledLoss, directions: Sequence[Array], penalty: Penalty) -> Array:
    """Each sample's weighted slope once the intercepts and these directions (d, T) are fitted.

    Where the quantile loss leaves a choice, it is the one with the least lam_max for a norm.
    """
    function, tasks = loss.function, loss.tasks
    y, weights = np.concat([task.y for task in tasks]), np.concat([task.weights for task in tasks])
    zero = np.zeros((tasks[0].X.shape[1], len(tasks)))
    prediction = np.concatenate(loss.predict(zero, fit_intercepts(loss, zero)))
    if directions or not isinstance(function, SmoothLoss):
        columns = [loss.predict(direction, zero[0]) for direction in directions]
        columns += [loss.predict(zero, row) for row in np.eye(len(tasks)) * loss.intercept]
        basis = np.column_stack([np.concatenate(column) for column in columns])
        norms = np.linalg.norm(basis, axis=0)
        basis = scipy.linalg.orth(basis / np.where(norms > 0, norms, 1)) * np.sqrt(len(y))
        change, slopes = _solve_conic(function, tasks, prediction, basis)
        prediction = prediction + change
    if isinstance(function, SmoothLoss):
        for _ in range(NEWTON_STEP_COUNT if directions else 0):
            hessian = (basis.T * weights * function.compute_curvatures(prediction, y, 0.0)) @ basis
            gradient = basis.T @ (weights * function.compute_slopes(prediction, y))
            prediction = prediction - basis @ np.linalg.lstsq(hessian, gradient)[0]
        slopes = weights * function.compute_slopes(prediction, y)
    elif isinstance(function, QuantileLoss):
        sizes = np.abs(y - prediction)
        ties = sizes <= TIE_TOLERANCE * sizes.mean() + 4 * EPS * np.abs(y)
        if ties.sum() > basis.shape[1]:
            slopes = _choose_tied_slopes(loss, penalty, slopes, ties)
    return np.concatenate(loss.expand_samples(_split_by_task(tasks, slopes)))


def _split_by_task(tasks: Sequence[TaskSamples], vector: Array) -> list[Array]:
    return np.split(vector, np.cumsum([len(task.y) for task in tasks])[:-1])


def _solve_conic(
    function: AnalysedLoss, tasks: Sequence[TaskSamples], start: Array, basis: Array
) -> tuple[Array, Array]:
    """The best change of `start` in the span of `basis`, and the weighted slopes after it."""
    import cvxpy as cp

    starts, changes = _split_by_task(tasks, start), [cp.Variable(len(task.y)) for task in tasks]
    scale = float(np.abs(np.concat([task.estimates for task in tasks]) - start).mean()) or 1.0
    total, value = cp.Constant(0.0), 0.0
    for task, own_start, change in zip(tasks, starts, changes, strict=True):
        total = total + build_scaled_loss(function, task, own_start, scale, change)
        value += abs(function.compute_total(own_start, task.y, task.weights))
    # One zero column, because CVXPY refuses an empty matrix.
    fit = np.column_stack([basis, np.zeros(len(start))]) @ cp.Variable(basis.shape[1] + 1)
    definition = fit == cp.hstack(changes)
    objective_scale = value / len(start) if 0 < value < np.inf else 1.0
    statement = cp.Problem(cp.Minimize(total / objective_scale), [definition])
    status = solve_statement(statement, "CLARABEL", SOLVER_TOLERANCE)
    if fit.value is None or definition.dual_value is None:
        raise InputError(
            f"no minimum of {function!r} over the intercept and the unpenalised coefficients was "
            f"found (solver status: {status})"
        )
    return scale * fit.value, np.ravel(definition.dual_value) * (objective_scale / scale)


def _choose_tied_slopes(loss: SampledLoss, penalty: Penalty, slopes: Array, ties: Array) -> Array:
    """The multipliers of the steepest descent direction among those with a cost of at most 1."""
    import cvxpy as cp

    from cvxfqi.penalties.rescaling import Rescaling

    tasks, weights = loss.tasks, np.concatenate([task.weights for task in loss.tasks])
    sizes = np.max([abs(task.X).mean(axis=0) for task in tasks], axis=0)
    scales = 1 / replace_zero_scales(sizes)
    V, change = cp.Variable((len(scales), len(tasks))), cp.Variable(len(slopes))
    fits = [(t.X * scales) @ V[:, i] + cp.Variable() * loss.intercept for i, t in enumerate(tasks)]
    definition, weight_scale = cp.hstack(fits) == change, weights.mean()
    derivative = (slopes * ~ties / weight_scale) @ change
    derivative += loss.function.build_total(change, 0 * slopes, weights * ties / weight_scale)
    scaled = Rescaling(penalty, V, scales[:, None])
    statement = cp.Problem(
        cp.Minimize(derivative), [definition, scaled.cost <= 1, *scaled.constraints]
    )
    is_solved = solve_statement(statement, "CLARABEL", TIE_TOLERANCE) == cp.OPTIMAL
    return np.ravel(definition.dual_value) * weight_scale if is_solved else slopes
