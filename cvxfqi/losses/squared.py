"""The squared loss."""

from typing import TYPE_CHECKING

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.data.immutable import immutable
from cvxfqi.losses.elementwise import ElementwiseLoss

if TYPE_CHECKING:
    import cvxpy as cp


@immutable
class SquaredLoss(ElementwiseLoss):
    """(y - p)^2 for the prediction p. It is the default."""

    name = "squared"

    def expression(self, prediction: cp.Expression, target: Array) -> cp.Expression:
        import cvxpy as cp

        return cp.square(target - prediction)

    def build_total(
        self, prediction: cp.Expression, target: Array, weights: Array, scale: float = 1.0
    ) -> cp.Expression:
        import cvxpy as cp

        if np.ptp(weights) == 0:
            return weights[0] * cp.sum_squares(target - prediction)
        return cp.sum_squares(cp.multiply(np.sqrt(weights), target - prediction))

    def compute_values(self, prediction: Array, target: Array) -> Array:
        return (target - prediction) ** 2

    def compute_slopes(self, prediction: Array, target: Array) -> Array:
        return 2 * (prediction - target)
