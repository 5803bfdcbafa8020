"""The logistic loss."""

from typing import TYPE_CHECKING

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.data.immutable import immutable
from cvxfqi.losses.elementwise import SmoothLoss

if TYPE_CHECKING:
    import cvxpy as cp


def compute_sigmoid(values: Array) -> Array:
    """1 / (1 + exp(-values)), without overflow."""
    decay = np.exp(-np.abs(values))
    return np.maximum(values > 0, decay) / (1 + decay)


def _reflect_targets(target: Array) -> tuple[Array, Array]:
    """Signs for p, and targets of at most 1/2, with the same loss: its terms then do not cancel."""
    return np.copysign(1.0, 0.5 - target), np.minimum(target, 1 - target)


@immutable
class LogisticLoss(SmoothLoss):
    """log(1 + exp(p)) - y p, for y in [0, 1]. Labels -1 and 1, and booleans, are accepted too."""

    name = "logistic"

    def expression(self, prediction: cp.Expression, target: Array) -> cp.Expression:
        import cvxpy as cp

        signs, target = _reflect_targets(target)
        return cp.logistic(cp.multiply(signs, prediction)) - cp.multiply(signs * target, prediction)

    def compute_values(self, prediction: Array, target: Array) -> Array:
        return self.compute_derivatives(prediction, target, 0.0)[0]

    def compute_slopes(self, prediction: Array, target: Array) -> Array:
        signs, target = _reflect_targets(target)
        return signs * (compute_sigmoid(signs * prediction) - target)

    def compute_curvatures(self, prediction: Array, target: Array, damping: float) -> Array:
        return self.compute_derivatives(prediction, target, damping)[2]

    def compute_derivatives(
        self, prediction: Array, target: Array, damping: float
    ) -> tuple[Array, Array, Array]:
        # With each prediction reflected to be negative, the terms of the value do not cancel.
        magnitudes, is_positive = np.abs(prediction), prediction > 0
        decay, target = np.exp(-magnitudes), np.abs(is_positive - target)
        tail = decay / (1 + decay)
        slopes = (tail - target) * (1 - 2.0 * is_positive)
        curvatures = np.maximum(tail * (1 - tail), damping * np.abs(slopes))
        return np.log1p(decay) + target * magnitudes, slopes, curvatures

    def fit_intercept(self, prediction: Array, target: Array, weights: Array) -> float:
        logit = np.log(weights @ target) - np.log(weights @ (1 - target))
        bounds = logit - prediction.max(), logit - prediction.min()
        return self.find_zero_slope(prediction, target, weights, *bounds)

    def convert_targets(self, y: tuple[Array, ...]) -> tuple[Array, ...]:
        if all((np.abs(target) == 1).all() for target in y):
            return tuple((target + 1) / 2 for target in y)
        self.check_targets(y, 0, 1, "targets in [0, 1], or only the labels -1 and 1")
        return y

    def estimate_predictions(self, target: Array) -> Array:
        return 4 * target - 2  # the tangent of the logit at 1/2

    def predict_targets(self, prediction: Array) -> Array:
        return compute_sigmoid(prediction)

    def get_descent_signs(self, target: Array) -> Array:
        return 1.0 * (target == 1) - (target == 0)
