"""Lower bounds for a problem with a term that is known only by its CVXPY expression.

The terms' conic forms and the loss make one cone program, for which the conic verifier proves a
bound. On large data each task's residual is first projected on a few directions near the optimal
one. That relaxation is far smaller, and it is tight if the point at hand is optimal.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import scipy.linalg

from cvxfqi.arrays import EPS, Array
from cvxfqi.certificate.cone_form import find_solved_form
from cvxfqi.certificate.dual import Dual
from cvxfqi.certificate.estimate import estimate_lower_bound
from cvxfqi.certificate.search import DualSearch, LowerBound
from cvxfqi.conic.dual_search import ProvedBound, prove_lower_bound
from cvxfqi.conic.equilibration import propagate_scales
from cvxfqi.data.design import densify
from cvxfqi.data.workspace import Workspace
from cvxfqi.errors import InputError
from cvxfqi.penalties.analysed import Multipliers
from cvxfqi.penalties.base import Sum, Term
from cvxfqi.penalties.builtin import is_builtin
from cvxfqi.penalties.custom import AnalysedCustomPenalty
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.penalties.numerical import compute_cost, compute_violation, has_cost_value
from cvxfqi.penalties.protocols import Shape
from cvxfqi.penalties.statement import compile_penalty
from cvxfqi.penalties.sums import Terms
from cvxfqi.problem.regression import Regression
from cvxfqi.problem.scales import estimate_coefficient_scales
from cvxfqi.proof.conic_loss import (
    SquaredResidual,
    add_squared_loss,
    build_residual,
    project_residual,
)

# Entries of the compressed designs up to which the full program is fast, and is affordable.
MAX_FAST_ENTRIES, MAX_FULL_ENTRIES = 10_000, 5_000_000
# A projection has one direction per distinct coefficient magnitude, if there are at most this many.
MAX_PROJECTION_DIRECTIONS = 64
# The search aims at this fraction of `tol`, or of the default `tol` if that is smaller.
TARGET_FRACTION, DEFAULT_TOL = 0.2, 1e-8
NEAR_OPTIMAL_GAP = 1e-4  # a point with a larger relative gap does not justify the full program
VALUE_ROUNDING = 128 * EPS  # of ||z||^2; a hand-written `value` may differ by this much
ESTIMATE_REASON = "no dual point of the penalty's expression could be verified"
# Of a functional bound: the rows within this factor of it at W, and how many per feature.
NEAR_BOUND_FACTOR, NEAR_ROWS_PER_FEATURE = 0.9, 20


def evaluate_expression_terms(
    problem: Regression, W: Array, workspace: Workspace
) -> tuple[float, float, float]:
    """The cost of users' terms, its uncertainty, and the violation of their constraints.

    Raises InputError if a hand-written `value` differs from its expression.
    """
    form = find_solved_form(problem, workspace, W)
    if form and W.any() and _is_value_from_solver(problem):
        return form.evaluate_candidate()
    total, error, tolerance = 0.0, 0.0, VALUE_ROUNDING * problem.loss.target_norm**2
    for weight, term in problem.terms:
        if not (isinstance(term, AnalysedCustomPenalty) and term.has_cost and weight):
            continue
        if math.isnan(value := term.value(W)):
            raise InputError("the penalty's value at these coefficients is NaN")
        is_hand_written = "value" in term.definition.pieces
        if is_hand_written and not has_cost_value(term, W, value, tolerance / weight):
            raise InputError(
                f"the value of {term.formula} is wrong: it gives {value:.12g} where the "
                f"expression gives {compute_cost(term, W):.12g}. See check_penalty"
            )
        total, error = total + weight * value, error + weight * term.bound_value_error(W)
    if not (form and W.any()):
        return total, error, problem.compute_expression_violation(W)
    # A solver's W shows its own scale, which otherwise takes conic solves to estimate.
    scales = np.minimum(form.row_scales, np.abs(W).max())
    terms = [term for _, term in problem.terms if term.has_constraints and not is_builtin(term)]
    return total, error, max((compute_violation(term, W, scales) for term in terms), default=0.0)


def _is_value_from_solver(problem: Regression) -> bool:
    """Whether the whole penalty is a user's, with auxiliary variables and no `value` to check."""
    terms = [term for _, term in problem.terms if isinstance(term, AnalysedCustomPenalty)]
    return (
        len(terms) == len(problem.terms)
        and any(term.has_auxiliary_variables for term in terms)
        and not any("value" in term.definition.pieces for term in terms)
    )


