"""The interface of a backend. It only proposes points: `solve` certifies each one."""

import copy
from collections.abc import Iterator
from typing import NamedTuple, Self, get_protocol_members

from cvxfqi.arrays import Array
from cvxfqi.certificate import Dual
from cvxfqi.data.workspace import Workspace
from cvxfqi.losses.base import Loss
from cvxfqi.losses.squared import SquaredLoss
from cvxfqi.penalties.base import Penalty
from cvxfqi.problem.regression import Regression


class Attempt(NamedTuple):
    """A candidate answer that `Backend.attempts` yields, for `solve` to certify.

    W          the coefficients, of shape (d, T), or None if the solver found none
    dual       the solver's `Dual`; if None, the certificate searches for one
    wrappers   the steps that were applied around the solver, such as "polish"
    solver     the solver that ran, if the backend chooses among several
    note       why W is None
    intercept  one per task; if None, the best intercepts for W are computed
    tentative  if True, the certificate computes only its fastest bound
    """

    W: Array | None
    dual: Dual | None = None
    wrappers: tuple[str, ...] = ()
    solver: str = ""
    note: str = ""
    intercept: Array | None = None
    tentative: bool = False


class Backend:
    """A solver. A subclass sets `name`, declares its needs and defines `attempts`."""

    name = "custom"
    losses: tuple[type[Loss], ...] = (SquaredLoss,)  # the exact types that it takes
    # If any are listed, the penalty must be a single term of one of these exact types.
    penalties: tuple[type[Penalty], ...] = ()
    protocols: tuple[type, ...] = ()  # every term of the penalty must implement these
    takes_unpenalised = False  # whether `penalties` is waived if lam * penalty vanishes
    allows_refinement = False  # whether `solve` may refine its points, or run it task by task

    # Set by `prepare`.
    workspace: Workspace
    plain = False  # True turns off scaling, reductions, working sets and polish

    def attempts(self, problem: Regression, start: Array | None, tol: float) -> Iterator[Attempt]:
        """Yield successively better attempts; the caller stops at the first that is certified."""
        raise NotImplementedError

    def refusal(self, problem: Regression) -> str | None:
        """Why this backend cannot take a problem that meets its declared needs, or None."""
        return None

    def is_cheap_to_resume(self, problem: Regression) -> bool:
        """Whether the first attempt usually meets tol, and a solve that starts from it is short."""
        return False

    def prepare(self, workspace: Workspace, plain: bool) -> Self:
        """A private copy for one sequence of problems, which all have the same X."""
        prepared = copy.copy(self)
        prepared.workspace, prepared.plain = workspace, plain
        return prepared


def find_refusal(backend: Backend, problem: Regression) -> str | None:
    """Why the backend cannot take the problem, by its declarations or its `refusal`; or None."""
    if isinstance(backend, Chain):
        return backend.refusal(problem)
    if type(problem.loss_function) not in backend.losses:
        return f"it does not take the loss {problem.loss_function!r}"
    is_waived = not backend.penalties or (backend.takes_unpenalised and not problem.terms)
    if not is_waived and type(problem.single_penalty) not in backend.penalties:
        names = " or ".join(penalty_type.__name__ for penalty_type in backend.penalties)
        return f"its penalty must be a single {names}"
    for protocol in backend.protocols:
        for _, penalty in problem.terms:
            if not isinstance(penalty, protocol):
                members = " or ".join(sorted(get_protocol_members(protocol)))
                return f"{penalty.formula} has no {members}"
    return backend.refusal(problem)


class Chain(Backend):
    """Several backends in turn, skipping those that cannot take the problem."""

    allows_refinement = True

    def __init__(self, name: str, members: list[Backend]) -> None:
        self.name, self.members = name, members
        self._prepared_members: dict[Backend, Backend] = {}  # on first use: most are never used

    def refusal(self, problem: Regression) -> str | None:
        reasons = []
        for member in self.members:
            if (reason := find_refusal(member, problem)) is None:
                return None
            reasons.append(f"{member.name}: {reason}")
        return "; ".join(reasons)

    def prepare(self, workspace: Workspace, plain: bool) -> Self:
        prepared = super().prepare(workspace, plain)
        prepared._prepared_members = {}
        return prepared

    def order_members(self, problem: Regression) -> list[Backend]:
        """The members in the order in which to try them."""
        return self.members

    def _select_members(self, problem: Regression) -> Iterator[Backend]:
        return (each for each in self.order_members(problem) if find_refusal(each, problem) is None)

    def is_cheap_to_resume(self, problem: Regression) -> bool:
        return next(self._select_members(problem)).is_cheap_to_resume(problem)

    def attempts(self, problem: Regression, start: Array | None, tol: float) -> Iterator[Attempt]:
        for member in self._select_members(problem):
            if member not in self._prepared_members:
                self._prepared_members[member] = member.prepare(self.workspace, self.plain)
            for attempt in self._prepared_members[member].attempts(problem, start, tol):
                yield attempt if attempt.solver else attempt._replace(solver=member.name)
