"""Solvers that standardise X, skip part of the data, or return another layout."""

import cvxpy as cp
import numpy as np
from sklearn.linear_model import Lasso, MultiTaskLasso
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from tests.verify.solvers import adaptive, standard, textbook
from tests.verify.solvers.registry import register_fault


@register_fault("standardisation", test="snippet")
def solve_normalises_columns(X, y, lam):
    norms = np.linalg.norm(X, axis=0)
    norms[norms == 0] = 1
    return standard.solve_lasso_fista(X / norms, y, lam) / norms


@register_fault("standardisation", test="snippet")
def solve_standard_scaler(X, y, lam):
    std = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    return standard.solve_lasso_fista((X - X.mean(axis=0)) / std, y - y.mean(), lam)


@register_fault("off_by_one", test="snippet")
def solve_skips_last_feature(X, y, lam):
    return standard.run_coordinate_descent(X, y, lam, order=lambda d: range(d - 1), sweep_count=500)


@register_fault("transposed", "group_lasso", shared=True, test="snippet")
def solve_scikit_learn_layout(X, y, lam):
    return MultiTaskLasso(lam / (2 * len(y)), fit_intercept=False, **standard.TIGHT).fit(X, y).coef_


@register_fault("ragged_tasks", "group_lasso", test="snippet")
def solve_stacks_the_tasks(X, y, lam):
    return standard.solve_group_fista(np.array(X), np.array(y), lam)


@register_fault("shared_design", "group_lasso", test="only_cause")
def solve_expects_shared_design(X, y, lam):
    return standard.solve_group_fista([X] * y.shape[1], list(y.T), lam)


@register_fault("standardisation")
def solve_min_max_scaler(X, y, lam):
    scaler = MinMaxScaler().fit(X)
    return textbook.run_coordinate_descent(X * scaler.scale_, y, lam) * scaler.scale_


@register_fault("standardisation", "trace_norm")
def solve_each_task_normalised(X, y, lam):
    norms = np.column_stack([np.linalg.norm(A, axis=0) + 1e-12 for A in X])
    return (
        textbook.run_ista(
            [A / n for A, n in zip(X, norms.T, strict=True)], y, lam, standard.shrink_spectrum, 500
        )
        / norms
    )


@register_fault("transposed", "group_lasso")
def solve_a_row_per_task(X, y, lam):
    return list(textbook.run_ista(X, y, lam, standard.shrink_rows).T)


@register_fault("transposed", "trace_norm")
def solve_tasks_along_the_rows(X, y, lam):
    return textbook.solve_penalised(X, y, lambda W: lam * cp.normNuc(W)).T


@register_fault("standardisation", "group_lasso", shared=True)
def solve_columns_to_unit_rms(X, y, lam):
    size = np.sqrt((X**2).mean(axis=0)) + 1e-12
    model = MultiTaskLasso(lam / (2 * len(y)), fit_intercept=False, **standard.TIGHT)
    return model.fit(X / size, y).coef_.T / size[:, None]


@register_fault("first_design_only", "group_lasso", equal_sizes=True, scale="half_mean")
def solve_multitask_given_first_design(X, y, lam):
    return adaptive.fit_estimator(MultiTaskLasso, X[0], np.column_stack(y), lam).coef_.T


@register_fault("ragged_tasks", "group_lasso")
def solve_admm_truncates_to_shortest_task(X, y, lam):
    n = min(len(b) for b in y)
    return adaptive.run_admm([A[:n] for A in X], [b[:n] for b in y], lam, adaptive.shrink_rows)


@register_fault("standardisation", intercept=True, scale="half_mean")
def solve_sklearn_with_standard_scaler(X, y, lam, intercept=True):
    scaler = StandardScaler().fit(X)
    model = adaptive.fit_estimator(Lasso, scaler.transform(X), y, lam, intercept)
    w = model.coef_ / scaler.scale_
    return w, model.intercept_ - scaler.mean_ @ w


@register_fault("off_by_one")
def solve_cd_loop_starts_at_one(X, y, lam):
    return adaptive.run_coordinate_descent(X, y, lam, columns=range(1, X.shape[1]))


@register_fault("standardisation", "group_lasso")
def solve_fista_scales_each_task_to_unit_variance(X, y, lam):
    std = adaptive.replace_zeros(np.array([A.std(axis=0) for A in X]))
    return (
        adaptive.run_fista(
            [A / s for A, s in zip(X, std, strict=True)], y, lam, adaptive.shrink_rows
        )
        / std.T
    )


@register_fault("transposed", "trace_norm")
def solve_admm_result_reshaped_in_wrong_order(X, y, lam):
    stacked = adaptive.run_admm(X, y, lam, adaptive.shrink_spectrum).ravel(order="F")
    return stacked.reshape(-1, len(X))
