"""Correct algorithms with adaptive parameters, written from the manual alone.

Their keyword arguments let a faulty solver replace one step.
"""

import contextlib

import cvxpy as cp
import numpy as np
import scipy.linalg
import scipy.optimize


def replace_zeros(a):
    """Replace zeros by ones, to divide safely."""
    return np.where(a > 0, a, 1.0)


def shrink_entries(V, t):
    return np.sign(V) * np.maximum(np.abs(V) - t, 0)


def shrink_rows(V, t):
    norms = np.linalg.norm(V, axis=1, keepdims=True)
    return V * np.maximum(1 - t / replace_zeros(norms), 0)


def shrink_spectrum(V, t, rule=shrink_entries):
    U, s, Vt = np.linalg.svd(V, full_matrices=False)
    return (U * rule(s, t)) @ Vt


def compute_moments(X, y):
    """The Gram matrices (T, d, d) and the correlations (d, T) of a list of tasks."""
    C = np.column_stack([A.T @ b for A, b in zip(X, y, strict=True)])
    return np.array([A.T @ A for A in X]), C


def multiply_per_task(M, W):
    """Multiply column t of W by M[t]."""
    return (M @ W.T[:, :, None])[:, :, 0].T


def centre_arrays(arrays):
    return [a - a.mean(axis=0) for a in arrays]


def compute_intercepts(X, y, W):
    return np.array([np.mean(b - A @ w) for A, b, w in zip(X, y, W.T, strict=True)])


def compute_step(X):
    return 0.5 / replace_zeros(max(np.linalg.norm(A, 2) for A in X) ** 2)


def update_coordinate(z, square, lam):
    """Minimise square * w^2 - 2 z w + lam |w|."""
    excess = abs(z) - lam / 2
    return (excess if z > 0 else -excess) / square if excess > 0 else 0.0


def run_coordinate_descent(
    X, y, lam, update=update_coordinate, columns=None, state=None, has_converged=None, max_iter=3000
):
    """Cyclic descent for the lasso. `state` is a pair (w, residual), updated in place."""
    d = X.shape[1]
    w, r = state or (np.zeros(d), y.copy())
    Xt, squares, size = X.T.copy(), (X**2).sum(axis=0), np.linalg.norm(y)
    lams = np.broadcast_to(lam, d)
    w[squares == 0] = 0
    if columns is None:
        columns = range(d)
    columns = [j for j in columns if squares[j] > 0]
    for _ in range(max_iter):
        before = w.copy()
        for j in columns:
            new = update(Xt[j] @ r + squares[j] * w[j], squares[j], lams[j])
            if new != w[j]:
                r -= (new - w[j]) * Xt[j]
                w[j] = new
        changes = np.abs(w - before)
        if (
            has_converged(changes)
            if has_converged
            else np.max(changes * np.sqrt(squares)) <= 1e-10 * size
        ):
            break
    return w


def run_block_descent(X, y, lam, curvature=None, max_iter=5000):
    """Group lasso: one majorised step on each row of W in turn."""
    G, C = compute_moments(X, y)
    if curvature is None:
        curvature = np.einsum("tjj->tj", G).max(axis=0)
    W, R, size = np.zeros_like(C), C.copy(), np.linalg.norm(np.concatenate(y))
    for _ in range(max_iter):
        before = W.copy()
        for j in np.flatnonzero(curvature):
            z = R[j] + curvature[j] * W[j]
            norm = np.sqrt(z @ z)
            new = z * ((1 - lam / 2 / norm) / curvature[j] if norm > lam / 2 else 0.0)
            R -= G[:, j].T * (new - W[j])
            W[j] = new
        if np.max(np.abs(W - before).T * np.sqrt(curvature)) <= 1e-9 * size:
            break
    return W


def run_fista(X, y, lam, prox, step=None, momentum=True, has_converged=None, max_iter=10000):
    """Proximal gradient with restarts. By default each row has its own step size."""
    G, C = compute_moments(X, y)
    if step is None:
        norms = replace_zeros(np.sqrt(np.einsum("tjj->tj", G).max(axis=0)))
        step = compute_step([A / norms for A in X]) / norms[:, None] ** 2
    W = Z = np.zeros_like(C)
    t, size = 1.0, np.sum(step * C**2)
    for _ in range(max_iter):
        V = Z - 2 * step * (multiply_per_task(G, Z) - C)
        if not np.isfinite(V).all():  # an SVD of infinity can hang
            return V
        new = prox(V, lam * step)
        if (
            has_converged(W, new)
            if has_converged
            else np.sum((new - Z) ** 2 / step) <= 1e-22 * size
        ):
            return new
        if not momentum or np.vdot((Z - new) / step, new - W) > 0:
            t = 1.0
        t, previous = (1 + np.sqrt(1 + 4 * t * t)) / 2, t
        W, Z = new, new + (previous - 1) / t * (new - W)
    return W


