"""Certify a backend's attempts in turn. This is the one place where an answer is accepted."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.backends.attainment import check_attainment
from cvxfqi.backends.base import Attempt, Backend
from cvxfqi.certificate.assessment import Assessment, assess_point
from cvxfqi.certificate.dual import Dual, insert_task_dual, validate_dual
from cvxfqi.certificate.paths import certify_batch
from cvxfqi.certificate.refinement import generate_refined_points
from cvxfqi.certificate.result import Certificate
from cvxfqi.data.immutable import freeze
from cvxfqi.data.workspace import Workspace
from cvxfqi.errors import InputError
from cvxfqi.penalties.builtin import are_builtin
from cvxfqi.problem.regression import Regression

MAX_SMALL_TASK_ROUNDS = 5  # re-solving one small task can disturb another


class Candidate(NamedTuple):
    """A point, with its intercepts filled in, and its certificate."""

    W: Array
    intercepts: Array
    attempt: Attempt
    certificate: Certificate


class Acceptance:
    """One solve. The best point and the best bound may come from different attempts."""

    def __init__(self, backend: Backend, problem: Regression, tol: float) -> None:
        self.backend, self.problem, self.tol = backend, problem, tol
        self.best: Candidate | None = None
        self.is_accepted = False
        self.notes: dict[str, None] = {}  # why attempts had no point
        self.obstacle = ""  # a near dependence that a clearly better point has to use
        self._best_assessment: Assessment | None = None
        self._is_exhausted = False
        self._is_attained = problem.is_least_squares  # whether the optimum is known to be
        self._can_refine = backend.allows_refinement and not backend.plain
        self._can_split = self._can_refine and problem.shape[1] > 1

    def run(self, start: Array | None) -> Candidate | None:
        """Return the accepted candidate; or the best one, if `is_accepted` stays False."""
        for _ in self.generate_candidates(start):
            pass
        return self.best

    def generate_candidates(self, start: Array | None) -> Iterator[Candidate]:
        """Yield the best candidate after each attempt, until one is accepted."""
        if not (self._is_attained or are_builtin(self.problem.terms)):
            self._check_attainment()  # a conic proof would not show it
        for attempt in self.backend.attempts(self.problem, start, self.tol):
            if (assessment := self._submit(attempt)) is None:
                continue
            if not (self._is_attained or (attempt.tentative and not self.is_accepted)):
                self._check_attainment()
            if self._can_refine and not self.is_accepted and not attempt.tentative:
                self._refine(attempt, assessment)
            assert self.best is not None
            yield self.best
            if self.is_accepted or self._is_exhausted:
                return
        if self._can_split and self.best is not None:
            self._solve_failing_tasks()
            yield self.best

    def _check_attainment(self) -> None:
        if not (self.best and _shows_attainment(self.best.certificate)):
            check_attainment(self.problem)
        self._is_attained = True

    def _submit(self, attempt: Attempt) -> Assessment | None:
        problem, tol, best = self.problem, self.tol, self.best
        try:
            if attempt.W is None:
                raise InputError(attempt.note or "no point")
            # Copied, because the backend may overwrite its arrays after they are certified.
            W = freeze(problem.validate_coefficients(attempt.W, "its W").copy(order="K"))
        except InputError as error:
            self.notes[str(error)] = None
            return None
        if attempt.dual is not None:
            validate_dual(attempt.dual, problem)
        b = None if attempt.intercept is None else problem.validate_intercept(attempt.intercept)
        workspace, known = self.backend.workspace, best and best.certificate
        assessment = assess_point(
            problem, workspace, W, b, attempt.dual, tol, tol, known, attempt.tentative
        )
        self.obstacle = assessment.search.obstacle or self.obstacle
        certificate = assessment.certificate
        is_within = certificate.within(tol)
        if best is None or is_within or _rank(certificate) < _rank(best.certificate):
            best, self._best_assessment = (
                Candidate(W, assessment.intercepts, attempt, certificate),
                assessment,
            )
        else:
            best = best._replace(certificate=best.certificate.with_bound(certificate))
        if is_within or best.certificate.within(tol):
            assert self._best_assessment is not None
            best = best._replace(
                certificate=self._best_assessment.check_small_tasks(best.certificate)
            )
            self.is_accepted = best.certificate.improvement is None or best.certificate.within(tol)
        self.best = best
        return assessment

    def _refine(self, attempt: Attempt, assessment: Assessment) -> None:
        """Supply the accuracy that no float64 solver of the whole problem can be expected to."""
        refined = attempt._replace(intercept=None, wrappers=(*attempt.wrappers, "refinement"))
        if assessment.is_limited_by_rounding() and self.problem.is_least_squares:
            for W in generate_refined_points(assessment.search, assessment.intercepts):
                self._submit(refined._replace(W=W))
                if self.is_accepted:
                    return
            # With no penalty, these steps were exact, and no solver can do better.
            self._is_exhausted = not self.problem.terms
        for _ in range(MAX_SMALL_TASK_ROUNDS):
            assert self.best is not None
            improvement = self.best.certificate.improvement
            if self.is_accepted or improvement is None:
                break
            self._submit(refined._replace(W=improvement.W))
        certificate = self.best.certificate if self.best else assessment.certificate
        if (
            self._can_split
            and not self.is_accepted
            and certificate.gap <= self.tol * certificate.value
        ):
            self._solve_failing_tasks()

    def _solve_failing_tasks(self) -> None:
        """Solve by itself each task that misses tol, if the problem separates by task."""
        assert self.best is not None
        problem, (W, _, attempt, certificate) = self.problem, self.best
        parts, self._can_split = certificate.get_parts(), False
        if len(parts.values) > 1:
            tasks = np.flatnonzero(~parts.find_converged(self.tol) | (parts.violations > self.tol))
            solved = solve_tasks(
                self.backend, problem, tasks.tolist(), W, certificate.dual, self.tol
            )
            self._submit(solved._replace(solver=attempt.solver))


def solve_batch(
    backend: Backend, problems: Sequence[Regression], start: Array | None, tol: float
) -> list[tuple[Candidate, bool]]:
    """Return the first candidate for each problem of a path, and whether it is accepted.

    The list ends early at a problem for which the backend has no finite point.
    """
    attempts, points, intercepts = [], [], []
    for problem in problems:
        proposed = backend.attempts(problem, None if start is None else start.copy(), tol)
        attempt = next((each for each in proposed if not each.tentative), Attempt(None))
        if attempt.W is None or not np.isfinite(attempt.W).all():
            break
        start, b = freeze(attempt.W.reshape(problem.shape).copy("K")), attempt.intercept
        attempts.append(attempt)
        points.append(start)
        intercepts.append(
            problem.compute_intercepts(start) if b is None else problem.validate_intercept(b)
        )
    if not attempts:
        return []
    certificates = certify_batch(
        problems[: len(points)], backend.workspace, points, intercepts, tol
    )
    candidates = map(Candidate, points, intercepts, attempts, certificates, strict=True)
    return [
        (each, each.certificate.within(tol) and _shows_attainment(each.certificate))
        for each in candidates
    ]


def solve_tasks(
    backend: Backend, problem: Regression, tasks: list[int], W: Array, dual: Dual | None, tol: float
) -> Attempt:
    """Return (W, dual) with each of `tasks` solved as a problem of its own."""
    W = W.copy()
    wrappers: tuple[str, ...] = ()
    for t in tasks:
        prepared = backend.prepare(Workspace(), backend.plain)
        if (best := Acceptance(prepared, problem.select_task(t), tol / 2).run(None)) is not None:
            W[:, t], wrappers = best.W[:, 0], best.attempt.wrappers
            dual = insert_task_dual(problem, dual, t, best.certificate.dual)
    return Attempt(W, dual, (*wrappers, "task by task"))


def _shows_attainment(certificate: Certificate) -> bool:
    """A dual point strictly inside the conjugate's domain shows that there is a minimiser."""
    return certificate.proved and bool(certificate.get_parts().lower_bounds.all())


def _rank(certificate: Certificate) -> tuple[float, float]:
    return certificate.objective + certificate.rounding, certificate.violation
