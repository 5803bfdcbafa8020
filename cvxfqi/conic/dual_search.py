"""The search for a dual point that the conic verifier accepts. Nothing here is trusted.

The verifier needs a point strictly inside the dual cone, and an optimal one is on its boundary.
For e in the interior, the solution z of the program with q + margin A'e in place of q gives the
dual point z + margin e. Its bound is below the minimum by about margin * e'(b - A x).
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxfqi.arrays import Array
from cvxfqi.conic.correction import MAX_DENSE_EQUATIONS, project_dual_point
from cvxfqi.conic.equilibration import Scales, compute_cone_maxima, label_cones
from cvxfqi.conic.program import (
    ConicSolution,
    Method,
    compute_objective,
    list_methods,
    solve_program,
)
from cvxfqi.proof.cones import Cones
from cvxfqi.proof.conic import DENSE_ROW_LENGTH, ConeProgram, bound_cone_program

# The part of the target gap that the margin may use.
MARGIN_FRACTION = 0.3
# No solver resolves a smaller gap in a program with entries near 1.
MIN_SCALED_GAP = 1e-13
# A larger margin, in a program with entries near 1, moves the solution too far.
MAX_MARGIN = 1e-7
# A cone is inactive if its dual point is this many times smaller than its slack.
INACTIVE_RATIO = 1e6
# Limits on the ratio of the dual scales. A high one lets entries far from the cone's boundary take
# more of the correction, and a low one keeps the equations well conditioned.
SCALE_RATIOS = (1e3, 1.0, 1e5)
# A row of A with k entries adds k^2 products to the Gram matrix of the equations. Above the first
# total, dense rows are first left out of the correction; above the second, always,
# unless a dense factorization applies.
CHEAP_GRAM_PRODUCTS, MAX_GRAM_PRODUCTS = 1e6, 3e8

# A dual point, and each entry's distance to the cone's boundary; an entry at 0 is not corrected.
type DualCandidate = tuple[ConicSolution, Array]


class ProvedBound(NamedTuple):
    """The verifier's lower bound, or -inf, and the solver's unverified value of the minimum."""

    lower_bound: float
    solver_value: float

    def is_near(self, value: float, tol: float) -> bool:
        """Whether the bound is within a relative tol / 2 of `value` or of `solver_value`."""
        return min(value, self.solver_value) - self.lower_bound <= tol * abs(self.solver_value) / 2


@np.errstate(all="ignore")
def prove_lower_bound(program: ConeProgram, scales: Scales, tol: float) -> ProvedBound:
    """Search for a proved bound within a relative gap of `tol` of the program's minimum."""
    scaled, best, value = scales.scale_program(program), -math.inf, math.nan
    for method in list_methods(program.cones):
        solution = solve_program(scaled, method)
        value = scales.objective * compute_objective(scaled, solution.x)
        if not math.isfinite(value):
            continue
        scaled_gap = max(tol * abs(value) / scales.objective, MIN_SCALED_GAP)
        for point, distances in _generate_dual_points(scaled, solution, scaled_gap, method):
            best = max(best, _verify_dual_point(program, scales, point, distances))
            if value - best <= scaled_gap * scales.objective:
                return ProvedBound(best, value)
    return ProvedBound(best, value)


