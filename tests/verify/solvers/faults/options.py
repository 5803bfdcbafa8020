"""Solvers that ignore or misuse an option."""

import numpy as np
from scipy import sparse

from tests.verify.solvers import adaptive, standard, textbook
from tests.verify.solvers.registry import BOUNDED, register_fault


@register_fault("weights_misused", weights=True, test="snippet")
def solve_weights_ignored(X, y, lam, weights=None):
    return standard.fit_sklearn_lasso(X, y, lam)


@register_fault("sample_weight_misused", sample_weight=True, test="snippet")
def solve_rows_times_weights(X, y, lam, sample_weight=None):
    weight = np.ones(len(y)) if sample_weight is None else sample_weight
    return standard.fit_sklearn_lasso(X * weight[:, None], y * weight, lam)


@register_fault("warm_start", warm_start=True)
def solve_start_not_in_the_residual(X, y, lam, start=None):
    return textbook.run_coordinate_descent(X, y, lam, start, sweep_count=1000)


@register_fault("sample_weight_misused", sample_weight=True)
def solve_weights_only_on_x(X, y, lam, sample_weight=None):
    sqrt_weights = 1 if sample_weight is None else np.sqrt(sample_weight)[:, None]
    return textbook.run_coordinate_descent(X * sqrt_weights, y, lam, sweep_count=1000)


@register_fault("groups_misused", "group_lasso", groups=True)
def solve_groups_taken_as_contiguous(X, y, lam, groups=None):
    sizes = [len(group) for group in groups] if groups else [1] * X[0].shape[1]

    def prox(V, t):
        blocks = np.split(V, np.cumsum(sizes)[:-1])
        return np.vstack(
            [standard.shrink_rows(B.reshape(1, -1), t).reshape(B.shape) for B in blocks]
        )

    return textbook.run_ista(X, y, lam, prox, 600, 0)


@register_fault("weights_misused", weights=True)
def solve_columns_times_their_weights(X, y, lam, weights=None):
    weights = np.ones(X.shape[1]) if weights is None else weights
    return standard.solve_lasso_fista(X * weights, y, lam) * weights


@register_fault("weights_misused", weights=True)
def solve_cd_rescales_weights_to_mean_one(X, y, lam, weights=None):
    if weights is not None:
        lam = lam * weights / adaptive.replace_zeros(np.mean(weights))
    return adaptive.run_coordinate_descent(X, y, lam)


@register_fault("sparse_input", sparse=True, intercept=True)
def solve_lars_does_not_centre_sparse_design(X, y, lam, intercept=True):
    means = np.zeros(X.shape[1]) if sparse.issparse(X) else X.mean(axis=0)
    w = adaptive.run_lars(X.toarray() if sparse.issparse(X) else X - means, y - y.mean(), lam)
    return w, y.mean() - means @ w


@register_fault("sample_weight_misused", "trace_norm", sample_weight=True, intercept=True)
def solve_admm_centres_with_unweighted_means(X, y, lam, intercept=True, sample_weight=None):
    A, b = adaptive.centre_arrays(X), adaptive.centre_arrays(y)
    if sample_weight is not None:
        A = [a * np.sqrt(s)[:, None] for a, s in zip(A, sample_weight, strict=True)]
        b = [v * np.sqrt(s) for v, s in zip(b, sample_weight, strict=True)]
    W = adaptive.run_admm(A, b, lam, adaptive.shrink_spectrum)
    return W, adaptive.compute_intercepts(X, y, W)


@register_fault("offset_misused", BOUNDED, offset=True)
def solve_active_set_subtracts_offset(X, y, features, bound, offset=0.0):
    return adaptive.run_active_set(X, y, *adaptive.stack_inequalities(features, bound, -offset))


@register_fault("zero_weight", "group_lasso", weights=True)
def solve_fista_zero_weight_means_default(X, y, lam, weights=None):
    if weights is not None:
        lam = lam * np.array([[weight or 1.0] for weight in weights])
    return adaptive.run_fista(X, y, lam, adaptive.shrink_rows)
