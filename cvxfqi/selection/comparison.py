"""One problem on several backends, side by side."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvxfqi.backends import BACKENDS, BackendLike, get_backend
from cvxfqi.backends.base import Backend
from cvxfqi.errors import NotCertifiedError, UnsupportedError
from cvxfqi.problem.regression import Regression
from cvxfqi.progress import show_progress
from cvxfqi.solution import Solution
from cvxfqi.solving import solve

_MAX_REPEATED_SECONDS = 10.0  # in a longer solve, imports and compilation are a minor part


@dataclass(frozen=True, eq=False)
class Outcome:
    """A solution if `status` is "certified"; a reason if "not certified" or "unsupported"."""

    backend: str
    status: str
    seconds: float
    solution: Solution | None = None
    reason: str = ""


class Comparison(list[Outcome]):
    """Each backend's outcome; it prints as a table, where coef diff is relative to the first."""

    def __repr__(self) -> str:
        baseline = next((outcome.solution for outcome in self if outcome.solution), None)
        width = max([len("backend"), *(len(outcome.backend) for outcome in self)]) + 2
        lines = [f"{'backend':{width}}{'objective':>16}      gap  nonzero  coef diff  seconds"]
        for outcome in self:
            text = f"{outcome.status}: {outcome.reason}"
            if baseline and (solution := outcome.solution):
                difference = np.abs(solution.coef - baseline.coef).max()
                text = f"{solution.objective:16.10g}{solution.gap:9.1e}"
                text += f"{np.count_nonzero(solution.coef):9}{difference:11.1e}"
                text += f"{outcome.seconds:9.4f}{'' if solution.proved else '  (gap estimated)'}"
            lines.append(f"{outcome.backend:{width}}{text}")
        return "\n".join(lines)


def compare(
    problem: Regression,
    backends: Sequence[BackendLike] | None = None,
    tol: float = 1e-6,
    plain: bool = False,
) -> Comparison:
    """Solve on each backend, by default all of the package's.

    A solve of under 10 s is run again and the second timed, to leave out imports and compilation.
    Work cached on the data, such as a Gram matrix, is then left out for every backend alike.
    """
    comparison = Comparison()
    for backend in map(get_backend, show_progress(backends or BACKENDS, "compare")):
        outcome = _time_solve(problem, backend, tol, plain)
        if outcome.solution and outcome.seconds < _MAX_REPEATED_SECONDS:
            outcome = _time_solve(problem, backend, tol, plain)
        comparison.append(outcome)
    return comparison


def _time_solve(problem: Regression, backend: Backend, tol: float, plain: bool) -> Outcome:
    start = time.perf_counter()
    try:
        solution = solve(problem, backend, tol, plain)
    except (UnsupportedError, NotCertifiedError) as error:
        status = "unsupported" if isinstance(error, UnsupportedError) else "not certified"
        reason = backend.refusal(problem) or str(error)
        return Outcome(backend.name, status, time.perf_counter() - start, reason=reason)
    return Outcome(backend.name, "certified", time.perf_counter() - start, solution)