def get_final_bounds(problem: Regression, workspace: Workspace) -> list[float]:
    """The list of proved bounds that have reached the optimum, and so serve all later points."""
    return workspace.get_cached("expression bound", problem, list)


def generate_expression_bounds(
    search: DualSearch, given: Dual | None, value: float, tol: float
) -> Iterator[LowerBound]:
    """Yield lower bounds for the point of `search`, whose objective is `value`.

    `given` is a solver's dual point. An estimate is yielded only if no proof is within `tol` of
    the optimum.
    """
    problem, W, data = search.problem, search.W, search.problem.loss
    theta = search.statement.samples.h * search.evaluation.residuals.center
    dual, thetas = given or Dual(theta), [theta] if given is None else [given.theta, theta]

    def make_bound(bound: float, reason: str = "") -> LowerBound:
        return LowerBound(np.array([bound]), dual, reason)

    if all(term.nonnegative for _, term in problem.terms):
        yield make_bound(0.0)
    form = find_solved_form(problem, search.workspace, W)
    if form and (bound := form.prove_candidate(search, dual.theta)) is not None:
        yield make_bound(bound)
        return  # the solver will return with a better solution
    final_bounds = get_final_bounds(problem, search.workspace)
    yield from map(make_bound, final_bounds)
    if final_bounds or value == math.inf or not (residuals := build_residuals(problem)):
        return
    scale = max(abs(value), float(theta @ theta), EPS * data.target_norm**2) or 1.0
    target_scale, row_sizes = data.target_norm or scale**0.5, np.abs(W).max(axis=1)
    terms = relax_functional_bounds(problem.terms, W, dual)
    prove_bound = _make_prover(terms, W.shape, scale, tol)

    entry_count = sum(min(n, len(W)) * len(W) for n in data.sample_counts)
    if entry_count > MAX_FAST_ENTRIES:
        task_thetas = zip(*map(data.split_by_task, thetas), strict=True)
        projected = list(map(_project_near, residuals, W.T, task_thetas, strict=True))
        # This bound is only useful if W is near the optimum, and then W limits the scales.
        row_scales = estimate_coefficient_scales(data, () if W.any() else terms, target_scale)
        row_scales = np.clip(row_scales, row_sizes, row_sizes.max() or math.inf)
        bound, _ = prove_bound(projected, row_scales)
        yield make_bound(bound)
        # Without a solver's dual point the caller is iterating, and will return with a better W.
        is_near = given is not None and tol * abs(value) < value - bound < NEAR_OPTIMAL_GAP * scale
        if entry_count > MAX_FULL_ENTRIES or not (is_near or bound == -math.inf):
            return

    compressed = list(map(_compress_residual, residuals))
    row_scales = estimate_coefficient_scales(data, problem.terms, target_scale)
    row_scales = np.maximum(row_scales, row_sizes)
    proved = prove_bound(compressed, row_scales)
    yield make_bound(bound := proved.lower_bound)
    if proved.is_near(value, tol):
        if is_final_bound(proved, terms, tol):
            final_bounds.append(bound)
        return
    estimate = estimate_lower_bound(problem, terms, compressed, W, row_scales, scale)
    if estimate > bound + tol * abs(value) / 4:
        yield make_bound(estimate, ESTIMATE_REASON)


def choose_target_gap(tol: float) -> float:
    """The relative gap at which the search for a conic proof aims."""
    return TARGET_FRACTION * min(tol, DEFAULT_TOL)


