"""A penalty's value, violation, auxiliary variables and prox, from its CVXPY expression alone."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import EPS, Array, validate_finite_array, validate_nonnegative_number
from cvxfqi.conic.bracket import Bracket, bracket_minimum, bracket_program
from cvxfqi.conic.expression_trees import can_evaluate_anywhere, to_dense
from cvxfqi.conic.program import compile_problem
from cvxfqi.errors import InputError, NotCertifiedError
from cvxfqi.penalties.protocols import Expressible, Shape
from cvxfqi.penalties.rescaling import (
    ENTRYWISE_CONSTRAINTS,
    Rescaling,
    build_rescaled_statement,
    estimate_offset,
    sample_magnitude,
)
from cvxfqi.penalties.statement import build_statement, get_given_name, list_auxiliary_variables

MAX_BRACKET_WIDTH = 1e-7  # of a conic solve whose point is used
PRIMAL_TOLERANCE = 1e-9  # the distance, in a scaled problem, that a conic solver cannot resolve
# Relative differences between a hand-written value and the expression's that are accepted.
ROUNDING_TOLERANCE, SOLVER_TOLERANCE = 1e-11, 1e-9
# A constraint's constant sets its scale unless it is below this fraction of the other terms.
MIN_CONSTANT_FRACTION = 1e-3
# Below these fractions of its row of W, and of all of W, an auxiliary value is solver noise.
ROW_NOISE, GLOBAL_NOISE = 1e-7, 1e-10


class AuxiliaryMinimum(NamedTuple):
    """The least cost over the auxiliary variables, at the nearest W for which there is one."""

    lower: float
    upper: float
    distance: float  # to that W, in units of its scales
    values: list[tuple[str, Array]]  # of the variables that the user named


def build_statement_at(
    penalty: Expressible, W: Array
) -> tuple[cp.Variable, cp.Expression, list[cp.Constraint]]:
    """A variable that holds W, and the penalty's cost and constraints in that variable."""
    variable = cp.Variable(W.shape)
    variable.save_value(W)
    return variable, *build_statement(penalty, variable)


def _minimise_over_auxiliary(
    penalty: Expressible, W: Array, scales: Array | float
) -> AuxiliaryMinimum:
    V, point, distance = cp.Variable(W.shape), W / scales, 0.0
    scaled = Rescaling(penalty, V, scales)
    # Only a variable without attributes can be read from the cone program's solution.
    copies = [(each, cp.Variable(each.variable.shape)) for each in scaled.named_variables]
    constraints = scaled.constraints + [copy == each.variable for each, copy in copies]

    def minimise(condition: cp.Constraint) -> tuple[Bracket, float, list[tuple[str, Array]]]:
        compiled = compile_problem(scaled.cost, [*constraints, condition])
        found = bracket_program(compiled.program, np.ones(len(compiled.program.q)))
        if (x := found.point) is None:
            return found, math.inf, []
        values = [(each.name, each.scale * x[compiled.get_indices(copy)]) for each, copy in copies]
        return found, np.abs(x[compiled.get_indices(V)] - point).max(), values

    found, error, values = minimise(point == V)
    if error > PRIMAL_TOLERANCE or not found.is_tight(MAX_BRACKET_WIDTH):
        nearest = bracket_minimum(cp.max(cp.abs(V - point)), scaled.constraints)
        distance = max(nearest.upper - PRIMAL_TOLERANCE / 10, 0.0)
        if 0 < distance < math.inf:
            found, _, values = minimise(cp.abs(V - point) <= distance + PRIMAL_TOLERANCE)
    cost_scale = scaled.cost_scale or 1.0
    return AuxiliaryMinimum(found.lower * cost_scale, found.upper * cost_scale, distance, values)


def compute_auxiliary_values(penalties: Iterable[Expressible], W: Array) -> dict[str, Array]:
    """By name, the values of the penalties' own variables that minimise their costs at W.

    Entries that are solver noise are exactly 0. A repeated name gets the suffix _2, _3 and so on.
    """
    result: dict[str, Array] = {}
    largest, row_sizes = np.abs(W).max(), np.abs(W).max(axis=1, keepdims=True)
    for penalty in penalties:
        variable, cost, constraints = build_statement_at(penalty, W)
        if not any(map(get_given_name, list_auxiliary_variables([cost, *constraints], variable))):
            continue
        values = _minimise_over_auxiliary(penalty, W, largest or 1.0).values
        if not values:
            raise NotCertifiedError(f"the conic solver did not find the variables of {penalty}")
        for name, value in values:
            row_noise = ROW_NOISE * row_sizes if value.shape == W.shape else 0.0
            noise = row_noise + GLOBAL_NOISE * max(largest or 1.0, np.abs(value).max())
            names = (f"{name}_{count}" if count > 1 else name for count in itertools.count(1))
            unused_name = next(each for each in names if each not in result)
            result[unused_name] = np.where(np.abs(value) > noise, value, 0.0)
    return result


def bracket_cost(penalty: Expressible, W: Array) -> tuple[float, float]:
    """The cost at W lies between these. They differ only if there are auxiliary variables."""
    variable, cost, constraints = build_statement_at(penalty, W)
    if list_auxiliary_variables([cost], variable):
        if not W.any() and is_least_at_zero(cost, constraints):
            return 0.0, 0.0
        return _minimise_over_auxiliary(penalty, W, np.abs(W).max() or 1.0)[:2]
    with np.errstate(all="ignore"):
        value = float(np.sum(cost.value))
    return (math.inf, math.inf) if math.isnan(value) else (value, value)


def compute_cost(penalty: Expressible, W: Array) -> float:
    """The cost at W; with auxiliary variables, the upper end of its minimum over them."""
    return bracket_cost(penalty, W)[1]


