"""Judging one answer. A pass carries a dual point, and a suboptimal answer a better point."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from cvxfqi.arrays import Array, real_array, validate_nonnegative_number
from cvxfqi.backends.function import arguments
from cvxfqi.certificate import Certificate, certify, certify_to_gap
from cvxfqi.certificate.result import Improvement, Parts
from cvxfqi.errors import InputError
from cvxfqi.problem.regression import Regression
from cvxfqi.solution import Solution
from cvxfqi.verify.answers import reshape_answer
from cvxfqi.verify.cases.case import REFERENCE_TOL, Case

PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"
# Larger coefficients count as overflow: their squares times those of the data leave float64.
MAX_COEFFICIENT = 1e60
# An exact fit has no relative gap. It passes if it matches the variation of y to 11 digits, and
# the mean to 14: with correlated columns, no float64 solver is exact to the last one.
EXACT_FIT_ERROR, CONSTANT_FIT_ERROR = 7e-12, 1e-14


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """The result of one case.

    status     "pass", "fail" or "inconclusive"
    reason     of a failure: "suboptimal", "infeasible", "non_finite", "shape", "crash",
               "timeout", "modified_input", "understated_gap" or "inexact_zeros"
    excess     (objective - lower bound) / objective, or that of a small task that the total
               hides; NaN when there is no feasible answer
    dual       for a pass, a dual point that bounds the optimum from below
    better     for a suboptimal or infeasible answer, the reference's coefficients
    modified   the name of the argument that the solver modified, if any
    """

    case: Case
    status: str
    reason: str
    message: str
    coef: Array | Any = None  # None if the solver returned no array
    intercept: Array | float | None = None
    objective: float = math.nan
    lower_bound: float = math.nan
    excess: float = math.nan
    proved: bool = True
    dual: object = None
    better: Array | None = None
    better_intercept: Array | float | None = None
    seconds: float = 0.0
    warnings: tuple[str, ...] = ()
    modified: str = ""

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def passed(self) -> bool:
        return self.status == PASS

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"{self.status}: {self.message}"

    def to_dict(self) -> dict[str, object]:
        """Return the fields as JSON values; NaN and infinity become null."""
        keys = ["name", "status", "reason", "message", "objective", "lower_bound", "excess"]
        keys += ["proved", "seconds", "warnings"]
        if not self.passed:
            keys += ["coef", "intercept", "better", "better_intercept"]
        return {key: _convert_to_json(getattr(self, key)) for key in keys}


def validate_tol(tol: float) -> float:
    """Return `tol` as a float, or raise InputError unless 0 < tol < 1."""
    if not 0 < (tol := validate_nonnegative_number(tol, "tol")) < 1:
        raise InputError(f"tol is {tol:g}; it must lie between 0 and 1")
    return tol


def judge_answer(case: Case, coef: object, intercept: object, tol: float) -> Verdict:
    """Judge any value as an answer to `case`; an `intercept` of None means the optimal one."""
    W = None
    try:
        W = real_array(_convert_to_dense(coef), "coef").copy()
        intercepts = None if intercept is None else real_array(intercept, "intercept").copy()
        W, b = reshape_answer(case.problem, W, intercepts)
    except InputError as error:
        return Verdict(case, FAIL, "shape", str(error), W)
    largest = np.max(np.abs(np.append(W, 0 if b is None else b)))
    if not largest < MAX_COEFFICIENT:
        message = f"the answer holds {largest:.3g}".replace("nan", "NaN")
        return Verdict(case, FAIL, "non_finite", message, W, b)
    return _compare_with_reference(case, W, b, tol)


def _compare_with_reference(
    case: Case, coef: Array, intercept: Array | float | None, tol: float
) -> Verdict:
    """Judge a finite answer of the right shape against the reference's lower bound and point."""
    certificate, reference = _certify_answer(case, coef, intercept, tol)
    objective, gap = certificate.value, certificate.gap
    verdict = Verdict(
        case, INCONCLUSIVE, "", "", coef, intercept, objective, certificate.lower_bound
    )
    if reference is not None and (conflict := _describe_optimum_conflict(case, reference, tol)):
        return replace(verdict, message=conflict)
    if not certificate.feasible(tol):
        return mark_failed(
            verdict, "infeasible", _describe_violation(case.problem, coef), reference
        )
    if not math.isfinite(objective) and reference is not None:
        message = (
            f"the objective at the answer overflows, but {reference.objective:.9g} is possible"
        )
        return mark_failed(verdict, "non_finite", message, reference)

    parts, improvement = certificate.get_parts(), certificate.improvement
    allowances = _compute_allowances(case, parts, tol)
    gaps, sizes = parts.compute_gaps(), np.abs(parts.values)
    excesses = np.where(gaps > parts.floors, gaps / np.where(sizes > 0, sizes, gaps), 0.0)
    is_converged = parts.find_converged(tol, allowances)
    excess = gap / (abs(objective) or gap) if gap > certificate.floor else 0.0
    if excess <= tol and not is_converged.all():  # the total hides a small task
        excess = float(excesses[~is_converged].max())
    verdict = replace(verdict, excess=excess, proved=certificate.proved)
    if is_converged.all() and improvement is not None and improvement.excess > tol:
        return _fail_small_task(verdict, improvement)
    if is_converged.all():
        claim = "proved optimal" if certificate.proved else "agrees with the reference"
        margin = f"{excess:.1e}" if certificate.within(tol) else f"{gap:.1e} (absolute)"
        message = f"{claim} within {margin if excess else 'rounding error'}"
        return replace(verdict, status=PASS, message=message, dual=certificate.dual)
    if reference is not None:
        best = reference.certificate.get_parts()
        errors = parts.roundings + best.roundings + parts.floors + allowances
        is_worse = parts.values - best.values > tol * sizes + errors
        if is_worse.any():
            t = int(np.argmax(is_worse * excesses))
            subject = f"task {t} has objective" if len(sizes) > 1 else "objective"
            message = f"{subject} {parts.values[t]:.9g}, but {best.values[t]:.9g} is possible"
            return mark_failed(verdict, "suboptimal", f"{message} (excess {excess:.1e})", reference)
    message = f"proved only within {excess:.1e}, yet no point was found that is better by {tol:g}"
    return replace(verdict, message=message)


