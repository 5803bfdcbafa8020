import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg

import cvxfqi as fq
from cvxfqi.backends.mtfl import _Alternation


def make_tasks(sizes, d, seed=0):
    rng = np.random.default_rng(seed)
    X, w = [rng.normal(size=(n, d)) for n in sizes], rng.normal(size=d)
    return X, [X_t @ w * rng.normal() + rng.normal(size=len(X_t)) for X_t in X]


def test_one_step_minimises_eq_25_at_the_d_of_eq_27():
    (X, y), eps, lam = make_tasks([4, 4, 4], 5), 0.3, 2.0
    W = np.random.default_rng(1).normal(size=(5, 3))
    M = scipy.linalg.sqrtm(W @ W.T + eps * np.eye(5))
    root = np.linalg.cholesky(np.linalg.inv(M / np.trace(M))).T
    V = cp.Variable((5, 3))
    loss = sum(cp.sum_squares(y[t] - X[t] @ V[:, t]) for t in range(3))
    penalty = cp.norm(cp.hstack([root @ V, np.sqrt(eps) * root]), "fro")
    cp.Problem(cp.Minimize(loss + lam * penalty)).solve("SCS", eps=1e-10)
    step = _Alternation(np.array(X), np.array(y)[..., None], lam).take_step(W, np.sqrt(eps))
    np.testing.assert_allclose(step, V.value, atol=1e-7)


@pytest.mark.parametrize("ratio", [0, 0.01, 0.3, 1.5])
@pytest.mark.parametrize(("sizes", "d"), [([30, 3, 12], 6), ([8, 8, 8, 8], 20), ([15], 4)])
def test_objective_matches_cvxpy(sizes, d, ratio):
    problem = fq.trace_norm(*make_tasks(sizes, d), 1.0, intercept=True, weights=np.arange(d) % 3)
    problem = problem.replace(lam=ratio * problem.lam_max())
    expected = problem.to_cvxpy().solve("CLARABEL")
    assert fq.solve(problem, "mtfl").objective == pytest.approx(expected, rel=1e-6, abs=1e-7)


def test_the_plain_algorithm_shrinks_the_singular_values_of_a_shared_identity():
    Y = np.random.default_rng(0).normal(size=(6, 4))
    U, s, Vt = np.linalg.svd(Y, full_matrices=False)
    solution = fq.solve(fq.trace_norm(np.eye(6), Y, s[1] + s[2]), "mtfl", plain=True)
    assert solution.wrappers == () and np.linalg.matrix_rank(solution.coef) == 2
    np.testing.assert_allclose(solution.coef, U * (s - (s[1] + s[2]) / 2).clip(0) @ Vt, atol=1e-3)


def test_other_penalties_are_refused():
    with pytest.raises(fq.UnsupportedError, match="must be a single TraceNorm"):
        fq.solve(fq.group_lasso(*make_tasks([5, 5], 3), 1.0), "mtfl")
