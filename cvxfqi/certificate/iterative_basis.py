"""A stand-in for a factored basis where a sparse factorization would fill in. It proves nothing.

The Dulmage-Mendelsohn decomposition orders the rows and columns of Q as [A 0; B C], so that A is
overdetermined and C fits any targets of its rows exactly. LSQR solves each part; it converges
fastest if A has unit columns and C has unit rows.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order, maximum_bipartite_matching
from scipy.sparse.linalg import LinearOperator, lsqr

from cvxfqi.arrays import EPS, Array
from cvxfqi.certificate.factored_basis import FactoredBasis
from cvxfqi.proof.subspace import Basis, VerifiedBasis

MAX_ITERATION_COUNT = 20_000  # enough for a condition number of about 1,000
EXACT_FIT_STATUSES, ITERATION_LIMIT_STATUS = (1, 4), 7  # LSQR's reasons to stop
PROBE_MARGIN = 10  # one random vector underestimates a norm by this factor with probability 0.08


class Lsqr:
    """Applies the pseudoinverse of a sparse matrix, iterating until the error is rounding."""

    def __init__(self, matrix: sp.sparray) -> None:
        self.operator = LinearOperator(
            matrix.shape, matrix.__matmul__, matrix.T.__matmul__, dtype=float
        )
        self.status = 0  # of the last solve

    def solve(self, vector: Array, transpose: bool = False) -> Array:
        """Return the smallest x that minimises ||vector - matrix x||, or with the transpose."""
        operator = self.operator.T if transpose else self.operator
        if not (size := np.abs(vector).max(initial=0)) or not operator.shape[1]:
            return np.zeros(operator.shape[1])
        # LSQR's tests add EPS to norms, so the vector needs a size near 1.
        x, self.status, *_ = lsqr(
            operator, vector / size, atol=EPS, btol=EPS, conlim=0, iter_lim=MAX_ITERATION_COUNT
        )
        return size * x


class Blocks(NamedTuple):
    """A is on the masks `rows` and `columns`. C is stored with its rows divided by `row_norms`."""

    rows: Array
    columns: Array
    A: Lsqr
    B: sp.csr_array
    C: Lsqr
    row_norms: Array

    @classmethod
    def from_rows(cls, Q: sp.csr_array, rows: Array) -> Blocks:
        """Split Q, given the mask of the rows of A."""
        upper, lower = Q[rows], Q[~rows]
        columns = np.bincount(upper.indices, minlength=Q.shape[1]) > 0
        C = lower[:, ~columns]
        norms = np.sqrt(C.power(2).sum(axis=1))
        C.data /= norms.repeat(np.diff(C.indptr))
        return cls(rows, columns, Lsqr(upper[:, columns]), lower[:, columns], Lsqr(C), norms)

    def fit(self, vector: Array) -> Array:
        """Return an x that minimises ||vector - Q x||."""
        x = np.zeros(len(self.columns))
        x[self.columns] = self.A.solve(vector[self.rows])
        remainder = vector[~self.rows] - self.B @ x[self.columns]
        x[~self.columns] = self.C.solve(remainder / self.row_norms)
        return x

    def solve_transposed(self, right: Array) -> Array:
        """Return the smallest v with Q'v = right."""
        v = np.zeros(len(self.rows))
        v[~self.rows] = self.C.solve(right[~self.columns], transpose=True) / self.row_norms
        v[self.rows] = self.A.solve(right[self.columns] - v[~self.rows] @ self.B, transpose=True)
        return v


class IterativeBasis(FactoredBasis):
    """All nonzero columns of a sparse M, which may be dependent."""

    @cached_property
    def _probed_blocks(self) -> tuple[Blocks, float]:
        """The blocks, and about ||Q^+||_F: the norm of their fit of a random vector, or inf."""
        Q = sp.csr_array(self.Q)
        vector = np.random.default_rng(0).normal(size=Q.shape[0])
        blocks = Blocks.from_rows(Q, _find_overdetermined_rows(Q))
        x = blocks.fit(vector)
        if not blocks.rows.all() and blocks.C.status not in EXACT_FIT_STATUSES:
            blocks = Blocks.from_rows(Q, np.ones(len(vector), bool))  # C has dependent rows
            x = blocks.fit(vector)
        has_converged = blocks.A.status != ITERATION_LIMIT_STATUS
        return blocks, float(np.linalg.norm(x)) if has_converged else math.inf

    @property
    def blocks(self) -> Blocks:
        """The decomposition of Q."""
        return self._probed_blocks[0]

    def solve(self, right: Array) -> Array:
        """Return an a with Q'Q a = right."""
        return self.fit(np.apply_along_axis(self.blocks.solve_transposed, 0, right))

    def fit(self, vectors: Array) -> Array:
        """Return an a that minimises ||vectors - Q a||, for a vector or a matrix."""
        if not vectors.size:
            return np.zeros((self.rank, 0))
        return np.apply_along_axis(self.blocks.fit, 0, vectors)

    @cached_property
    def verified(self) -> VerifiedBasis:
        """An estimate of the least nonzero singular value; 0 if LSQR does not converge.

        LSQR fits a random vector only once it has found every singular value above rounding error.
        """
        return EstimatedBasis(self, 1 / (PROBE_MARGIN * self._probed_blocks[1]))


class EstimatedBasis(VerifiedBasis):
    """A basis whose least singular value is not verified, so that no bound with it is proved."""

    spans_subspace = False

    def __init__(self, basis: Basis, singular_value: float) -> None:
        self.basis, self.subspace, self.singular_value = basis, basis.subspace, singular_value


def _find_overdetermined_rows(Q: sp.csr_array) -> Array:
    """Return a mask of the rows that some maximum matching of rows and columns leaves out."""
    n, entries = Q.shape[0], Q.tocoo()
    matched_rows = maximum_bipartite_matching(Q, "row")
    unmatched_rows = np.setdiff1d(np.arange(n), matched_rows)
    # Node n leads to the unmatched rows, and each row to those that are matched to its columns.
    is_matched = matched_rows[entries.col] >= 0
    sources = np.concatenate([entries.row[is_matched], np.full(len(unmatched_rows), n)])
    targets = np.concatenate([matched_rows[entries.col[is_matched]], unmatched_rows])
    graph = sp.csr_array((np.ones(len(sources)), (sources, targets)), shape=(n + 1, n + 1))
    return np.isin(np.arange(n), breadth_first_order(graph, n, return_predecessors=False))
