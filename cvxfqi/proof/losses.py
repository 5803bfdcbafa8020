"""The closed list of losses. A loss is sum_i h_i^2 f(r_i), for r = offsets - predictions.

Every f is convex and never negative.
"""

from typing import Protocol

import numpy as np

from cvxfqi.proof.rounding import SAFETY, TINY, TINY_NORM, Array, Interval, gamma
from cvxfqi.proof.samples import Gradient, Samples

# Assumed of NumPy's exp, expm1, log and log1p: an error of at most 4 units in the last place.
FUNCTION_ERROR = gamma(8)


class Loss(Protocol):
    """What the verifier needs of a loss. `residuals` is from `Samples.enclose_residuals`."""

    offsets: Array

    def enclose_value(self, samples: Samples, residuals: Interval) -> Interval:
        """Enclose each task's loss."""

    def bound_minorant(
        self,
        samples: Samples,
        residuals: Interval,
        value: Interval,
        gradient: Gradient,
        scales: Array,
    ) -> Array:
        """Bound v . r - loss*(v) from below in each task, for v = scale * (the gradient's v').

        `value` is the result of `enclose_value` for the same residuals.
        """

    def limit_scales(self, samples: Samples, gradient: Gradient) -> Array:
        """Return scales of at most 1 that bring v' into the domain of loss*; any are valid."""

    def compute_floor(self, samples: Samples, norms: Array) -> Array:
        """Return the loss that residuals with ||h r|| = norms can cause in an exact fit."""


class SquaredLoss:
    """f(r) = r^2, with the targets as offsets."""

    def __init__(self, targets: Array) -> None:
        self.offsets = targets

    def enclose_value(self, samples: Samples, residuals: Interval) -> Interval:
        """Enclose ||h r||^2: a norm N within E has its square within E (2 N + E)."""
        weighted, error = samples.h * residuals.center, residuals.radius
        squares = samples.sum_tasks(weighted * weighted)
        rounding = (gamma(3) + samples.sum_error) * squares
        return Interval(squares, rounding + error * (2 * np.sqrt(squares) + error))

    def bound_minorant(
        self,
        samples: Samples,
        residuals: Interval,
        value: Interval,
        gradient: Gradient,
        scales: Array,
    ) -> Array:
        """v . r - ||v / (2 h)||^2 = ||h r||^2 - ||h r - v / (2 h)||^2, which does not cancel.

        The second norm is off by the errors of r and v, and by its own rounding.
        """
        theta = gradient.vector / samples.divisors * samples.spread(scales / 2)
        misfit = samples.h * residuals.center - theta
        norms = np.sqrt(np.add.reduceat(misfit * misfit, samples.starts))
        rounding = gamma(3) * np.sqrt(value.center) + (gamma(8) + samples.product_error) * norms
        largest = norms + rounding + residuals.radius + gradient.distance / 2 + TINY_NORM
        return value.center * (1 - gamma(4)) - value.radius - largest**2 * (1 + gamma(4))

    def limit_scales(self, samples: Samples, gradient: Gradient) -> Array:
        return np.ones(len(samples.sizes))

    def compute_floor(self, samples: Samples, norms: Array) -> Array:
        return norms**2


class ElementwiseLoss:
    """A loss that is enclosed sample by sample: if ||h e|| <= E, then |e_i| <= E / h_i.

    f and its conjugate f* are convex, so on an interval they are largest at an end. Slopes
    u = v / h^2 belong to the domain of f* if they are strictly within `slope_limits`.
    """

    offsets: Array
    offset_errors: Array | float = 0.0  # by which `offsets` may differ from the exact ones
    slope_limits: tuple[Array | float, Array | float]

    def enclose_terms(self, r: Array) -> Interval:
        """Enclose f(r), apart from underflow."""
        raise NotImplementedError

    def bound_conjugates(self, u: Array) -> Array:
        """Bound f*(u) from above within the slope limits, apart from underflow."""
        raise NotImplementedError

    def enclose_value(self, samples: Samples, residuals: Interval) -> Interval:
        """By convexity, f falls on one side of r by no more than it rises on the other."""
        r, errors = residuals.center, self._bound_residual_errors(samples, residuals)
        values, rounding = self.enclose_terms(r)
        largest = np.maximum(*(np.add(*self.enclose_terms(r + e)) for e in (errors, -errors)))
        radii = np.abs(largest - values) + 2 * rounding + gamma(2) * largest
        total = _sum_weighted(samples, values)
        error = (gamma(2) + samples.sum_error) * total + TINY * (1 + samples.h_norms**2)
        return Interval(total, _sum_weighted(samples, radii) * SAFETY + error)

    def bound_minorant(
        self,
        samples: Samples,
        residuals: Interval,
        value: Interval,
        gradient: Gradient,
        scales: Array,
    ) -> Array:
        """Sum u r - f*(u), with each sample's u and r at their worst."""
        r, errors = residuals.center, self._bound_residual_errors(samples, residuals)
        u, spread = (samples.spread(scales) * a for a in enclose_slopes(samples, gradient))
        low, high, (lower, upper) = u - spread, u + spread, self.slope_limits
        conjugates = np.maximum(self.bound_conjugates(low), self.bound_conjugates(high))
        conjugates = np.where((lower < low) & (high < upper), conjugates, np.inf)
        deviations = (np.abs(u) * errors + spread * (np.abs(r) + errors)) * SAFETY
        rounding = (gamma(8) + samples.sum_error) * (np.abs(u * r) + np.abs(conjugates))
        total = _sum_weighted(samples, u * r - conjugates - deviations - rounding)
        return total - TINY * (1 + samples.h_norms**2)

    def limit_scales(self, samples: Samples, gradient: Gradient) -> Array:
        (u, spread), (lower, upper) = enclose_slopes(samples, gradient), self.slope_limits
        low, high = u - 2 * spread, u + 2 * spread
        limits = np.minimum(
            np.where(low < lower, lower / low, 1), np.where(high > upper, upper / high, 1)
        )
        return np.minimum.reduceat(np.where(samples.h > 0, np.abs(limits), 1), samples.starts)

    def compute_floor(self, samples: Samples, norms: Array) -> Array:
        return norms**2

    def _bound_residual_errors(self, samples: Samples, residuals: Interval) -> Array:
        """Bound each residual's error, with room for the rounding of r + error."""
        errors = (
            samples.spread(np.asarray(residuals.radius)) / samples.divisors + self.offset_errors
        )
        return errors * SAFETY + gamma(2) * np.abs(residuals.center)


