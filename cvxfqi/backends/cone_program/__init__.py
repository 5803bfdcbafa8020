"""Least squares with a user's penalty, solved on the conic form of the penalty alone."""

from collections.abc import Iterator

from cvxfqi.arrays import Array
from cvxfqi.backends.acceptance import Acceptance
from cvxfqi.backends.base import Attempt, Backend
from cvxfqi.data.workspace import Workspace
from cvxfqi.penalties.builtin import are_builtin
from cvxfqi.problem.regression import Regression


class ConeProgramBackend(Backend):
    """A member of `auto`. It leaves badly scaled and degenerate problems to `reference`."""

    name = "cone program"

    def refusal(self, problem: Regression) -> str | None:
        has_expression = not are_builtin(problem.terms)
        return None if has_expression else "it takes penalties that are given as expressions"

    def attempts(self, problem: Regression, start: Array | None, tol: float) -> Iterator[Attempt]:
        from cvxfqi.backends.cone_program.solver import generate_attempts  # it imports CVXPY

        if not self.plain:
            yield from generate_attempts(problem, self.workspace, tol)


def prove_optimum(problem: Regression, workspace: Workspace, tol: float) -> None:
    """Prove a bound for the points of a backend that has no dual point of the conic form.

    That is faster than a search from each of those points. Built-in terms do not need it.
    """
    if all(penalty.get_builtin_terms() for _, penalty in problem.penalty_terms):
        return
    from cvxfqi.certificate.expressions import get_final_bounds

    acceptance = Acceptance(ConeProgramBackend().prepare(workspace, False), problem, tol / 2)
    if (best := acceptance.run(None)) and acceptance.is_accepted and best.certificate.proved:
        get_final_bounds(problem, workspace).append(best.certificate.lower_bound)
