"""The sparse group lasso: few groups, and few entries within each."""

from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import Array
from cvxfqi.data.immutable import copy_with, immutable, set_attributes
from cvxfqi.data.linear_algebra import divide_where_positive
from cvxfqi.penalties.analysed import AnalysedPenalty
from cvxfqi.penalties.group_norm import GroupNorm, Groups
from cvxfqi.penalties.l1_norm import L1Norm
from cvxfqi.penalties.protocols import Shape, Step
from cvxfqi.penalties.ridge import validate_l1_ratio

if TYPE_CHECKING:
    import cvxpy as cp


@immutable
class SparseGroupNorm(AnalysedPenalty):
    """l1_ratio * ||W||_1 + (1 - l1_ratio) * GroupNorm(groups, weights)(W)."""

    cone = "second-order"
    degree = 1

    l1_ratio: float
    group_norm: GroupNorm

    def __init__(
        self, l1_ratio: float = 0.5, groups: Groups | None = None, weights: ArrayLike | None = None
    ) -> None:
        r, group_norm = validate_l1_ratio(l1_ratio), GroupNorm(groups, weights)
        set_attributes(
            self,
            l1_ratio=r,
            group_norm=group_norm,
            feature_labels=group_norm.feature_labels,
            formula=f"({r:g} * {L1Norm.formula} + {1 - r:g} * {GroupNorm.formula})",
            latex=rf"({r:g}\,{L1Norm.latex} + {1 - r:g}\,{GroupNorm.latex})",
        )

    @property
    def groups(self) -> list[Array] | None:
        """The rows of each group."""
        return self.group_norm.groups

    @property
    def weights(self) -> Array | None:
        """The weight of each group."""
        return self.group_norm.weights

    def check_shape(self, shape: Shape) -> None:
        self.group_norm.check_shape(shape)

    def expression(self, W: cp.Expression) -> cp.Expression:
        r = self.l1_ratio
        return r * L1Norm().expression(W) + (1 - r) * self.group_norm.expression(W)

    def value(self, W: Array) -> float:
        return self.l1_ratio * L1Norm().value(W) + (1 - self.l1_ratio) * self.group_norm.value(W)

    def prox(self, V: Array, step: Step) -> Array:
        """Soft-threshold the entries, then shrink the groups."""
        r = self.l1_ratio
        return self.group_norm.prox(L1Norm().prox(V, step * r), step * (1 - r))

    def dual_norm(self, G: Array) -> float:
        """The least s with prox(G, s) = 0, by bisection; the upper end is returned."""
        r, groups = self.l1_ratio, self.group_norm
        if r == 0:
            return groups.dual_norm(G)
        magnitudes = np.abs(G)
        weights = (1 - r) * (1.0 if groups.weights is None else groups.weights)
        low = np.vdot(G, G) / (self.value(G) or 1.0)
        high = magnitudes.max() / r
        while low < (middle := (low + high) / 2) < high:
            if (
                groups.compute_group_norms(np.maximum(magnitudes - r * middle, 0))
                > middle * weights
            ).any():
                low = middle
            else:
                high = middle
        return float(high)

    def free_directions(self, shape: Shape) -> Array | None:
        return None if self.l1_ratio else self.group_norm.free_directions(shape)

    def estimate_coefficient_bounds(self, max_value: float, shape: Shape) -> Array:
        slopes = self.l1_ratio + (1 - self.l1_ratio) * self.group_norm.get_row_weights(shape[0])
        return divide_where_positive(max_value, slopes, np.inf)

    def row_steps(self, steps: Array) -> Array:
        return self.group_norm.row_steps(steps)

    def get_row_blocks(self, d: int) -> Array:
        return self.group_norm.get_row_blocks(d)

    def restrict_rows(self, rows: Array) -> Self:
        return copy_with(self, group_norm=self.group_norm.restrict_rows(rows), feature_labels=None)
