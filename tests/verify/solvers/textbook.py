"""Correct algorithms as a beginner writes them: fixed iteration counts and absolute tolerances."""

import cvxpy as cp
import numpy as np
import scipy.optimize

from tests.verify.solvers.standard import shrink_entries


def run_admm(X, y, lam, threshold, ridge=0.0, iteration_count=1500):
    rho = np.sum(X**2) / X.shape[1]
    inverse = np.linalg.inv(2 * X.T @ X + (rho + 2 * ridge) * np.eye(X.shape[1]))
    z = u = np.zeros(X.shape[1])
    for _ in range(iteration_count):
        w = inverse @ (2 * X.T @ y + rho * (z - u))
        z = shrink_entries(w + u, threshold(rho))
        u = u + w - z
    return z


def run_ista(X, y, lam, prox, iteration_count=2000, tolerance=1e-9):
    L = 2 * max(np.linalg.norm(A, 2) ** 2 for A in X)
    W = np.zeros((X[0].shape[1], len(X)))
    for _ in range(iteration_count):
        gradient = np.column_stack(
            [2 * A.T @ (A @ w - b) for A, b, w in zip(X, y, W.T, strict=True)]
        )
        W, old = prox(W - gradient / L, lam / L), W
        if np.linalg.norm(W - old) < tolerance:
            break
    return W


def run_coordinate_descent(X, y, lam, w=None, sweep_count=300, copy=np.copy):
    r, w = copy(y), np.zeros(X.shape[1]) if w is None else w.copy()
    norms = (X**2).sum(axis=0)
    for _ in range(sweep_count):
        for j in np.flatnonzero(norms):
            new = shrink_entries(w[j] + X[:, j] @ r / norms[j], lam / (2 * norms[j]))
            r -= (new - w[j]) * X[:, j]
            w[j] = new
    return w


def solve_constrained(X, y, limits):
    w = cp.Variable(X.shape[1])
    cp.Problem(cp.Minimize(cp.sum_squares(y - X @ w)), limits(w)).solve("CLARABEL")
    return w.value


def run_slsqp(X, y, slack, iteration_count=300):
    return scipy.optimize.minimize(
        lambda w: np.sum((y - X @ w) ** 2),
        np.zeros(X.shape[1]),
        jac=lambda w: 2 * X.T @ (X @ w - y),
        constraints={"type": "ineq", "fun": slack},
        options={"ftol": 1e-10, "maxiter": iteration_count},
    ).x


def run_fista(X, y, lam, prox=shrink_entries, L=None, iteration_count=1000):
    """FISTA as in the textbook, with no restarts and no stopping rule."""
    L = L or 2 * np.linalg.norm(X, 2) ** 2
    w = z = np.zeros(X.shape[1])
    t = 1.0
    for _ in range(iteration_count):
        new, t_new = prox(z - 2 * X.T @ (X @ z - y) / L, lam / L), (1 + (1 + 4 * t * t) ** 0.5) / 2
        w, z, t = new, new + (t - 1) / t_new * (new - w), t_new
    return w


def run_irls(X, y, lam, epsilon, factor=0.5):
    w = np.ones(X.shape[1])
    for _ in range(300):
        w = np.linalg.solve(X.T @ X + factor * lam * np.diag(1 / (np.abs(w) + epsilon)), X.T @ y)
    return w


def solve_penalised(X, y, penalty):
    W = cp.Variable((X[0].shape[1], len(X)))
    loss = sum(cp.sum_squares(y[t] - X[t] @ W[:, t]) for t in range(len(X)))
    cp.Problem(cp.Minimize(loss + penalty(W))).solve()
    return W.value
