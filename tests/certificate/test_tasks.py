"""A large task does not hide a small one."""

import numpy as np
import pytest

import cvxfqi as fq

COUPLED = [fq.GroupNorm(), fq.TraceNorm(), fq.SparseGroupNorm(), fq.RowMaxNorm()]


def make_data(n=40, d=15):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) + rng.normal(size=(n, 1))
    small = X[:, :3] @ [1, -1, 0.5] + 0.3 * rng.normal(size=n)
    return X, np.c_[1e6 * (X[:, 2:5] @ [1, 2, 3] + rng.normal(size=n)), small]


@pytest.mark.parametrize("backend", ["auto", "clarabel", "proximal"])
@pytest.mark.parametrize(
    "penalty", [fq.L1Norm(), fq.ElasticNet(), fq.FusedLasso(), fq.NonNegative()], ids=repr
)
def test_separable_tasks_each_meet_tol(penalty, backend):
    X, Y = make_data()
    joint = fq.solve(fq.Regression(X, Y, penalty, 4.0, True), backend)
    alone = fq.Regression(X, Y[:, 1], penalty, 4.0, True)
    assert joint.proved
    assert alone.objective(joint.coef[:, 1]) == pytest.approx(fq.solve(alone).objective, rel=2e-8)


def test_bounds_that_differ_by_task_are_separable():
    X, Y = make_data()
    upper = np.array([[1e6, 0.3]] * 15)
    joint = fq.solve(fq.Regression(X, Y, fq.Box(-upper, upper) + fq.L1Norm(), 4.0), "clarabel")
    alone = fq.solve(fq.Regression(X, Y[:, 1], fq.Box(-0.3, 0.3) + fq.L1Norm(), 4.0))
    np.testing.assert_allclose(joint.coef[:, 1], alone.coef, atol=1e-4)


@pytest.mark.parametrize("lam", [4.0, 4e6])
@pytest.mark.parametrize("penalty", [fq.L1Norm(), *COUPLED], ids=repr)
def test_a_wrong_small_task_fails_with_a_better_point(penalty, lam):
    X, Y = make_data()
    problem = fq.Regression(X, Y, penalty, lam)
    solution = fq.solve(problem)
    assert fq.judge(problem, solution.coef).passed
    wrong = solution.coef.copy()
    wrong[2, 1] += 0.5 if lam < 10 else 1e-3
    verdict = fq.judge(problem, wrong)
    assert verdict.reason == "suboptimal"
    assert "task 1" in verdict.message
    assert abs(verdict.better - solution.coef)[:, 1].max() < 1e-3
    assert not fq.certify(problem, wrong, dual=solution.dual).within(1e-6)


@pytest.mark.parametrize("backend", ["native", "clarabel", "scs", "proximal"])
def test_a_small_task_meets_the_group_lasso_optimality_conditions(backend):
    X, Y = make_data()
    lam = 1e7
    W = fq.solve(fq.group_lasso(X, Y, lam), backend).coef
    active = W.any(axis=1)
    # Beside the large task the penalty is a ridge with weights lam / (2 ||W_j||).
    A, weights = X[:, active], lam / (2 * np.linalg.norm(W[active], axis=1))
    expected = np.linalg.solve(A.T @ A + np.diag(weights), A.T @ Y[:, 1])
    np.testing.assert_allclose(W[active, 1], expected, atol=2e-4)
