"""Cholesky factorization of a sparse symmetric matrix, down to a core that LAPACK can finish.

Each round takes pivots of low degree whose block is diagonal, and forms the Schur complement:

    [D  B]   [sqrt(D)  0] [I  0      ] [sqrt(D)  C]
    [B' A] = [C'       I] [0  A - C'C] [0        I],    with C = B / sqrt(D).

These are the operations of a dense factorization in some order, less those on zeros.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from cvxfqi.proof.rounding import (
    TINY_NORM,
    Array,
    Indices,
    Matrix,
    bound_least_eigenvalue,
    gamma,
)

MIN_SPARSE_SIZE = 200  # LAPACK factorizes a matrix of this size faster than one round takes
# The rounds stop when the matrix is this dense, has grown by this many entries, or offers this few
# pivots. Those limits affect only speed and memory.
MAX_DENSITY, MAX_FILL_COUNT, MIN_PIVOT_FRACTION = 0.1, 2_000_000, 0.005


class Round(NamedTuple):
    """Rows `pivots` of the upper factor: `roots` on the diagonal, `coupling` at `others`."""

    pivots: Indices
    roots: Array
    others: Indices
    coupling: sp.csr_array


class Elimination(NamedTuple):
    """The rounds, and the Schur complement `core` that they leave on the rows `core_indices`."""

    rounds: list[Round]
    core_indices: Indices
    core: Matrix
    dropped_count: int

    def densify_core(self) -> Array:
        """Return the core as an ndarray; it is not copied if it is one."""
        return self.core if isinstance(self.core, np.ndarray) else self.core.toarray()


def eliminate_pivots(matrix: Matrix, min_pivot: float = 0.0) -> Elimination:
    """Run the rounds, dropping rows with a pivot of at most `min_pivot`; none for an ndarray."""
    indices, rounds, dropped_count = np.arange(matrix.shape[0]), [], 0
    if isinstance(matrix, np.ndarray):
        return Elimination([], indices, matrix, 0)
    core, max_entry_count = sp.csr_array(matrix), matrix.nnz + MAX_FILL_COUNT
    while len(indices) > MIN_SPARSE_SIZE and core.nnz <= min(
        max_entry_count, MAX_DENSITY * len(indices) ** 2
    ):
        diagonal = core.diagonal()
        if not (is_kept := diagonal > min_pivot).all():
            dropped_count += int(np.count_nonzero(~is_kept))
            core, indices = core[is_kept][:, is_kept], indices[is_kept]
            continue
        is_pivot = _select_pivots(core)
        rows, roots = core[is_pivot], np.sqrt(diagonal[is_pivot])
        is_diagonal = np.count_nonzero(is_pivot[rows.indices]) == len(roots)
        if not is_diagonal or len(roots) < MIN_PIVOT_FRACTION * len(indices):
            break
        coupling = rows[:, ~is_pivot]
        coupling.data /= roots.repeat(np.diff(coupling.indptr))
        core = sp.csr_array(core[~is_pivot][:, ~is_pivot] - coupling.T @ coupling)
        rounds.append(Round(indices[is_pivot], roots, indices[~is_pivot], coupling))
        indices = indices[~is_pivot]
    return Elimination(rounds, indices, core, dropped_count)


def _select_pivots(matrix: sp.csr_array) -> NDArray[np.bool_]:
    """Return a mask of rows whose degree is low, and the least among their neighbours."""
    degrees = np.diff(matrix.indptr)
    # The fractions of multiples of the golden ratio break ties evenly.
    keys = degrees + np.arange(len(degrees)) * (math.sqrt(5) - 1) / 2 % 1
    is_least = keys == np.minimum.reduceat(keys[matrix.indices], matrix.indptr[:-1])
    return is_least & (degrees <= max(np.median(degrees), 2 * degrees.min()))


def bound_sparse_eigenvalue(matrix: sp.sparray, shift: float) -> float:
    """Bound the least eigenvalue of a symmetric matrix from below: just under `shift`, or -inf.

    The rounds and LAPACK together are one Cholesky factorization of B = matrix - shift I, so the
    error bound of `bound_least_eigenvalue` applies. Of two mirrored entries only one is used.
    """
    size = matrix.shape[0]
    shifted = sp.csr_array(matrix - shift * sp.eye_array(size))
    elimination = eliminate_pivots(shifted)
    core_size, trace = len(elimination.core_indices), float(shifted.trace())
    if elimination.dropped_count or not math.isfinite(trace):
        return -math.inf
    if core_size and bound_least_eigenvalue(elimination.densify_core(), 0.0) == -math.inf:
        return -math.inf
    return math.nextafter(shift - (gamma(size + 3) * trace + TINY_NORM), -math.inf)