def estimate_rho(X):
    return float(2 * replace_zeros(np.mean([(A**2).sum(axis=0).mean() for A in X])))


def run_admm(X, y, lam, prox, rho=None, spectrum=None, max_iter=5000):
    """ADMM on W = Z. Unless rho is given, it adapts to balance the two residuals."""
    G, C = compute_moments(X, y)
    values, Q = spectrum or np.linalg.eigh(G)
    values, Qt = np.maximum(values.T, 0), Q.transpose(0, 2, 1)
    adapt, rho = rho is None, rho or estimate_rho(X)
    Z, U, floor = np.zeros_like(C), np.zeros_like(C), 1e-8 * rho
    for k in range(1, max_iter + 1):
        W = multiply_per_task(Q, multiply_per_task(Qt, 2 * C + rho * (Z - U)) / (2 * values + rho))
        Z, before = prox(W + U, lam / rho), Z
        U += W - Z
        size = max(np.linalg.norm(W), np.linalg.norm(Z), 1e-3 * np.linalg.norm(U))
        primal = np.linalg.norm(W - Z) / replace_zeros(size)
        correlation = max(rho * np.linalg.norm(U), 1e-6 * np.linalg.norm(C))
        dual = rho * np.linalg.norm(Z - before) / replace_zeros(correlation)
        if max(primal, dual) <= 1e-9:
            break
        if adapt and k % 20 == 0 and k <= 2000:
            factor = 2 if primal > 5 * dual else 0.5 if dual > 5 * primal and rho > floor else 1
            rho, U = rho * factor, U / factor
    return Z


def compute_row_metric(W, eps):
    return np.diag((np.sum(W**2, axis=1) + eps**2) ** 0.25)


def run_irls(X, y, lam, compute_metric=compute_row_metric, eps=None, decay=0.98, max_iter=1200):
    """Reweighted ridge regression: W = S V with a ridge on V, where S = compute_metric(W, eps)."""
    W = np.column_stack([np.linalg.lstsq(A, b)[0] for A, b in zip(X, y, strict=True)])
    if lam == 0 or not W.any():
        return W
    G, C = compute_moments(X, y)
    for k in range(max_iter):
        S = compute_metric(W, eps or np.abs(W).max() * max(decay**k, 1e-10))
        V = np.linalg.solve(S @ G @ S + lam / 2 * np.eye(len(W)), (S @ C).T[:, :, None])
        W, before = S @ V[:, :, 0].T, W
        if decay**k < 1e-9 and np.abs(W - before).max() <= 1e-9 * np.abs(W).max():
            break
    return W


def run_lars(X, y, lam, drop=True, max_steps=2000):
    """Follow the lasso path down to lam, one event at a time."""
    d = X.shape[1]
    w, signs = np.zeros(d), np.zeros(d)
    threshold = np.abs(X.T @ y).max()
    for _ in range(max_steps):
        if threshold <= lam / 2:
            break
        active, direction = signs != 0, np.zeros(d)
        inverse = np.linalg.pinv(X[:, active])
        direction[active] = inverse @ (inverse.T @ signs[active])
        c, slope = X.T @ (y - X @ w), X.T @ (X @ direction)
        events = np.full((3, d), np.inf)
        for row, sign in enumerate((1, -1)):
            is_entering = ~active & (1 - sign * slope > 1e-8)
            events[row, is_entering] = np.maximum(threshold - sign * c, 0)[is_entering] / (
                1 - sign * slope[is_entering]
            )
        if drop:
            is_leaving = signs * direction < 0
            events[2, is_leaving] = np.abs(w[is_leaving] / direction[is_leaving])
        row, j = np.unravel_index(events.argmin(), events.shape)
        if events[row, j] >= threshold - lam / 2 - 1e-12 * threshold:
            return w + (threshold - lam / 2) * direction
        w, threshold = w + events[row, j] * direction, threshold - events[row, j]
        signs[j] = (1, -1, 0)[row]
        w[signs == 0] = 0
    return w


def fit_estimator(model, X, y, alpha, fit_intercept=False, **options):
    return model(alpha, fit_intercept=fit_intercept, tol=1e-10, max_iter=20000, **options).fit(X, y)


def run_clarabel(problem):
    """Solve at the tightest tolerance that Clarabel reaches."""
    for tol in (1e-11, 1e-10, 1e-9):
        with contextlib.suppress(cp.SolverError):
            return problem.solve(solver="CLARABEL", tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol)
    return problem.solve(solver="CLARABEL", tol_gap_abs=1e-8, tol_gap_rel=1e-8, tol_feas=1e-8)


