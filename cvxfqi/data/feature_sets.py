"""The rows (phi, c) of a functional bound |phi . w + c| <= bound: a matrix, or an oracle.

Rows are identified by index. An oracle's rows are numbered as it returns them, so multipliers can
only refer to rows that are in the set.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from cvxfqi.arrays import EPS, Array, validate_finite_array
from cvxfqi.data.design import densify
from cvxfqi.data.immutable import freeze, frozen_property, immutable, set_attributes
from cvxfqi.data.labels import check_row_order, get_labels
from cvxfqi.data.matrices import Matrix, MatrixLike, validate_matrix
from cvxfqi.errors import InputError

type Oracle = Callable[[Array], ArrayLike]

NO_ROWS = freeze(np.zeros(0, dtype=np.intp))
# A row whose relative component along a null vector is below this adds only rounding error.
SPAN_TOLERANCE = 1e-12
# The relative error allowed to an oracle, which may compute phi . direction in another order.
ORACLE_TOLERANCE = 1e-9
# Guards additions to all row tables. It is not an attribute, so that oracles can be pickled.
_ROW_TABLE_LOCK = threading.Lock()


class Span(NamedTuple):
    """Rows that span the set, a basis of the features, and the null space."""

    rows: Array
    basic: Array  # features whose columns are independent
    multiplier_map: Array  # F[rows]' (multiplier_map g[basic]) equals g on the basic features
    nonbasic: Array
    null: Array  # (d, len(nonbasic)): F null = 0, and null[nonbasic] = I
    column_scales: Array  # each column's largest magnitude among the rows


class FeatureSet(ABC):
    """The interface that a matrix and an oracle share."""

    d: int  # 0 for an oracle that has not been bound yet
    offset: Array | float | None
    has_offset: bool

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows that have an index."""

    @abstractmethod
    def bind(self, d: int) -> None:
        """Declare that the rows have d features; raise InputError if they do not."""

    @abstractmethod
    def get_rows(self, indices: Array) -> tuple[Array, Array]:
        """The features (k, d) and offsets (k,) of some rows."""

    @abstractmethod
    def find_extreme_rows(self, w: Array, offset: float = 1.0) -> tuple[Array, Array]:
        """Row indices and their values phi . w + offset * c, including the largest magnitude."""

    @abstractmethod
    def get_initial_rows(self) -> Array:
        """Rows that are likely to span the set."""

    def find_violated_rows(self, w: Array, limit: float, count: int | None = None) -> Array:
        """Rows with |phi . w + c| > limit; only the `count` largest, if that is given."""
        indices, values = self.find_extreme_rows(w)
        values = np.abs(values)
        violated = (values > limit).nonzero()[0]
        if count is not None and len(violated) > count:
            violated = violated[np.argpartition(-values[violated], count)[:count]]
        return indices[violated]

    @frozen_property
    def span(self) -> Span:
        """The Span, found by adding the largest row along each null vector until none is left."""
        span = self._compute_span(self.get_initial_rows())
        while len(span.nonbasic):
            new_rows = []
            for direction in span.null.T:
                indices, values = self.find_extreme_rows(direction, offset=0.0)
                largest = np.abs(values).argmax()
                if abs(values[largest]) > SPAN_TOLERANCE * (span.column_scales @ np.abs(direction)):
                    new_rows.append(indices[largest])
            extended = self._compute_span(np.union1d(span.rows, new_rows).astype(np.intp))
            if len(extended.nonbasic) >= len(span.nonbasic):
                break
            span = extended
        return span

    def _compute_span(self, indices: Array) -> Span:
        F = self.get_rows(indices)[0]
        column_scales = np.abs(F).max(axis=0)
        scales = np.where(column_scales > 0, column_scales, 1.0)
        Q, R, order = scipy.linalg.qr(F / scales, mode="economic", pivoting=True)
        rank = int((np.abs(np.diag(R)) > 4 * EPS * max(F.shape) * abs(R[0, 0])).sum())
        basic, nonbasic = order[:rank], order[rank:]
        inverse = scipy.linalg.solve_triangular(R[:rank, :rank], np.eye(rank))
        combination = inverse @ R[:rank, rank:]
        combination[np.abs(combination) < 8 * EPS] = 0
        null = np.zeros((self.d, len(nonbasic)))
        null[basic] = -combination * scales[nonbasic] / scales[basic, None]
        null[nonbasic, np.arange(len(nonbasic))] = 1
        multiplier_map = Q[:, :rank] @ inverse.T / scales[basic]
        return Span(indices, basic, multiplier_map, nonbasic, null, column_scales)


