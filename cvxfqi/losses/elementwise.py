"""The bases of the built-in losses, which are sums over samples and have NumPy formulas."""

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.errors import InputError
from cvxfqi.losses.base import AnalysedLoss


class ElementwiseLoss(AnalysedLoss):
    """sum_i weight_i loss(prediction_i, target_i)."""

    def compute_values(self, prediction: Array, target: Array) -> Array:
        """The loss of each sample."""
        raise NotImplementedError

    def compute_slopes(self, prediction: Array, target: Array) -> Array:
        """A subgradient of each sample's loss with respect to its prediction."""
        raise NotImplementedError

    def compute_total(self, prediction: Array, target: Array, weights: Array) -> float:
        return float(weights @ self.compute_values(prediction, target))

    def check_targets(self, y: tuple[Array, ...], lower: float, upper: float, domain: str) -> None:
        """Raise InputError for the first target that is not in [lower, upper]."""
        for t, target in enumerate(y):
            for i in np.flatnonzero((target < lower) | (target > upper)):
                task = f" of task {t}" * (len(y) > 1)
                raise InputError(f"y[{i}]{task} is {target[i]:g}, but {self!r} needs {domain}")


class SmoothLoss(ElementwiseLoss):
    """A differentiable loss, which Newton's method can minimise."""

    def compute_curvatures(self, prediction: Array, target: Array, damping: float) -> Array:
        """Second derivatives, raised so that a sample's step is about 1 / damping safe steps."""
        raise NotImplementedError

    def compute_derivatives(
        self, prediction: Array, target: Array, damping: float
    ) -> tuple[Array, Array, Array]:
        """The values, slopes and curvatures together; an override can share work among them."""
        values = self.compute_values(prediction, target)
        slopes = self.compute_slopes(prediction, target)
        return values, slopes, self.compute_curvatures(prediction, target, damping)

    def find_zero_slope(
        self, prediction: Array, target: Array, weights: Array, lower: float, upper: float
    ) -> float:
        """The best intercept, given bounds on it."""
        from scipy.optimize import brentq

        def compute_slope(intercept: float) -> float:
            return float(weights @ self.compute_slopes(prediction + intercept, target))

        if not compute_slope(lower) < 0:
            return lower
        if not compute_slope(upper) > 0:
            return upper
        return brentq(compute_slope, lower, upper, xtol=np.spacing(upper - lower), disp=False)
