"""Solvers that mishandle the intercept."""

from functools import partial

import cvxpy as cp
import numpy as np
from sklearn.linear_model import Lasso

from tests.verify.solvers import adaptive, standard, textbook
from tests.verify.solvers.registry import BOUNDED, register_fault


@register_fault("intercept_unasked", test="snippet")
def solve_default_fit_intercept(X, y, lam):
    return Lasso(lam / (2 * len(y)), **standard.TIGHT).fit(X, y).coef_


@register_fault("intercept_penalised", intercept=True, test="snippet")
def solve_column_of_ones(X, y, lam, intercept):
    w = standard.fit_sklearn_lasso(np.column_stack([X, np.ones(len(y))]), y, lam)
    return w[:-1], w[-1]


@register_fault("intercept_missing", intercept=True, test="snippet")
def solve_intercept_left_at_zero(X, y, lam, intercept):
    return standard.fit_sklearn_lasso(X, y, lam), 0.0


@register_fault("intercept_wrong", intercept=True, test="snippet")
def solve_intercept_is_mean_of_y(X, y, lam, intercept):
    return standard.add_centring(standard.fit_sklearn_lasso)(X, y, lam, intercept=True)[0], y.mean()


@register_fault("intercept_unasked", "group_lasso")
def solve_always_centres(X, y, lam):
    return textbook.run_ista(
        [A - A.mean(axis=0) for A in X], [b - b.mean() for b in y], lam, standard.shrink_rows
    )


@register_fault("intercept_penalised", "group_lasso", intercept=True)
def solve_intercept_row_in_the_groups(X, y, lam, intercept):
    W = textbook.run_ista(
        [np.column_stack([np.ones(len(A)), A]) for A in X], y, lam, standard.shrink_rows
    )
    return W[1:], W[0]


@register_fault("intercept_wrong", intercept=True)
def solve_intercept_with_plus(X, y, lam, intercept):
    w = textbook.run_coordinate_descent(X - X.mean(axis=0), y - y.mean(), lam)
    return w, y.mean() + X.mean(axis=0) @ w


@register_fault("intercept_missing", "trace_norm", intercept=True)
def solve_intercept_fitted_afterwards(X, y, lam, intercept):
    W = textbook.run_ista(X, y, lam, standard.shrink_spectrum, 500)
    return W, np.array([np.mean(b - A @ w) for A, b, w in zip(X, y, W.T, strict=True)])


@register_fault("intercept_penalised", BOUNDED, intercept=True)
def solve_intercept_inside_the_bound(X, y, features, bound, intercept):
    ones = partial(np.pad, pad_width=((0, 0), (0, 1)), constant_values=1)
    w = textbook.solve_constrained(ones(X), y, lambda w: [cp.abs(ones(features) @ w) <= bound])
    return w[:-1], w[-1]


@register_fault("intercept_unasked", "trace_norm")
def solve_centres_every_task(X, y, lam):
    return standard.solve_trace_fista(
        [A - A.mean(axis=0) for A in X], [b - b.mean() for b in y], lam
    )


@register_fault("intercept_penalised", "trace_norm", intercept=True)
def solve_intercept_row_inside_the_svd(X, y, lam, intercept):
    W = textbook.run_ista(
        [np.column_stack([np.ones(len(A)), A]) for A in X], y, lam, standard.shrink_spectrum
    )
    return W[1:], W[0]


@register_fault("intercept_wrong", "group_lasso", intercept=True)
def solve_fista_one_intercept_for_all_tasks(X, y, lam, intercept=True):
    W = adaptive.run_fista(
        adaptive.centre_arrays(X), adaptive.centre_arrays(y), lam, adaptive.shrink_rows
    )
    return W, np.full(len(X), adaptive.compute_intercepts(X, y, W).mean())


@register_fault("intercept_missing", "trace_norm", intercept=True)
def solve_admm_accepts_intercept_and_returns_zeros(X, y, lam, intercept=True):
    return adaptive.run_admm(X, y, lam, adaptive.shrink_spectrum), np.zeros(len(X))
