"""How a user's array was stored, so that a solver under test can be given the same storage."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from cvxfqi.arrays import Array
from cvxfqi.data.matrices import Matrix

type ArrayFormat = DenseFormat | SparseFormat | None  # None: C-ordered float64

_FLOAT64 = np.dtype(np.float64)


@dataclass(frozen=True, eq=False)
class DenseFormat:
    """The dtype of a NumPy array, and its strides in bytes."""

    dtype: np.dtype
    strides: tuple[int, ...]

    def restore_array(self, values: Array) -> Array:
        """Return a new array of this dtype and these strides that holds `values`."""
        extents = np.multiply(self.strides, np.subtract(values.shape, 1))
        buffer = np.zeros(np.abs(extents).sum() + self.dtype.itemsize, np.uint8)
        offset = -extents[extents < 0].sum()
        array = np.ndarray(values.shape, self.dtype, buffer, offset, self.strides)
        array[...] = values
        return array


@dataclass(frozen=True, eq=False)
class SparseFormat:
    """The class and dtypes of a canonical CSC or CSR matrix, or else a copy of the matrix."""

    matrix_type: type
    dtype: np.dtype
    index_dtype: np.dtype | None
    original: Matrix | None

    def restore_array(self, values: Matrix) -> Matrix:
        """Return a new sparse matrix in this format that holds `values`."""
        if self.original is not None:
            return self.original.copy()
        matrix = self.matrix_type(values, dtype=self.dtype, copy=True)
        matrix.indices = matrix.indices.astype(self.index_dtype)
        matrix.indptr = matrix.indptr.astype(self.index_dtype)
        return matrix


def record_format(values: Matrix) -> ArrayFormat:
    """Return the format of a valid NumPy or SciPy array, and None for any other container."""
    if isinstance(values, np.ndarray):
        if values.dtype is _FLOAT64 and values.flags.c_contiguous:
            return None
        return DenseFormat(values.dtype, values.strides) if values.dtype.kind != "O" else None
    if not sp.issparse(values):
        return None
    if values.format in ("csc", "csr") and values.has_canonical_format:
        return SparseFormat(type(values), values.dtype, values.indices.dtype, None)
    return SparseFormat(type(values), values.dtype, None, values.copy())


def restore_format(values: Matrix, array_format: ArrayFormat) -> Matrix:
    """Return a writable copy of a problem's float64 `values` in the recorded format."""
    if isinstance(array_format, SparseFormat):
        return array_format.restore_array(values)
    if array_format is None:
        return values.copy()
    return array_format.restore_array(values.toarray() if sp.issparse(values) else values)
