"""The record of a solver, and the decorators that collect the records."""

from dataclasses import dataclass, field

import cvxfqi as fq


@dataclass(frozen=True)
class Entry:
    """A solver and its claims, to be checked by `fq.check(solver, family, **options)`.

    For a faulty solver, `source` names the library or report that inspired it, and `witness`
    holds the arguments of `instances.make_instance` for an input on which it is wrong.
    """

    name: str
    solver: object
    family: str | fq.Penalty
    options: dict
    source: str = ""
    witness: dict = field(default_factory=dict)

    @property
    def fault(self):
        """The true fault of a faulty solver, in one sentence."""
        return self.solver.__doc__


FAULTY: list[Entry] = []
CORRECT: list[Entry] = []


def register_faulty(source, witness, family="lasso", scale="half_sum", **options):
    def register_solver(solver):
        claims = {"scale": scale, **options}
        FAULTY.append(Entry(solver.__name__, solver, family, claims, source, witness))
        return solver

    return register_solver


def register_correct(family="lasso", scale="half_sum", **options):
    def register_solver(solver):
        CORRECT.append(Entry(solver.__name__, solver, family, {"scale": scale, **options}))
        return solver

    return register_solver