def is_final_bound(proved: ProvedBound, terms: Terms, tol: float) -> bool:
    """Whether the bound has reached the optimum of a program that relaxes none of the terms."""
    is_relaxed = any(isinstance(term, FunctionalBound) for _, term in terms)
    bound, solver_value = proved
    return not is_relaxed and abs(solver_value - bound) <= tol * abs(solver_value) / 2


def _make_prover(
    terms: Terms, shape: Shape, objective_scale: float, tol: float
) -> Callable[[list[SquaredResidual], Array], ProvedBound]:
    """Canonicalize the terms, and return the search for a proof from residuals and row scales."""
    penalty_program, indices = compile_penalty(Sum(terms), shape)

    def prove_bound(residuals: list[SquaredResidual], row_scales: Array) -> ProvedBound:
        program = add_squared_loss(penalty_program, indices, residuals)
        known_scales = np.zeros(len(program.q))
        known_scales[-sum(each.matrix.shape[0] for each in residuals) :] = objective_scale**0.5
        known_scales[indices] = row_scales[:, None]
        scales = propagate_scales(program, known_scales, objective_scale)
        return prove_lower_bound(program, scales, choose_target_gap(tol))

    return prove_bound


def build_residuals(problem: Regression) -> list[SquaredResidual]:
    """Each task's loss, from the data as given; none if weighting it underflows or overflows."""
    tasks = problem.tasks
    arguments = zip(tasks.X, tasks.y, tasks.get_weights(), problem.loss.scale_factors, strict=True)
    try:
        return [build_residual(*each, problem.intercept) for each in arguments]
    except FloatingPointError:
        return []


def _compress_residual(residual: SquaredResidual) -> SquaredResidual:
    """An equivalent triangular residual, if that has fewer entries."""
    matrix = residual.matrix
    if matrix.size <= matrix.shape[1] ** 2:
        return residual
    dense = densify(matrix)
    is_used = dense.any(axis=0)
    is_used[-1] = True
    return project_residual(residual, np.linalg.qr(dense[:, is_used]).Q)


def _project_near(residual: SquaredResidual, w: Array, thetas: Sequence[Array]) -> SquaredResidual:
    """The projection on `thetas` and on the fits that keep the zeros and the ties of w."""
    magnitudes = np.unique(np.abs(w[w != 0]))
    directions = w[:, None]
    if len(magnitudes) <= MAX_PROJECTION_DIRECTIONS:
        directions = np.sign(directions) * (np.abs(directions) == magnitudes)
    intercept = np.eye(residual.matrix.shape[1] - len(w) - 1)
    fits = residual.matrix @ scipy.linalg.block_diag(intercept, directions, np.zeros((1, 0)))
    return project_residual(residual, np.linalg.qr(np.column_stack([fits, *thetas])).Q)


def relax_functional_bounds(terms: Terms, W: Array, dual: Dual) -> Terms:
    """The terms with each functional bound on its relevant rows only, which is a relaxation."""
    relaxed = list(terms)
    for i, (weight, term) in enumerate(terms):
        if isinstance(term, FunctionalBound):
            multipliers = dual.term_duals[i].multipliers if dual.term_duals else None
            relaxed[i] = Term(weight, _select_relevant_rows(term, W, multipliers or []))
    return relaxed


def _select_relevant_rows(
    term: FunctionalBound, W: Array, multipliers: Sequence[Multipliers]
) -> FunctionalBound:
    features, count = term.feature_set, NEAR_ROWS_PER_FEATURE * len(W)
    rows = [features.span.rows, *(each.rows for each in multipliers)]
    rows += [features.find_violated_rows(w, NEAR_BOUND_FACTOR * term.bound, count) for w in W.T]
    rows += [np.arange(max(0, len(features) - count // 2), len(features))]  # an oracle's latest
    F, offset = features.get_rows(np.unique(np.concatenate(rows)))
    return FunctionalBound(F, term.bound, offset)
