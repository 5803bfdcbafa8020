"""Validated, read-only copies of users' dense and sparse matrices."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from cvxfqi.arrays import LARGEST, Array, real_array, validate_norm
from cvxfqi.data.immutable import freeze
from cvxfqi.errors import InputError

type Matrix = Any  # a float64 ndarray or a SciPy sparse array; SciPy has no type stubs
type MatrixLike = ArrayLike | sp.sparray | sp.spmatrix


def validate_matrix(
    values: MatrixLike, name: str, out: Array | None = None
) -> tuple[Matrix, float]:
    """A private, finite, non-empty float64 copy (CSC if sparse), and its Frobenius norm.

    A dense copy goes to `out` if that is given, and the caller freezes it. Others are read-only.
    """
    is_sparse = not isinstance(values, np.ndarray) and sp.issparse(values)
    matrix: Matrix = values if is_sparse else real_array(values, name)
    shape = matrix.shape
    if len(shape) != 2:
        raise InputError(f"{name} must have rows and columns, but its shape is {shape}")
    if 0 in shape:
        raise InputError(f"{name} is empty: its shape is {shape}")
    if not isinstance(matrix, np.ndarray):
        return _copy_sparse(matrix, name)
    if out is not None:
        out[...] = matrix
        return out, validate_norm(out, name)
    is_converted = matrix is not values and isinstance(values, np.ndarray | list)
    copy = matrix if is_converted else matrix.copy(order="F" if matrix.flags.fnc else "C")
    return freeze(copy), validate_norm(copy, name)


def _copy_sparse(values: sp.sparray, name: str) -> tuple[sp.csc_array, float]:
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {values.dtype} values, not real numbers")
    matrix = sp.csc_array(values, dtype=np.float64, copy=values.format == "csc")
    matrix.sum_duplicates()
    try:
        return freeze(matrix), validate_norm(matrix.data, name)
    except InputError:  # repeat the validation on the entry, so that the error has its index
        entries = matrix.tocoo()
        for k in np.flatnonzero(~(np.abs(entries.data) < LARGEST))[:1]:
            validate_norm(np.array(entries.data[k]), f"{name}[{entries.row[k]}, {entries.col[k]}]")
        raise
