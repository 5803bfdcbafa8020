"""Whether the objective decreases without end along some direction, as for separable classes."""

from dataclasses import replace

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.errors import InputError
from cvxfqi.penalties.builtin import is_builtin
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.penalties.sums import find_common_free_directions
from cvxfqi.problem.regression import Regression
from cvxfqi.problem.scales import estimate_coefficient_scales

MAX_PRIMAL_RESIDUAL = 1e-6  # of the scaled program; a solver that failed shows nothing


def check_attainment(problem: Regression) -> None:
    """Raise InputError if an unpenalised direction lowers some samples' loss and raises none's."""
    function = problem.loss_function
    signs = [function.get_descent_signs(task.y) for task in problem.sampled_loss.tasks]
    if not any(each.any() for each in signs):
        return
    costs = [term for term in problem.terms if term.penalty.has_cost and is_builtin(term.penalty)]
    if costs and find_common_free_directions(costs, problem.shape) is None:
        return
    if _has_descent_direction(problem, signs):
        cause = "the classes" if function.name == "logistic" else "some zero counts from the rest"
        raise InputError(
            f"the optimum is not attained: unpenalised coefficients separate {cause}, so "
            f"{function!r} decreases without end as they grow. Penalise or bound them"
        )


def _has_descent_direction(problem: Regression, signs: list[Array]) -> bool:
    """Minimise ||g||^2 / 2 - sum(g) for the gains g = signs * (change of the predictions) >= 0.

    With its constants set to 0, the cone program of `cost <= 0` and the constraints describes the
    directions in which the penalty stays bounded. Over that cone the minimum is 0 or below -1/2.
    """
    import cvxpy as cp

    from cvxfqi.conic.equilibration import propagate_scales
    from cvxfqi.conic.program import compile_problem, list_methods, solve_program
    from cvxfqi.penalties.statement import build_statement

    direction, constraints = cp.Variable(problem.shape), []
    for weight, penalty in problem.terms:
        if isinstance(penalty, FunctionalBound):
            constraints.append(penalty.get_rows(penalty.feature_set.span.rows)[0] @ direction == 0)
        else:
            cost, own = build_statement(penalty, direction)
            constraints += [*own, cost <= 0] if weight and penalty.has_cost else own
    tasks, gains = problem.sampled_loss.tasks, [cp.Variable(len(each)) for each in signs]
    for t, (task, design) in enumerate(zip(tasks, problem.loss.designs, strict=True)):
        change = design.X[task.rows] @ direction[:, t] + cp.Variable() * problem.intercept
        constraints += [cp.multiply(signs[t], gains[t]) == change, gains[t] >= 0]
    pairs = zip(gains, signs, strict=True)
    objective = sum(cp.sum_squares(gain) / 2 - np.abs(sign) @ gain for gain, sign in pairs)
    compiled = compile_problem(objective, constraints)
    program = replace(compiled.program, b=np.zeros(len(compiled.program.b)))
    known_scales, weight_sum = np.zeros(len(program.q)), sum(task.weights.sum() for task in tasks)
    row_scales = estimate_coefficient_scales(problem.loss, (), np.sqrt(weight_sum))
    known_scales[compiled.get_indices(direction)] = row_scales[:, None]
    for gain in gains:
        known_scales[compiled.get_indices(gain)] = 1
    program = propagate_scales(program, known_scales, 1.0).scale_program(program)
    x, slack, _ = solve_program(program, list_methods(program.cones)[0])
    is_feasible = np.abs(program.A @ x + slack).max() < MAX_PRIMAL_RESIDUAL
    return bool(is_feasible and x @ (program.curvature * x / 2 + program.q) < -1 / 4)