def solve_penalised(X, y, lam, penalty):
    """Solve in units where X and y have size one. `penalty` must be a norm of W."""
    x_scale = float(replace_zeros(max(np.linalg.norm(A, axis=0).max() for A in X)))
    y_scale = float(replace_zeros(np.linalg.norm(np.concatenate(y)))) / 10
    W = cp.Variable((X[0].shape[1], len(X)))
    loss = sum(cp.sum_squares(X[t] / x_scale @ W[:, t] - y[t] / y_scale) for t in range(len(X)))
    problem = cp.Problem(cp.Minimize(loss + lam / x_scale / y_scale * penalty(W)))
    run_clarabel(problem)
    return W.value * y_scale / x_scale


def solve_constrained(X, y, constraints):
    """Least squares in natural units, subject to `constraints(w)`."""
    size = float(replace_zeros(np.linalg.norm(y))) / 10
    v = cp.Variable(X.shape[1])
    w = cp.multiply(size / replace_zeros(np.linalg.norm(X, axis=0)), v)
    problem = cp.Problem(cp.Minimize(cp.sum_squares((X @ w - y) / size)), constraints(w))
    run_clarabel(problem)
    return w.value


def stack_inequalities(features, bound, offset=0.0):
    """Write |features @ w + offset| <= bound as A @ w <= b."""
    b = np.full(len(features), float(bound))
    return np.vstack([features, -features]), np.concatenate([b - offset, b + offset])


def solve_least_distance(A, b):
    """The shortest z with A @ z <= b, by Lawson and Hanson's reduction to NNLS."""
    if np.all(b >= 0):
        return np.zeros(A.shape[1])
    norms = replace_zeros(np.linalg.norm(A, axis=1))
    A, b = A / norms[:, None], b / norms
    E, target = -np.vstack([A.T, b / -b.min()]), np.append(np.zeros(A.shape[1]), 1.0)
    active = scipy.optimize.nnls(E, target, maxiter=50 * len(b) + 100)[0] > 0
    return np.linalg.lstsq(A[active], b[active])[0]


def run_active_set(X, y, A, b):
    """Least squares subject to A @ w <= b. Proximal steps handle a singular X."""
    d, norms = X.shape[1], replace_zeros(np.linalg.norm(X, axis=0))
    X, A, v = X / norms, A / norms, np.zeros(d)
    Q, R = np.linalg.qr(np.vstack([X, 1e-5 * np.eye(d)]))
    inverse = scipy.linalg.solve_triangular(R, np.eye(d))
    for _ in range(30):
        unconstrained = v + inverse @ (Q[: len(y)].T @ (y - X @ v))
        v, before = (
            unconstrained + inverse @ solve_least_distance(A @ inverse, b - A @ unconstrained),
            v,
        )
        if np.linalg.norm(X @ (v - before)) <= 1e-11 * np.linalg.norm(y):
            break
    return (v + solve_least_distance(A, b - A @ v)) / norms


def run_cutting_planes(X, y, find_violated_row, bound, cuts=None, slack=None, max_iter=500):
    """Add the row `find_violated_row(w)` and solve again, until that row is within the bound."""
    cuts = [] if cuts is None else cuts
    for _ in range(max_iter):
        w = run_active_set(X, y, *stack_inequalities(np.reshape(cuts, (-1, X.shape[1])), bound))
        row = find_violated_row(w)
        if abs(row @ w) <= bound + (slack or 1e-9 * bound):
            break
        cuts.append(np.array(row))
    return w


def compute_spectral_metric(W, eps):
    U, s, _ = np.linalg.svd(W)
    return (U * (np.pad(s, (0, len(W) - len(s))) ** 2 + eps**2) ** 0.25) @ U.T


def create_separator(features):
    return lambda w: features[np.abs(features @ w).argmax()]


def run_bounded_admm(X, y, features, bound, max_iter=8000):
    """ADMM on z = features @ w, with rho adapted to balance the two residuals."""
    rho = float(replace_zeros(np.sum(X**2)) / replace_zeros(np.sum(features**2)))
    z = u = np.zeros(len(features))
    for k in range(max_iter):
        if k % 100 == 0 and k <= 2000:
            inverse = np.linalg.pinv(np.vstack([X, np.sqrt(rho) * features]))
        w = inverse @ np.concatenate([y, np.sqrt(rho) * (z - u)])
        values = features @ w
        z, before = np.clip(values + u, -bound, bound), z
        u = u + values - z
        primal, dual = np.linalg.norm(values - z), np.linalg.norm(z - before)
        if max(primal, dual) <= 1e-10 * np.linalg.norm(z):
            break
        if k % 100 == 99 and k < 2000 and u.any():
            ratio = primal * np.linalg.norm(u) / replace_zeros(dual * np.linalg.norm(z))
            factor = np.clip(np.sqrt(ratio), 0.2, 5)
            rho, u = rho * factor, u / factor
    return w
