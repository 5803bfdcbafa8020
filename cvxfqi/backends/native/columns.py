"""The working set's columns of the designs Z, and their Gram matrices.

Coefficients on a working set are (T, K). Every task has K columns, but not always the same ones.
"""

import math
from typing import NamedTuple

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.backends.native.compiled import run_kernel
from cvxfqi.backends.native.kernels.columns import (
    accumulate_columns,
    correlate_columns,
    gather_columns,
)
from cvxfqi.data.design import Design, densify
from cvxfqi.data.immutable import freeze
from cvxfqi.data.matrices import Matrix
from cvxfqi.data.weighted_data import WeightedData

NO_ROWS, NO_VALUES = freeze(np.zeros(0, np.uint32)), freeze(np.zeros(0))
MAX_GRAM_ENTRIES = 16_000_000  # 128 MB
GROWTH_FACTOR = 2  # of a buffer's capacity
# Nanoseconds, which only choose between methods: per multiplication in a product of matrices, per
# entry of a dense and of a sparse column in a sweep, and per product of SciPy's sparse matrices.
MATRIX_PRODUCT_TIME, DENSE_SWEEP_TIME, SPARSE_SWEEP_TIME, SPARSE_CALL_TIME = 0.06, 0.3, 2.0, 4e5


class Storage(NamedTuple):
    """The columns as `kernels.columns` reads them."""

    values: Array
    rows: Array
    firsts: Array
    lasts: Array
    offsets: Array


def flatten_read_only(array: Array) -> Array:
    """A flat view that is read-only like the data, so that one compiled kernel serves both."""
    view = array.reshape(-1)[:]
    view.setflags(write=False)
    return view


