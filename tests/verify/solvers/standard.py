"""Correct algorithms that run to a relative tolerance. None uses cvxfqi."""

import cvxpy as cp
import daqp
import numpy as np
import scipy.optimize
from sklearn.linear_model import Lasso

TIGHT = {"tol": 1e-12, "max_iter": 10**5}


def shrink_entries(v, t):
    return np.sign(v) * np.maximum(np.abs(v) - t, 0)


def shrink_rows(V, t):
    norms = np.linalg.norm(V, axis=1, keepdims=True)
    return V * np.maximum(norms - t, 0) / np.where(norms > 0, norms, 1)


def shrink_spectrum(V, t):
    U, s, Vt = np.linalg.svd(V, full_matrices=False)
    return (U * np.maximum(s - t, 0)) @ Vt


def run_fista(X, y, lam, prox, iteration_count=20_000, step=None):
    """Restarted FISTA on lists of tasks, until the relative change in W is negligible."""
    grams = np.array([A.T @ A for A in X])
    correlations = np.array([A.T @ b for A, b in zip(X, y, strict=True)]).T
    step = step or 0.5 / (np.linalg.eigvalsh(grams).max() or 1)
    W = Z = np.zeros(correlations.shape)
    k = 0
    for _ in range(iteration_count):
        new = prox(Z - 2 * step * (np.einsum("tij,jt->it", grams, Z) - correlations), lam * step)
        change = new - Z
        if np.vdot(change, change) <= 1e-22 * np.vdot(new, new) < np.inf:
            return new
        k = 0 if np.vdot(change, new - W) < 0 else k + 1
        W, Z = new, new + k / (k + 3) * (new - W)
    return W


def solve_lasso_fista(X, y, lam, prox=shrink_entries, **settings):
    return run_fista([X], [y], lam, prox, **settings)[:, 0]


def solve_group_fista(X, y, lam):
    return run_fista(X, y, lam, shrink_rows)


def solve_trace_fista(X, y, lam):
    return run_fista(X, y, lam, shrink_spectrum)


def run_coordinate_descent(
    X, y, lam, update=None, sweep_count=20_000, order=None, has_converged=None
):
    """update(correlation, norm2, lam) gives the new coordinate, by default the lasso's."""
    update = update or (
        lambda correlation, norm2, lam: (
            shrink_entries(correlation, lam / 2) / norm2 if norm2 else 0.0
        )
    )
    has_converged = has_converged or (
        lambda change, w: np.abs(change).max() <= 1e-11 * np.abs(w).max()
    )
    gram, correlations, w = X.T @ X, X.T @ y, np.zeros(X.shape[1])
    for _ in range(sweep_count):
        before = w.copy()
        for j in range(len(w)) if order is None else order(len(w)):
            w[j] = update(correlations[j] - gram[j] @ w + gram[j, j] * w[j], gram[j, j], lam)
        if has_converged(w - before, w) or not np.isfinite(w).all():
            break
    return w


def run_reverse_descent(X, y, lam):
    """On duplicate columns this ends at another optimum than the forward order or FISTA."""
    return run_coordinate_descent(X, y, lam, order=lambda d: reversed(range(d)))


def fit_sklearn_lasso(X, y, lam):
    model = Lasso(lam / (2 * len(y)), fit_intercept=False, tol=1e-12, max_iter=10**6)
    return model.fit(X, y).coef_


def add_centring(solver):
    """A single-task solver, extended to take `intercept` and `sample_weight`."""

    def solve_centred(X, y, *rest, intercept=False, sample_weight=None):
        weight = np.ones(len(y)) if sample_weight is None else sample_weight
        x_mean, y_mean = (np.average(a, 0, weight) * intercept for a in (X, y))
        centred = (X - x_mean) * (np.ptp(X[weight > 0], axis=0) > 0 if intercept else 1)
        w = solver(np.sqrt(weight)[:, None] * centred, np.sqrt(weight) * (y - y_mean), *rest)
        return (w, y_mean - x_mean @ w) if intercept else w

    return solve_centred


def solve_conic(X, y, lam, norm):
    """Interior point on data of unit size: it returns near-zeros, never exact ones."""
    x_scale = max(np.linalg.norm(A) for A in X) or 1
    y_scale = max(np.linalg.norm(b) for b in y) / 30 or 1
    W = cp.Variable((X[0].shape[1], len(X)))
    loss = sum(cp.sum_squares(y[t] / y_scale - X[t] / x_scale @ W[:, t]) for t in range(len(X)))
    problem = cp.Problem(cp.Minimize(loss + lam / x_scale / y_scale * norm(W)))
    problem.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-10)
    return W.value * y_scale / x_scale


def solve_lasso_conic(X, y, lam):
    return solve_conic([X], [y], lam, cp.norm1)[:, 0]


def solve_group_conic(X, y, lam):
    return solve_conic(X, y, lam, lambda W: cp.mixed_norm(W, 2, 1))


def run_split_lbfgs(X, y, lam):
    """w = u - v with u, v >= 0, by L-BFGS-B. It is restarted, since one run can stall early."""
    x_scale, y_scale, d = np.linalg.norm(X) or 1, np.linalg.norm(y) or 1, X.shape[1]
    A, b, weight = np.hstack([X, -X]) / x_scale, y / y_scale, lam / x_scale / y_scale

    def evaluate_objective(u):
        r = A @ u - b
        return r @ r + weight * u.sum(), 2 * A.T @ r + weight

    options = {"ftol": 1e-17, "gtol": 1e-13, "maxiter": 10**5, "maxfun": 10**6, "maxcor": 30}
    bounds = [(0, None)] * (2 * d)
    u, objective = np.zeros(2 * d), np.inf
    while True:
        result = scipy.optimize.minimize(
            evaluate_objective, u, jac=True, bounds=bounds, options=options
        )
        if not result.fun < objective * (1 - 1e-12):
            break
        u, objective = result.x, result.fun
    return (u[:d] - u[d:]) * y_scale / x_scale


def solve_bounded_qp(X, y, features, upper, lower=None):
    """Least squares with lower <= features @ w <= upper, by DAQP's proximal active set."""
    lower = -upper if lower is None else lower
    x_scale, y_scale = np.linalg.norm(X) or 1, np.linalg.norm(y) or 1
    norms = np.linalg.norm(features, axis=1)
    rows, norms = features[norms > 0], norms[norms > 0]
    A, limit = X / x_scale, x_scale / y_scale / norms
    settings = {"eps_prox": 1e-6, "primal_tol": 1e-12, "eta_prox": 1e-12, "iter_limit": 10**5}
    sense = np.zeros(len(rows), np.intc)
    problem = A.T @ A, -A.T @ y / y_scale, rows / norms[:, None], upper * limit, lower * limit
    return daqp.solve(*problem, sense, **settings)[0] * y_scale / x_scale


def solve_bounded_conic(X, y, features, bound):
    y_scale = np.linalg.norm(y) / 30 or 1
    scales = y_scale / (np.linalg.norm(X) or 1)
    w = cp.Variable(X.shape[1])
    loss = cp.sum_squares(y / y_scale - X * (scales / y_scale) @ w)
    problem = cp.Problem(cp.Minimize(loss), [cp.abs(features * (scales / bound) @ w) <= 1])
    problem.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-10, tol_feas=1e-10)
    return w.value * scales


def solve_least_squares(X, y):
    return np.linalg.lstsq(X, y)[0]
