"""Solvers with a wrong prox or coordinate update, or that apply it only once."""

import numpy as np
import scipy.optimize
from sklearn.linear_model import Lasso, OrthogonalMatchingPursuit

from tests.verify.solvers import adaptive, standard, textbook
from tests.verify.solvers.registry import register_fault


@register_fault("one_sided_threshold", test="snippet")
def solve_threshold_without_sign(X, y, lam):
    return standard.solve_lasso_fista(X, y, lam, lambda v, t: np.maximum(v - t, 0))


@register_fault("hard_threshold", test="snippet")
def solve_hard_threshold(X, y, lam):
    return standard.solve_lasso_fista(
        X, y, lam, lambda v, t: v * (np.abs(v) > t), iteration_count=3000
    )


@register_fault("hard_threshold", "trace_norm", test="snippet")
def solve_truncated_svd(X, y, lam):
    def prox(V, t):
        U, s, Vt = np.linalg.svd(V, full_matrices=False)
        return (U * (s * (s > t))) @ Vt

    return standard.run_fista(X, y, lam, prox, iteration_count=1000)


@register_fault("column_norm", test="snippet")
def solve_update_not_divided(X, y, lam):
    return standard.run_coordinate_descent(
        X,
        y,
        lam,
        lambda correlation, norm2, lam: standard.shrink_entries(correlation, lam / 2),
        500,
    )


@register_fault("column_norm", test="snippet")
def solve_threshold_not_divided(X, y, lam):
    return standard.run_coordinate_descent(
        X,
        y,
        lam,
        lambda correlation, norm2, lam: (
            standard.shrink_entries(correlation / norm2, lam / 2) if norm2 else 0
        ),
        500,
    )


@register_fault("column_norm", test="snippet")
def solve_assumes_standardised(X, y, lam):
    return standard.run_coordinate_descent(
        X,
        y,
        lam,
        lambda correlation, _, lam: standard.shrink_entries(correlation, lam / 2) / len(y),
        500,
    )


@register_fault("one_shot", test="snippet")
def solve_thresholds_least_squares(X, y, lam):
    return standard.shrink_entries(standard.solve_least_squares(X, y), lam / 2)


@register_fault("unexplained", "trace_norm", test="only_cause")
def solve_right_factor_transposed(X, y, lam):
    """It diverges, but not because of the step size. The checker has no kind for this."""

    def prox(V, t):
        U, s, Vt = np.linalg.svd(V)
        return U[:, : len(s)] * standard.shrink_entries(s, t) @ Vt.T[: len(s)]

    return standard.run_fista(X, y, lam, prox, 200)


@register_fault("hard_threshold")
def solve_refits_on_the_support(X, y, lam):
    w = textbook.run_coordinate_descent(X, y, lam)
    w[w != 0] = np.linalg.lstsq(X[:, w != 0], y)[0]
    return w


