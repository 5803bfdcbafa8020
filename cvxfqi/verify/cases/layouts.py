"""The ways in which the same X and y can be stored: memory order, dtype and sparse structure."""

from dataclasses import dataclass, fields
from typing import Literal

import numpy as np
import scipy.sparse as sp

from cvxfqi.arrays import Array
from cvxfqi.data.matrices import Matrix
from cvxfqi.errors import InputError

type Order = Literal["C", "F", "strided", "reversed"]
type Entries = Literal["canonical", "unsorted", "duplicate", "explicit-zeros"]

SPARSE_FORMATS = ("csc", "csr", "coo", "bsr", "lil", "dok")
DTYPES = ("float64", "float32", "int64", "int32")


@dataclass(frozen=True)
class Layout:
    """How a case stores X and y. `order` applies to dense arrays, the last three to sparse ones.

    "strided" skips every other element, and "reversed" has negative strides. `sparse_format` is
    the name of a SciPy class. "duplicate" entries are two stored values that sum to one entry.
    """

    order: Order = "C"
    dtype: str = "float64"
    sparse_format: str = "csc_array"
    index_dtype: str = "int32"
    entries: Entries = "canonical"

    @classmethod
    def from_array(cls, array: Matrix) -> Layout:
        """Return the layout that is closest to that of a NumPy or SciPy array."""
        if isinstance(array, np.ndarray):
            return cls(_get_order(array), array.dtype.name)
        name, entries = type(array).__name__, array.tocoo()
        is_compressed = array.format in ("csc", "csr")
        index_dtype = (array.indices if is_compressed else entries.row).dtype.name
        kind: Entries = "canonical"
        if len(np.unique(np.ravel_multi_index(entries.coords, array.shape))) < entries.nnz:
            kind = "duplicate"
        elif is_compressed and not array.has_sorted_indices:
            kind = "unsorted"
        elif not entries.data.all():
            kind = "explicit-zeros"
        return cls("C", array.dtype.name, name, index_dtype, kind)

    def __str__(self) -> str:
        values = ((field, getattr(self, field.name)) for field in fields(self))
        changes = [f"{field.name}={value!r}" for field, value in values if value != field.default]
        return ", ".join(changes) or "C-ordered float64"

    def convert_dense(self, values: Array) -> Array:
        """Return `values` in this order and dtype."""
        values = self._convert_dtype(values)
        match self.order:
            case "F":
                return np.asfortranarray(values)
            case "strided":
                return np.repeat(values, 2, axis=-1)[..., ::2]
            case "reversed":
                return np.flip(np.flip(values).copy())
        return np.ascontiguousarray(values)

    def convert_sparse(self, values: Matrix) -> Matrix:
        """Return `values` as a sparse matrix with this format, these dtypes and these entries."""
        matrix_type = getattr(sp, self.sparse_format)
        matrix = (sp.csr_array if self.sparse_format.startswith("csr") else sp.csc_array)(values)
        if self.entries == "explicit-zeros":
            dense, matrix = matrix.toarray(), type(matrix)(np.ones(matrix.shape))
            matrix.data = dense.ravel("C" if matrix.format == "csr" else "F")
        data, indices, indptr = self._convert_dtype(matrix.data), matrix.indices, matrix.indptr
        if self.entries == "unsorted":
            reversal = np.repeat(indptr[:-1] + indptr[1:] - 1, np.diff(indptr))
            order = reversal - np.arange(len(data))
            data, indices = data[order], indices[order]
        elif self.entries == "duplicate" and data.dtype.kind in "if":  # 2 x - x is exact.
            data = np.column_stack([2 * data, -data]).ravel()
            indices, indptr = indices.repeat(2), 2 * indptr
        arrays = data, indices.astype(self.index_dtype), indptr.astype(self.index_dtype)
        return matrix_type(type(matrix)(arrays, shape=matrix.shape))

    @np.errstate(all="ignore")
    def _convert_dtype(self, values: Array) -> Array:
        """Return `values` in `dtype`, or unchanged if that dtype cannot approximate them."""
        if self.dtype == "float64":
            return values
        converted = values.astype(self.dtype)
        return converted if np.allclose(converted, values, rtol=1e-3, atol=0) else values


def parse_dtype(dtype: object) -> str:
    """Return the name of an entry of `dtypes`."""
    for name in DTYPES:
        if dtype == name or dtype is getattr(np, name):
            return name
    raise InputError(f"dtypes holds {dtype!r:.60}; use some of {', '.join(DTYPES)}")


def parse_sparse_format(name: object) -> str:
    """Return the name of the SciPy class for an entry of `sparse_formats`."""
    prefix, _, suffix = str(name).partition("_")
    if prefix not in SPARSE_FORMATS or suffix not in ("", "array", "matrix"):
        choices = f"{', '.join(SPARSE_FORMATS)}, or a class name such as csr_matrix"
        raise InputError(f"sparse_formats holds {name!r:.60}; use some of {choices}")
    return f"{prefix}_{suffix or 'array'}"


def format_array(array: Matrix) -> str:
    """Return an expression, in terms of `np` and `scipy.sparse`, for an array and its layout."""
    layout = Layout.from_array(array)
    if not isinstance(array, np.ndarray):
        return _format_sparse(array, layout)
    dtype = "" if layout.dtype == "float64" else f", dtype={layout.dtype!r}"
    literal = f"np.array({array.tolist()}{dtype})"
    return {
        "C": literal,
        "F": f"np.asfortranarray({literal})",
        "strided": f"np.repeat({literal}, 2, axis=-1)[..., ::2]",
        "reversed": f"np.flip(np.flip({literal}).copy())",
    }[layout.order]


def _format_sparse(matrix: Matrix, layout: Layout) -> str:
    constructor = f"scipy.sparse.{layout.sparse_format}"
    if (layout.entries, layout.index_dtype) == ("canonical", "int32"):
        return f"{constructor}({format_array(np.ascontiguousarray(matrix.toarray()))})"
    if matrix.format in ("csc", "csr"):
        arguments = ", ".join(map(format_array, (matrix.data, matrix.indices, matrix.indptr)))
    else:
        entries = matrix.tocoo()
        data, row, column = (format_array(a.copy()) for a in (entries.data, *entries.coords))
        arguments = f"{data}, ({row}, {column})"
    return f"{constructor}(({arguments}), shape={matrix.shape})"


def _get_order(array: Array) -> Order:
    if array.flags.c_contiguous:
        return "C"
    if array.flags.f_contiguous:
        return "F"
    return "reversed" if min(array.strides) < 0 else "strided"
