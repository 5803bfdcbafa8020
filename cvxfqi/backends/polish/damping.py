"""The Levenberg-Marquardt rules that the Newton polishes share."""

from typing import Protocol

from cvxfqi.arrays import EPS

MAX_RETRY_COUNT = 12  # of one step, each with more damping
# Empirical factors of the damping, after a rejected step and after an accepted one.
DAMPING_INCREASE, DAMPING_DECREASE = 10, 30
MIN_DECREASE = 8 * EPS  # a smaller relative decrease of the value can be rounding error


class Iterate(Protocol):
    """A point of Newton's method."""

    @property
    def value(self) -> float:
        """The objective."""

    @property
    def error(self) -> float:
        """The relative error in the optimality conditions."""


def is_improvement(trial: Iterate, point: Iterate, value_rounding: float) -> bool:
    """Whether `trial` has a lower value, or one within `value_rounding` and a smaller error."""
    is_tie = trial.value <= point.value * (1 + value_rounding) and trial.error < point.error
    return is_tie or trial.value < point.value * (1 - MIN_DECREASE)
