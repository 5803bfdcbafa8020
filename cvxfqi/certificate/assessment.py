"""Evaluate a point and search for its lower bound, raising the precision where rounding decides."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cvxfqi.arrays import EPS, Array
from cvxfqi.certificate.dual import Dual
from cvxfqi.certificate.refinement import refine_intercepts
from cvxfqi.certificate.relaxation import generate_relaxed_bounds
from cvxfqi.certificate.result import Certificate, Parts
from cvxfqi.certificate.search import DualSearch, LowerBound
from cvxfqi.certificate.small_tasks import check_small_tasks
from cvxfqi.certificate.translation import TRANSLATORS, limit_equalities, translate_problem
from cvxfqi.data.workspace import Workspace
from cvxfqi.losses.base import CustomLoss
from cvxfqi.losses.quantile import QuantileLoss
from cvxfqi.problem.regression import Regression
from cvxfqi.proof import verifier
from cvxfqi.proof.samples import Precision

# The precision is raised if the estimated effect of rounding is above this fraction of the gap.
# It is small because the estimate leaves out constant factors.
MIN_ROUNDING_FRACTION = 0.02
MAX_SHORTFALL = 1e-6  # the relative amount by which a negligible violation may lower the value


@dataclass(frozen=True)
class Assessment:
    """A point's certificate, the intercepts that it is for, and the last search for its bound."""

    certificate: Certificate
    intercepts: Array
    search: DualSearch

    def is_limited_by_rounding(self) -> bool:
        """Return whether float64 was not enough to judge the point."""
        return self.search.precision == Precision.DOUBLED

    def check_small_tasks(self, certificate: Certificate) -> Certificate:
        """Return the point's certificate with any improvement that a small coupled task allows."""
        search = self.search
        if not is_listed(search.problem):
            return certificate
        theta = search.statement.samples.h * search.evaluation.residuals.center
        return check_small_tasks(search.problem, search.W, theta, certificate)


@np.errstate(all="ignore")
def assess_point(
    problem: Regression,
    workspace: Workspace,
    W: Array,
    intercepts: Array | None,
    dual: Dual | None,
    tol: float,
    target_gap: float,
    known: Certificate | None = None,
    tentative: bool = False,
) -> Assessment:
    """Certify (W, intercepts); None means the best intercepts. `known` holds an earlier bound.

    The search stops at a relative gap of `target_gap`, or if `tentative` at its first bound.
    """
    statement = translate_problem(problem, W, workspace)
    b = problem.compute_intercepts(W) if intercepts is None else intercepts
    unlisted = (
        None
        if is_listed(problem)
        else _evaluate_unlisted_terms(problem, workspace, statement, W, b)
    )
    for precision in Precision:
        if precision == Precision.FLOAT:
            statement = limit_equalities(problem, statement)
        if precision == Precision.DOUBLED and intercepts is None and problem.is_least_squares:
            b = refine_intercepts(statement, W, b)
        evaluation = verifier.evaluate_point(statement, W, b, precision)
        parts = collect_parts(problem, evaluation, unlisted)
        certificate = Certificate.from_parts(parts, tol)
        certificate = certificate if known is None else certificate.with_bound(known)
        if certificate.value == math.inf:  # any finite point serves the search
            if precision < Precision.DOUBLED and not problem.is_least_squares:
                continue  # the exponential of a coarse error bound may be what overflows
            evaluation = verifier.evaluate_point(statement, 0 * W, np.zeros(len(b)), precision)
        search = DualSearch(problem, workspace, statement, evaluation, tol)
        if (
            precision < Precision.DOUBLED
            and not (tentative or (unlisted and unlisted[1]))
            and _is_undecided(certificate, precision, target_gap)
        ):
            continue
        is_close = certificate.has_gap_within(target_gap)
        for bound in () if is_close else _generate_lower_bounds(search, dual, certificate):
            certificate = certificate.with_lower_bounds(*bound)
            is_close = certificate.has_gap_within(target_gap)
            if is_close or tentative:
                break
        if (
            is_close
            or tentative
            or unlisted
            or not _is_limited_by_rounding(search, b, certificate, target_gap)
        ):
            break
        known = certificate
    return Assessment(_include_shortfall(certificate) if unlisted else certificate, b, search)


def is_listed(problem: Regression) -> bool:
    """Return whether the verifier knows the loss and every term without CVXPY."""
    is_custom = type(problem.loss_function) is CustomLoss
    return not is_custom and all(type(penalty) in TRANSLATORS for _, penalty in problem.terms)