def enclose_slopes(samples: Samples, gradient: Gradient) -> tuple[Array, Array]:
    """Return u = v / h^2 and a bound on its error, with room for scaling and adding the two."""
    u = gradient.vector / samples.divisors / samples.divisors
    distances = samples.spread(gradient.distance + TINY) / samples.divisors
    return u, distances * SAFETY + gamma(6) * np.abs(u) + TINY_NORM


def _sum_weighted(samples: Samples, values: Array) -> Array:
    """Sum h^2 * values, with two more roundings; a sample of weight 0 may have any value."""
    return samples.sum_tasks(np.where(samples.h > 0, samples.h * (samples.h * values), 0.0))


class LogisticLoss(ElementwiseLoss):
    """f(r) = y max(r, 0) + (1 - y) max(-r, 0) + log(1 + exp(-|r|)), with offsets of 0."""

    def __init__(self, targets: Array) -> None:
        self.y, self.offsets, self.slope_limits = targets, 0 * targets, (targets - 1, targets)

    def enclose_terms(self, r: Array) -> Interval:
        """No term is negative, and log1p does not amplify a relative error."""
        values = np.where(r > 0, self.y, self.y - 1) * r + np.log1p(np.exp(-np.abs(r)))
        return Interval(values, (2 * FUNCTION_ERROR + gamma(3)) * values)

    def bound_conjugates(self, u: Array) -> Array:
        """f*(u) = m log(m) + (1 - m) log(1 - m) decreases in m = min(y - u, 1 - y + u) <= 1/2."""
        error = gamma(2) * ((self.y > 0) & (self.y < 0.5))  # elsewhere 1 - y is exact
        m = np.minimum(self.y - u, (1 - self.y) + u - error) * (1 - gamma(4))
        return (m * np.log(m) + (1 - m) * np.log1p(-m)) * (1 - FUNCTION_ERROR - gamma(5))


class PoissonLoss(ElementwiseLoss):
    """f(r) = y (exp(-r) + r - 1) with offsets log(y); where y = 0, exp(-r) with offsets of 0."""

    def __init__(self, targets: Array) -> None:
        self.y, self.offsets = targets, np.log(np.where(targets > 0, targets, 1.0))
        self.offset_errors = FUNCTION_ERROR * np.abs(self.offsets)
        self.slope_limits = -np.inf, targets * (1 - gamma(32))

    def enclose_terms(self, r: Array) -> Interval:
        growth = np.expm1(-r)
        values = np.where(self.y > 0, self.y * (growth + r), np.exp(-r))
        return Interval(values, FUNCTION_ERROR * (self.y * np.abs(growth) + np.abs(values)))

    def bound_conjugates(self, u: Array) -> Array:
        """f*(u) = u + (y - u) log(1 - u / y), or u - u log(-u) where y = 0.

        Within the slope limit, rounding u / y changes the product by less than gamma(2) |u|.
        """
        product = (self.y - u) * np.where(self.y > 0, np.log1p(-u / self.y), np.log(-u))
        return u + product + (FUNCTION_ERROR + gamma(5)) * (np.abs(u) + np.abs(product))

    def compute_floor(self, samples: Samples, norms: Array) -> Array:
        """f(r) is y r^2 / 2 near 0, within y |r| FUNCTION_ERROR; r has the error of log(y)."""
        norms = norms + 2 * samples.bound_task_norms(samples.h * self.offset_errors)
        largest = np.maximum.reduceat(self.y * (samples.h > 0), samples.starts)
        return largest * norms * (norms + 8 * FUNCTION_ERROR * samples.h_norms)


class HuberLoss(ElementwiseLoss):
    """f(r) = m (2 |r| - m) for m = min(|r|, delta), and f*(u) = u^2 / 4."""

    def __init__(self, targets: Array, delta: float) -> None:
        self.offsets, self.delta, self.slope_limits = targets, delta, (-2 * delta, 2 * delta)

    def enclose_terms(self, r: Array) -> Interval:
        m = np.minimum(np.abs(r), self.delta)
        values = m * (2 * np.abs(r) - m)
        return Interval(values, gamma(2) * values)

    def bound_conjugates(self, u: Array) -> Array:
        return u * u * ((1 + gamma(4)) / 4)


class QuantileLoss(ElementwiseLoss):
    """f(r) = max(quantile r, (quantile - 1) r), and f*(u) = 0."""

    def __init__(self, targets: Array, quantile: float) -> None:
        self.offsets, self.slope_limits = targets, (quantile - 1, quantile)

    def enclose_terms(self, r: Array) -> Interval:
        values = np.maximum(*(slope * r for slope in self.slope_limits))
        return Interval(values, gamma(2) * values)

    def bound_conjugates(self, u: Array) -> Array:
        return np.zeros(len(u))

    def compute_floor(self, samples: Samples, norms: Array) -> Array:
        return samples.h_norms * norms
