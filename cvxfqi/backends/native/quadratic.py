"""The quadratic model of a loss on a working set: -2 theta'Z D + (Z D)' C (Z D) for a step D.

C is the diagonal of the samples' curvatures, or the identity for least squares. The intercepts
are eliminated, so the model is that of the best intercepts for each D.
"""

import functools

import numpy as np

from cvxfqi.arrays import EPS, Array
from cvxfqi.backends.native.columns import Columns, SparseColumns
from cvxfqi.data.design import densify
from cvxfqi.data.matrices import Matrix

CENTRING_ROUNDING = 64 * EPS  # a centred square below this part of the uncentred one is noise


class Quadratic:
    """The model around a point. Without `theta`, it is given by its `gradient` alone."""

    def __init__(
        self, columns: Columns, theta: Array | None, gradient: Array | None = None
    ) -> None:
        data, curvatures = columns.data, columns.curvatures
        self.columns, self.theta, self.curvatures = columns, theta, curvatures
        self._gradient = gradient
        # The columns are orthogonal to the intercept's direction once `loadings` are subtracted.
        self.intercept_direction = q = data.intercept_basis
        if q is not None and curvatures is not None:
            squares = data.sum_by_task(q * q * curvatures)
            self.intercept_direction = q / np.sqrt(squares).repeat(data.sample_counts)

    @functools.cached_property
    def loadings(self) -> Array | None:
        """Each stored column's part along the intercept; None if they are centred already."""
        direction, curvatures = self.intercept_direction, self.curvatures
        if direction is None or (curvatures is None and type(self.columns) is not SparseColumns):
            return None
        return self.columns.correlate(direction if curvatures is None else direction * curvatures)

    @functools.cached_property
    def diagonal(self) -> Array:
        """The Hessian's diagonal, computed without the Gram matrices."""
        ones = np.ones(len(self.columns.data.target))
        weights = ones if self.curvatures is None else self.curvatures
        squares = self.columns.correlate(weights, squares_columns=True)
        if self.loadings is None:
            return squares
        return np.maximum(squares - self.loadings**2, CENTRING_ROUNDING * squares)

    @functools.cached_property
    def intercept_parts(self) -> Array:
        """Each task's part of theta along `intercept_direction`."""
        assert self.theta is not None
        return self.compute_intercept_parts(self.theta)

    def compute_intercept_parts(self, vector: Array) -> Array:
        """Each task's part of a vector like theta along `intercept_direction`."""
        if self.intercept_direction is None:
            return np.zeros(len(self.columns.offsets))
        return self.columns.data.sum_by_task(self.intercept_direction * vector)

    def get_gradient(self) -> Array:
        """Z'theta: minus half of the gradient at D = 0. The caller must not modify it."""
        if self._gradient is None:
            assert self.theta is not None
            self._gradient = self._correlate(self.theta)
        return self._gradient

    def _correlate(self, vector: Array) -> Array:
        products = self.columns.correlate(vector)
        if self.loadings is None:
            return products
        return products - self.loadings * self.compute_intercept_parts(vector)[:, None]

    def get_gram(self) -> Array:
        """A stack of one matrix, or one per task, with the Hessians in their top left corners."""
        columns = self.columns
        return columns.get_gram(None if columns.gram_size == len(columns) else self.loadings)

    @property
    def is_gram_compact(self) -> bool:
        """Whether a product with the Gram matrices reads less than one with the columns."""
        columns = self.columns
        return (
            self.theta is None
            or len(columns) ** 2 * len(columns.offsets) <= 2 * columns.count_entries()
        )

    def _uses_gram(self) -> bool:
        return self.columns.gram_size == len(self.columns) and self.is_gram_compact

    def project_hessian(self, task: int, basis: Matrix) -> Array:
        """basis H basis' for one task's Hessian H, and a sparse `basis` with K columns."""
        if self._uses_gram():
            gram, size = self.get_gram(), len(self.columns)
            return basis @ (basis @ gram[task % len(gram), :size, :size]).T
        block = basis @ self.columns.get_block(task)
        if self.curvatures is not None:
            block = block * np.sqrt(self.curvatures[self.columns.data.slices[task]])
        if self.loadings is None:
            return densify(block @ block.T)
        loadings = basis @ self.loadings[task]
        return densify(block @ block.T) - np.outer(loadings, loadings)

    def multiply(self, D: Array) -> Array:
        """The Hessian times D: by the Gram matrices or by the columns."""
        if not self._uses_gram():
            fitted = self.columns.predict(D)
            return self._correlate(fitted if self.curvatures is None else fitted * self.curvatures)
        gram = self.get_gram()[:, : D.shape[1], : D.shape[1]]
        return D @ gram[0] if len(gram) == 1 else np.matvec(gram, D)