def _evaluate_unlisted_terms(
    problem: Regression,
    workspace: Workspace,
    statement: verifier.Problem,
    W: Array,
    intercepts: Array,
) -> tuple[float, float, float]:
    from cvxfqi.certificate.expressions import evaluate_expression_terms
    from cvxfqi.certificate.loss_expressions import evaluate_custom_loss

    value, error, violation = evaluate_expression_terms(problem, W, workspace)
    if type(problem.loss_function) is CustomLoss:
        loss, loss_error = evaluate_custom_loss(problem, statement, W, intercepts)
        value, error = value + loss, error + loss_error
    return value, error, violation


def collect_parts(
    problem: Regression,
    evaluation: verifier.Evaluation,
    unlisted: tuple[float, float, float] | None,
) -> Parts:
    """Return the evaluation's numbers with the trivial bound; an overflow counts as infinite."""
    values, floors = evaluation.objective.center, evaluation.floor
    roundings = np.asarray(evaluation.objective.radius)
    violations, bounds = evaluation.violation, np.zeros(len(floors))
    if unlisted is not None:  # a user's term may be negative, and may couple the tasks
        value, rounding = values.sum() + unlisted[0], roundings.sum() + unlisted[1]
        totals = value, rounding, floors.sum(), np.max([*violations, unlisted[2]]), -math.inf
        values, roundings, floors, violations, bounds = np.array(totals)[:, None]
    if not math.isfinite(sum((values + roundings + floors + violations).tolist())):
        is_finite = np.isfinite(values + roundings + floors)
        values, roundings = (np.where(is_finite, each, math.inf) for each in (values, roundings))
        floors, violations = (
            np.where(is_finite, floors, 0),
            np.nan_to_num(violations, nan=math.inf, posinf=math.inf),
        )
    return Parts(values, roundings, floors, violations, bounds, problem.loss.sample_counts)


def _generate_lower_bounds(
    search: DualSearch, given: Dual | None, certificate: Certificate
) -> Iterator[LowerBound]:
    problem = search.problem
    if is_listed(problem):
        yield from generate_relaxed_bounds(search)
        yield from search.generate_lower_bounds(given)
        if given is not None or type(problem.loss_function) is not QuantileLoss:
            return
    from cvxfqi.certificate.expressions import generate_expression_bounds
    from cvxfqi.certificate.loss_expressions import generate_part_bounds, generate_program_bounds

    if is_listed(problem):  # the point does not determine the slopes at its residuals of 0
        yield from generate_part_bounds(search)
    else:
        generate = (
            generate_expression_bounds if problem.is_least_squares else generate_program_bounds
        )
        yield from generate(search, given, certificate.value, certificate.tol)


def _include_shortfall(certificate: Certificate) -> Certificate:
    """Count a value clearly below the bound as a violation: an expression's scale is a guess."""
    shortfall = certificate.lower_bound - certificate.value - certificate.rounding
    size = max(abs(certificate.lower_bound), abs(certificate.value))
    if not shortfall > MAX_SHORTFALL * size + certificate.floor:
        return certificate
    parts = certificate.get_parts()
    parts = parts._replace(violations=np.maximum(parts.violations, shortfall / size))
    return Certificate.from_parts(parts, certificate.tol, certificate.dual, certificate.reason)


def _is_undecided(certificate: Certificate, precision: Precision, target_gap: float) -> bool:
    """Return whether the errors of the objective or of the violation alone are too large."""
    if precision == Precision.COARSE and not certificate.feasible(certificate.tol):
        return True
    values, roundings, floors = certificate.get_parts()[:3]
    return bool(np.count_nonzero(roundings > target_gap / 4 * np.abs(values) + floors))


def _is_limited_by_rounding(
    search: DualSearch, intercepts: Array, certificate: Certificate, target_gap: float
) -> bool:
    parts, effects = certificate.get_parts(), search.estimate_rounding_effect()
    effects = effects + (EPS * intercepts * search.statement.samples.h_norms) ** 2
    effects = parts.roundings + (effects if len(parts.values) > 1 else effects.sum())
    is_significant = ~(effects < MIN_ROUNDING_FRACTION * parts.compute_gaps())
    return (
        bool((is_significant & ~parts.find_converged(target_gap)).any())
        and certificate.value < math.inf
    )
