"""Why no answer was accepted, and what to do about that cause."""

import math

import numpy as np

from cvxfqi.arrays import EPS
from cvxfqi.backends.acceptance import Acceptance, Candidate
from cvxfqi.penalties.base import Sum
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.problem.regression import Regression

ROUNDING_MULTIPLE = 100  # a gap below this many times the effect of rounding W is blamed on that


def explain_refusal(acceptance: Acceptance) -> str:
    """Return the message of a NotCertifiedError; raise InfeasibleError if that is the cause."""
    problem, best, tol = acceptance.problem, acceptance.best, acceptance.tol
    if best is None:
        outcome = "it found no point"
    elif not best.certificate.feasible(tol):
        outcome = f"its best point exceeds a constraint by {best.certificate.violation:.2g} of it"
    else:
        outcome = f"its best point has objective {best.certificate.value:.10g}"
        outcome += f" and gap {best.certificate.gap:.2g}"
    if (best is None or best.certificate.objective == math.inf) and _appears_infeasible(problem):
        return f"the constraints appear infeasible: {outcome}"
    notes = f" ({'; '.join(acceptance.notes)})" if acceptance.notes else ""
    return (
        f"backend {acceptance.backend.name!r} gave no answer certified to tol={tol:g}: "
        f"{outcome}{notes}. {_choose_advice(acceptance)}"
    )


def _appears_infeasible(problem: Regression) -> bool:
    from cvxfqi.penalties.numerical import appears_infeasible

    for _, penalty in problem.terms:
        if isinstance(penalty, FunctionalBound):
            penalty.raise_if_infeasible()
    others = Sum(term for term in problem.terms if not isinstance(term.penalty, FunctionalBound))
    return others.has_constraints and appears_infeasible(others, problem.shape)


def _choose_advice(acceptance: Acceptance) -> str:
    problem, best, tol = acceptance.problem, acceptance.best, acceptance.tol
    other = "another backend" if acceptance.backend.name != "auto" else "the data in similar units"
    if acceptance.obstacle:
        return (
            f"The cause is that {acceptance.obstacle}, and a clearly better fit needs huge "
            "coefficients that cancel. Centre and scale the variables before forming such "
            "columns, or drop one of them"
        )
    if best is None or not best.certificate.feasible(tol):
        return f"Try {other}, or a larger tol"
    if (improvement := best.certificate.improvement) is not None:
        return (
            f"Task {improvement.task} is far smaller than the others, and given them its objective "
            f"can fall by a fraction {improvement.excess:.2g}. Try {other}"
        )
    parts = best.certificate.get_parts()
    task = int(np.argmin(parts.find_converged(tol)))
    gap, value = parts.compute_gaps()[task], abs(parts.values[task])
    subject = f"The relative gap of task {task}" if len(parts.values) > 1 else "The relative gap"
    advice = f"{subject} is {gap / value if value else math.inf:.2g}. "
    errors = _estimate_rounding_errors(problem, best)
    if problem.is_least_squares and gap <= ROUNDING_MULTIPLE * (
        errors[task] if len(parts.values) > 1 else errors.sum()
    ):
        return advice + (
            "That is about what rounding its coefficients to float64 causes, since they are large "
            "and cancel. Centre the columns of X and y, or use a larger tol"
        )
    return advice + f"Try {other}, or a larger tol"


def _estimate_rounding_errors(problem: Regression, best: Candidate) -> np.ndarray:
    """Return the loss that one unit in the last place of each coefficient adds to each task."""
    sizes = (problem.loss.column_norms(raw=True) * np.abs(best.W)).sum(axis=0)
    return (EPS * sizes) ** 2 + (EPS * problem.loss.y_norm) ** 2 * problem.intercept
