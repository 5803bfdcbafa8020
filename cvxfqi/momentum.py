"""Nesterov momentum with restarts, for any fixed-point iteration."""

import numpy as np
from numpy.typing import NDArray


class RestartedMomentum:
    """The extrapolation weight k / (k + 3), where k counts the steps since the last restart."""

    def __init__(self) -> None:
        self.step_count = 0

    def advance(self, restart: bool | np.bool_) -> None:
        """Count one step; `restart` says that the momentum opposed it, and resets the weight."""
        self.step_count = 0 if restart else self.step_count + 1

    def extrapolate(self, current: NDArray, previous: NDArray) -> NDArray:
        """current + k / (k + 3) * (current - previous)."""
        return current + self.step_count / (self.step_count + 3) * (current - previous)
