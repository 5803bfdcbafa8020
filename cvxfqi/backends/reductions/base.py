"""The interface of a reduction."""

from abc import ABC, abstractmethod

from cvxfqi.backends.base import Attempt


class Reduction[Problem, Solution](ABC):
    """A smaller problem whose solution gives the original's, possibly after several expansions.

    A solver calls `reduce_problem`, solves the result, and passes its solution to `lift_solution`.
    It repeats that while `expand_working_set` returns True.
    """

    @abstractmethod
    def reduce_problem(self) -> Problem:
        """The smaller problem, on the current working set."""

    @abstractmethod
    def lift_solution(self, solution: Solution) -> Attempt:
        """A solution of the smaller problem as an attempt at the original."""

    def expand_working_set(self, attempt: Attempt, tol: float) -> bool:
        """Add what the lifted attempt violates by more than `tol`; False if there is nothing."""
        return False