@immutable
class FeatureMatrix(FeatureSet):
    """A copy of a dense or sparse matrix, with one offset or an offset per row."""

    matrix: Matrix
    frobenius_norm: float
    offset: Array
    _indices: Array

    def __init__(self, features: MatrixLike, offset: ArrayLike) -> None:
        matrix, frobenius_norm = validate_matrix(features, "features")
        row_count, d = matrix.shape
        offsets = validate_finite_array(offset, "offset")
        if offsets.shape not in ((), (row_count,)):
            raise InputError(f"offset has shape {offsets.shape} but features has {row_count} rows")
        check_row_order(get_labels(offset, 0), "offset", get_labels(features, 0), "features")
        set_attributes(
            self,
            matrix=matrix if isinstance(matrix, np.ndarray) else matrix.tocsr(),
            d=d,
            frobenius_norm=frobenius_norm,
            offset=np.broadcast_to(offsets.copy(), row_count),
            has_offset=bool(offsets.any()),
            _indices=np.arange(row_count),
        )

    def __len__(self) -> int:
        return len(self._indices)

    def bind(self, d: int) -> None:
        if d != self.d:
            raise InputError(f"features has {self.d} columns but X has {d}")

    def get_rows(self, indices: Array) -> tuple[Array, Array]:
        return densify(self.matrix[indices]), self.offset[indices]

    def find_extreme_rows(self, w: Array, offset: float = 1.0) -> tuple[Array, Array]:
        values = self.matrix @ w
        return self._indices, values + offset * self.offset if self.has_offset else values

    def get_initial_rows(self) -> Array:
        return self._indices[:: max(1, len(self) // (2 * self.d))]


@immutable
class FeatureOracle(FeatureSet):
    """`oracle(direction)` returns the phi that maximises phi . direction; it must be exact.

    With `offset=None` it works on augmented vectors: the direction (w, a) gives the row (phi, c)
    that maximises phi . w + a c. The table of returned rows only grows, so indices stay valid.
    """

    oracle: Oracle
    offset: float | None
    _row_table: list[bytes]
    _row_indices: dict[bytes, int]

    def __init__(self, oracle: Oracle, offset: float | None) -> None:
        set_attributes(self, oracle=oracle, offset=offset, has_offset=offset != 0, d=0)
        set_attributes(self, _row_table=[], _row_indices={})

    def __len__(self) -> int:
        return len(self._row_table)

    def bind(self, d: int) -> None:
        with _ROW_TABLE_LOCK:
            if self.d == 0:
                set_attributes(self, d=d)
        if self.d != d:
            raise InputError(f"the oracle was used with {self.d} features but X has {d}")

    def get_rows(self, indices: Array) -> tuple[Array, Array]:
        joined = bytearray().join([self._row_table[i] for i in indices])
        block = np.frombuffer(joined).reshape(-1, self.d + 1)
        return block[:, :-1], block[:, -1]

    def find_extreme_rows(self, w: Array, offset: float = 1.0) -> tuple[Array, Array]:
        self.bind(len(w))
        direction = np.append(w, offset)
        indices = np.array([self._call_oracle(direction), self._call_oracle(-direction)])
        F, c = self.get_rows(indices)
        values = F @ w + offset * c
        magnitude = (np.abs(F) @ np.abs(w) + np.abs(offset * c)).max()
        if values[0] < values[1] - ORACLE_TOLERANCE * magnitude:
            raise InputError(
                "the oracle must maximise phi . direction, but it returned a lower row"
            )
        return indices, values

    def _call_oracle(self, direction: Array) -> int:
        """The index of the row that maximises the augmented `direction`."""
        argument = direction.copy() if self.offset is None else direction[:-1].copy()
        row = validate_finite_array(self.oracle(argument), "the oracle's answer")
        if row.shape != argument.shape:
            raise InputError(f"the oracle's answer has shape {row.shape}, not {argument.shape}")
        key = (row if self.offset is None else np.append(row, self.offset)).tobytes()
        with _ROW_TABLE_LOCK:
            if key not in self._row_indices:
                self._row_table.append(key)
                self._row_indices[key] = len(self._row_table) - 1
            return self._row_indices[key]

    def get_initial_rows(self) -> Array:
        return np.unique([self.find_extreme_rows(axis, offset=0.0)[0] for axis in np.eye(self.d)])
