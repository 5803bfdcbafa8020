"""A solve in which expressions are replaced by the built-in penalties that they state.

Only `auto` and `proximal` do this. The conic backends, `certify` and therefore the checker work
with each expression as it is written.
"""

from collections.abc import Iterator
from dataclasses import replace

from cvxfqi.arrays import Array
from cvxfqi.backends.acceptance import Acceptance, Candidate
from cvxfqi.backends.base import Attempt, Backend
from cvxfqi.certificate import Dual
from cvxfqi.penalties.base import Sum
from cvxfqi.penalties.builtin import are_builtin
from cvxfqi.problem.regression import Regression


def create_acceptance(backend: Backend, problem: Regression, tol: float) -> Acceptance:
    """The Acceptance for one solve: of an equivalent problem with built-in terms, if possible."""
    if not _has_expressions(backend, problem):
        return Acceptance(backend, problem, tol)
    if backend.name not in ("auto", "proximal") or not (restated := restate_problem(problem)):
        return Acceptance(backend, problem, tol)
    backend = backend if backend.name == "auto" else _Original(backend, problem)
    return _RestatedAcceptance(backend, restated, tol)


def restate_problem(problem: Regression) -> Regression | None:
    """The same problem with built-in terms only, or None if an expression is not recognised."""
    terms = []
    for weight, penalty in problem.penalty_terms:
        if (builtin_terms := penalty.get_builtin_terms()) is None:
            return None
        terms += [(weight * factor, builtin) for factor, builtin in builtin_terms]
    return problem.replace(penalty=Sum(terms))


def select_equivalent_problem(backend: Backend, problem: Regression) -> Regression:
    """The problem that the backend is given: for `auto`, with built-in terms if possible."""
    is_restated = backend.name == "auto" and _has_expressions(backend, problem)
    return (is_restated and restate_problem(problem)) or problem


def _has_expressions(backend: Backend, problem: Regression) -> bool:
    return not (backend.plain or are_builtin(problem.terms))


def mark_recognised(candidate: Candidate) -> Candidate:
    """A candidate for the restated problem as one for the caller's, which has other terms."""
    attempt, certificate, dual = (
        candidate.attempt,
        candidate.certificate,
        candidate.certificate.dual,
    )
    return candidate._replace(
        attempt=attempt._replace(wrappers=("recognition", *attempt.wrappers)),
        certificate=replace(certificate, dual=dual and Dual(dual.theta)),
    )


class _RestatedAcceptance(Acceptance):
    def run(self, start: Array | None) -> Candidate | None:
        best = super().run(start)
        return best and mark_recognised(best)


class _Original(Backend):
    """A backend that is given the problem as it was stated, with the user's own prox."""

    def __init__(self, backend: Backend, problem: Regression) -> None:
        self.backend, self.problem = backend, problem
        self.name, self.workspace = backend.name, backend.workspace

    def attempts(self, problem: Regression, start: Array | None, tol: float) -> Iterator[Attempt]:
        for attempt in self.backend.attempts(self.problem, start, tol):
            yield attempt._replace(dual=attempt.dual and Dual(attempt.dual.theta))
