"""An estimated interval for the minimum of a well-scaled program, whatever the solver's status.

For any x, any z in the dual cone and any feasible u, with r = Px + q + A'z,

    objective(u) >= -x'Px / 2 - b'z + r'u

The dual residual r is taken at its worst over a box around x. That the minimiser is in the box is
an assumption, so the interval is not a proof.
"""

import math
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.conic.program import ConicSolution, compile_problem, list_methods, solve_program
from cvxfqi.proof.cones import Cones
from cvxfqi.proof.conic import ConeProgram

BOX_RADIUS = 10.0  # in units of the variable's scale plus |x|
TARGET_WIDTH = 1e-9  # a wider interval leads to a solve by the next method
# z indicates infeasibility if -b'z is this many times ||A'z||, and x has this primal residual.
INFEASIBILITY_RATIO, MIN_INFEASIBLE_RESIDUAL = 1e6, 1e-9


class Bracket(NamedTuple):
    """lower <= minimum <= upper, and the solver's point if it found one."""

    lower: float = -math.inf
    upper: float = math.inf
    point: Array | None = None
    infeasible: bool = False

    def is_tight(self, tol: float) -> bool:
        """Whether the ends agree within `tol`, for an objective of size 1 or more."""
        return self.upper - self.lower <= tol * max(1.0, abs(self.upper)) < math.inf


def bracket_minimum(
    cost: cp.Expression,
    constraints: list[cp.Constraint],
    V: cp.Variable | None = None,
    auxiliary_scale: float = 1.0,
) -> Bracket:
    """Minimise the cost, for V's value. V has scale 1, and others at most `auxiliary_scale`."""
    compiled = compile_problem(cost, constraints)
    scales = np.full(len(compiled.program.q), auxiliary_scale)
    if V is not None:
        scales[compiled.get_indices(V)] = 1
    found = bracket_program(compiled.program, scales)
    if V is None or found.point is None:
        return found._replace(point=None)
    return found._replace(point=found.point[compiled.get_indices(V)])


def bracket_program(program: ConeProgram, max_scales: Array) -> Bracket:
    """Minimise a program whose variables have scales between 1 and `max_scales`."""
    best = Bracket()
    for method in list_methods(program.cones):
        found = _compute_bracket(program, solve_program(program, method), max_scales)
        if found.infeasible or found.upper - found.lower < best.upper - best.lower:
            best = found
        if best.infeasible or best.is_tight(TARGET_WIDTH):
            break
    return best


@np.errstate(all="ignore")
def _compute_bracket(program: ConeProgram, solution: ConicSolution, max_scales: Array) -> Bracket:
    (x, slack, z), A, b, q = solution, program.A, program.b, program.q
    Px, exact_slack = program.curvature * x, b - A @ x
    is_ray = b @ z < -INFEASIBILITY_RATIO * np.abs(A.T @ z).sum()
    if is_ray and np.abs(exact_slack - slack).max() > MIN_INFEASIBLE_RESIDUAL:
        return Bracket(infeasible=True)
    dual_residual = Px + q + A.T @ z
    # Only a variable with a small slope can be large at the minimum.
    slopes = np.abs(q) + abs(A).T @ np.abs(z) + np.sqrt(program.curvature)
    box = BOX_RADIUS * (np.clip(1 / slopes, 1, max_scales) + np.abs(x))
    lower = -x @ Px / 2 - b @ z + dual_residual @ x - np.abs(dual_residual) @ box
    # To first order, restoring feasibility costs the distance to the cone times the multipliers.
    cone_points = slack, _move_into_cone(exact_slack, slack, program.cones)
    infeasibility = min(np.abs(exact_slack - point) @ np.abs(z) for point in cone_points)
    upper = x @ Px / 2 + q @ x + 2 * infeasibility
    if not math.isfinite(upper - lower):
        return Bracket(infeasible=bool(b @ z < 0 and np.isnan(x).all()))
    return Bracket(float(lower) + program.offset, float(max(upper, lower)) + program.offset, x)


def _move_into_cone(exact_slack: Array, slack: Array, cones: Cones) -> Array:
    """A point of the cone near `exact_slack`; near a cone's apex the solver's `slack` is not."""
    point = slack.copy()
    sizes = np.array([1] * cones.nonnegative + list(cones.second_order), int)
    rows, heads = slice(cones.zero, cones.zero + sizes.sum()), np.cumsum(sizes) - sizes
    part = exact_slack[rows].copy()
    part[heads] = 0
    part[heads] = np.maximum(exact_slack[rows][heads], np.sqrt(np.add.reduceat(part**2, heads)))
    point[rows] = part
    return point
