"""The products X w and X'v of all tasks, in float64 and in an unspecified order of summation.

A vector over samples holds all tasks end to end.
"""

import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cvxfqi.proof.rounding import Array, Indices, Matrix

# The time to copy a column, relative to multiplying by it, if it is contiguous and if it is not.
CONTIGUOUS_COPY_TIME, STRIDED_COPY_TIME = 4, 16
# Selecting columns has a fixed cost: as much as a product with this many columns or nonzeros.
MIN_COLUMNS_TO_SELECT, MIN_NONZEROS_TO_SELECT = 200, 100_000


def find_support(W: Array) -> Indices:
    """Return the indices of the nonzero rows of W."""
    return np.logical_or.reduce(W != 0, axis=1).nonzero()[0]


class TaskProducts:
    """`matrices` is a list of p designs, or a (p, n, d) array. Task t has design t modulo p."""

    def __init__(self, matrices: Sequence[Matrix] | Array) -> None:
        self.matrices = matrices
        ends = list(itertools.accumulate(X.shape[0] for X in matrices))
        self.slices = [slice(*pair) for pair in itertools.pairwise([0, *ends])]
        self.row_count = ends[-1]

    def __reduce__(self) -> tuple[object, ...]:
        """Leave out the cached transposes, which pickle would store as copies."""
        return TaskProducts, (self.matrices,)

    def multiply(self, W: Array, support: Indices) -> Array:
        """Return X_t w_t for each task; `support` must include the nonzero rows of W."""
        rows, period = support if self._should_select(len(support)) else None, len(self.slices)
        W = W if rows is None else W[rows]
        if isinstance(self.matrices, np.ndarray):
            stack = self.matrices if rows is None else self.matrices[:, :, rows]
            grouped = W.T.reshape(W.shape[1] // period, period, len(W)).swapaxes(0, 1)
            return (grouped @ stack.mT).swapaxes(0, 1).ravel()
        blocks = self.matrices if rows is None else [X[:, rows] for X in self.matrices]
        products = [_multiply_transposed(X, W[:, t::period]) for t, X in enumerate(blocks)]
        return (products[0] if period == 1 else np.concatenate(products, axis=1)).ravel()

    def _should_select(self, column_count: int) -> bool:
        X = self.matrices[0]
        is_dense = isinstance(X, np.ndarray)
        if not is_dense and X.size < MIN_NONZEROS_TO_SELECT:
            return False
        is_strided = is_dense and not X.flags.f_contiguous
        copy_time = STRIDED_COPY_TIME if is_strided else CONTIGUOUS_COPY_TIME
        return column_count * copy_time < X.shape[1] - MIN_COLUMNS_TO_SELECT

    @cached_property
    def _transposes(self) -> list[Matrix]:
        """Kept, because SciPy takes longer to transpose a small matrix than to apply it."""
        return [X.T for X in self.matrices]

    def correlate(self, vector: Array) -> Array:
        """Return the (d, T) matrix with columns X_t' vector_t."""
        vectors, period = vector.reshape(-1, self.row_count), len(self.slices)
        if isinstance(self.matrices, np.ndarray):
            grouped = vectors.reshape(len(vectors), period, -1).swapaxes(0, 1)
            result = (grouped @ self.matrices).swapaxes(0, 1)
        else:
            pairs = zip(self._transposes, self.slices, strict=True)
            products = [_multiply_transposed(X, vectors[:, rows].T) for X, rows in pairs]
            result = products[0] if period == 1 else np.concatenate(products, axis=1)
        return result.reshape(len(vectors) * period, -1).T


def _multiply_transposed(A: Matrix, B: Array) -> Array:
    """Return (A B)', stored by rows if A is dense."""
    return B.T @ A.T if isinstance(A, np.ndarray) else (A @ B).T