def _generate_dual_points(
    program: ConeProgram, solution: ConicSolution, target_gap: float, method: Method
) -> Iterator[DualCandidate]:
    """Points of the dual cone near the solution's, the cheapest first."""
    cones, labels = program.cones, label_cones(program.cones)
    interior, nonnegative = get_interior_point(cones), cones.get_blocks().nonnegative
    is_equality = np.arange(len(labels)) < cones.zero
    slack_sizes = compute_cone_maxima(np.abs(solution.slack), labels)
    dual_sizes = compute_cone_maxima(np.abs(solution.z), labels)
    is_inactive = (INACTIVE_RATIO * dual_sizes < slack_sizes) & ~is_equality

    def describe_point(point: ConicSolution, margin: float, is_zero: Array) -> DualCandidate:
        z = np.where(is_zero, 0.0, point.z + margin * interior)
        distances = np.where(is_equality, math.inf, margin)
        distances[nonnegative] = z[nonnegative]
        return point._replace(z=z), np.where(is_zero, 0.0, distances)

    # If the dual has no feasible interior point, the multipliers of some inactive cones must be 0.
    choices = [np.zeros_like(is_inactive), is_inactive][: 1 + is_inactive.any()]
    # An interior-point method leaves nonnegative multipliers strictly positive, which may suffice.
    unshifted = [
        describe_point(solution, 0.0, is_zero)
        for is_zero in choices
        if is_zero[nonnegative.stop :].all()
    ]
    # With dense rows a failed verification costs more than another solve.
    is_cheap = not has_dense_rows(program.A)
    yield from unshifted if is_cheap else ()
    for is_zero in choices:
        direction, point, margin = interior * ~is_zero, solution, math.inf
        # The second margin allows for the movement of the solution under the first.
        for _ in range(2 * direction.any()):
            gap_per_margin = max(direction @ point.slack, target_gap / MAX_MARGIN)
            if not gap_per_margin * margin > 2 * MARGIN_FRACTION * target_gap:
                break
            margin = MARGIN_FRACTION * target_gap / gap_per_margin
            shifted = replace(program, q=program.q + margin * (program.A.T @ direction))
            point = solve_program(shifted, method)
            yield describe_point(point, margin, is_zero)
    yield from () if is_cheap else unshifted


def get_interior_point(cones: Cones) -> Array:
    """A point well inside the dual cone, with 0 for the zero cone."""
    parts = [np.zeros(cones.zero), np.ones(cones.nonnegative)]
    sizes = np.array(cones.second_order, int)
    parts += [np.bincount(np.cumsum(sizes) - sizes, minlength=sizes.sum()).astype(float)]
    parts += [np.eye(side)[np.tril_indices(side)] for side in cones.semidefinite]
    parts += [np.tile([-1.0, 0.5, 1.25], cones.exponential)]
    parts += [np.r_[np.ones(len(exponents) + 1), 0.0] for exponents in cones.power]
    return np.concatenate(parts)


def _verify_dual_point(
    program: ConeProgram, scales: Scales, point: ConicSolution, distances: Array
) -> float:
    """The first bound that the verifier grants for a point of the scaled program, or -inf."""
    if not np.isfinite(point.z).all():
        return -math.inf
    dual_units = scales.objective / scales.rows
    x, z = point.x * scales.variables, point.z * dual_units
    for dual_scales in _generate_dual_scales(program, distances):
        if projection := project_dual_point(program, z, dual_scales * dual_units):
            bound = bound_cone_program(program, x, *projection)
            if bound > -math.inf:
                return bound
    return -math.inf


def _count_gram_products(A: sp.csr_array) -> float:
    return float(np.sum(np.diff(A.indptr).astype(float) ** 2))


def has_dense_rows(A: sp.csr_array) -> bool:
    """Whether the Gram matrix of the columns is expensive."""
    return _count_gram_products(A) > CHEAP_GRAM_PRODUCTS


def _generate_dual_scales(program: ConeProgram, distances: Array) -> Iterator[Array]:
    """Weights for the correction of each multiplier, those with the cheapest proof first."""
    products = _count_gram_products(program.A)
    relative = np.maximum(distances, 0) / distances[distances > 0].min(initial=1.0)
    if products > CHEAP_GRAM_PRODUCTS:
        is_sparse = np.diff(program.A.indptr) <= DENSE_ROW_LENGTH
        yield from (np.minimum(relative, ratio) * is_sparse for ratio in SCALE_RATIOS[:2])
    if products <= MAX_GRAM_PRODUCTS or np.sum(program.curvature == 0) <= MAX_DENSE_EQUATIONS:
        yield from (np.minimum(relative, ratio) for ratio in SCALE_RATIOS)
