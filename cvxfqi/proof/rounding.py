"""Error bounds for float64 arithmetic (IEEE 754, rounding to nearest, gradual underflow).

One operation returns (a op b)(1 + delta) + eta with |delta| <= UNIT and |eta| <= 2^-1075. A sum of
n products, in any order, is therefore within gamma(n) |a| . |b| + TINY of its exact value. Overflow
gives infinity or NaN, which the callers turn into "no bound".
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.linalg.lapack import dpotrf

type Array = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Matrix = Array | sp.sparray

UNIT = 2.0**-53
# An error bound is itself computed from fewer than 2^40 non-negative numbers, so its own relative
# error, and every term of second order in UNIT, is below 2^-12. This factor covers both.
SAFETY = 1 + 2.0**-10
TINY = 2.0**-1000  # above the total underflow of 2^70 operations
TINY_NORM = 2.0**-500  # the same for a norm, whose squares underflow
LONG_UNIT = float(np.finfo(np.longdouble).eps) / 2  # 2^-64 on x86, and UNIT on some platforms
BLOCK_SIZE = 2**15  # entries per block of an accurate product, whose temporaries then stay in cache


class Interval(NamedTuple):
    """The numbers within `radius` of `center`, entry by entry. The radius may be broadcast."""

    center: Array
    radius: Array | float

    def add(self, other: Interval, sign: float = 1.0) -> Interval:
        """Enclose self + sign * other, for a sign of 1 or -1."""
        center = self.center + sign * other.center
        return Interval(center, (self.radius + other.radius + UNIT * np.abs(center)) * SAFETY)


def gamma(operation_count: float) -> float:
    """Bound the relative error (1 + UNIT)^n - 1 of n operations in sequence."""
    return operation_count * UNIT * SAFETY


def bound_sum_error(term_count: int) -> float:
    """Bound the error of `sum_columns` or `sum_segments`, relative to the sum of magnitudes."""
    return (UNIT + term_count * LONG_UNIT) * SAFETY


def sum_columns(values: Array) -> Array:
    """Sum over axis 0 in extended precision."""
    return np.add.reduce(values, axis=0, dtype=np.longdouble).astype(np.float64)


def sum_segments(values: Array, starts: Indices) -> Array:
    """Sum each of the non-empty segments that begin at `starts`, in extended precision."""
    return np.add.reduceat(values, starts, dtype=np.longdouble).astype(np.float64)


def bound_norm(values: Array) -> float:
    """Bound the Euclidean or Frobenius norm from above, within a factor of SAFETY^2."""
    flat = values.ravel(order="K")
    return math.sqrt(np.vdot(flat, flat)) * SAFETY + TINY_NORM


def bound_column_norms(matrix: Matrix, row_scales: Array) -> Array:
    """Bound the norm of each column of diag(row_scales) @ matrix from above."""
    if isinstance(matrix, np.ndarray):
        squares = np.einsum("ij,ij,i->j", matrix, matrix, row_scales * row_scales)
    else:
        squares = (row_scales * row_scales) @ matrix.power(2)
    # An entry's square, or a scale's, may underflow before the other multiplies it.
    underflow = 1 + bound_norm(row_scales) + bound_norm(get_entries(matrix))
    return np.sqrt(squares) * SAFETY + TINY_NORM * underflow


def get_entries(matrix: Matrix) -> Array:
    """Return the stored entries of a dense or sparse matrix."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.data


def bound_least_eigenvalue(matrix: Array, shift: float) -> float:
    """Bound the least eigenvalue of a symmetric matrix from below: just under `shift`, or -inf.

    If the Cholesky factorization of B = matrix - shift I runs to completion, its factor satisfies
    R'R = B + E with |E| <= gamma(k + 2) |R'| |R|. So ||E|| <= gamma(k + 2) ||R||_F^2, and
    ||R||_F^2 is trace(B) to first order. R'R has no negative eigenvalue, so B has none below
    -||E||. Forming the diagonal of B is one more rounding. One triangle of `matrix` is read.
    """
    size = len(matrix)
    shifted = np.array(matrix, order="F")
    shifted[np.diag_indices(size)] -= shift
    trace = float(shifted.trace())
    factor, failed = dpotrf(shifted, overwrite_a=True, clean=False)
    if failed or not math.isfinite(factor.trace()):
        return -math.inf
    return math.nextafter(shift - (gamma(size + 3) * trace + TINY_NORM), -math.inf)


def multiply_accurately(matrix: Matrix, vector: Array, *addends: Array) -> Interval:
    """Enclose matrix @ vector + sum(addends), as if computed with twice the precision."""
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
    row_count = matrix.shape[0]
    step = max(1, BLOCK_SIZE * row_count // max(matrix.size, 1))
    if step >= row_count:
        return _multiply_block(matrix, vector, list(addends))
    blocks = [
        _multiply_block(matrix[start : start + step], vector, [a[start:][:step] for a in addends])
        for start in range(0, row_count, step)
    ]
    return Interval(*(np.concatenate(parts) for parts in zip(*blocks, strict=True)))


def _multiply_block(matrix: Matrix, vector: Array, addends: list[Array]) -> Interval:
    """Split each row's terms into leading parts, whose sum is exact, and small remainders.

    With `limit` a power of 2 above twice the row's sum of magnitudes, (term + limit) - limit is
    the term rounded to a multiple of UNIT * limit. Sums of such multiples stay below `limit`, so
    they are exact. Only the remainders, of size UNIT * limit at most, are summed with rounding.
    """
    row_count = matrix.shape[0]
    rows = None
    if isinstance(matrix, np.ndarray):
        terms, errors = _multiply_exactly(np.ascontiguousarray(matrix), vector)
    else:
        rows = np.arange(row_count).repeat(np.diff(matrix.indptr))
        terms, errors = _multiply_exactly(matrix.data, vector[matrix.indices])
    extra_terms = np.reshape(addends, (len(addends), row_count))

    def sum_rows(values: Array, extra_values: Array) -> Array:
        sums = values.sum(axis=1) if rows is None else np.bincount(rows, values, row_count)
        return sums + extra_values.sum(axis=0)

    limit = np.ldexp(4.0, np.frexp(sum_rows(np.abs(terms), np.abs(extra_terms)))[1])
    term_limit = limit[:, None] if rows is None else limit[rows]
    leading, extra_leading = (terms + term_limit) - term_limit, (extra_terms + limit) - limit
    remainders, extra_remainders = (terms - leading) + errors, extra_terms - extra_leading
    center = sum_rows(leading, extra_leading) + sum_rows(remainders, extra_remainders)
    magnitudes = sum_rows(np.abs(remainders), np.abs(extra_remainders))
    radius = gamma(matrix.shape[1] + len(addends) + 1) * magnitudes
    return Interval(center, radius + gamma(1) * np.abs(center) + TINY)


def _multiply_exactly(a: Array, b: Array) -> tuple[Array, Array]:
    """Return fl(a b) and a b - fl(a b), by Dekker's product of halves of 26 bits."""
    a_scaled, b_scaled = a * (2.0**27 + 1), b * (2.0**27 + 1)
    a_high, b_high = a_scaled - (a_scaled - a), b_scaled - (b_scaled - b)
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, a_low * b_low - ((product - a_high * b_high) - a_low * b_high - a_high * b_low)
