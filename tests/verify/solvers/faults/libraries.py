"""Faults of the kinds that optimised libraries have: storage, blocks, screening and precision."""

import numpy as np
import scipy.sparse
from sklearn.linear_model import ElasticNet, LogisticRegression

import cvxfqi as fq
from tests.verify.solvers import standard
from tests.verify.solvers.registry import register_fault
from tests.verify.solvers.standard import shrink_entries, shrink_rows


def solve_exactly(X, y, lam, penalty=None, **options):
    try:
        return fq.solve(fq.Regression(X, y, penalty or fq.L1Norm(), lam, **options)).coef
    except fq.NotCertifiedError as error:  # The search draws problems too extreme to certify.
        return error.best.coef


def run_gram_fista(gram, correlations, lam, prox=shrink_entries, L=None, iteration_count=3000):
    """Restarted FISTA for w' gram w - 2 correlations . w + lam * penalty(w)."""
    step = 1 / ((L or 2 * np.linalg.eigvalsh(gram)[-1]) or 1)
    w = z = np.zeros(len(gram))
    k = 0
    for _ in range(iteration_count):
        new = prox(z - 2 * step * (gram @ z - correlations), lam * step)
        if not (new - z) @ (new - z) > 1e-24 * (new @ new):
            return new
        k = 0 if (new - z) @ (new - w) < 0 else k + 1
        w, z = new, new + k / (k + 3) * (new - w)
    return w


@register_fault("memory_layout", test="cause")
def solve_reads_the_buffer_in_c_order(X, y, lam):
    return solve_exactly(X.ravel(order="K").reshape(X.shape), y, lam)


@register_fault("dtype", dtypes=["int64"], test="cause")
def solve_coefficients_have_the_dtype_of_x(X, y, lam):
    return solve_exactly(X, y, lam).astype(X.dtype)


@register_fault("sparse_layout", sparse=True, test="cause")
def solve_duplicate_entries_overwrite(X, y, lam):
    if scipy.sparse.issparse(X):
        entries, X = X.tocoo(), np.zeros(X.shape)
        X[entries.coords] = entries.data
    return solve_exactly(X, y, lam)


@register_fault("sparse_layout", sparse=True)
def solve_kernel_takes_32_bit_indices(X, y, lam):
    if scipy.sparse.issparse(X) and X.indices.dtype != np.int32:
        raise ValueError("Buffer dtype mismatch, expected 'int' but got 'long'")
    return solve_exactly(X, y, lam)


@register_fault("dropped_rows", test="cause")
def solve_skips_the_partial_row_block(X, y, lam):
    row_count = len(y) // 100 * 100 or len(y)
    return solve_exactly(X[:row_count], y[:row_count], lam)


@register_fault("lost_precision", level="thorough")
def solve_gram_in_float32(X, y, lam):
    single = X.astype(np.float32)
    gram = (single.T @ single).astype(float)
    return run_gram_fista(gram, X.T @ y, lam)


@register_fault("unsafe_screening")
def solve_sequential_strong_rule(X, y, lam):
    previous_lam, w = 2 * np.abs(X.T @ y).max(), np.zeros(X.shape[1])
    if not 0 < lam < previous_lam:
        return solve_exactly(X, y, lam)
    for current_lam in np.geomspace(previous_lam, lam, 21)[1:]:
        is_kept = (2 * np.abs(X.T @ (y - X @ w)) >= 2 * current_lam - previous_lam) | (w != 0)
        w, previous_lam = solve_exactly(X * is_kept, y, current_lam), current_lam
    return w


@register_fault("divergence")
def solve_one_power_iteration(X, y, lam):
    gram, direction = X.T @ X, np.random.default_rng(0).normal(size=X.shape[1])
    L = 2 * np.linalg.norm(gram @ direction) / np.linalg.norm(direction)
    return run_gram_fista(gram, X.T @ y, lam, L=L, iteration_count=300)


@register_fault("divergence", "group_lasso", groups=True)
def solve_block_step_from_largest_column(X, y, lam, groups=None):
    grams = np.array([A.T @ A for A in X])
    correlations = np.array([A.T @ b for A, b in zip(X, y, strict=True)]).T
    W, squares = np.zeros(correlations.shape), np.einsum("tjj->jt", grams)
    if groups is None:
        return solve_exactly(X, y, lam, fq.GroupNorm())
    for _ in range(300):
        for group in groups:
            step = 0.5 / (squares[group].max() or 1)
            V = W[group] - 2 * step * (np.einsum("tij,jt->it", grams, W) - correlations)[group]
            W[group] = shrink_rows(V.reshape(1, -1), lam * step).reshape(V.shape)
    return W


