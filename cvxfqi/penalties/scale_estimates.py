"""Rough sizes of W under a penalty's CVXPY expression. They guide scaling and prove nothing."""

import math
from collections.abc import Callable

import cvxpy as cp
import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.conic.expression_trees import can_evaluate_anywhere
from cvxfqi.penalties.numerical import (
    bracket_prox,
    build_statement_at,
    compute_cost,
    is_least_at_zero,
)
from cvxfqi.penalties.protocols import Expressible, Shape
from cvxfqi.penalties.rescaling import (
    ENTRYWISE_CONSTRAINTS,
    Rescaling,
    estimate_offset,
    make_sample,
    sample_magnitude,
)
from cvxfqi.penalties.statement import list_auxiliary_variables

MAX_DECADES = 60  # scales are sought between 10^-MAX_DECADES and 10^MAX_DECADES
GROWTH_FACTOR = 3  # an expression this many times its constant is dominated by its variables
# A row is unbounded if a prox from this many times the typical bound keeps ten times that bound.
DISTANT_FACTOR = 1e3

type Measure = Callable[[float], float]  # from the size of the variables to that of an expression


def estimate_row_bounds(penalty: Expressible, max_cost: float, shape: Shape) -> Array:
    """Roughly how large each row of a feasible W can be if its cost is at most `max_cost`."""
    W, cost, constraints = build_statement_at(penalty, np.zeros(shape))
    limits = []
    if max_cost < math.inf:
        limits.append((_make_cost_measure(penalty, cost, shape), max_cost * shape[0]))
    for constraint in constraints:
        has_W = len(constraint.variables()) > len(list_auxiliary_variables([constraint], W))
        if has_W and isinstance(constraint, ENTRYWISE_CONSTRAINTS):
            constant = sample_magnitude(constraint.expr, 0.0).max()
            if 0 < constant < math.inf:
                limits.append((_make_measure(constraint.expr), GROWTH_FACTOR * constant))
    if (bound := _find_largest_scale(limits)) is None:
        return np.full(shape[0], math.inf)
    # That bound holds in a typical direction, but not necessarily in each row.
    bounds, distance = np.full(shape[0], bound), DISTANT_FACTOR * bound
    for sign in (1, -1):
        V = distance * (make_sample(shape, 2 + sign) + sign) / 2
        result = bracket_prox(penalty, V, distance**2 / max_cost, distance).point
        bounds[slice(None) if result is None else np.abs(result).max(axis=1) > 10 * bound] = np.inf
    return bounds


def estimate_minimiser_distance(penalty: Expressible, W: Array, max_decrease: float) -> float:
    """Roughly how far from 0 the cost may go on falling, by up to `max_decrease` from W's."""
    _, cost, constraints = build_statement_at(penalty, W)
    if cost.is_constant() or is_least_at_zero(cost, constraints):
        return 0.0
    if cost.is_nonneg():
        max_decrease = min(max_decrease, compute_cost(penalty, W))
    measure = _make_cost_measure(penalty, cost, W.shape)
    scale = _find_largest_scale([(measure, GROWTH_FACTOR * max_decrease)])
    return max(scale or 0.0, estimate_offset(cost))


def _make_measure(expression: cp.Expression) -> Measure:
    return lambda scale: sample_magnitude(expression, scale).max()


def _make_cost_measure(penalty: Expressible, cost: cp.Expression, shape: Shape) -> Measure:
    """Samples of the cost; or, if those could be outside its domain, its atoms' scaling rules."""
    if can_evaluate_anywhere(cost):
        return _make_measure(cost)
    return lambda scale: Rescaling(penalty, cp.Variable(shape), scale).cost_scale * shape[0]


def _find_largest_scale(limits: list[tuple[Measure, float]]) -> float | None:
    """The size of the variables at which an expression first exceeds its limit, if there is one."""
    low, high = -MAX_DECADES * 1.0, MAX_DECADES * 1.0
    while high - low > 0.5:
        middle = (low + high) / 2
        fits = all(measure(10**middle) <= limit for measure, limit in limits)
        low, high = (middle, high) if fits else (low, middle)
    return 10**low if abs(low) < MAX_DECADES - 1 else None
