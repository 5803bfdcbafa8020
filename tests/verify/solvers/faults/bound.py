"""Solvers of the bounded family that enforce another constraint."""

import cvxpy as cp
import numpy as np
import scipy.optimize

from tests.verify.solvers import adaptive, standard, textbook
from tests.verify.solvers.registry import BOUNDED, register_fault


@register_fault("bound_on_data_rows", BOUNDED, test="snippet")
def solve_bounds_the_data(X, y, features, bound):
    return standard.solve_bounded_qp(X, y, X, bound)


@register_fault("bound_one_sided", BOUNDED, test="snippet")
def solve_upper_bound_only(X, y, features, bound):
    return standard.solve_bounded_qp(X, y, features, bound, -1e12 * bound)


@register_fault("bound_by_rescaling", BOUNDED, test="snippet")
def solve_rescales_least_squares(X, y, features, bound):
    w = standard.solve_least_squares(X, y)
    return w * bound / max(np.abs(features @ w).max(), bound)


@register_fault("bound_by_rescaling", BOUNDED, test="snippet")
def solve_rescales_each_step(X, y, features, bound):
    def prox(v, t):
        return v * bound / max(np.abs(features @ v).max(), bound)

    return standard.solve_lasso_fista(X, y, 0.0, prox, iteration_count=1000)


@register_fault("missed_constraints", BOUNDED, test="snippet")
def solve_one_round_of_cuts(X, y, features, bound):
    w = standard.solve_least_squares(X, y)
    violated = np.abs(features @ w) > bound
    return standard.solve_bounded_qp(X, y, features[violated], bound) if violated.any() else w


@register_fault("bound_one_sided", BOUNDED)
def solve_slsqp_upper_only(X, y, features, bound):
    return textbook.run_slsqp(X, y, lambda w: bound - features @ w)


@register_fault("bound_scale", BOUNDED)
def solve_bound_on_the_squares(X, y, features, bound):
    return textbook.solve_constrained(X, y, lambda w: [cp.square(features @ w) <= bound])


@register_fault("bound_by_rescaling", BOUNDED)
def solve_ridge_until_feasible(X, y, features, bound):
    for ridge in np.geomspace(1e-9, 1e6, 400) * np.sum(X**2):
        w = np.linalg.solve(X.T @ X + ridge * np.eye(X.shape[1]), X.T @ y)
        if np.abs(features @ w).max() <= bound:
            break
    return w


@register_fault("bound_one_sided", BOUNDED)
def solve_max_without_abs(X, y, features, bound):
    return textbook.solve_constrained(X, y, lambda w: [cp.max(features @ w) <= bound])


@register_fault("bound_on_data_rows", BOUNDED)
def solve_slsqp_on_the_data(X, y, features, bound):
    return textbook.run_slsqp(X, y, lambda w: np.r_[bound - X @ w, bound + X @ w])


@register_fault("bound_by_rescaling", BOUNDED)
def solve_halves_until_feasible(X, y, features, bound):
    w = np.linalg.pinv(X) @ y
    while np.abs(features @ w).max() > bound:
        w /= 2
    return w


@register_fault("bound_one_sided", BOUNDED)
def solve_lower_limit_left_at_zero(X, y, features, bound):
    return textbook.solve_constrained(X, y, lambda w: [features @ w <= bound, features @ w >= 0])


@register_fault("bound_scale", BOUNDED)
def solve_bound_taken_as_the_width(X, y, features, bound):
    limits = scipy.optimize.LinearConstraint(features, -bound / 2, bound / 2)
    return standard.solve_bounded_qp(X, y, limits.A, limits.ub, limits.lb)


@register_fault("missed_constraints", BOUNDED)
def solve_five_cuts(X, y, features, bound):
    w, rows = standard.solve_least_squares(X, y), []
    for _ in range(5):
        rows.append(np.abs(features @ w).argmax())
        w = standard.solve_bounded_qp(X, y, features[np.unique(rows)], bound)
    return w


@register_fault("bound_by_clipping", BOUNDED)
def solve_clips_and_refits_each_step(X, y, features, bound):
    inverse = np.linalg.pinv(features)
    return standard.solve_lasso_fista(
        X, y, 0.0, lambda v, t: inverse @ (features @ v).clip(-bound, bound), iteration_count=500
    )


@register_fault("bound_one_sided", BOUNDED, oracle=True)
def solve_oracle_called_in_one_direction(X, y, features, bound):
    return adaptive.run_cutting_planes(X, y, features, bound)


@register_fault("bound_by_clipping", BOUNDED)
def solve_lsq_linear_bounds_the_coefficients(X, y, features, bound):
    return scipy.optimize.lsq_linear(X, y, (-bound, bound), method="bvls", tol=1e-14).x


@register_fault("inexact_projection", BOUNDED)
def solve_projected_gradient_one_pass_over_slabs(X, y, features, bound):
    def project(w):
        for row in features[np.abs(features @ w) > bound]:
            w = w - adaptive.shrink_entries(row @ w, bound) * row / (row @ row)
        return w

    return adaptive.run_fista(
        [X],
        [y],
        0,
        lambda V, t: project(V[:, 0])[:, None],
        adaptive.compute_step([X]),
        momentum=False,
        max_iter=500,
    )[:, 0]


@register_fault("bound_on_data_rows", BOUNDED)
def solve_cutting_planes_search_the_design(X, y, features, bound):
    return adaptive.run_cutting_planes(X, y, adaptive.create_separator(X), bound)
