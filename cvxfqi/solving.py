"""prepare -> backend -> certificate -> Solution."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

from numpy.typing import ArrayLike

from cvxfqi.arrays import Array, validate_nonnegative_number
from cvxfqi.backends import BackendLike, get_backend, list_compatible_backends
from cvxfqi.backends.acceptance import Candidate, solve_batch
from cvxfqi.backends.base import find_refusal
from cvxfqi.backends.reductions.recognised import (
    create_acceptance,
    mark_recognised,
    select_equivalent_problem,
)
from cvxfqi.backends.refusals import explain_refusal
from cvxfqi.certificate.paths import choose_batch_size
from cvxfqi.data.tasks import TargetsLike
from cvxfqi.data.workspace import Workspace
from cvxfqi.errors import InputError, NotCertifiedError, UnsupportedError
from cvxfqi.problem.regression import Regression, validate_problem
from cvxfqi.solution import Solution


class Prepared:
    """A problem bound to a backend, to be solved again and again with other y, lam or bound."""

    def __init__(
        self,
        problem: Regression,
        backend: BackendLike,
        tol: float,
        plain: bool,
        in_sequence: bool = True,
    ) -> None:
        self.problem, self.tol = validate_problem(problem), validate_nonnegative_number(tol, "tol")
        if not 0 < self.tol < 1:
            raise InputError(f"tol is {tol:g}; it is a relative gap, above 0 and below 1")
        self.workspace = Workspace(in_sequence)
        self.backend = get_backend(backend).prepare(self.workspace, plain)
        self._last: Array | None = None
        self._check_supported(problem)

    def _check_supported(self, problem: Regression) -> None:
        if (reason := find_refusal(self.backend, problem)) is not None:
            others = [
                name for name in list_compatible_backends(problem) if name != self.backend.name
            ]
            advice = f"These can: {', '.join(others)}" if others else "No other backend can"
            raise UnsupportedError(
                f"backend {self.backend.name!r} cannot take this problem: {reason}. {advice}"
            )

    def solve(
        self,
        y: TargetsLike | None = None,
        lam: float | None = None,
        bound: float | None = None,
        start: ArrayLike | None = None,
    ) -> Solution:
        """Solve with these parts changed, from the last answer unless `start` is given.

        What is not given is as in the prepared problem, whatever earlier calls passed.
        """
        problem = self.problem
        if y is not None or lam is not None or bound is not None:
            problem = problem.replace(y=y, lam=lam, bound=bound)
            if len(problem.terms) != len(self.problem.terms):
                self._check_supported(problem)
        W0 = self._last if start is None else problem.validate_coefficients(start, "start")
        acceptance = create_acceptance(self.backend, problem, self.tol)
        best = acceptance.run(None if W0 is None else W0.copy())
        solution = best and self._build_solution(problem, best)
        if best is None or solution is None or not acceptance.is_accepted:
            raise NotCertifiedError(explain_refusal(acceptance), solution)
        self._last = best.W
        return solution

    def solve_path(self, lams: Iterable[float]) -> Iterator[Solution]:
        """Yield `solve(lam=lam)` for each lam in turn, certifying many answers at once."""
        remaining = deque(self.problem.replace(lam=lam) for lam in lams)
        restated = select_equivalent_problem(self.backend, self.problem)
        is_batched = self.backend.is_cheap_to_resume(restated)
        batch_size = choose_batch_size(restated) if is_batched else 1
        while remaining:
            batch = [
                problem if restated is self.problem else restated.replace(lam=problem.lam)
                for problem in islice(remaining, batch_size)
            ]
            batch = list(
                takewhile(lambda each: each.lam and len(each.terms) == len(restated.terms), batch)
            )
            results = solve_batch(self.backend, batch, self._last, self.tol) if batch[1:] else []
            for candidate, is_accepted in results:
                problem, self._last = remaining.popleft(), candidate.W
                if not is_accepted:
                    yield self.solve(lam=problem.lam, start=candidate.W)
                elif restated is self.problem:
                    yield self._build_solution(problem, candidate)
                else:
                    yield self._build_solution(problem, mark_recognised(candidate))
            if not results:
                yield self.solve(lam=remaining.popleft().lam)
            elif not any(is_accepted for _, is_accepted in results):
                batch_size = 1  # this problem needs the full search for a dual point

    def _build_solution(self, problem: Regression, candidate: Candidate) -> Solution:
        W, b, attempt, certificate = candidate
        is_single, name = problem.tasks.layout == "single", self.backend.name
        coef, intercept = (W[:, 0] + 0.0, float(b[0])) if is_single else (W + 0.0, b)
        solver = attempt.solver or name
        return Solution(coef, intercept, certificate, name, solver, attempt.wrappers, problem)


def prepare(
    problem: Regression, backend: BackendLike = "auto", tol: float = 1e-8, plain: bool = False
) -> Prepared:
    """Bind a problem to a backend; `.solve(y=, lam=, bound=)` then reuses all work on X."""
    return Prepared(problem, backend, tol, plain)


def solve(
    problem: Regression,
    backend: BackendLike = "auto",
    tol: float = 1e-8,
    plain: bool = False,
    start: ArrayLike | None = None,
) -> Solution:
    """An answer with gap <= tol * objective in each separable task, or NotCertifiedError.

    `backend` is a name, a solver function or a Backend. `plain=True` turns off the scaling,
    reductions, working sets and polish that may wrap it. `start` is a guess at the coefficients.
    """
    return Prepared(problem, backend, tol, plain, in_sequence=False).solve(start=start)
