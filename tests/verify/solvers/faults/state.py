"""Solvers that modify their arguments or keep state between calls."""

import numpy as np

from tests.verify.solvers import adaptive, standard, textbook
from tests.verify.solvers.registry import BOUNDED, register_fault


@register_fault("modified_input", test="snippet")
def solve_residual_is_y(X, y, lam):
    w = standard.solve_lasso_fista(X, y, lam)
    y -= X @ w
    return w


DESIGN_BY_SHAPE = {}


@register_fault("stale_state", test="snippet")
def solve_gram_cached_by_shape(X, y, lam):
    return standard.solve_lasso_fista(
        DESIGN_BY_SHAPE.setdefault(X.shape, X.copy()), y, lam, iteration_count=2000
    )


@register_fault("modified_input")
def solve_residual_aliases_y(X, y, lam):
    return textbook.run_coordinate_descent(X, y, lam, copy=np.asarray)


COEF_BY_SHAPE = {}


@register_fault("stale_state")
def solve_resumes_with_a_fresh_residual(X, y, lam):
    COEF_BY_SHAPE[X.shape] = textbook.run_coordinate_descent(X, y, lam, COEF_BY_SHAPE.get(X.shape))
    return COEF_BY_SHAPE[X.shape]


@register_fault("modified_input", "group_lasso")
def solve_scales_its_input(X, y, lam):
    for array in *X, *y:
        array /= 2
    return textbook.run_ista(X, y, lam / 4, standard.shrink_rows, 20_000, 0)


LIPSCHITZ_CACHE = {}


@register_fault("stale_state")
def solve_lipschitz_computed_once(X, y, lam):
    return textbook.run_fista(
        X, y, lam, L=LIPSCHITZ_CACHE.setdefault("L", 2 * np.linalg.norm(X, 2) ** 2)
    )


@register_fault("modified_input", BOUNDED)
def solve_normalises_features_in_place(X, y, features, bound):
    features /= bound
    return standard.solve_bounded_qp(X, y, features, 1.0)


FIT_BY_DESIGN = {}


@register_fault("stale_state")
def solve_fit_cached_for_each_design(X, y, lam):
    fit = FIT_BY_DESIGN.setdefault(X.tobytes(), X @ standard.solve_least_squares(X, y))
    return standard.solve_lasso_fista(X, fit, lam)


SPECTRUM_BY_SHAPE = {}


@register_fault("stale_state")
def solve_admm_caches_factorisation_by_shape(X, y, lam):
    if X.shape not in SPECTRUM_BY_SHAPE:
        SPECTRUM_BY_SHAPE[X.shape] = np.linalg.eigh((X.T @ X)[None])
    return adaptive.run_admm(
        [X], [y], lam, adaptive.shrink_entries, spectrum=SPECTRUM_BY_SHAPE[X.shape]
    )[:, 0]


@register_fault("modified_input", "group_lasso", intercept=True)
def solve_admm_centres_designs_in_place(X, y, lam, intercept=True):
    means = np.array([A.mean(axis=0) for A in X])
    for A, mean in zip(X, means, strict=True):
        A -= mean
    W = adaptive.run_admm(X, adaptive.centre_arrays(y), lam, adaptive.shrink_rows)
    return W, np.array([b.mean() for b in y]) - np.sum(means * W.T, axis=1)


TASKS_BY_ARRAY = {}


@register_fault("stale_state", "trace_norm")
def solve_admm_memoises_designs_by_identity(X, y, lam):
    key = tuple(id(A) for A in X)
    if key not in TASKS_BY_ARRAY:
        TASKS_BY_ARRAY[key] = list(X), [A.copy() for A in X]  # Retained so ids stay unique.
    return adaptive.run_admm(TASKS_BY_ARRAY[key][1], y, lam, adaptive.shrink_spectrum)


CUTS_BY_DIMENSION = {}


@register_fault("stale_state", BOUNDED)
def solve_cutting_planes_keep_old_cuts(X, y, features, bound):
    cuts = CUTS_BY_DIMENSION.setdefault(X.shape[1], [])
    return adaptive.run_cutting_planes(X, y, adaptive.create_separator(features), bound, cuts)
