"""What a solver can promise beyond an optimal answer: an honest gap, and exact zeros."""

import numpy as np

from cvxfqi.arrays import Array, real_array
from cvxfqi.errors import InputError
from cvxfqi.verify.cases.penalties import find_prox
from cvxfqi.verify.verdict import Verdict, mark_failed

# A gap is a difference of terms as large as the loss at 0, so it has a rounding error of this
# relative size.
GAP_ROUNDING = 1e-12
# The tol for which the reference is solved when a gap or a zero is in question.
PRECISE_TOL = 1e-10
# A coefficient must be 0 only if it stays 0 when the gradient changes by this fraction.
ZERO_MARGIN = 1e-2
# The same for a gradient that nearly vanishes, relative to the coefficients.
MIN_ZERO_MARGIN = 1e-4


def split_gap(returned: object) -> tuple[object, float]:
    """Return (answer, gap) from (coef, gap), (coef, intercept, gap) or ((coef, intercept), gap)."""
    if not (isinstance(returned, tuple) and len(returned) in (2, 3)):
        raise InputError("with reports_gap=True the solver must return (coef, gap)")
    gap = real_array(returned[-1], "the reported gap")
    if gap.size != 1:
        raise InputError(f"the reported gap has shape {gap.shape}; return one number")
    return returned[0] if len(returned) == 2 else returned[:2], gap.item()


def judge_gap(verdict: Verdict, gap: float) -> Verdict:
    """Return a failure if a point is better than the answer by more than its reported `gap`."""
    if not (verdict.passed or verdict.reason == "suboptimal"):
        return verdict
    problem = verdict.case.problem
    null_loss = problem.compute_loss(np.zeros(problem.shape), np.zeros(problem.shape[1]))
    limit = gap + GAP_ROUNDING * (null_loss + verdict.objective)
    if verdict.objective - verdict.lower_bound <= limit:
        return verdict
    reference = verdict.case.solve_reference(PRECISE_TOL)
    if reference is None or not reference.certificate.feasible(GAP_ROUNDING):
        return verdict
    excess = verdict.objective - reference.objective - reference.certificate.rounding
    if max(excess, 0.0) <= limit:
        return verdict
    message = f"the solver reports a gap of {gap:.3g}, but its objective exceeds the optimum by "
    return mark_failed(verdict, "understated_gap", f"{message}{max(excess, 0):.3g}", reference)


def judge_zeros(verdict: Verdict) -> Verdict:
    """Return a failure if a coefficient is not 0 although the optimum's is 0 with a margin."""
    problem = verdict.case.problem
    prox = find_prox(problem)
    reference = verdict.case.solve_reference(PRECISE_TOL) if verdict.passed else None
    if prox is None or reference is None or reference.dual is None:
        return verdict
    if not reference.certificate.within(100 * PRECISE_TOL):
        return verdict
    # The optimum is a fixed point of a proximal gradient step of any size.
    W = reference.coef.reshape(problem.shape)
    step = 0.5 / (problem.loss.column_norms().max() ** 2 or 1.0)
    shift = step * problem.loss.correlate(reference.dual.theta, 2.0)
    gradient_size = step * np.abs(problem.loss.correlate(problem.loss.target, 2.0)).max()
    margin = max(ZERO_MARGIN * np.abs(shift).max(), MIN_ZERO_MARGIN * gradient_size)
    V = W + shift
    offsets = margin * np.where(V < 0, -1.0, 1.0)
    is_zero = (prox(V + offsets, step) == 0) & (prox(V - offsets, step) == 0)
    coef: Array = verdict.coef
    for index in np.argwhere(is_zero.reshape(coef.shape) & (coef != 0))[:1]:
        message = f"coef{index.tolist()} is {coef[*index]:.3g}, but the optimum has exactly 0 there"
        return mark_failed(verdict, "inexact_zeros", message, reference)
    return verdict
