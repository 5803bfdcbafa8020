"""The Huber loss."""

from typing import TYPE_CHECKING

import numpy as np

from cvxfqi.arrays import Array, validate_nonnegative_number
from cvxfqi.data.immutable import immutable, set_attributes
from cvxfqi.errors import InputError
from cvxfqi.losses.elementwise import SmoothLoss

if TYPE_CHECKING:
    import cvxpy as cp


@immutable
class HuberLoss(SmoothLoss):
    """r^2 if |r| <= delta, or else 2 delta |r| - delta^2, for r = y - p; as `cp.huber`."""

    name = "huber"
    delta: float

    def __init__(self, delta: float = 1.0) -> None:
        set_attributes(self, delta=validate_nonnegative_number(delta, "delta"))
        if self.delta == 0:
            raise InputError("delta must be above 0; for the absolute loss use QuantileLoss(0.5)")

    def expression(self, prediction: cp.Expression, target: Array) -> cp.Expression:
        import cvxpy as cp

        return cp.huber(target - prediction, self.delta)

    def build_total(
        self, prediction: cp.Expression, target: Array, weights: Array, scale: float = 1.0
    ) -> cp.Expression:
        scaled = HuberLoss(self.delta / scale).expression(prediction / scale, target / scale)
        return (scale**2 * weights) @ scaled

    def compute_values(self, prediction: Array, target: Array) -> Array:
        sizes = np.abs(target - prediction)
        clipped = np.minimum(sizes, self.delta)
        return clipped * (2 * sizes - clipped)

    def compute_slopes(self, prediction: Array, target: Array) -> Array:
        return 2 * np.clip(prediction - target, -self.delta, self.delta)

    def compute_curvatures(self, prediction: Array, target: Array, damping: float) -> Array:
        sizes = np.maximum(np.abs(target - prediction), self.delta)
        return np.where(sizes > self.delta, 2 * damping * self.delta / sizes, 2.0)

    def fit_intercept(self, prediction: Array, target: Array, weights: Array) -> float:
        residuals = target - prediction
        return self.find_zero_slope(prediction, target, weights, residuals.min(), residuals.max())

    def __repr__(self) -> str:
        return f"HuberLoss({self.delta!r})"
