"""Correct solvers of different kinds. Those defined here were written from the manual alone."""

import cvxpy as cp
import numpy as np
import scipy.linalg
from scipy import sparse

from tests.verify.solvers import adaptive, standard
from tests.verify.solvers.registry import BOUNDED, CorpusEntry, register_solver


def create_tested_entry(solver, family, **claims):
    return CorpusEntry(solver, family, claims, test="pass")


CORRECT = {
    "coordinate descent": create_tested_entry(standard.run_coordinate_descent, "lasso"),
    "coordinate descent, backwards": create_tested_entry(standard.run_reverse_descent, "lasso"),
    "FISTA": create_tested_entry(standard.solve_lasso_fista, "lasso"),
    "scikit-learn": create_tested_entry(standard.fit_sklearn_lasso, "lasso"),
    "interior point": create_tested_entry(standard.solve_lasso_conic, "lasso"),
    "L-BFGS-B on split variables": create_tested_entry(standard.run_split_lbfgs, "lasso"),
    "FISTA with options": create_tested_entry(
        standard.add_centring(standard.solve_lasso_fista),
        "lasso",
        intercept=True,
        sample_weight=True,
    ),
    "group FISTA": create_tested_entry(standard.solve_group_fista, "group_lasso"),
    "group interior point": create_tested_entry(standard.solve_group_conic, "group_lasso"),
    "singular-value thresholding": create_tested_entry(standard.solve_trace_fista, "trace_norm"),
    "bounded active set": create_tested_entry(standard.solve_bounded_qp, BOUNDED),
    "bounded interior point": create_tested_entry(standard.solve_bounded_conic, BOUNDED),
}


def register_correct(family, **claims):
    return register_solver(CORRECT, None, family, **claims)


@register_correct("lasso")
def solve_lars_path(X, y, lam):
    return adaptive.run_lars(X, y, lam)


@register_correct("lasso", intercept=True, sample_weight=True, sparse=True, scale="half_mean")
def solve_lars_with_options(X, y, lam, intercept=True, sample_weight=None):
    X = X.toarray() if sparse.issparse(X) else X
    s = np.ones(len(y)) if sample_weight is None else sample_weight
    x_mean, y_mean, sqrt_weights = s @ X / s.sum(), s @ y / s.sum(), np.sqrt(s)
    A = (X - x_mean) * (np.ptp(X[s > 0], axis=0) > 0)
    w = adaptive.run_lars(A * sqrt_weights[:, None], (y - y_mean) * sqrt_weights, 2 * s.sum() * lam)
    return w, y_mean - x_mean @ w


@register_correct("lasso")
def solve_lars_splits_duplicates_unevenly(X, y, lam):
    """Another optimum: equal columns share their coefficient in the ratio 1 : 2 : 3 ..."""
    unique, label = np.unique(X, axis=1, return_inverse=True)
    label, proportions = label.ravel(), np.arange(1.0, X.shape[1] + 1)
    return (
        adaptive.run_lars(unique, y, lam)[label]
        * proportions
        / np.bincount(label, proportions)[label]
    )


@register_correct("lasso", weights=True)
def solve_lasso_interior_point_near_zeros(X, y, lam, weights=None):
    norms = adaptive.replace_zeros(np.linalg.norm(X, axis=0))
    penalty_weights = (1.0 if weights is None else weights) / norms
    return (
        adaptive.solve_penalised(
            [X / norms], [y], 1.0, lambda W: (lam * penalty_weights) @ cp.abs(W[:, 0])
        )[:, 0]
        / norms
    )


@register_correct("lasso", scale="half_sum")
def solve_lasso_fista(X, y, lam):
    return adaptive.run_fista([X], [y], 2 * lam, adaptive.shrink_entries, max_iter=200000)[:, 0]


@register_correct("group_lasso", weights=True)
def solve_group_fista(X, y, lam, weights=None):
    lam = lam if weights is None else lam * np.asarray(weights)[:, None]
    return adaptive.run_fista(X, y, lam, adaptive.shrink_rows, max_iter=200000)


@register_correct("group_lasso", groups=True)
def solve_group_interior_point_near_zeros(X, y, lam, groups=None):
    def build_penalty(W):
        if groups is None:
            return cp.sum(cp.norm(W, 2, axis=1))
        return sum(cp.norm(W[list(group)], "fro") for group in groups)

    return adaptive.solve_penalised(X, y, lam, build_penalty)


@register_correct("trace_norm", intercept=True)
def solve_trace_admm(X, y, lam, intercept=True):
    W = adaptive.run_admm(
        adaptive.centre_arrays(X),
        adaptive.centre_arrays(y),
        lam,
        adaptive.shrink_spectrum,
        max_iter=100000,
    )
    return W, adaptive.compute_intercepts(X, y, W)


@register_correct("trace_norm", shared=True)
def solve_trace_irls_near_zeros(X, y, lam):
    return adaptive.run_irls(
        [X] * y.shape[1],
        list(y.T),
        lam,
        adaptive.compute_spectral_metric,
        decay=0.992,
        max_iter=20000,
    )


@register_correct(BOUNDED, offset=True)
def solve_bounded_interior_point(X, y, features, bound, offset=0.0):
    return adaptive.solve_constrained(
        X, y, lambda w: [cp.abs((features @ w + offset) / bound) <= 1]
    )


@register_correct(BOUNDED, oracle=True)
def solve_bounded_cutting_planes(X, y, features, bound):
    def find_violated_row(w):
        return max(features(w), features(-w), key=lambda row: abs(row @ w))

    return adaptive.run_cutting_planes(X, y, find_violated_row, bound)


@register_correct(BOUNDED)
def solve_bounded_active_set_other_optimum(X, y, features, bound):
    """Another optimum: move along the null space of X, half way to the bound."""
    A, b = adaptive.stack_inequalities(features, bound)
    w = adaptive.run_active_set(X, y, A, b)
    norms = adaptive.replace_zeros(np.linalg.norm(X, axis=0))
    direction = scipy.linalg.null_space(X / norms, rcond=1e-14).sum(axis=1) / norms
    rates = A @ direction
    slack = np.maximum(b - A @ w, 0)[rates > 0] / rates[rates > 0]
    return w + 0.5 * slack.min(initial=np.linalg.norm(w * norms)) * direction
