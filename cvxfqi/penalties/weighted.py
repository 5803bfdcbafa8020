"""The base of the norms with a weight per feature, or per group of features."""

from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import Array, validate_nonnegative_array
from cvxfqi.data.immutable import copy_with, set_attributes
from cvxfqi.data.labels import get_labels
from cvxfqi.data.linear_algebra import divide_where_positive
from cvxfqi.errors import InputError
from cvxfqi.penalties.analysed import AnalysedPenalty
from cvxfqi.penalties.protocols import Shape

if TYPE_CHECKING:
    import cvxpy as cp


class WeightedNorm(AnalysedPenalty):
    """A norm with optional non-negative `weights`; a weight of 0 leaves its rows unpenalised."""

    degree = 1

    weights: Array | None

    def __init__(self, weights: ArrayLike | None = None) -> None:
        vector = None if weights is None else validate_nonnegative_array(weights, "weights")
        if vector is not None and vector.ndim != 1:
            raise InputError(f"weights must be a vector, but its shape is {vector.shape}")
        set_attributes(self, weights=vector, feature_labels=get_labels(weights, 0))

    def check_shape(self, shape: Shape) -> None:
        if self.weights is not None and len(self.weights) != shape[0]:
            raise InputError(f"weights has {len(self.weights)} entries for {shape[0]} features")

    def get_solver_options(self) -> dict[str, object]:
        return {} if self.weights is None else {"weights": self.weights}

    def get_row_weights(self, d: int) -> Array:
        """The weight that applies to each row of W."""
        return np.ones(d) if self.weights is None else self.weights

    def apply_weights(self, values: Array) -> Array:
        """Each entry or row times its weight."""
        return values if self.weights is None else (values.T * self.weights).T

    def divide_by_weights(self, values: Array) -> Array:
        """Each entry or row divided by its weight, and 0 where that is 0."""
        if self.weights is None:
            return values
        return (values.T / np.where(self.weights > 0, self.weights, np.inf)).T

    def build_weighted_expression(self, W: cp.Expression) -> cp.Expression:
        """diag(weights) W in CVXPY."""
        import cvxpy as cp

        return W if self.weights is None else cp.multiply(self.weights[:, None], W)

    def select_weights(self, indices: Array) -> Array | None:
        """`weights[indices]`, or None if there are no weights."""
        return None if self.weights is None else self.weights[indices]

    def free_directions(self, shape: Shape) -> Array | None:
        if self.weights is None or self.weights.all():
            return None
        return np.flatnonzero(self.get_row_weights(shape[0]) == 0)

    def estimate_coefficient_bounds(self, max_value: float, shape: Shape) -> Array:
        return divide_where_positive(max_value, self.get_row_weights(shape[0]), np.inf)


class RowSeparableNorm(WeightedNorm):
    """A weighted sum of norms of blocks of rows of W; by default each row is a block."""

    def row_steps(self, steps: Array) -> Array:
        return steps[:, None]

    def get_row_blocks(self, d: int) -> Array:
        return np.arange(d)

    def restrict_rows(self, rows: Array) -> Self:
        return copy_with(self, weights=self.select_weights(rows), feature_labels=None)
