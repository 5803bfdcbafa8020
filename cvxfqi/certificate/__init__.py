"""lower_bound <= optimum <= objective, for anyone's point.

This package searches for dual points and better points. It is not trusted: every number of a
proved Certificate comes from the verifier in `cvxfqi.proof`.
"""

from numpy.typing import ArrayLike

from cvxfqi.arrays import validate_nonnegative_number
from cvxfqi.certificate.assessment import assess_point
from cvxfqi.certificate.dual import Dual, validate_dual
from cvxfqi.certificate.result import Certificate
from cvxfqi.data.tasks import TargetsLike
from cvxfqi.data.workspace import Workspace
from cvxfqi.errors import InputError
from cvxfqi.problem.regression import Regression, validate_problem

__all__ = ["Certificate", "Dual", "certify", "certify_to_gap"]

SMALLEST_GAP = 5e-13  # at which `certify` stops improving its bound


def certify(
    problem: Regression,
    coef: ArrayLike,
    intercept: ArrayLike | None = None,
    dual: Dual | TargetsLike | None = None,
    tol: float = 1e-6,
) -> Certificate:
    """Bound how far anyone's coefficients are from optimal.

    With `intercept=None` the best intercept for `coef` is used. `dual` may sharpen the bound and
    can never falsify it: it is a Solution's `.dual`, or for least squares a guess at the optimal
    residuals laid out like y. A point that exceeds a constraint by more than a factor 1 + tol has
    objective infinity.
    """
    tol = validate_nonnegative_number(tol, "tol")
    return certify_to_gap(problem, coef, intercept, dual, tol, min(tol or 1.0, SMALLEST_GAP))


def certify_to_gap(
    problem: Regression,
    coef: ArrayLike,
    intercept: ArrayLike | None,
    dual: Dual | TargetsLike | None,
    tol: float,
    target_gap: float,
) -> Certificate:
    """Return `certify`'s result, but stop improving the bound at a relative gap of `target_gap`."""
    W = validate_problem(problem).validate_coefficients(coef)
    if isinstance(dual, Dual):
        validate_dual(dual, problem)
    elif dual is not None and not problem.is_least_squares:
        raise InputError(f"with {problem.loss_function!r}, dual must be a Solution's .dual")
    elif dual is not None:
        dual = Dual(problem.loss.apply_weights(problem.tasks.validate_like_targets(dual, "dual")))
    intercepts = None if intercept is None else problem.validate_intercept(intercept)
    assessment = assess_point(problem, Workspace(), W, intercepts, dual, tol, target_gap)
    return assessment.check_small_tasks(assessment.certificate)