@register_fault("divergence", sample_weight=True)
def solve_lipschitz_without_sample_weights(X, y, lam, sample_weight=None):
    if sample_weight is None:
        return solve_exactly(X, y, lam)
    weighted = X.T * sample_weight
    return run_gram_fista(weighted @ X, weighted @ y, lam, L=2 * np.linalg.norm(X, 2) ** 2)


@register_fault("term_scale", fq.ElasticNet(0.5), single_task=True, scale="half_mean")
def solve_ridge_term_not_multiplied_by_n(X, y, lam):
    l1, l2 = lam / 2, lam / 2 / len(y)
    model = ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), fit_intercept=False, **standard.TIGHT)
    return model.fit(X, y).coef_


@register_fault("term_scale", fq.SparseGroupNorm(0.3))
def solve_l1_ratio_reversed(X, y, lam):
    return solve_exactly(X, y, lam, fq.SparseGroupNorm(0.7))


@register_fault("lambda_scale", loss=fq.LogisticLoss(), scale="mean")
def solve_logistic_c_without_n(X, y, lam):
    return solve_exactly(X, y, lam, loss=fq.LogisticLoss())


@register_fault("intercept_penalised", loss=fq.LogisticLoss(), intercept=True)
def solve_liblinear_intercept(X, y, lam, intercept):
    model = LogisticRegression(C=1 / lam, l1_ratio=1, solver="liblinear", tol=1e-8, random_state=0)
    model.fit(np.vstack([X, X]), np.repeat([1, 0], len(y)), np.concatenate([y, 1 - y]))
    return model.coef_[0], model.intercept_[0]


@register_fault("wrong_loss", loss=fq.QuantileLoss(0.2))
def solve_residual_of_opposite_sign(X, y, lam):
    return solve_exactly(X, y, lam, loss=fq.QuantileLoss(0.8))


@register_fault("size_limit", "trace_norm")
def solve_rank_ten_at_most(X, y, lam):
    U, s, Vt = np.linalg.svd(solve_exactly(X, y, lam, fq.TraceNorm()), full_matrices=False)
    return U[:, :10] * s[:10] @ Vt[:10]


@register_fault("understated_gap", reports_gap=True, test="cause")
def solve_reports_the_last_decrease_as_gap(X, y, lam):
    problem = fq.lasso(X, y, lam)
    w = solve_exactly(X, y, lam)
    return w * (1 - 1e-4), problem.objective(w * (1 - 1e-4)) * 1e-15


@register_fault("inexact_zeros", exact_zeros=True, test="cause")
def solve_returns_the_dense_admm_iterate(X, y, lam):
    w = solve_exactly(X, y, lam)
    return w + 1e-11 * np.abs(w).max()


@register_fault("path_state", path=True, test="cause")
def solve_path_never_restores_screened_features(X, y, lams):
    is_kept, path = np.full(X.shape[1], True), []
    for lam in lams:
        path.append(solve_exactly(X * is_kept, y, lam))
        is_kept &= 4 * np.abs(X.T @ (y - X @ path[-1])) >= lam
    return path


@register_fault("unexplained")
def solve_residual_not_updated_at_zero(X, y, lam):
    """A coefficient that becomes 0 stays in the residual, so the iteration has wrong limits."""
    r, w, squares = y.astype(float), np.zeros(X.shape[1]), (X**2).sum(axis=0)
    for _ in range(400):
        for j in np.flatnonzero(squares):
            new = shrink_entries(w[j] * squares[j] + X[:, j] @ r, lam / 2) / squares[j]
            r -= (new - w[j]) * X[:, j] * (new != 0)
            w[j] = new
    return w


@register_fault("unexplained")
def solve_gram_is_upper_triangular(X, y, lam):
    """syrk fills one triangle, and the other is never copied."""
    return run_gram_fista(np.triu(X.T @ X), X.T @ y, lam, L=2 * np.sum(X**2), iteration_count=500)


@register_fault("stopped_early")
def solve_gap_without_dual_scaling(X, y, lam):
    """The residual is not dual feasible, so the gap can be negative and end the loop."""

    def has_converged(change, w):
        r = y - X @ w
        return 2 * r @ r + lam * np.abs(w).sum() - 2 * r @ y <= 1e-10 * (y @ y)

    return standard.run_coordinate_descent(X, y, lam, sweep_count=500, has_converged=has_converged)


@register_fault("missed_features")
def solve_unrolled_loop_skips_remainder_columns(X, y, lam):
    d = X.shape[1]
    return solve_exactly(X * (np.arange(d) < (d // 16 * 16 or d)), y, lam)
