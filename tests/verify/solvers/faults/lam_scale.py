"""Solvers that use a multiple of lam."""

import cvxpy as cp
import numpy as np
from sklearn.linear_model import Lasso, MultiTaskLasso

from tests.verify.solvers import adaptive, standard, textbook
from tests.verify.solvers.registry import register_fault


@register_fault("lambda_scale", test="snippet")
def solve_threshold_not_halved(X, y, lam):
    return standard.solve_lasso_fista(X, y, 2 * lam)


@register_fault("lambda_scale", test="snippet")
def solve_lam_passed_as_alpha(X, y, lam):
    return Lasso(lam, fit_intercept=False, **standard.TIGHT).fit(X, y).coef_


@register_fault("lambda_scale", test="snippet")
def solve_mean_squared_error(X, y, lam):
    return standard.solve_lasso_fista(X / np.sqrt(len(y)), y / np.sqrt(len(y)), lam)


@register_fault("lambda_scale", test="snippet")
def solve_threshold_without_step(X, y, lam):
    return standard.solve_lasso_fista(X, y, lam, lambda v, t: standard.shrink_entries(v, lam))


@register_fault("lambda_scale", "group_lasso", test="snippet")
def solve_groups_weighted_by_size(X, y, lam):
    return standard.solve_group_fista(X, y, lam * np.sqrt(len(X)))


@register_fault("lambda_scale", "trace_norm", test="snippet")
def solve_loss_averaged_over_tasks(X, y, lam):
    return standard.solve_trace_fista(X, y, lam * len(X))


@register_fault("lambda_scale", "trace_norm", test="snippet")
def solve_each_task_averaged(X, y, lam):
    return standard.solve_trace_fista(
        [A / np.sqrt(len(A)) for A in X], [b / np.sqrt(len(b)) for b in y], lam
    )


@register_fault("lambda_scale", scale="half_mean", test="only_cause")
def solve_converts_a_converted_lam(X, y, lam):
    return standard.fit_sklearn_lasso(X, y, lam / len(y))


@register_fault("lambda_scale")
def solve_admm_threshold_without_rho(X, y, lam):
    return textbook.run_admm(X, y, lam, lambda rho: lam)


@register_fault("lambda_scale")
def solve_admm_threshold_halved(X, y, lam):
    return textbook.run_admm(X, y, lam, lambda rho: lam / (2 * rho))


@register_fault("lambda_scale")
def solve_alpha_divided_by_features(X, y, lam):
    return Lasso(lam / (2 * X.shape[1]), fit_intercept=False, tol=1e-8).fit(X, y).coef_


@register_fault("lambda_scale", "group_lasso")
def solve_averaged_over_all_rows(X, y, lam):
    return textbook.run_ista(X, y, lam * sum(map(len, y)), standard.shrink_rows)


@register_fault("lambda_scale", "trace_norm", scale="half_sum")
def solve_unhalved_loss(X, y, lam):
    return textbook.run_ista(X, y, lam, standard.shrink_spectrum, 500)


@register_fault("lambda_scale")
def solve_reweighting_without_the_half(X, y, lam):
    return textbook.run_irls(X, y, lam, 1e-12, factor=1.0)


@register_fault("lambda_scale")
def solve_lam_as_a_fraction_of_its_maximum(X, y, lam):
    return textbook.run_fista(X, y, lam * 2 * np.abs(X.T @ y).max())


@register_fault("lambda_scale", "group_lasso", shared=True)
def solve_multi_task_alpha_unconverted(X, y, lam):
    return MultiTaskLasso(lam, fit_intercept=False).fit(X, y).coef_.T


@register_fault("lambda_scale", "trace_norm")
def solve_singular_values_shrunk_by_lam(X, y, lam):
    return textbook.run_ista(X, y, lam, lambda V, t: standard.shrink_spectrum(V, lam), 300)


@register_fault("lambda_scale")
def solve_standardises_y_only(X, y, lam):
    return textbook.run_fista(X, y / y.std(), lam) * y.std()


@register_fault("lambda_scale", "trace_norm")
def solve_loss_averaged_over_all_samples(X, y, lam):
    return textbook.solve_penalised(X, y, lambda W: lam * sum(map(len, y)) * cp.normNuc(W))


@register_fault("lambda_scale")
def solve_penalty_averaged_over_features(X, y, lam):
    return textbook.run_coordinate_descent(X, y, lam / X.shape[1])


@register_fault("lambda_scale", "group_lasso")
def solve_continuation_skips_last_stage(X, y, lam):
    return standard.solve_group_fista(X, y, np.geomspace(100 * lam, lam, 10, endpoint=False)[-1])


@register_fault("lambda_scale", scale="half_mean")
def solve_lars_omits_sample_count(X, y, lam):
    return adaptive.run_lars(X, y, 2 * lam)


@register_fault("lambda_scale", "group_lasso")
def solve_bcd_averages_loss_over_tasks(X, y, lam):
    sqrt_weights = np.sqrt(len(X))
    return adaptive.run_block_descent(
        [A / sqrt_weights for A in X], [b / sqrt_weights for b in y], lam
    )


@register_fault("lambda_scale", "group_lasso", shared=True, scale="half_sum")
def solve_multitask_alpha_not_divided_by_n(X, y, lam):
    return adaptive.fit_estimator(MultiTaskLasso, X, y, lam).coef_.T


@register_fault("lambda_scale", "trace_norm", scale="half_sum")
def solve_irls_ridge_halved_twice(X, y, lam):
    return adaptive.run_irls(X, y, lam, adaptive.compute_spectral_metric)


@register_fault("lambda_scale", "trace_norm")
def solve_admm_threshold_multiplied_by_rho(X, y, lam):
    rho = 4.0
    return adaptive.run_admm(
        X, y, lam, lambda V, t: adaptive.shrink_spectrum(V, lam * rho), rho=rho, max_iter=2000
    )
