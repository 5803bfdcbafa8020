"""Path solvers: the lams that they get for a case, and the verdict on all their answers."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.errors import InputError
from cvxfqi.verify.cases.case import Case
from cvxfqi.verify.cases.spec import compute_lam_scale
from cvxfqi.verify.verdict import FAIL, Verdict

# (number of lams, first lam over lam_max). Screening rules discard features on fine grids only.
GRIDS = ((16, 1.0), (3, 1.5), (8, 0.9), (16, 1.0), (1, 1.0))
# The last positive lam of a path to lam = 0, over its first.
MIN_LAM_RATIO = 1e-2


def create_lams(case: Case) -> Array:
    """Return a decreasing geometric grid that ends at the case's lam. The shape selects it."""
    problem = case.problem
    count, ratio = GRIDS[(problem.shape[0] + len(problem.tasks.y[0])) % len(GRIDS)]
    first = max(ratio * compute_lam_scale(problem), 1.1 * problem.lam)
    lams = np.geomspace(first, problem.lam or MIN_LAM_RATIO * first, count)
    lams[-1] = problem.lam
    return lams


def judge_path(
    case: Case, lams: Array, returned: object, judge_result: Callable[[Case, object], Verdict]
) -> Verdict:
    """Return the verdict at the case's own lam, unless that passes and an earlier one does not."""
    try:
        *answers, last_answer = _split_path(returned, len(lams))
    except InputError as error:
        return Verdict(case, FAIL, "shape", str(error))
    last = judge_result(case, last_answer)
    for index, answer in enumerate(answers if last.passed else ()):
        problem = case.problem.replace(lam=float(lams[index]))
        step = Case(case.name, problem, allowance=case.allowance, backend="auto")
        if not (verdict := judge_result(step, answer)).passed:
            message = f"at lams[{index}] = {lams[index]:.6g}, {verdict.message}"
            # The coefficients belong to another lam than the case's, so they are left out.
            return replace(verdict, case=case, message=message, coef=None, better=None)
    return last


def _split_path(returned: object, count: int) -> Sequence[object]:
    """Return one answer per lam. A tuple holds parallel sequences, as in (coefs, intercepts)."""
    parts = returned if isinstance(returned, tuple) else (returned,)
    for part in parts:
        if not (isinstance(part, list) or np.ndim(part)) or len(part) != count:
            raise InputError(
                f"with path=True the solver must return a list of {count} answers, one per lam, "
                "or an array with lam on its first axis"
            )
    return list(zip(*parts, strict=True)) if len(parts) > 1 else list(parts[0])
