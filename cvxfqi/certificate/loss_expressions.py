"""Lower bounds from the whole problem as one cone program, for a loss other than the squared one.

It serves a user's loss, a user's penalty, and a non-smooth loss whose dual point is not given.
"""

import math
from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from cvxfqi.arrays import EPS, Array
from cvxfqi.certificate.dual import Dual
from cvxfqi.certificate.estimate import MAX_BRACKET_WIDTH, measure_unresolved_decrease
from cvxfqi.certificate.expressions import (
    build_residuals,
    choose_target_gap,
    is_final_bound,
    relax_functional_bounds,
)
from cvxfqi.certificate.refinement import compute_residuals
from cvxfqi.certificate.search import DualSearch, LowerBound
from cvxfqi.conic.bracket import bracket_program
from cvxfqi.conic.dual_search import prove_lower_bound
from cvxfqi.conic.equilibration import Scales, propagate_scales
from cvxfqi.conic.program import compile_problem
from cvxfqi.data.matrices import Matrix
from cvxfqi.losses.base import CustomLoss
from cvxfqi.penalties.base import Sum
from cvxfqi.penalties.statement import build_statement
from cvxfqi.problem.regression import Regression
from cvxfqi.problem.scales import estimate_coefficient_scales
from cvxfqi.proof import verifier
from cvxfqi.proof.conic import ConeProgram

MAX_DESIGN_ENTRIES = 5_000_000  # above this, the conic solves take minutes
MAX_OPTIONAL_ENTRIES = 200_000  # the same where a weaker bound exists: seconds
ESTIMATE_REASON = "no dual point of the problem's CVXPY expression could be verified"


def evaluate_custom_loss(
    problem: Regression, statement: verifier.Problem, W: Array, intercepts: Array
) -> tuple[float, float]:
    """A user's loss at correctly rounded predictions, and an estimate of its rounding error."""
    loss = problem.sampled_loss
    predictions = problem.loss.split_by_task(-compute_residuals(statement, W, intercepts))
    value = loss.compute_value([p[t.rows] for p, t in zip(predictions, loss.tasks, strict=True)])
    return value, EPS * math.sqrt(sum(loss.sample_counts)) * abs(value)


def generate_program_bounds(
    search: DualSearch, given: Dual | None, value: float, tol: float
) -> Iterator[LowerBound]:
    """Yield bounds on the whole objective; an estimate only if no proof is within `tol` of it."""
    problem, W = search.problem, search.W
    if _is_loss_nonnegative(problem) and all(term.nonnegative for _, term in problem.terms):
        yield LowerBound(np.zeros(1), given)
    # A bound that has reached the optimum serves all later points of the same problem.
    final_bounds: list[LowerBound] = search.workspace.get_cached("program bound", problem, list)
    yield from final_bounds
    if final_bounds or value == math.inf or _count_entries(problem) > MAX_DESIGN_ENTRIES:
        return
    program, scales = _compile_program(problem, W, given, value)
    proved = prove_lower_bound(program, scales, choose_target_gap(tol))
    yield (bound := LowerBound(np.array([proved.lower_bound]), given))
    if proved.is_near(value, tol):
        if is_final_bound(proved, problem.terms, tol):
            final_bounds.append(bound)
    elif not measure_unresolved_decrease(problem, build_residuals(problem), W):
        found = bracket_program(scales.scale_program(program), np.ones(len(program.q)))
        width = (found.upper - found.lower) * scales.objective
        is_reliable = width < MAX_BRACKET_WIDTH * abs(value)
        if is_reliable and (estimate := found.lower * scales.objective) > proved.lower_bound:
            yield LowerBound(np.array([estimate]), given, ESTIMATE_REASON)


def generate_part_bounds(search: DualSearch) -> Iterator[LowerBound]:
    """Yield a proved bound for each part of a small problem whose terms are all built in."""
    problem, W, values = search.problem, search.W, search.evaluation.objective.center

    def prove_parts() -> Array:
        parts = [(problem, W)]
        if len(values) > 1:
            parts = [(problem.select_task(t), W[:, [t]]) for t in range(len(values))]
        pairs = zip(parts, values, strict=True)
        programs = (_compile_program(*part, None, value) for part, value in pairs)
        target_gap = choose_target_gap(search.tol)
        return np.array([prove_lower_bound(*each, target_gap).lower_bound for each in programs])

    if _count_entries(problem) <= MAX_OPTIONAL_ENTRIES:
        yield LowerBound(search.workspace.get_cached("part bounds", problem, prove_parts), None)


def _is_loss_nonnegative(problem: Regression) -> bool:
    loss = problem.sampled_loss
    if not isinstance(loss.function, CustomLoss):
        return True
    return loss.build_expression([cp.Variable(len(task.y)) for task in loss.tasks]).is_nonneg()


def _count_entries(problem: Regression) -> int:
    return sum(X.size for X in problem.tasks.X)


def _compile_program(
    problem: Regression, W: Array, dual: Dual | None, value: float
) -> tuple[ConeProgram, Scales]:
    """A relaxation of the problem that is tight if W is optimal, and its variables' magnitudes."""
    loss, data, variable = problem.sampled_loss, problem.loss, cp.Variable(W.shape)
    terms = relax_functional_bounds(problem.terms, W, dual or Dual(data.target))
    cost, constraints = build_statement(Sum(terms), variable)
    cost = cost + 0 * cp.sum(variable)  # all of W must be in the program
    residual = data.target_norm / math.sqrt(sum(task.weights.sum() for task in loss.tasks))
    residual = 2.0 ** math.frexp(residual)[1]  # a power of 2, by which scaling is exact
    predictions = [cp.Variable(len(task.y)) for task in loss.tasks]
    for t, (prediction, task) in enumerate(zip(predictions, loss.tasks, strict=True)):
        if problem.intercept:
            constraints.append(
                prediction == _shift_columns(task.X) @ variable[:, t] + cp.Variable()
            )
        else:
            constraints.append(prediction == task.X @ variable[:, t])
        cost = cost + loss.function.build_minorant(prediction, task.y, task.weights, residual)
    compiled = compile_problem(cost, constraints)
    objective = abs(value) or problem.estimate_loss_scale()
    row_scales = estimate_coefficient_scales(data, problem.terms, objective_scale=objective)
    known_scales = np.zeros(len(compiled.program.q))
    row_scales = np.maximum(row_scales, np.abs(W).max(axis=1))
    known_scales[compiled.get_indices(variable)] = row_scales[:, None]
    for prediction in predictions:
        known_scales[compiled.get_indices(prediction)] = residual
    return compiled.program, propagate_scales(compiled.program, known_scales, objective)


def _shift_columns(X: Matrix) -> Matrix:
    """X less its first row where that is exact: for entries within a factor of 2 of each other."""
    if not isinstance(X, np.ndarray):
        return X
    sizes = X * np.sign(X[0])
    return X - X[0] * (sizes.max(axis=0) <= 2 * sizes.min(axis=0))
