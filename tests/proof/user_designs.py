"""Dependent designs as users make them, and what `solve` has to say about them."""

import numpy as np
import scipy.sparse as sp

import cvxfqi as fq

KINDS = ("one-hot", "standardised one-hot", "repeated rows", "totals", "proportions")


def draw_user_problem(seed):
    """Return the kind, a least-squares problem, and whether every dependence is exact."""
    rng = np.random.default_rng(seed)
    kind, intercept, n = KINDS[seed % len(KINDS)], bool(rng.integers(2)), int(rng.integers(20, 400))
    counts = rng.integers(2, 30, rng.integers(1, 5))
    one_hot = np.hstack([np.eye(count)[rng.integers(count, size=n)] for count in counts])
    numeric = rng.normal(size=(n, rng.integers(3))) * 10 + 50
    parts = rng.gamma(2, 10, (n, rng.integers(2, 8)))
    match kind:
        case "one-hot":
            X, is_exact = np.c_[one_hot, numeric], True
        case "standardised one-hot":  # each column is exactly affine in its indicator
            X, is_exact = np.c_[one_hot, numeric], intercept
            X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
        case "repeated rows":
            distinct = rng.normal(size=(rng.integers(3, 20), rng.integers(5, 40)))
            X, is_exact = distinct[rng.integers(len(distinct), size=n)], True
        case "totals":
            is_exact = bool(rng.integers(2))
            parts = parts.round(0 if is_exact else 2)
            X = np.c_[parts, parts.sum(axis=1), numeric]
        case "proportions":
            X, is_exact = np.c_[parts / parts.sum(axis=1, keepdims=True), numeric], not intercept
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=n) + rng.choice([0, 100])
    weights = rng.choice([0, 0.5, 1, 3], n) if rng.integers(2) else None
    X = sp.csr_array(X) if kind == "one-hot" and rng.integers(2) else X
    return kind, fq.lasso(X, y, 0.0, intercept, sample_weight=weights), is_exact


def solve_user_problem(seed):
    """Check the answer against LAPACK's truncated one; return the kind and if it is proved."""
    kind, problem, is_exact = draw_user_problem(seed)
    solution = fq.solve(problem)
    X, y, weights = problem.tasks.X[0], problem.tasks.y[0], problem.tasks.sample_weight
    roots = np.ones(len(y)) if weights is None else np.sqrt(weights[0])
    X = np.c_[X.toarray() if sp.issparse(X) else X, np.full(len(y), problem.intercept)]
    A, b = X * roots[:, None], y * roots
    expected = np.sum((b - A @ np.linalg.lstsq(A, b, rcond=1e-11)[0]) ** 2)
    assert abs(solution.objective - expected) <= 1e-8 * expected + 1e-20 * (b @ b)
    assert solution.proved or (not is_exact and "dependent to rounding" in solution.reason)
    return kind, solution.proved