def has_cost_value(penalty: Expressible, W: Array, value: float, absolute_tolerance: float) -> bool:
    """Whether the expression has this value at W, within its own accuracy."""
    lower, upper = bracket_cost(penalty, W)
    if not math.isfinite(value):
        return value == upper
    relative_tolerance = ROUNDING_TOLERANCE if lower == upper else SOLVER_TOLERANCE
    tolerance = absolute_tolerance + relative_tolerance * abs(value)
    return lower - tolerance <= value <= upper + tolerance


def is_least_at_zero(cost: cp.Expression, constraints: list[cp.Constraint]) -> bool:
    """Whether a nonnegative cost is 0 at the feasible point 0. Overwrites the variables."""
    parts = [cost, *(part for constraint in constraints for part in constraint.args)]
    if not (cost.is_nonneg() and all(map(can_evaluate_anywhere, parts))):
        return False
    for variable in cp.Problem(cp.Minimize(cost), constraints).variables():
        variable.save_value(np.zeros(variable.shape))
        if variable.attributes["bounds"] is not None:
            return False
    with np.errstate(all="ignore"):
        return cost.value == 0 and all(constraint.value(0) for constraint in constraints)


def compute_violation(penalty: Expressible, W: Array, row_scales: Array | None = None) -> float:
    """The largest excess over a constraint, relative to its constant.

    A constraint without one, such as W >= 0, is measured against the likely size of each row.
    """
    variable, _, constraints = build_statement_at(penalty, W)
    scales = np.full(W.shape, np.abs(W).max() if row_scales is None else row_scales[:, None])
    # A coefficient with a huge scale must not loosen a constraint that it shares with others.
    sizes = np.clip(scales, np.abs(W), max(np.abs(W).max(), scales.min()))
    violation = 0.0
    coupled = [each for each in constraints if variable.id in {v.id for v in each.variables()}]
    if list_auxiliary_variables(coupled, variable):
        violation = _minimise_over_auxiliary(penalty, W, np.where(sizes > 0, sizes, 1.0)).distance
    for constraint in constraints:
        if list_auxiliary_variables([constraint], variable):
            continue
        variable.save_value(W)
        with np.errstate(all="ignore"):
            excess = np.nan_to_num(np.abs(to_dense(constraint.residual)), nan=math.inf)
            if not excess.any():
                continue
            if not all(map(can_evaluate_anywhere, constraint.args)):
                values = (np.abs(to_dense(part.value)).max() for part in constraint.args)
                size = np.array(max(filter(math.isfinite, values), default=0.0) or sizes.min())
            elif isinstance(constraint, ENTRYWISE_CONSTRAINTS):
                size = _measure_constraint(constraint.expr, W, scales)
            else:
                size = max(sample_magnitude(part, sizes).max() for part in constraint.args)
            violation = max(violation, float(np.where(excess > 0, excess / size, 0).max()))
    return violation if violation > 64 * EPS else 0.0


def _measure_constraint(difference: cp.Expression, W: Array, scales: Array) -> Array:
    """The size against which each entry of an equality or an inequality is measured."""
    largest = scales.max()
    constant, at_W, at_scales, at_largest, at_inverse = (
        sample_magnitude(difference, each)
        for each in (0.0, np.abs(W), scales, largest, largest**2 / scales)
    )
    # at_largest^2 / at_inverse is the size if all its coefficients had the least of their scales.
    size = np.maximum(at_W, np.fmin(at_scales, at_largest**2 / at_inverse))
    return np.where(constant > 0, np.maximum(constant, MIN_CONSTANT_FRACTION * size), size)


def bracket_prox(
    penalty: Expressible, V: Array, step: float, scale: float, row_weights: Array | float = 1.0
) -> Bracket:
    """The minimum of (step * cost(W) + ||row_weights * (W - V)||^2 / 2) / scale^2, and that W."""
    U = cp.Variable(V.shape)
    cost, constraints, auxiliary_scale = build_rescaled_statement(
        penalty, U, scale, step / scale**2
    )
    distance = cp.sum_squares(cp.multiply(row_weights, U - V / scale))
    found = bracket_minimum(cost + distance / 2, constraints, U, auxiliary_scale)
    return found if found.point is None else found._replace(point=found.point * scale)


def compute_prox(penalty: Expressible, V: ArrayLike, step: float) -> Array:
    """argmin over W of step * penalty(W) + ||W - V||^2 / 2, by one conic solve."""
    V, step = validate_finite_array(V, "V"), validate_nonnegative_number(step, "step")
    if V.ndim not in (1, 2) or not V.size:
        raise InputError(f"V has shape {V.shape}; it must be (d,) or (d, T)")
    matrix = V.reshape(len(V), -1)
    penalty.check_shape(matrix.shape)
    found = bracket_prox(penalty, matrix, step, np.abs(V).max() or 1.0)
    if found.point is None or not found.is_tight(MAX_BRACKET_WIDTH):
        raise NotCertifiedError(f"the conic solver did not find the prox of {penalty.formula}")
    return found.point.reshape(V.shape)


def appears_infeasible(penalty: Expressible, shape: Shape) -> bool:
    """Whether a conic solver finds that the constraints contradict each other."""
    _, _, constraints = build_statement_at(penalty, np.zeros(shape))
    entrywise = [each for each in constraints if isinstance(each, ENTRYWISE_CONSTRAINTS)]
    offsets = (estimate_offset(each.expr) for each in entrywise)
    scaled = Rescaling(penalty, cp.Variable(shape), max(offsets, default=0.0) or 1.0)
    return bracket_minimum(cp.Constant(0.0), scaled.constraints).infeasible
