"""The CVXPY statement for a loss other than the squared one, with a variable per prediction."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.backends.base import Attempt, Backend
from cvxfqi.backends.conic.statement import (
    SolverFailedError,
    build_penalty_statement,
    check_design_sizes,
    solve_for_variable,
)
from cvxfqi.backends.newton import generate_newton_attempts
from cvxfqi.backends.polish import polish_candidate
from cvxfqi.backends.reductions.identity import IdentityReduction
from cvxfqi.certificate import Dual
from cvxfqi.errors import UnsupportedError
from cvxfqi.losses.elementwise import SmoothLoss
from cvxfqi.problem.null_model import build_scaled_loss
from cvxfqi.problem.regression import Regression
from cvxfqi.problem.scales import estimate_coefficient_scales

if TYPE_CHECKING:
    import cvxpy as cp

SOLVER_TOLERANCE = 1e-12


class LossScaling(NamedTuple):
    """The magnitudes of a sample's residual, of its loss and of each row of W."""

    residual: float
    loss: float
    rows: Array


def generate_loss_attempts(
    backend: Backend, solver: str, problem: Regression, start: Array | None, tol: float
) -> Iterator[Attempt]:
    """Solve in the units of W = 0, then of the point found; polish a smooth loss's point."""
    reduction = IdentityReduction(problem, backend.workspace, start, backend.plain)
    W, is_smooth = None, isinstance(problem.loss_function, SmoothLoss)
    for _ in range(1 if backend.plain or is_smooth else 2):
        scaling = LossScaling(1.0, 1.0, np.ones(problem.shape[0]))
        scaling = scaling if backend.plain else _estimate_scaling(problem, W)
        try:
            attempt = _solve_statement(reduction, solver, scaling)
            while reduction.expand_working_set(attempt, tol):
                attempt = _solve_statement(reduction, solver, scaling)
        except (SolverFailedError, UnsupportedError) as error:
            yield Attempt(None, note=f"{solver}: {error}")
            break
        W = attempt.W
        if not (backend.plain or is_smooth):
            yield from polish_candidate(problem, backend.workspace, attempt, tol)
        if backend.plain or not is_smooth:
            yield attempt
    # Solvers reach only five digits of W on exponential cones, and all of them on least squares.
    if is_smooth and not backend.plain:
        yield from generate_newton_attempts(backend, problem, W, tol, is_near=W is not None)


def _estimate_scaling(problem: Regression, W: Array | None) -> LossScaling:
    data, loss = problem.loss, problem.sampled_loss
    weights = np.concatenate([task.weights for task in loss.tasks])
    residual, objective = data.target_norm / np.sqrt(weights.sum()), problem.estimate_loss_scale()
    rows = estimate_coefficient_scales(data, problem.terms, objective_scale=objective)
    if W is not None:
        fit = np.abs(W) * data.column_norms()
        if fit.any():  # outliers can make the targets far larger than the fit
            rows = estimate_coefficient_scales(data, (), float(fit.max()))
            residual = min(residual, fit.max() / np.sqrt(weights.sum()))
        objective = abs(problem.objective(W))
    return LossScaling(float(residual) or 1.0, (objective or 1.0) / len(weights), rows)


def _solve_statement(reduction: IdentityReduction, solver: str, scaling: LossScaling) -> Attempt:
    import cvxpy as cp

    problem, loss = reduction.problem, reduction.problem.sampled_loss
    check_design_sizes(task.X for task in loss.tasks)
    V, scales = cp.Variable(problem.shape), scaling.rows[:, None]
    definitions: list[cp.Constraint] = []
    total = cp.Constant(0.0)
    centres = problem.compute_intercepts(np.zeros(problem.shape))
    for t, (task, design) in enumerate(zip(loss.tasks, problem.loss.designs, strict=True)):
        X = design.X[task.rows]
        if problem.intercept and isinstance(X, np.ndarray):
            X = X - X.mean(axis=0)
        fit, change = (X * (scaling.rows / scaling.residual)) @ V[:, t], cp.Variable(len(task.y))
        definitions.append(change == (fit + cp.Variable() if problem.intercept else fit))
        start = np.full(len(task.y), centres[t])
        total = total + build_scaled_loss(loss.function, task, start, scaling.residual, change)
    cost, constraints, dual_readers = build_penalty_statement(
        problem.terms, reduction.cuts, V, scales, scaling.loss
    )
    objective = total / scaling.loss + cost
    statement = cp.Problem(cp.Minimize(objective), definitions + constraints)
    W = solve_for_variable(statement, V, solver, SOLVER_TOLERANCE) * scales
    wrappers = tuple(dict.fromkeys(each for each in reduction.wrappers if each != "reduction"))
    if any(each.dual_value is None for each in definitions):
        return Attempt(W, None, wrappers)
    pairs = zip(definitions, loss.tasks, strict=True)
    thetas = [np.ravel(each.dual_value) / np.sqrt(task.weights) for each, task in pairs]
    theta = np.concatenate(loss.expand_samples(thetas)) * (scaling.loss / scaling.residual / 2)
    return Attempt(W, Dual(theta, [read() for read in dual_readers] or None), wrappers)