def _compute_allowances(case: Case, parts: Parts, tol: float) -> Array:
    """Return the absolute gap to accept in each part, for an optimum of 0."""
    if not case.problem.is_least_squares:
        return np.full(len(parts.values), case.allowance)
    data = case.problem.loss
    y = data.apply_weights(case.problem.tasks.y)
    means = [np.full(len(targets), targets.mean()) for targets in case.problem.tasks.y]
    variations = data.sum_by_task((y - data.apply_weights(means)) ** 2)
    allowances = EXACT_FIT_ERROR**2 * variations + CONSTANT_FIT_ERROR**2 * data.sum_by_task(y**2)
    if len(parts.values) == 1:
        return case.allowance + allowances.sum(keepdims=True)
    # A task with nothing to fit has no scale of its own, so it is judged on that of the others.
    is_empty = data.sum_by_task(data.target**2) <= allowances
    return case.allowance + allowances + is_empty * tol * parts.lower_bounds.sum()


def _fail_small_task(verdict: Verdict, improvement: Improvement) -> Verdict:
    """Return `verdict` as a failure of one coupled task, with the improved point as the witness."""
    problem, (task, excess, W) = verdict.case.problem, improvement
    message = f"task {task} is not optimal given the other tasks (excess {excess:.1e})"
    intercepts = problem.loss.compute_intercepts(W) if problem.intercept else None
    verdict = replace(verdict, status=FAIL, reason="suboptimal", message=message, excess=excess)
    return replace(verdict, better=W, better_intercept=intercepts)


def _certify_answer(
    case: Case, coef: Array, intercept: Array | float | None, tol: float
) -> tuple[Certificate, Solution | None]:
    """Return the answer's certificate with the best lower bound, and the reference if feasible."""
    target_gap = min(REFERENCE_TOL, tol / 10)
    certificate = certify_to_gap(case.problem, coef, intercept, None, tol, target_gap)
    # A named case is compared with the reference too, as a cross-check of the certificate.
    needs_cross_check = case.name and case.backend != "auto"
    if not needs_cross_check and certificate.proved and certificate.within(target_gap):
        return certificate, None
    if (reference := case.solve_reference(tol)) is None:
        return certificate, None
    is_feasible = reference.certificate.feasible(tol / 10)
    return certificate.with_bound(reference.certificate), reference if is_feasible else None


def mark_failed(verdict: Verdict, reason: str, message: str, reference: Solution | None) -> Verdict:
    """Return `verdict` as a failure, with the reference's point as the better one."""
    verdict = replace(verdict, status=FAIL, reason=reason, message=message)
    if reference is None:
        return verdict
    intercept = reference.intercept if verdict.case.problem.intercept else None
    return replace(verdict, better=reference.coef, better_intercept=intercept)


def _describe_optimum_conflict(case: Case, reference: Solution, tol: float) -> str:
    """Return how `case.optimum` contradicts the reference's lower bound, or "" if it does not."""
    if case.optimum is None:
        return ""
    known, lower_bound = certify(case.problem, case.optimum), reference.certificate.lower_bound
    tolerance = tol * known.objective + known.floor
    if known.feasible(tol) and abs(known.objective - lower_bound) <= tolerance:
        return ""
    return (
        f"the case's stated optimum (objective {known.objective:.9g}) "
        f"disagrees with the reference (lower bound {lower_bound:.9g})"
    )


def _describe_violation(problem: Regression, coef: Array) -> str:
    """Name the most violated row of a listed bound, or else give the relative violation."""
    if problem.family == "bounded_least_squares" and coef.ndim == 1:
        (_, _, features, bound), options = arguments(problem)
        if isinstance(features, np.ndarray):
            values = features @ coef + options.get("offset", 0)
            row = np.abs(values).argmax()
            return f"row {row} of features gives {values[row]:.9g}, beyond the bound {bound:.9g}"
    violation = certify(problem, coef).violation
    return f"the answer violates a constraint by {violation:.1e} of its size"


def _convert_to_dense(value: object) -> object:
    """Return a SciPy sparse array as a NumPy array, and any other value unchanged."""
    return scipy.sparse.coo_array(value).toarray() if scipy.sparse.issparse(value) else value


def _convert_to_json(value: object) -> object:
    """Return arrays and tuples as lists, and NaN and infinity as None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_convert_to_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
