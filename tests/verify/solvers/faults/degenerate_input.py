"""Solvers that divide by zero or assume full rank."""

import numpy as np
import scipy.linalg

from tests.verify.solvers import adaptive, standard
from tests.verify.solvers.registry import BOUNDED, register_fault


@register_fault("zero_column", test="snippet")
def solve_divides_by_zero_norm(X, y, lam):
    return standard.run_coordinate_descent(
        X,
        y,
        lam,
        lambda correlation, norm2, lam: standard.shrink_entries(correlation, lam / 2) / norm2,
    )


@register_fault("rank_deficient", BOUNDED, test="snippet")
def solve_factors_the_gram(X, y, features, bound):
    R = np.linalg.cholesky(X.T @ X).T
    return standard.solve_bounded_qp(
        R, scipy.linalg.solve_triangular(R.T, X.T @ y, lower=True), features, bound
    )


@register_fault("zero_solution", test="only_cause")
def solve_divides_by_the_norm_of_y(X, y, lam):
    size = np.linalg.norm(y)
    return standard.solve_lasso_fista(X, y / size, lam / size, iteration_count=5000) * size


@register_fault("zero_column", "group_lasso")
def solve_fista_row_shrink_divides_by_zero(X, y, lam):
    def prox(V, t):
        norms = np.linalg.norm(V, axis=1, keepdims=True)
        return V / norms * np.maximum(norms - t, 0)

    return adaptive.run_fista(X, y, lam, prox)
