"""Solvers that diverge or stop too early."""

import numpy as np
from sklearn.linear_model import Lasso

from tests.verify.solvers import adaptive, standard, textbook
from tests.verify.solvers.registry import BOUNDED, register_fault


@register_fault("stopped_early", test="snippet")
def solve_five_sweeps(X, y, lam):
    return standard.run_coordinate_descent(X, y, lam, sweep_count=5)


@register_fault("stopped_early", "trace_norm", test="snippet")
def solve_twenty_steps(X, y, lam):
    return standard.run_fista(X, y, lam, standard.shrink_spectrum, iteration_count=20)


@register_fault("absolute_tolerance", test="snippet")
def solve_absolute_stopping_rule(X, y, lam):
    return standard.run_coordinate_descent(
        X, y, lam, has_converged=lambda change, w: np.abs(change).max() < 1e-6
    )


@register_fault("absolute_tolerance", "group_lasso", test="snippet")
def solve_zeroes_small_values(X, y, lam):
    W = standard.solve_group_fista(X, y, lam)
    return W * (np.abs(W) > 1e-4)


@register_fault("divergence", test="snippet")
def solve_fixed_step(X, y, lam):
    return standard.solve_lasso_fista(X, y, lam, step=0.01, iteration_count=1000)


@register_fault("divergence", "group_lasso", test="snippet")
def solve_step_from_unsquared_norm(X, y, lam):
    return standard.run_fista(
        X, y, lam, standard.shrink_rows, 300, step=0.5 / max(np.linalg.norm(A, 2) for A in X)
    )


@register_fault("sign_dependence", test="only_cause")
def solve_stopping_test_without_abs(X, y, lam):
    return standard.run_coordinate_descent(
        X, y, lam, has_converged=lambda step, w: step.max() <= 1e-11 * abs(w).max()
    )


@register_fault("sign_dependence", test="only_cause")
def solve_lam_max_without_abs(X, y, lam):
    return standard.solve_lasso_fista(X, y, lam) * (lam < 2 * (X.T @ y).max())


@register_fault("divergence", "group_lasso", test="only_cause")
def solve_step_from_the_first_task(X, y, lam):
    return standard.run_fista(
        X, y, lam, standard.shrink_rows, 1000, step=0.5 / np.linalg.norm(X[0], 2) ** 2
    )


@register_fault("stopped_early", "group_lasso")
def solve_ten_steps(X, y, lam):
    return textbook.run_ista(X, y, lam, standard.shrink_rows, 10)


@register_fault("stopped_early", BOUNDED)
def solve_three_sqp_steps(X, y, features, bound):
    return textbook.run_slsqp(X, y, lambda w: np.r_[bound - features @ w, bound + features @ w], 3)


@register_fault("absolute_tolerance", "trace_norm")
def solve_loose_absolute_tolerance(X, y, lam):
    return textbook.run_ista(X, y, lam, standard.shrink_spectrum, 10**4, 1e-4)


@register_fault("divergence", "trace_norm")
def solve_unit_step(X, y, lam):
    W = np.zeros((X[0].shape[1], len(X)))
    for _ in range(200):
        gradient = np.column_stack(
            [2 * A.T @ (A @ w - b) for A, b, w in zip(X, y, W.T, strict=True)]
        )
        W = standard.shrink_spectrum(W - gradient, lam)
    return W


@register_fault("divergence")
def solve_step_from_largest_column(X, y, lam):
    step, w = 0.5 / (X**2).sum(axis=0).max(), np.zeros(X.shape[1])
    for _ in range(1000):
        w = standard.shrink_entries(w - 2 * step * X.T @ (X @ w - y), lam * step)
    return w


@register_fault("stopped_early")
def solve_fifteen_accelerated_steps(X, y, lam):
    return textbook.run_fista(X, y, lam, iteration_count=15)


@register_fault("stopped_early", scale="half_mean")
def solve_three_epochs(X, y, lam):
    return Lasso(lam, fit_intercept=False, max_iter=3).fit(X, y).coef_


@register_fault("absolute_tolerance")
def solve_stops_on_absolute_gradient(X, y, lam):
    if 2 * np.abs(X.T @ y).max() - lam < 1e-2:
        return np.zeros(X.shape[1])
    return textbook.run_coordinate_descent(X, y, lam, sweep_count=1000)


@register_fault("divergence")
def solve_lipschitz_from_the_mean_loss(X, y, lam):
    return textbook.run_fista(
        X, y, lam, L=2 * np.linalg.norm(X, 2) ** 2 / len(y), iteration_count=200
    )


