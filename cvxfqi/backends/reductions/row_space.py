"""An exact reduction of the trace norm: diag(weights) W lies in the span of the designs' rows."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from cvxfqi.arrays import Array
from cvxfqi.backends.base import Attempt
from cvxfqi.backends.reductions.base import Reduction
from cvxfqi.data.design import Design, densify
from cvxfqi.data.tasks import DesignsLike, TargetsLike
from cvxfqi.penalties.trace_norm import TraceNorm
from cvxfqi.problem.regression import Regression

RANK_TOLERANCE = 1e-13  # a smaller relative pivot or singular value is rounding error of the sums


class RowSpace(Reduction[Regression, Attempt]):
    """The problem in an orthonormal basis of that span, found from the kernel matrix Z Z'.

    `problem` may be reassigned to one with other targets or another lam; the basis is reused.
    """

    def __init__(self, problem: Regression) -> None:
        data, (d, task_count) = problem.loss, problem.shape
        self.problem = problem
        self.scales = problem.get_single_term(TraceNorm).penalty.get_row_weights(d) ** -2.0
        K = compute_kernel_matrix(data.distinct_designs, self.scales)
        tolerance = RANK_TOLERANCE * K.diagonal().max()
        upper, pivots, rank, _ = dpstrf(K.T, tol=tolerance, overwrite_a=True)
        self.pivots, upper = pivots[:rank] - 1, np.triu(upper[:rank])
        self.upper, rows = upper[:, :rank], np.zeros((len(K), max(rank, 1)))
        rows[pivots - 1, :rank] = upper.T
        X: DesignsLike
        if data.is_shared:
            X = rows
        elif min(data.sample_counts) == max(data.sample_counts):
            X = rows.reshape(task_count, data.sample_counts[0], -1)
        else:
            X = data.split_by_task(rows)
        self.reduced = Regression(X, self._get_targets(), TraceNorm())

    def _get_targets(self) -> TargetsLike:
        data = self.problem.loss
        return np.array(data.targets).T if data.is_shared else data.targets

    def reduce_problem(self) -> Regression:
        return self.reduced.replace(y=self._get_targets(), lam=self.problem.terms[0].weight)

    def lift_solution(self, solution: Attempt) -> Attempt:
        data, V = self.problem.loss, solution.W
        assert V is not None
        rank, row_count = len(self.pivots), sum(Z.shape[0] for Z in data.distinct_designs)
        row_coefficients = np.zeros((row_count, V.shape[1]))
        row_coefficients[self.pivots] = solve_triangular(self.upper, V[:rank], check_finite=False)
        parts = zip(data.distinct_designs, data.slices, strict=False)
        W = sum(Z.multiply_transposed(row_coefficients[rows]) for Z, rows in parts)
        # Project onto V's row space, so that rounding in the sums does not raise the rank.
        _, s, Vt = np.linalg.svd(V, full_matrices=False)
        right = Vt[s > RANK_TOLERANCE * s[0]]
        W = (W * self.scales[:, None] @ right.T) @ right
        return solution._replace(W=W, wrappers=("reduction", *solution.wrappers))


def compute_kernel_matrix(designs: Sequence[Design], weights: Array) -> Array:
    """Z diag(weights) Z' for the stacked designs, without densifying sparse ones."""
    is_uniform = weights.min() == weights.max()
    blocks = [Z.X for Z in designs]
    if designs[0].is_sparse:
        stack = sp.vstack(blocks, format="csr")
    else:
        stack = blocks[0] if len(blocks) == 1 else np.vstack(blocks)
    if not is_uniform:
        stack = stack * np.sqrt(weights)
    K = densify(stack @ stack.T)
    ends = np.cumsum([Z.shape[0] for Z in designs])
    for side in (K, K.T):
        for Z, end in zip(designs, ends, strict=True):
            is_unweighted = isinstance(Z.sqrt_weights, float) and Z.sqrt_weights == 1
            if Z.intercept_basis is not None or not is_unweighted:
                side[end - Z.shape[0] : end] = Z.weight_and_centre(side[end - Z.shape[0] : end])
    return K * weights[0] if is_uniform else K
