"""Solvers that select the wrong features, or limit their number or the rank."""

import numpy as np
from sklearn.linear_model import LassoLars

from tests.verify.solvers import adaptive, standard
from tests.verify.solvers.registry import register_fault


@register_fault("unsafe_screening", test="snippet")
def solve_screening_without_recheck(X, y, lam):
    kept, w = 2 * np.abs(X.T @ y) > lam, np.zeros(X.shape[1])
    if kept.any():
        w[kept] = standard.solve_lasso_fista(X[:, kept], y, lam)
    return w


@register_fault("unsafe_screening", test="only_cause")
def solve_strong_rule_unchecked(X, y, lam):
    correlation = 2 * np.abs(X.T @ y)
    return standard.solve_lasso_fista(X * (correlation >= 2 * lam - correlation.max()), y, lam)


@register_fault("size_limit", test="only_cause")
def solve_fifty_features_at_most(X, y, lam):
    w = standard.solve_lasso_fista(X, y, lam)
    w[np.argsort(-np.abs(w))[50:]] = 0
    return w


@register_fault("size_limit", "trace_norm", test="only_cause")
def solve_six_singular_values(X, y, lam):
    def prox(V, t):
        U, s, Vt = np.linalg.svd(V, full_matrices=False)
        return U[:, :6] * standard.shrink_entries(s[:6], t) @ Vt[:6]

    return standard.run_fista(X, y, lam, prox, 2000)


@register_fault("missed_features", test="only_cause")
def solve_keeps_one_of_similar_columns(X, y, lam):
    normalised = X / np.maximum(np.linalg.norm(X, axis=0), 1e-300)
    return standard.solve_lasso_fista(
        X * (np.abs(np.triu(normalised.T @ normalised, 1)).max(axis=0) < 0.99), y, lam
    )


@register_fault("unsafe_screening", "group_lasso")
def solve_screens_on_the_first_task(X, y, lam):
    kept = 2 * np.abs(X[0].T @ y[0]) > lam / 4
    return standard.solve_group_fista([A * kept for A in X], y, lam)


@register_fault("size_limit")
def solve_lars_with_thirty_steps(X, y, lam):
    return LassoLars(lam / (2 * len(y)), fit_intercept=False, max_iter=30).fit(X, y).coef_


@register_fault("never_drops_features")
def solve_lars_without_lasso_modification(X, y, lam):
    return adaptive.run_lars(X, y, lam, drop=False)
