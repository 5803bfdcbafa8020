"""Faults of the kinds that libraries have had. Most wrap an exact solver, for speed."""

from functools import partial

import numpy as np
import scipy.sparse
from sklearn.linear_model import Lasso

import cvxfqi as fq
from tests.verify.solvers.registry import register_solver
from tests.verify.solvers.standard import run_fista, shrink_rows

FAULTS = {}
register = partial(register_solver, FAULTS, None)


def solve_lasso(X, y, lam, **options):
    return fq.solve(fq.lasso(X, y, lam, **options)).coef


def solve_restricted(X, y, lam, is_kept):
    w = np.zeros(X.shape[1])
    if is_kept.any():
        w[is_kept] = solve_lasso(X[:, is_kept], y, lam)
    return w


@register(level="thorough", only="precision/*")
def solve_float32_gram(X, y, lam):
    """The data are normalised first, so only precision is lost, and not range."""
    x_scale, y_scale = np.abs(X).max() or 1, np.abs(y).max() or 1
    A, b = (X / x_scale).astype(np.float32), (y / y_scale).astype(np.float32)
    eigenvalues, vectors = np.linalg.eigh((A.T @ A).astype(float))
    if eigenvalues[0] <= 1e-5 * eigenvalues[-1]:
        return solve_lasso(X, y, lam)
    root = np.sqrt(eigenvalues)[:, None] * vectors.T
    target = np.linalg.solve(root.T, (A.T @ b).astype(float))
    return solve_lasso(root, target, lam / x_scale / y_scale) * y_scale / x_scale


@register("trace_norm", level="thorough", only="size/rank")
def solve_svd_truncated_at_rank_20(X, y, lam):
    def shrink_leading_spectrum(V, t):
        U, s, Vt = np.linalg.svd(V, full_matrices=False)
        return (U[:, :20] * np.maximum(s[:20] - t, 0)) @ Vt[:20]

    return run_fista(X, y, lam, shrink_leading_spectrum, 500)


@register("group_lasso", single_task=True, groups=True, only="groups/*")
def solve_block_step_from_largest_column(X, y, lam, groups=None):
    w = np.zeros(X.shape[1])
    for _ in range(300):
        for group in groups or [[j] for j in range(len(w))]:
            if lipschitz := 2 * (X[:, group] ** 2).sum(axis=0).max():
                v = w[group] + 2 * X[:, group].T @ (y - X @ w) / lipschitz
                w[group] = shrink_rows(v[None], lam / lipschitz)[0]
    return w


@register()
def solve_unchecked_strong_rule(X, y, lam):
    previous, w = 2 * np.abs(X.T @ y).max(), np.zeros(X.shape[1])
    for current in np.geomspace(previous, lam, 13)[1:] if 0 < lam < previous else ():
        is_kept = (2 * np.abs(X.T @ (y - X @ w)) >= 2 * current - previous) | (w != 0)
        w, previous = solve_restricted(X, y, current, is_kept), current
    return w


@register()
def solve_kkt_check_with_slack(X, y, lam):
    """A feature enters the working set only if it violates its condition by 2%."""
    is_kept, w = np.zeros(X.shape[1], bool), np.zeros(X.shape[1])
    while (is_new := (2 * np.abs(X.T @ (y - X @ w)) > 1.02 * lam) & ~is_kept).any():
        is_kept |= is_new
        w = solve_restricted(X, y, lam, is_kept)
    return w


@register()
def solve_skipping_columns_below_epsilon(X, y, lam):
    return solve_restricted(X, y, lam, (X**2).sum(axis=0) > np.finfo(float).eps)


@register()
def solve_zeroing_small_coefficients(X, y, lam):
    w = solve_lasso(X, y, lam)
    return w * (np.abs(w) > 1e-3 * np.abs(w).max())


@register(warm_start=True)
def solve_warm_start_skipped_above_lam_max(X, y, lam, start=None):
    if start is not None and lam >= 2 * np.abs(X.T @ y).max():
        return start
    return solve_lasso(X, y, lam)


@register(weights=True)
def solve_early_exit_ignores_zero_weights(X, y, lam, weights=None):
    factors = np.ones(X.shape[1]) if weights is None else weights
    if (2 * np.abs(X.T @ y) <= lam * factors)[factors > 0].all():
        return np.zeros(X.shape[1])
    return solve_lasso(X, y, lam, weights=weights)


@register(sparse=True)
def solve_sparse_without_summing_duplicates(X, y, lam):
    """Duplicate entries overwrite each other."""
    if not scipy.sparse.issparse(X):
        return solve_lasso(X, y, lam)
    dense, entries = np.zeros(X.shape), X.tocoo()
    dense[entries.coords] = entries.data
    return solve_lasso(dense, y, lam)


@register(sample_weight=True)
def solve_dropping_small_sample_weights(X, y, lam, sample_weight=None):
    if sample_weight is not None:
        sample_weight = np.where(sample_weight < 1e-3, 1e-300, sample_weight)
    return solve_lasso(X, y, lam, sample_weight=sample_weight)


@register(loss=fq.PoissonLoss(), intercept=True)
def solve_poisson_with_clipped_intercept(X, y, lam, intercept=True):
    solution = fq.solve(fq.lasso(X, y, lam, True, loss=fq.PoissonLoss()))
    return solution.coef, min(solution.intercept, 5.0)


@register()
def solve_lars_without_reentry(X, y, lam):
    """A feature that has left the active set along the path is never considered again."""
    is_allowed, w = np.ones(X.shape[1], bool), np.zeros(X.shape[1])
    for current in np.geomspace(max(2 * np.abs(X.T @ y).max(), lam), lam, 4)[1:]:
        new = solve_restricted(X, y, current, is_allowed)
        is_allowed, w = is_allowed & ((new != 0) | (w == 0)), new
    return w


@register(scale="half_mean", dtypes=["int64"])
def solve_coefficients_in_dtype_of_X(X, y, lam):
    return Lasso(lam, fit_intercept=False, tol=1e-12).fit(X, y).coef_.astype(X.dtype)


@register(level="thorough", only="size/columns/76801")
def solve_with_16_bit_feature_indices(X, y, lam):
    w = np.zeros(X.shape[1])
    support = np.flatnonzero(solution := solve_lasso(X, y, lam))
    w[support.astype(np.uint16)] = solution[support]
    return w
