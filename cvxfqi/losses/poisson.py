"""The Poisson loss."""

from typing import TYPE_CHECKING

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.data.immutable import immutable
from cvxfqi.losses.elementwise import SmoothLoss
from cvxfqi.proof.losses import FUNCTION_ERROR

if TYPE_CHECKING:
    import cvxpy as cp


@immutable
class PoissonLoss(SmoothLoss):
    """exp(p) - y p + y log(y) - y, for y >= 0: half the deviance of the mean exp(p).

    It is evaluated as y (exp(t) - t - 1) with t = p - log(y), whose terms cancel less.
    """

    name = "poisson"

    def expression(self, prediction: cp.Expression, target: Array) -> cp.Expression:
        import cvxpy as cp

        factors = np.where(target > 0, target, 1.0)
        excess = prediction - np.log(factors)
        return cp.multiply(factors, cp.exp(excess)) - cp.multiply(target, excess + 1)

    def build_minorant(
        self, prediction: cp.Expression, target: Array, weights: Array, scale: float
    ) -> cp.Expression:
        """An error e in log(y) changes the two terms by at most e y exp(t) and e y."""
        import cvxpy as cp

        factors = np.where(target > 0, target, 1.0)
        excess, errors = prediction - np.log(factors), 2 * FUNCTION_ERROR * np.abs(np.log(factors))
        growth = (weights * factors * (1 - errors)) @ cp.exp(excess)
        return growth - (weights * target) @ (excess + 1 + errors)

    @np.errstate(over="ignore")
    def compute_values(self, prediction: Array, target: Array) -> Array:
        factors = np.where(target > 0, target, 1.0)
        excess = prediction - np.log(factors)
        return np.where(target > 0, factors * (np.expm1(excess) - excess), np.exp(excess))

    def compute_slopes(self, prediction: Array, target: Array) -> Array:
        return np.exp(prediction) - target

    def compute_curvatures(self, prediction: Array, target: Array, damping: float) -> Array:
        return np.maximum(np.exp(prediction), damping * target)

    def fit_intercept(self, prediction: Array, target: Array, weights: Array) -> float:
        largest = prediction.max()
        return np.log(weights @ target) - np.log(weights @ np.exp(prediction - largest)) - largest

    def convert_targets(self, y: tuple[Array, ...]) -> tuple[Array, ...]:
        self.check_targets(y, 0, np.inf, "targets of at least 0")
        return y

    def estimate_predictions(self, target: Array) -> Array:
        return np.log(target + (target.mean() or 1.0) / 10)

    def predict_targets(self, prediction: Array) -> Array:
        return np.exp(prediction)

    def get_descent_signs(self, target: Array) -> Array:
        return -1.0 * (target == 0)