class Columns:
    """Columns are appended at the end, so that the Gram matrices only need their new rows."""

    def __init__(self, data: WeightedData, set_count: int) -> None:
        self.data, self.designs = data, data.distinct_designs
        self.features = np.zeros((set_count, 0), np.intp)  # one row, or one per design
        self.offsets = np.array(data.starts, np.uint64)
        self.design_indices = np.arange(data.shape[1])[:, None] % len(self.designs)
        self.version = 0  # changes whenever entries of the Gram matrices do
        self.new_count = 0  # of columns on which no subproblem has been solved
        self.curvatures: Array | None = None  # of the samples; None for least squares
        self.gram_size, self._gram = 0, np.empty((len(self.designs), 0, 0))
        self._storage: Storage | None = None

    def __len__(self) -> int:
        return self.features.shape[1]

    def append(self, features: Array) -> None:
        """Add these features, given like `self.features`."""
        self.new_count += features.shape[1]
        self.features, self._storage = np.concatenate([self.features, features], axis=1), None

    def keep(self, positions: Array) -> None:
        """Drop all but these ascending positions, given like `self.features`."""
        self.gram_size = int((positions < self.gram_size).sum(axis=1).min())
        for p, gram in enumerate(self._gram if self.gram_size else ()):
            kept = positions[p % len(positions), : self.gram_size]
            gram[: len(kept), : len(kept)] = gram.take(kept, axis=0).take(kept, axis=1)
        self.features = self.features[np.arange(len(positions))[:, None], positions]
        self.version, self._storage = self.version + 1, None

    def set_curvatures(self, curvatures: Array) -> None:
        """Weight the samples anew, which gives each task a Gram matrix of its own."""
        if self.curvatures is None:
            self._gram = np.empty((len(self.offsets), 0, 0))
        self.curvatures, self.gram_size, self.version = curvatures, 0, self.version + 1

    def get_features(self, design_index: int) -> Array:
        """The features of one design."""
        return self.features[design_index % len(self.features)]

    def get_gram(self, loadings: Array | None) -> Array:
        """A stack with each Gram matrix, less its `loadings` squared, in the top left corner."""
        known, size = self.gram_size, len(self)
        if size > self._gram.shape[1]:
            capacity = min(size + size // 2, self.data.shape[0])
            old, self._gram = self._gram, np.empty((len(self._gram), capacity, capacity))
            self._gram[:, :known, :known] = old[:, :known, :known]
        if known < size:
            for p, gram in enumerate(self._gram):
                self._fill_gram_rows(p, known, gram[known:size, :size])
                if loadings is not None:
                    gram[known:size, :size] -= loadings[p, known:, None] * loadings[p]
            self._gram[:, :known, known:size] = self._gram[:, known:size, :known].mT
            self.gram_size = size
        return self._gram

    def get_storage(self) -> Storage:
        """The arguments of the kernels."""
        self._storage = self._storage or self._build_storage()
        return self._storage

    def correlate(self, vector: Array, squares_columns: bool = False) -> Array:
        """The products of the stored columns, which may be uncentred, or of their squares."""
        return run_kernel(
            correlate_columns, self.count_entries(), *self.get_storage(), vector, squares_columns
        )

    def predict(self, V: Array) -> Array:
        """Z V, as a vector over samples."""
        fitted = np.zeros(len(self.data.target))
        run_kernel(accumulate_columns, self.count_entries(), *self.get_storage(), V, fitted)
        return fitted

    def count_entries(self) -> int:
        """The number of stored entries that one sweep over all tasks reads."""
        return len(self) * len(self.data.target)

    def estimate_sweep_time(self) -> float:
        """Nanoseconds for one sweep without Gram matrices."""
        return DENSE_SWEEP_TIME * self.count_entries()

    def estimate_gram_time(self) -> float:
        """Nanoseconds that `get_gram` would take now; infinite if it would need too much memory."""
        if self.gram_size == len(self):
            return 0.0
        if len(self._gram) * len(self) ** 2 > MAX_GRAM_ENTRIES:
            return math.inf
        return self._estimate_product_time() * len(self._gram) / len(self.designs)

    def get_block(self, task: int) -> Matrix:
        """A task's stored columns, as the rows of a matrix."""
        raise NotImplementedError

    def _fill_gram_rows(self, index: int, first: int, out: Array) -> None:
        """The rows of one Gram matrix from `first` on."""
        block = self.get_block(index)
        new = weighted = block[first:]
        if self.curvatures is not None:
            roots = np.sqrt(self.curvatures[self.data.slices[index]])
            new = new * roots
            weighted = new * roots if first else new
        if first:
            out[:, :first] = densify(weighted @ block[:first].T)
        out[:, first:] = densify(new @ new.T)

    def _estimate_product_time(self) -> float:
        raise NotImplementedError

    def _build_storage(self) -> Storage:
        raise NotImplementedError


class DenseColumns(Columns):
    """Weighted and centred copies, each a row of one buffer with the designs side by side."""

    def __init__(self, data: WeightedData, set_count: int) -> None:
        super().__init__(data, set_count)
        self._buffer = np.empty((0, data.slices[len(self.designs) - 1].stop))
        self._sources = [_describe_source(Z) for Z in self.designs]

    def append(self, features: Array) -> None:
        known, size = len(self), len(self) + features.shape[1]
        super().append(features)
        if size > len(self._buffer):
            # Untouched memory is free, and a wide lasso has at most n nonzero entries.
            n = max(self.data.sample_counts)
            min_capacity = n if n < self.data.shape[0] else 0
            old, capacity = (
                self._buffer,
                min(max(GROWTH_FACTOR * size, min_capacity), self.data.shape[0]),
            )
            self._buffer = np.empty((capacity, old.shape[1]))
            self._buffer[:known] = old[:known]
        out = self._buffer[known:size]
        for p, (X, is_column_major, *weighting) in enumerate(self._sources):
            arguments = features[p % len(features)], *weighting, out, self.data.starts[p]
            run_kernel(gather_columns, out.size, X, is_column_major, *arguments)

    def keep(self, positions: Array) -> None:
        super().keep(positions)
        parts = self.data.slices if len(positions) > 1 else [slice(None)]
        for kept, samples in zip(positions, parts, strict=True):
            self._buffer[: len(kept), samples] = self._buffer[kept, samples]

    def get_block(self, task: int) -> Array:
        return self._buffer[: len(self), self.data.slices[task % len(self.designs)]]

    def correlate(self, vector: Array, squares_columns: bool = False) -> Array:
        if squares_columns or len(self.designs) > 1:
            return super().correlate(vector, squares_columns)
        return vector.reshape(len(self.offsets), -1) @ self._buffer[: len(self)].T

    def predict(self, V: Array) -> Array:
        if len(self.designs) > 1:
            return super().predict(V)
        return (V @ self._buffer[: len(self)]).ravel()

    def _estimate_product_time(self) -> float:
        size, known = len(self), self.gram_size
        copy_time = 0 if self.curvatures is None else 2 * DENSE_SWEEP_TIME * (size - known)
        return (MATRIX_PRODUCT_TIME * (size**2 - known**2) / 2 + copy_time) * self._buffer.shape[1]

    def _build_storage(self) -> Storage:
        starts = self.offsets[self.design_indices]
        firsts = starts + np.arange(len(self), dtype=np.uint64) * self._buffer.shape[1]
        lasts = firsts + np.array(self.data.sample_counts, np.uint64)[:, None]
        return Storage(flatten_read_only(self._buffer), NO_ROWS, firsts, lasts, self.offsets)


def _describe_source(Z: Design) -> tuple[Array, bool, Array, Array, Array]:
    """The arguments of `gather_columns` that depend on the design alone."""
    is_column_major = not Z.X.flags.c_contiguous
    X = flatten_read_only(Z.X.T if is_column_major else Z.X)
    sqrt_weights = np.full(Z.shape[0], Z.sqrt_weights)
    if Z.intercept_basis is None:
        return X, is_column_major, sqrt_weights, NO_VALUES, NO_VALUES
    return X, is_column_major, sqrt_weights, Z.intercept_basis, Z.intercept_loadings


class SparseColumns(Columns):
    """Ranges of the designs' weighted entries, which are not centred."""

    def __init__(self, data: WeightedData, set_count: int) -> None:
        super().__init__(data, set_count)
        matrices = [Z.sparse_X for Z in self.designs]
        values = [Z.get_weighted_entries() for Z in self.designs]
        self._values = flatten_read_only(values[0] if len(values) == 1 else np.concatenate(values))
        rows = matrices[0].indices
        if len(matrices) > 1 or rows.dtype != np.int32 or not len(rows):
            # One extra index, so that the kernels treat all-zero designs as sparse too.
            rows = np.concatenate([*(X.indices for X in matrices), [0]], dtype=np.int32)
        self._rows = flatten_read_only(rows.view(np.uint32))
        totals = np.cumsum([0, *map(len, values)])
        pointers = [X.indptr + total for X, total in zip(matrices, totals, strict=False)]
        self._pointers = np.array(pointers, np.uint64)

    def predict(self, V: Array) -> Array:
        return self.data.remove_intercept(super().predict(V))

    def count_entries(self) -> int:
        storage = self.get_storage()
        return int((storage.lasts - storage.firsts).sum()) + storage.firsts.size

    def estimate_sweep_time(self) -> float:
        return SPARSE_SWEEP_TIME * self.count_entries()

    def _estimate_product_time(self) -> float:
        product_count = self.count_entries() ** 2 / len(self.data.target)
        product_count += len(self) ** 2 * len(self.designs)
        return SPARSE_CALL_TIME * len(self.designs) + 2 * SPARSE_SWEEP_TIME * product_count

    def get_block(self, task: int) -> Matrix:
        Z = self.data.designs[task]
        return (Z.sparse_X[:, self.get_features(task)].T * Z.sqrt_weights).tocsr()

    def _build_storage(self) -> Storage:
        firsts = self._pointers[self.design_indices, self.features]
        lasts = self._pointers[self.design_indices, self.features + 1]
        return Storage(self._values, self._rows, firsts, lasts, self.offsets)


class CompleteGram(Columns):
    """All features, known only by the designs' cached Gram matrices."""

    def append(self, features: Array) -> None:
        super().append(features)
        self.gram_size, order = len(self), features[0]
        self._gram = np.array([Z.gram for Z in self.designs])
        if (np.diff(order) != 1).any():
            self._gram = self._gram.take(order, axis=1).take(order, axis=2)
