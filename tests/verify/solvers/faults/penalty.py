"""Solvers that minimise another penalty."""

import cvxpy as cp
import numpy as np
import scipy.optimize
from sklearn.linear_model import ElasticNet, MultiTaskElasticNet, Ridge

from tests.verify.solvers import adaptive, standard, textbook
from tests.verify.solvers.registry import BOUNDED, register_fault


@register_fault("ridge_term", test="snippet")
def solve_elastic_net(X, y, lam):
    return (
        ElasticNet(lam / len(y), l1_ratio=0.5, fit_intercept=False, **standard.TIGHT)
        .fit(X, y)
        .coef_
    )


@register_fault("ridge_term", "group_lasso", test="snippet")
def solve_stabilised_gram(X, y, lam):
    d = X[0].shape[1]
    X = [np.vstack([A, 0.5 * np.eye(d)]) for A in X]
    return standard.solve_group_fista(X, [np.append(b, np.zeros(d)) for b in y], lam)


@register_fault("wrong_axis", "group_lasso", test="snippet")
def solve_norms_over_features(X, y, lam):
    return standard.run_fista(X, y, lam, lambda V, t: standard.shrink_rows(V.T, t).T)


@register_fault("wrong_norm", "group_lasso", test="snippet")
def solve_entrywise_threshold(X, y, lam):
    return standard.run_fista(X, y, lam, standard.shrink_entries)


@register_fault("wrong_norm", "trace_norm", test="snippet")
def solve_frobenius_norm(X, y, lam):
    return standard.run_fista(
        X, y, lam, lambda V, t: standard.shrink_rows(V.reshape(1, -1), t).reshape(V.shape)
    )


@register_fault("wrong_norm", "trace_norm", test="snippet")
def solve_rows_not_singular_values(X, y, lam):
    return standard.solve_group_fista(X, y, lam)


@register_fault("wrong_norm", BOUNDED, test="snippet")
def solve_clips_the_coefficients(X, y, features, bound):
    return standard.solve_lasso_fista(
        X, y, 0.0, lambda v, t: v.clip(-bound, bound), iteration_count=2000
    )


@register_fault("unpenalised_feature", test="only_cause")
def solve_first_feature_unpenalised(X, y, lam):
    return standard.solve_lasso_fista(
        X, y, lam, lambda v, t: np.vstack([v[:1], standard.shrink_entries(v[1:], t)])
    )


@register_fault("ridge_term")
def solve_admm_with_diagonal_shift(X, y, lam):
    return textbook.run_admm(X, y, lam, lambda rho: lam / rho, ridge=0.1)


@register_fault("ridge_term", "group_lasso", shared=True, scale="half_mean")
def solve_multi_task_elastic_net(X, y, lam):
    return MultiTaskElasticNet(lam, l1_ratio=0.9, fit_intercept=False, tol=1e-8).fit(X, y).coef_.T


@register_fault("wrong_norm", "trace_norm")
def solve_tasks_solved_separately(X, y, lam):
    return np.column_stack(
        [
            textbook.run_coordinate_descent(A, b, lam, sweep_count=100)
            for A, b in zip(X, y, strict=True)
        ]
    )


@register_fault("wrong_axis", "group_lasso")
def solve_cvxpy_axis_zero(X, y, lam):
    W = cp.Variable((X[0].shape[1], len(X)))
    loss = sum(cp.sum_squares(y[t] - X[t] @ W[:, t]) for t in range(len(X)))
    cp.Problem(cp.Minimize(loss + lam * cp.sum(cp.norm(W, 2, axis=0)))).solve()
    return W.value


@register_fault("wrong_norm", BOUNDED)
def solve_euclidean_ball(X, y, features, bound):
    return textbook.solve_constrained(X, y, lambda w: [cp.norm(w) <= bound])


@register_fault("wrong_norm")
def solve_ridge_for_lasso(X, y, lam):
    return Ridge(lam, fit_intercept=False).fit(X, y).coef_


@register_fault("wrong_norm", "trace_norm")
def solve_trace_of_the_gram(X, y, lam):
    return textbook.solve_penalised(X, y, lambda W: lam * cp.sum_squares(W))


@register_fault("wrong_norm", "group_lasso")
def solve_mixed_norm_reversed(X, y, lam):
    return textbook.solve_penalised(X, y, lambda W: lam * cp.mixed_norm(W, 1, 2))


@register_fault("wrong_norm", "group_lasso")
def solve_sparse_group_lasso(X, y, lam):
    return textbook.run_ista(
        X, y, lam, lambda V, t: standard.shrink_rows(standard.shrink_entries(V, t / 2), t / 2)
    )


@register_fault("ridge_term", "trace_norm")
def solve_weight_decay(X, y, lam):
    return textbook.run_ista(X, y, lam, lambda V, t: standard.shrink_spectrum(0.999 * V, t), 500)


@register_fault("wrong_norm", BOUNDED)
def solve_box_on_the_coefficients(X, y, features, bound):
    return scipy.optimize.lsq_linear(X, y, (-bound, bound)).x


@register_fault("ridge_term", scale="half_mean")
def solve_nearly_pure_elastic_net(X, y, lam):
    return ElasticNet(lam, l1_ratio=0.95, fit_intercept=False, **standard.TIGHT).fit(X, y).coef_


@register_fault("ridge_term", BOUNDED)
def solve_cholesky_with_diagonal_shift(X, y, features, bound):
    d = X.shape[1]
    return standard.solve_bounded_qp(
        np.vstack([X, np.eye(d)]), np.append(y, np.zeros(d)), features, bound
    )


@register_fault("wrong_norm", "group_lasso")
def solve_norm_of_the_whole_matrix(X, y, lam):
    return textbook.run_ista(
        X, y, lam, lambda V, t: V * max(0, 1 - t / (np.linalg.norm(V) + 1e-300))
    )


@register_fault("wrong_norm", "trace_norm")
def solve_sum_of_the_diagonal(X, y, lam):
    return textbook.solve_penalised(
        X, y, lambda W: lam * sum(cp.abs(W[i, i]) for i in range(min(W.shape)))
    )


@register_fault("wrong_norm", "group_lasso")
def solve_lars_on_each_task_alone(X, y, lam):
    return np.column_stack([adaptive.run_lars(A, b, lam) for A, b in zip(X, y, strict=True)])


@register_fault("wrong_norm", "group_lasso")
def solve_cvxpy_row_maximum_for_row_norm(X, y, lam):
    return adaptive.solve_penalised(X, y, lam, lambda W: cp.sum(cp.max(cp.abs(W), axis=1)))


@register_fault("wrong_norm", "trace_norm")
def solve_irls_squares_trace_norm(X, y, lam):
    def compute_unit_trace_metric(W, eps):
        S = adaptive.compute_spectral_metric(W, eps)
        return S / np.linalg.norm(S) / np.sqrt(2)

    return adaptive.run_irls(X, y, lam, compute_unit_trace_metric)


@register_fault("ridge_term", "trace_norm")
def solve_admm_keeps_diagonal_shift(X, y, lam):
    values, Q = np.linalg.eigh(adaptive.compute_moments(X, y)[0])
    return adaptive.run_admm(
        X, y, lam, adaptive.shrink_spectrum, spectrum=(values + 1e-2 * values.mean(), Q)
    )
