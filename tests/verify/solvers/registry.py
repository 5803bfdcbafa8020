"""The corpus of solvers: each one's family, claims and expected diagnosis."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

BOUNDED = "bounded_least_squares"


class CorpusEntry(NamedTuple):
    """A solver, the arguments to check it with, and the kind that should be diagnosed first.

    Every entry is scored by validation/report_cards/scoring.py. `test` also selects it for a test
    in test_diagnoses.py: "pass", "snippet" (its cause and shrunk example), "cause" (the same, with
    an example of any size) or "only_cause" (on the whole suite).
    """

    solver: Callable
    family: str
    claims: dict
    kind: str | None = None
    test: str | None = None


def register_solver(registry, kind, family="lasso", test=None, **claims):
    """Return a decorator that adds `solve_NAME` to `registry` under NAME."""

    def add_entry(solver):
        name = solver.__name__.removeprefix("solve_")
        registry[name] = CorpusEntry(solver, family, claims, kind, test)
        return solver

    return add_entry


FAULTY = {}
register_fault = partial(register_solver, FAULTY)