@register_fault("stopped_early")
def solve_stops_on_objective_decrease(X, y, lam):
    def has_stalled(change, w):
        old, new = (np.sum((y - X @ v) ** 2) + lam * np.abs(v).sum() for v in (w - change, w))
        return old - new <= 1e-3 * new

    return standard.run_coordinate_descent(X, y, lam, has_converged=has_stalled)


@register_fault("absolute_tolerance", "trace_norm")
def solve_singular_values_below_a_constant_dropped(X, y, lam):
    U, s, Vt = np.linalg.svd(standard.solve_trace_fista(X, y, lam), full_matrices=False)
    return U * (s * (s > 1e-3)) @ Vt


@register_fault("divergence")
def solve_lipschitz_from_the_largest_column(X, y, lam):
    return textbook.run_fista(X, y, lam, L=2 * (X**2).sum(axis=0).max(), iteration_count=500)


@register_fault("divergence", "trace_norm")
def solve_lipschitz_without_the_two(X, y, lam):
    step = 1 / max(np.linalg.norm(A, 2) for A in X) ** 2
    return standard.run_fista(X, y, lam, standard.shrink_spectrum, 300, step)


@register_fault("stopped_early")
def solve_ista_two_hundred_steps(X, y, lam, max_iter=200):
    return adaptive.run_fista(
        [X],
        [y],
        lam,
        adaptive.shrink_entries,
        adaptive.compute_step([X]),
        momentum=False,
        max_iter=max_iter,
    )[:, 0]


@register_fault("divergence", "group_lasso")
def solve_fista_step_from_last_task(X, y, lam):
    return adaptive.run_fista(
        X, y, lam, adaptive.shrink_rows, adaptive.compute_step(X[-1:]), max_iter=4000
    )


@register_fault("absolute_tolerance", "group_lasso")
def solve_irls_fixed_smoothing(X, y, lam):
    return adaptive.run_irls(X, y, lam, eps=1e-7)


@register_fault("absolute_tolerance", "trace_norm")
def solve_fista_stops_on_allclose(X, y, lam):
    def has_converged(W, new):
        return np.allclose(W, new, rtol=0, atol=1e-7)

    return adaptive.run_fista(
        X, y, lam, adaptive.shrink_spectrum, adaptive.compute_step(X), has_converged=has_converged
    )


@register_fault("divergence", "trace_norm")
def solve_ista_fixed_learning_rate(X, y, lam):
    return adaptive.run_fista(
        X, y, lam, adaptive.shrink_spectrum, 0.01, momentum=False, max_iter=2000
    )


@register_fault("stopped_early", "group_lasso")
def solve_irls_fifty_reweightings(X, y, lam):
    return adaptive.run_irls(X, y, lam, decay=0.7, max_iter=50)


@register_fault("stopped_early", "trace_norm")
def solve_frank_wolfe_five_hundred_atoms(X, y, lam, max_iter=500):
    G, C = adaptive.compute_moments(X, y)
    W = np.zeros_like(C)
    if lam == 0:
        return np.column_stack([np.linalg.lstsq(A, b)[0] for A, b in zip(X, y, strict=True)])
    radius, trace_norm = sum(b @ b for b in y) / lam, 0.0
    for _ in range(max_iter):
        gradient = 2 * (adaptive.multiply_per_task(G, W) - C)
        U, s, Vt = np.linalg.svd(gradient, full_matrices=False)
        atom_norm = radius if s[0] > lam else 0.0
        D = -atom_norm * np.outer(U[:, 0], Vt[0]) - W
        gap = -np.vdot(gradient, D) - lam * (atom_norm - trace_norm)
        step = np.clip(
            gap / adaptive.replace_zeros(2 * np.vdot(D, adaptive.multiply_per_task(G, D))), 0, 1
        )
        W, trace_norm = W + step * D, trace_norm + step * (atom_norm - trace_norm)
    return W


@register_fault("absolute_tolerance", BOUNDED)
def solve_cutting_planes_absolute_slack(X, y, features, bound):
    return adaptive.run_cutting_planes(X, y, adaptive.create_separator(features), bound, slack=1e-5)


@register_fault("stopped_early", BOUNDED)
def solve_bounded_admm_hundred_iterations(X, y, features, bound, max_iter=100):
    return adaptive.run_bounded_admm(X, y, features, bound, max_iter=max_iter)
