"""One task's design with weights and intercept eliminated: Z = (I - q q') diag(sqrt_weights) X.

q, the `intercept_basis`, is `sqrt_weights` scaled to unit length (or 0 without an intercept).
Z is applied, never stored, so sparse input stays sparse.
"""

import math

import numpy as np
import scipy.sparse as sp

from cvxfqi.arrays import EPS, Array
from cvxfqi.data.immutable import frozen_property, immutable, set_attributes
from cvxfqi.data.matrices import Matrix

ALL = slice(None)
type Columns = Array | slice

# A column whose cosine with q is above this would lose 4 digits in each implicitly centred square.
LARGE_MEAN_COSINE = 1 - 1e-4
# A centred column below this fraction of its uncentred norm is rounding error of a constant.
CONSTANT_COLUMN_TOLERANCE = 4 * EPS


def densify(matrix: Matrix) -> Array:
    """The matrix as an ndarray; not copied if it is one."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray(order="C")


@immutable
class Design:
    """The operator Z for one task. Its cached values are read-only functions of the data."""

    X: Matrix
    sqrt_weights: Array | float
    shape: tuple[int, int]
    is_sparse: bool
    intercept_basis: Array | None
    # With an intercept only:
    weight_sum: float
    intercept_loadings: Array  # X' diag(sqrt_weights) q
    means: Array  # the weighted column means

    def __init__(self, X: Matrix, sqrt_weights: Array | float, intercept: bool) -> None:
        is_sparse = not isinstance(X, np.ndarray)
        set_attributes(
            self,
            X=X,
            sqrt_weights=sqrt_weights,
            shape=X.shape,
            is_sparse=is_sparse,
            intercept_basis=None,
        )
        if not intercept:
            return
        basis = np.ones(X.shape[0]) * sqrt_weights
        weight_sum = float(basis @ basis)
        basis /= math.sqrt(weight_sum)
        loadings = X.T @ (basis * sqrt_weights)
        means = loadings / math.sqrt(weight_sum)
        set_attributes(self, intercept_basis=basis, weight_sum=weight_sum)
        set_attributes(self, intercept_loadings=loadings, means=means)
        large_mean_columns = np.flatnonzero(np.abs(loadings) > LARGE_MEAN_COSINE * self.raw_norms)
        if len(large_mean_columns):
            self._centre_explicitly(large_mean_columns, basis)

    def _centre_explicitly(self, columns: Array, basis: Array) -> None:
        """Subtract the means of these columns from X, to avoid cancellation in every product."""
        means, loadings, norms = (
            self.means.copy(),
            self.intercept_loadings.copy(),
            self.norms.copy(),
        )
        block = densify(self.X[:, columns]) - means[columns]
        weighted = self._apply_weights(block)
        remainders = basis @ weighted
        squares = np.maximum(np.vecdot(weighted.T, weighted.T) - remainders**2, 0)
        varies = squares > (CONSTANT_COLUMN_TOLERANCE * self.raw_norms[columns]) ** 2
        means[columns] += remainders / math.sqrt(self.weight_sum)
        loadings[columns] = remainders * varies
        norms[columns] = np.sqrt(squares) * varies
        if isinstance(self.X, np.ndarray):
            X = self.X.copy(order="K")
            X[:, columns] = block * varies
        else:
            order = np.arange(self.shape[1])
            order[columns] = self.shape[1] + np.arange(len(columns))
            X = sp.hstack([self.X, sp.csc_array(block * varies)], format="csc")[:, order]
        set_attributes(self, X=X, means=means, intercept_loadings=loadings, norms=norms)

    @property
    def sparse_X(self) -> sp.csc_array:
        """X, for code that has checked `is_sparse`."""
        return self.X

    def get_weighted_entries(self) -> Array:
        """The stored entries of diag(sqrt_weights) X, for a sparse X."""
        X = self.sparse_X
        if isinstance(self.sqrt_weights, float):
            return X.data if self.sqrt_weights == 1 else X.data * self.sqrt_weights
        return X.data * self.sqrt_weights[X.indices]

    @frozen_property
    def transposed(self) -> Matrix:
        """X', cached because SciPy takes longer to transpose a small matrix than to apply it."""
        return self.X.T

    @frozen_property
    def raw_norms(self) -> Array:
        """Column norms before centring, to which the rounding error of the data is relative."""
        if self.is_sparse:
            starts, entries = self.sparse_X.indptr, self.get_weighted_entries()
            nonempty, squares = np.diff(starts) > 0, np.zeros(self.shape[1])
            squares[nonempty] = np.add.reduceat(entries**2, starts[:-1][nonempty])
        elif isinstance(self.sqrt_weights, float):
            squares = np.einsum("ij,ij->j", self.X, self.X) * self.sqrt_weights**2
        else:
            squares = np.einsum("ij,ij,i->j", self.X, self.X, self.sqrt_weights**2)
        return np.sqrt(squares)

    @frozen_property
    def norms(self) -> Array:
        """Column norms of Z."""
        if self.intercept_basis is None:
            return self.raw_norms
        return np.sqrt(np.maximum(self.raw_norms**2 - self.intercept_loadings**2, 0))

    @frozen_property
    def gram(self) -> Array:
        """Z'Z."""
        return self.compute_gram(ALL)

    def compute_gram(self, columns: Columns) -> Array:
        """Z[:, columns]' Z[:, columns], as a new dense matrix."""
        block = self.X[:, columns] if self.is_sparse or columns is not ALL else self.X
        if isinstance(self.sqrt_weights, float):
            gram = densify(block.T @ block)
            gram *= self.sqrt_weights**2
        else:
            block = block * self.sqrt_weights[:, None]
            gram = densify(block.T @ block)
        if self.intercept_basis is not None:
            gram -= self.intercept_loadings[columns, None] * self.intercept_loadings[columns]
        return gram

    def to_dense(self, columns: Columns = ALL) -> Array:
        """Z[:, columns] as a new dense matrix."""
        return self.weight_and_centre(densify(self.X[:, columns]))

    def multiply(self, w: Array) -> Array:
        """Z w, for a vector or a matrix."""
        return self.weight_and_centre(self.X @ w)

    def multiply_transposed(self, r: Array) -> Array:
        """Z'r, for a vector or a matrix."""
        return self.transposed @ self._apply_weights(self.remove_intercept(r))

    def weight_and_centre(self, block: Array) -> Array:
        """(I - q q') diag(sqrt_weights) block."""
        return self.remove_intercept(self._apply_weights(block))

    def _apply_weights(self, block: Array) -> Array:
        return (block.T * self.sqrt_weights).T

    def remove_intercept(self, block: Array) -> Array:
        """(I - q q') block."""
        q = self.intercept_basis
        return block if q is None else block - np.multiply.outer(q, q @ block)
