"""The quantile loss."""

from typing import TYPE_CHECKING

import numpy as np

from cvxfqi.arrays import Array, validate_nonnegative_number
from cvxfqi.data.immutable import immutable, set_attributes
from cvxfqi.errors import InputError
from cvxfqi.losses.elementwise import ElementwiseLoss

if TYPE_CHECKING:
    import cvxpy as cp


@immutable
class QuantileLoss(ElementwiseLoss):
    """max(quantile r, (quantile - 1) r) for r = y - p, with 0 < quantile < 1."""

    name = "quantile"
    quantile: float

    def __init__(self, quantile: float = 0.5) -> None:
        set_attributes(self, quantile=validate_nonnegative_number(quantile, "quantile"))
        if not 0 < self.quantile < 1:
            raise InputError(f"quantile is {self.quantile:g}; it must be above 0 and below 1")

    def expression(self, prediction: cp.Expression, target: Array) -> cp.Expression:
        import cvxpy as cp

        residuals = target - prediction
        return cp.maximum(self.quantile * residuals, (self.quantile - 1) * residuals)

    def build_total(
        self, prediction: cp.Expression, target: Array, weights: Array, scale: float = 1.0
    ) -> cp.Expression:
        return (scale * weights) @ self.expression(prediction / scale, target / scale)

    def compute_values(self, prediction: Array, target: Array) -> Array:
        return self.compute_slopes(prediction, target) * (prediction - target)

    def compute_slopes(self, prediction: Array, target: Array) -> Array:
        return (1 - self.quantile) * (prediction > target) - self.quantile * (prediction < target)

    def fit_intercept(self, prediction: Array, target: Array, weights: Array) -> float:
        residuals = target - prediction
        return float(np.quantile(residuals, self.quantile, weights=weights, method="inverted_cdf"))

    def __repr__(self) -> str:
        return f"QuantileLoss({self.quantile!r})"