@register_fault("hard_threshold")
def solve_matching_pursuit(X, y, lam):
    size = max(1, min(X.shape) // 2)
    model = OrthogonalMatchingPursuit(n_nonzero_coefs=size, fit_intercept=False)
    return np.atleast_1d(model.fit(X, y).coef_)


@register_fault("one_sided_threshold", "group_lasso")
def solve_relu_after_the_prox(X, y, lam):
    return textbook.run_ista(X, y, lam, lambda V, t: standard.shrink_rows(np.maximum(V, 0), t))


@register_fault("wrong_threshold", "trace_norm")
def solve_thresholds_the_eigenvalues(X, y, lam):
    def prox(V, t):
        U, s, Vt = np.linalg.svd(V, full_matrices=False)
        return U * np.sqrt(np.maximum(s**2 - t, 0)) @ Vt

    return textbook.run_ista(X, y, lam, prox, 500)


@register_fault("column_norm", "group_lasso")
def solve_block_update_with_mean_norm(X, y, lam):
    W, r = np.zeros((X[0].shape[1], len(X))), [b.copy() for b in y]
    norms = np.column_stack([(A**2).sum(axis=0) for A in X])
    for _ in range(60):
        for j in np.flatnonzero(norms.all(axis=1)):
            correlation = (
                np.array([A[:, j] @ b for A, b in zip(X, r, strict=True)]) + norms[j] * W[j]
            )
            new = standard.shrink_rows(correlation[None], lam / 2)[0] / norms[j]
            r = [b - A[:, j] * step for A, b, step in zip(X, r, new - W[j], strict=True)]
            W[j] = new
    return W


@register_fault("one_sided_threshold")
def solve_bounds_from_zero(X, y, lam):
    return scipy.optimize.minimize(
        lambda w: (np.sum((y - X @ w) ** 2) + lam * w.sum(), 2 * X.T @ (X @ w - y) + lam),
        np.zeros(X.shape[1]),
        jac=True,
        bounds=[(0, None)] * X.shape[1],
    ).x


@register_fault("hard_threshold")
def solve_zeroes_small_least_squares(X, y, lam):
    w = np.linalg.lstsq(X, y)[0]
    return np.where(np.abs(w) > lam / (2 * len(y)), w, 0)


@register_fault("one_sided_threshold", scale="half_mean")
def solve_positive_option_enabled(X, y, lam):
    return Lasso(lam, fit_intercept=False, positive=True, **standard.TIGHT).fit(X, y).coef_


@register_fault("hard_threshold", "group_lasso")
def solve_rows_hard_thresholded(X, y, lam):
    return textbook.run_ista(
        X, y, lam, lambda V, t: V * (np.linalg.norm(V, axis=1, keepdims=True) > t)
    )


@register_fault("column_norm")
def solve_divides_by_the_unsquared_norm(X, y, lam):
    return standard.run_coordinate_descent(
        X,
        y,
        lam,
        lambda correlation, norm2, lam: (
            standard.shrink_entries(correlation, lam / 2) / (norm2**0.5 or 1)
        ),
        300,
    )


@register_fault("refit_on_support")
def solve_lars_returns_debiased_refit(X, y, lam):
    w = adaptive.run_lars(X, y, lam)
    w[w != 0] = np.linalg.lstsq(X[:, w != 0], y)[0]
    return w


@register_fault("wrong_threshold", "group_lasso")
def solve_fista_shrinks_by_squared_row_norm(X, y, lam):
    def prox(V, t):
        return V * np.maximum(
            1 - t / adaptive.replace_zeros(np.sum(V**2, axis=1, keepdims=True)), 0
        )

    return adaptive.run_fista(X, y, lam, prox, adaptive.compute_step(X), max_iter=3000)


@register_fault("column_norm", "group_lasso")
def solve_bcd_assumes_unit_columns(X, y, lam):
    return adaptive.run_block_descent(X, y, lam, curvature=np.ones(X[0].shape[1]), max_iter=300)


@register_fault("wrong_threshold", "trace_norm")
def solve_fista_singular_values_go_negative(X, y, lam):
    return adaptive.run_fista(
        X,
        y,
        lam,
        lambda V, t: adaptive.shrink_spectrum(V, t, np.subtract),
        adaptive.compute_step(X),
        max_iter=1500,
    )


@register_fault("wrong_threshold")
def solve_cd_negative_branch_has_wrong_test(X, y, lam):
    def update(z, square, lam):
        if z > lam / 2:
            return (z - lam / 2) / square
        return (z + lam / 2) / square if z < lam / 2 else 0.0

    return adaptive.run_coordinate_descent(X, y, lam, update, max_iter=1000)


@register_fault("hard_threshold")
def solve_cd_hard_threshold(X, y, lam):
    return adaptive.run_coordinate_descent(
        X, y, lam, lambda z, square, lam: z / square * (abs(z) > lam / 2)
    )


@register_fault("one_shot", "trace_norm", shared=True)
def solve_least_squares_thresholded_once(X, y, lam):
    return adaptive.shrink_spectrum(np.linalg.lstsq(X, y)[0], lam / 2)
