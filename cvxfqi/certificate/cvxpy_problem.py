"""A certificate for the values that the variables of any continuous DCP problem hold."""

import math
from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from cvxfqi.arrays import EPS, Array, validate_nonnegative_number
from cvxfqi.certificate import Certificate
from cvxfqi.conic.dual_search import prove_lower_bound
from cvxfqi.conic.equilibration import Scales, propagate_scales
from cvxfqi.conic.expression_trees import extract_indicators, to_dense
from cvxfqi.conic.program import CompiledProblem, compile_problem
from cvxfqi.errors import InputError, UnsupportedError

# The search aims at this relative gap, or at a tenth of `tol` if that is smaller.
TARGET_GAP = 1e-9
# Random points at which the size of an affine expression's terms is sampled.
SAMPLE_COUNT = 4
ENTRYWISE_CONSTRAINTS = (cp.constraints.Inequality, cp.constraints.Equality, cp.NonNeg, cp.Zero)


def certify_cvxpy(problem: cp.Problem, tol: float = 1e-6) -> Certificate:
    """Bound how far the values of a CVXPY problem's variables are from optimal.

    The values may come from any solver, and are left unchanged. For `Maximize` the certificate is
    of the negated objective. A point that exceeds a constraint by more than `tol` of the size of
    its terms has objective infinity. If no bound is proved, `lower_bound` is -inf.
    """
    _validate_cvxpy_problem(problem)
    tol = validate_nonnegative_number(tol, "tol")
    cost, constraints = extract_indicators(problem.objective.expr)
    cost = -cost if isinstance(problem.objective, cp.Maximize) else cost
    constraints += problem.constraints
    compiled = compile_problem(cost, constraints)
    with np.errstate(all="ignore"):
        value = _evaluate_cost(cost)
        domains = [limit for part in (cost, *problem.variables()) for limit in part.domain]
        domains += [limit for each in constraints for part in each.args for limit in part.domain]
        minimum_scale = _get_smallest_scale(compiled)
        violations = [_measure_violation(each, minimum_scale) for each in constraints + domains]

    target_gap = min(TARGET_GAP, tol / 10) or TARGET_GAP
    lower_bound = 0.0 if cost.is_nonneg() else -math.inf
    for scales in _generate_scales(compiled, problem.variables(), value):
        found = prove_lower_bound(compiled.program, scales, target_gap)
        lower_bound = max(lower_bound, found.lower_bound)
        if min(value, found.solver_value) - lower_bound <= target_gap * abs(found.solver_value):
            break
    if value < lower_bound:  # only an infeasible point is below the bound
        violations.append((lower_bound - value) / max(abs(value), abs(lower_bound)))
    return Certificate(
        value=value,
        lower_bound=lower_bound,
        violation=max(violations, default=0.0),
        floor=0.0,
        rounding=EPS * abs(value),
        proved=lower_bound > -math.inf,
        tol=tol,
        dual=None,
    )


def _validate_cvxpy_problem(problem: object) -> None:
    if not isinstance(problem, cp.Problem):
        raise InputError(f"problem must be a cvxpy.Problem, not a {type(problem).__name__}")
    has_finite_set = any(isinstance(each, cp.FiniteSet) for each in problem.constraints)
    if problem.is_mixed_integer() or has_finite_set:
        raise UnsupportedError("problem has integer or boolean variables, so it is not convex")
    if not problem.is_dcp():
        raise UnsupportedError("problem is not convex by CVXPY's DCP rules")
    if not problem.variables():
        raise InputError("problem has no variables")
    for leaf in (*problem.parameters(), *problem.variables()):
        if leaf.value is None or np.isnan(to_dense(leaf.value)).any():
            kind = type(leaf).__name__
            raise InputError(f"the {kind} {leaf.name()} has no value, or NaN; set its .value")


def _evaluate_cost(cost: cp.Expression) -> float:
    """The cost at the variables' values; inf outside its domain."""
    try:
        value = float(np.sum(cost.value))
    except (np.linalg.LinAlgError, AssertionError) as error:  # from matrix_frac and perspective
        raise InputError(f"CVXPY cannot evaluate the objective at these values: {error}") from error
    return value if math.isfinite(value) else math.inf


def _generate_scales(
    compiled: CompiledProblem, variables: list[cp.Variable], value: float
) -> Iterator[Scales]:
    """Units taken from the given point, then the problem's own units."""
    program = compiled.program
    known_scales = np.zeros(len(program.q))
    for variable in variables:
        if variable.id in compiled.offsets and not any(variable.attributes.values()):
            known_scales[compiled.get_indices(variable)] = np.abs(variable.value).max()
    if 0 < abs(value) < math.inf:
        yield propagate_scales(program, known_scales, abs(value))
    yield Scales(np.ones(len(program.q)), np.ones(len(program.b)), 1.0)


def _get_smallest_scale(compiled: CompiledProblem) -> float:
    """The least size of x at which a row's or the objective's terms balance; 0 if none do."""
    program = compiled.program
    row_norms = abs(program.A).sum(axis=1)
    ratios = np.abs(np.r_[program.b / row_norms, program.q / program.curvature])
    return min(ratios[np.isfinite(ratios) & (ratios > 0)], default=0.0)


def _measure_violation(constraint: cp.Constraint, minimum_scale: float) -> float:
    """The largest excess over a constraint, relative to the size of the terms on its sides."""
    excess = np.nan_to_num(np.abs(to_dense(constraint.residual)), nan=math.inf, posinf=math.inf)
    if not excess.any():
        return 0.0
    sizes = [_measure_terms(side, minimum_scale) for side in constraint.args]
    if isinstance(constraint, ENTRYWISE_CONSTRAINTS):
        size = sum(sizes)
    else:
        size = max(each.max() for each in sizes)
    return float(np.max(np.where(excess > 0, excess / size, 0.0)))


def _measure_terms(side: cp.Expression, minimum_scale: float) -> Array:
    """|side|; if it is affine, also at random points as large as the variables' largest entries."""
    size = np.nan_to_num(np.abs(to_dense(side.value)), posinf=0.0)
    rng = np.random.default_rng(0)
    for _ in range(SAMPLE_COUNT if side.is_affine() else 0):
        samples = {
            id(variable): cp.Constant(
                max(np.abs(to_dense(variable.value)).max(), minimum_scale)
                * rng.choice([-1, 1, -1j, 1j] if variable.is_complex() else [-1, 1], variable.shape)
            )
            for variable in side.variables()
        }
        size = np.maximum(size, np.abs(to_dense(side.tree_copy(samples).value)))
    return size
