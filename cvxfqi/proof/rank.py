"""An upper bound on the exact rank of a float64 matrix, in integer arithmetic."""

import itertools

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import structural_rank

from cvxfqi.proof.rounding import Array, Indices, Matrix, get_entries

# The side of the integer Gram matrix; at this size its rank takes seconds. A column of small
# integers counts once toward it, and a column of arbitrary floats three to five times.
MAX_EXACT_SIZE = 2000


def bound_rank(matrix: Matrix, rank: int, summed_count: int = 0) -> int | None:
    """Return the exact rank, or a bound of at most `rank`; None if past MAX_EXACT_SIZE.

    The first `summed_count` columns count as one column, which is their exact sum.
    """
    if isinstance(matrix, np.ndarray) and not summed_count:
        matrix = _restore_indicators(matrix)
    A = _drop_repeated_rows(matrix)
    if not summed_count:
        A = _drop_repeated_rows(A.T)
        A = A if A.shape[0] >= A.shape[1] else A.T
    # A nonzero minor has a nonzero entry in each of its rows and columns.
    if (largest := int(structural_rank(sp.csr_array(A))) if A.nnz else 0) <= rank:
        return largest
    return _compute_exact_rank(sp.csc_array(A), summed_count)


def bound_nullity(matrix: Matrix, null_vectors: Array, columns: Indices) -> int:
    """Bound the dimension of the null space from below, by checking integer candidates for it.

    They are independent if their rows `columns` form a regular diagonal matrix. Each must combine
    columns of integers, so that its product is exact while the sums stay below 2^53. A column of
    zeros that is not among `columns` adds one more dimension.
    """
    is_zero = abs(matrix).sum(axis=0) == 0
    is_zero[columns] = False
    zero_count, block = int(np.count_nonzero(is_zero)), null_vectors[columns]
    is_diagonal = np.count_nonzero(block) == np.count_nonzero(block.diagonal())
    used = np.flatnonzero(null_vectors.any(axis=1))
    matrix, vectors = matrix[:, used], null_vectors[used]
    entries = get_entries(matrix)
    if not (is_diagonal and (entries == entries.round()).all() and (vectors % 1 == 0).all()):
        return zero_count
    is_exact = np.abs(entries).max(initial=0) * np.abs(vectors).sum(axis=0) < 2.0**52
    is_null = is_exact & ~(matrix @ vectors).any(axis=0)
    return zero_count + int(np.count_nonzero(is_null[np.flatnonzero(block.diagonal())]))


def _restore_indicators(A: Array) -> Array:
    """Beside a nonzero constant column, a column of two values spans what its indicator does."""
    low, high = A.min(axis=0), A.max(axis=0)
    if not ((low == high) & (low != 0)).any():
        return A
    return np.where(np.all((low == A) | (high == A), axis=0), high == A, A)


def _drop_repeated_rows(matrix: Matrix) -> sp.csr_array:
    """Keep one of each set of equal rows, and no row of zeros; the rank stays the same."""
    A = sp.csr_array(matrix, copy=True)
    A.eliminate_zeros()
    A.sort_indices()
    distinct = {
        (A.indices[start:end].tobytes(), A.data[start:end].tobytes()): row
        for row, (start, end) in enumerate(itertools.pairwise(A.indptr.tolist()))
        if end > start
    }
    return A[np.array(list(distinct.values()), dtype=np.intp)]


def _compute_exact_rank(A: sp.csc_array, summed_count: int) -> int | None:
    """rank(A) = rank(A'A). With A = S C for integer S of few bits, BLAS forms S'S exactly."""
    from flint import fmpz_mat

    bit_count = (53 - A.shape[0].bit_length()) // 2  # so that every sum in S'S is below 2^53
    owners = np.repeat(np.arange(A.shape[1]), np.diff(A.indptr))
    exponents = np.frexp(abs(A).max(axis=0).toarray())[1]
    remainder: Array = A.data.copy()
    slices = []
    sources: list[tuple[int, int]] = []  # for each column of S: its column of A, and its exponent
    while remainder.any():
        exponents = exponents - bit_count
        digits = np.trunc(np.ldexp(remainder, -exponents[owners]))
        remainder -= np.ldexp(digits, exponents[owners])  # exact: these are its leading bits
        used = np.unique(owners[digits != 0])
        slices.append(sp.csc_array((digits, A.indices, A.indptr), A.shape)[:, used])
        sources += zip(used.tolist(), exponents[used].tolist(), strict=True)
        if len(sources) > MAX_EXACT_SIZE:
            return None
    S = sp.hstack(slices, format="csc")
    S = S.toarray() if S.nnz * 20 > S.shape[0] * S.shape[1] else S  # BLAS wins above 5% density
    gram = fmpz_mat(sp.csr_array(S.T @ S).toarray().astype(np.int64).tolist())
    if len(slices) > 1 or summed_count:
        C = fmpz_mat(len(sources), A.shape[1])
        lowest: dict[int, int] = {}
        sources = [(0 if column < summed_count else column, power) for column, power in sources]
        for column, power in sources:
            lowest[column] = min(power, lowest.get(column, power))
        for row, (column, power) in enumerate(sources):
            C[row, column] = 1 << (power - lowest[column])
        gram = C.transpose() * gram * C
    return int(gram.rank())
