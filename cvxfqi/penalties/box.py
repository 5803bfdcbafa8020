"""Bounds on the coefficients: lower <= W <= upper, entry by entry."""

import math
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import Array, real_array
from cvxfqi.data.immutable import copy_with, immutable, set_attributes
from cvxfqi.data.labels import get_labels, merge_labels
from cvxfqi.errors import InfeasibleError, InputError, UnsupportedError
from cvxfqi.penalties.analysed import AnalysedPenalty, TermDual
from cvxfqi.penalties.protocols import Items, Shape, Step

if TYPE_CHECKING:
    import cvxpy as cp

# An entry within this relative distance of a bound is at it: a conic solver's accuracy.
ACTIVE_TOLERANCE = 1e-6


@immutable
class Box(AnalysedPenalty):
    """lower <= W <= upper. Each is a number, or an array (d,) or (d, T), and may be infinite."""

    cone = "quadratic"
    has_cost, has_constraints = False, True

    lower: Array  # (d or 1, T or 1)
    upper: Array

    def __init__(self, lower: ArrayLike = -math.inf, upper: ArrayLike = math.inf) -> None:
        sides = _validate_side(lower, "lower"), _validate_side(upper, "upper")
        try:
            low, high = (side.copy() for side in np.broadcast_arrays(*sides))
        except ValueError:
            raise InputError(f"lower is {np.shape(lower)} but upper {np.shape(upper)}") from None
        feature_labels, task_labels = (
            merge_labels([("lower", get_labels(lower, axis)), ("upper", get_labels(upper, axis))])
            for axis in (0, 1)
        )
        if ((low > high) | (low == np.inf) | (high == -np.inf)).any():
            raise InfeasibleError("no coefficient lies between lower and upper")
        low_text, high_text = (
            f"{side.item():g}" if side.size == 1 else name
            for side, name in zip(sides, ("lower", "upper"), strict=True)
        )
        text = f"W >= {low_text}" if high_text == "inf" else f"{low_text} <= W <= {high_text}"
        set_attributes(
            self,
            lower=low,
            upper=high,
            is_task_separable=low.shape[1] == 1,
            feature_labels=feature_labels if low.shape[0] > 1 else None,
            task_labels=task_labels if low.shape[1] > 1 else None,
            formula=f"[{text}]",
            latex=f"[{text}]".replace("<=", r"\le").replace(">=", r"\ge"),
        )

    def check_shape(self, shape: Shape) -> None:
        if any(
            bound_size not in (1, size)
            for bound_size, size in zip(self.lower.shape, shape, strict=True)
        ):
            raise InputError(f"the bounds have shape {self.lower.shape}, but W has {shape}")

    def expression(self, W: cp.Expression) -> Items:
        lower, upper = (np.broadcast_to(side, W.shape) for side in (self.lower, self.upper))
        fixed = lower == upper
        low, high = np.isfinite(lower) & ~fixed, np.isfinite(upper) & ~fixed
        constraints = [W[fixed] == lower[fixed]] if fixed.any() else []
        constraints += [W[low] >= lower[low]] if low.any() else []
        return constraints + ([W[high] <= upper[high]] if high.any() else [])

    def value(self, W: Array) -> float:
        return 0.0

    def prox(self, V: Array, step: Step) -> Array:
        return np.clip(V, self.lower, self.upper)

    def admissible(self, G: Array) -> Array:
        """G without the entries that point toward an infinite bound."""
        return np.where(np.isfinite(np.where(G > 0, self.upper, self.lower)), G, 0.0)

    def conjugate(self, G: Array) -> float:
        """<G, the corner that G points to>."""
        return float(np.vdot(G, np.where(G > 0, self.upper, np.where(G < 0, self.lower, 0.0))))

    def subgradient(self, W: Array, G: Array, weight: float) -> TermDual:
        """G where W is at the bound that G points to, and exactly 0 elsewhere."""
        corner = np.where(G > 0, self.upper, self.lower)
        return TermDual(np.where(np.abs(W - corner) <= ACTIVE_TOLERANCE * np.abs(W), G, 0.0))

    def lam_max(self, G: Array) -> float:
        raise UnsupportedError("a box is a constraint: lam does not scale it, so has no lam_max")

    def row_steps(self, steps: Array) -> Array:
        return steps[:, None]

    def estimate_coefficient_bounds(self, max_value: float, shape: Shape) -> Array:
        magnitudes = np.maximum(-self.lower, self.upper).max(axis=1)
        return np.where(magnitudes > 0, magnitudes, np.inf)

    def get_row_blocks(self, d: int) -> Array | None:
        return np.arange(d) if (self.lower <= 0).all() and (self.upper >= 0).all() else None

    def select_task(self, t: int) -> Box:
        """The bounds on column t of W."""
        return self if self.lower.shape[1] == 1 else Box(self.lower[:, t], self.upper[:, t])

    def restrict_rows(self, rows: Array) -> Self:
        if len(self.lower) == 1:
            return self
        return copy_with(self, lower=self.lower[rows], upper=self.upper[rows], feature_labels=None)


@immutable
class NonNegative(Box):
    """W >= 0."""

    def __init__(self) -> None:
        super().__init__(0.0)


def _validate_side(values: ArrayLike, name: str) -> Array:
    array = real_array(values, name)
    if array.ndim > 2 or not array.size or np.isnan(array).any():
        raise InputError(f"{name} must be a number or an array (d,) or (d, T), without NaN")
    return array if array.ndim == 2 else array.reshape(-1, 1)
