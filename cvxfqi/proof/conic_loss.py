"""A squared loss as a few rows of a cone program, so that a large X stays out of the program.

For any matrix U, ||r||^2 >= ||U'r||^2 / ||U||^2. The loss with each residual vector r replaced by
U'r is therefore a relaxation, and a lower bound for it is one for the original problem.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxfqi.proof.conic import MIN_SCALE, ConeProgram, round_up
from cvxfqi.proof.rounding import Array, Indices, Matrix, gamma


class SquaredResidual(NamedTuple):
    """A task's loss is at least weight * ||M @ (b, w, -1)||^2 for an M within `error` of `matrix`.

    b is the intercept, up to a shift that depends on w, and has no column if there is no intercept.
    """

    matrix: Matrix
    error: Matrix
    weight: float


@np.errstate(under="raise", over="raise")
def build_residual(
    X: Matrix, y: Array, sample_weight: Array, factor: float, intercept: bool
) -> SquaredResidual:
    """factor * sum_i sample_weight_i (y_i - x_i'w - b)^2; FloatingPointError if out of range.

    `factor` may have len(y) roundings, as 1 / sum(sample_weight) has. The computed square roots
    define M, so their four roundings go into the weight; shifting and weighting an entry of M
    round it twice.
    """
    roots = np.sqrt(factor * sample_weight)
    weight = 1 - gamma(len(y) + 6)
    ones = np.ones((len(y), int(intercept)))
    if sp.issparse(X):
        matrix = sp.coo_array(sp.hstack([ones, X, y[:, None]]))
        matrix.data = matrix.data * roots[matrix.row]
        return SquaredResidual(matrix.tocsr(), gamma(1) * abs(matrix.tocsr()), weight)
    data = np.column_stack([X, y])
    if intercept:
        # b compensates for any shift of a column. Clipping makes a constant column exactly 0.
        means = sample_weight @ data / sample_weight.sum()
        data = data - np.clip(means, data.min(axis=0), data.max(axis=0))
    weighted = np.hstack([ones, data]) * roots[:, None]
    return SquaredResidual(weighted, gamma(2) * np.abs(weighted), weight)


def project_residual(residual: SquaredResidual, U: Array) -> SquaredResidual:
    """The relaxation with U'r for r, which is tight if U is orthonormal and r is in its range."""
    sample_count, rank = U.shape
    magnitudes, U_magnitudes = abs(residual.matrix), np.abs(U.T)
    matrix = U.T @ residual.matrix
    # An entry of the product is a sum of sample_count terms. A column of zeros has no error.
    error = U_magnitudes @ (gamma(sample_count) * magnitudes + residual.error)
    has_entries = (magnitudes + residual.error).sum(axis=0) > 0
    error = round_up(error) * has_entries
    # Entries below their own error become exact zeros, which keeps a triangular product sparse.
    is_negligible = np.abs(matrix) <= error
    matrix, error = matrix * ~is_negligible, error * (1 + is_negligible)
    # ||U||^2 is the 2-norm of the symmetric U'U, so at most its largest absolute row sum.
    product_errors = gamma(sample_count) * (U_magnitudes @ U_magnitudes.sum(axis=0))
    row_sums = np.abs(U.T @ U).sum(axis=1) + product_errors
    # At least 1, so that an underflow in the products is negligible.
    squared_norm = max(row_sums.max(), 1.0) * (1 + gamma(rank + 4))
    weight = residual.weight / squared_norm
    return SquaredResidual(matrix, error, float(weight) if weight >= MIN_SCALE else 0.0)


def add_squared_loss(
    program: ConeProgram, W_indices: Indices, residuals: Sequence[SquaredResidual]
) -> ConeProgram:
    """The program with each task's loss added. Column t of `W_indices` locates w_t in x.

    The new variables follow the old ones: the intercepts, then one per row of the residuals. The
    new rows precede the old ones, and equate those variables with the residuals.
    """
    variable_count, (feature_count, task_count) = len(program.q), W_indices.shape
    has_intercept = residuals[0].matrix.shape[1] > feature_count + 1
    intercepts = variable_count + np.arange(task_count * has_intercept).reshape(-1, task_count)
    columns = np.vstack([intercepts, W_indices]).ravel(order="F")
    row_counts = [residual.matrix.shape[0] for residual in residuals]
    row_count, linear_count = sum(row_counts), variable_count + intercepts.size

    def stack_rows(matrices: list[Matrix], A: sp.csr_array, diagonal: float) -> sp.csr_array:
        blocks = sp.block_diag([sp.csc_array(matrix)[:, :-1] for matrix in matrices], format="coo")
        entries = blocks.data, (blocks.row, columns[blocks.col])
        design = sp.coo_array(entries, shape=(row_count, linear_count))
        padded = sp.hstack([A, sp.coo_array((A.shape[0], intercepts.size))])
        rows = [[design, diagonal * sp.eye_array(row_count)], [padded, None]]
        stacked = sp.block_array(rows, format="csr")
        stacked.eliminate_zeros()
        return stacked

    def stack_targets(matrices: list[Matrix], b: Array) -> Array:
        last_columns = (sp.csc_array(matrix[:, [-1]]).toarray()[:, 0] for matrix in matrices)
        return np.concatenate([*last_columns, b])

    matrices, errors, weights = map(list, zip(*residuals, strict=True))
    return ConeProgram(
        np.r_[program.curvature, np.zeros(intercepts.size), 2 * np.repeat(weights, row_counts)],
        np.r_[program.q, np.zeros(intercepts.size + row_count)],
        program.offset,
        stack_rows(matrices, program.A, 1.0),
        stack_targets(matrices, program.b),
        replace(program.cones, zero=program.cones.zero + row_count),
        stack_rows(errors, program.A_error, 0.0),
        stack_targets(errors, program.b_error),
    )
