"""The native ridge solver, against the normal equations in exact or direct arithmetic."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp

import cvxfqi as fq
from cvxfqi.backends.native import normal_equations, ridge
from tests.hard_problems import HARD, hard_problem


def solve_directly(X, y, lam, weights):
    """Ridge with an intercept, as one least-squares problem."""
    d, roots = X.shape[1], np.sqrt(weights)
    A = np.block([[X * roots[:, None], roots[:, None]], [lam**0.5 * np.eye(d, d + 1)]])
    return np.linalg.lstsq(A, np.append(roots * y, np.zeros(d)))[0][:d]


@pytest.fixture(params=[0, 5, 500], ids=["factorization", "float32 factorization", "iteration"])
def method(request, monkeypatch):
    equations = normal_equations.NormalEquations
    monkeypatch.setattr(equations, "estimate_factorization_time", lambda self: request.param)


@pytest.mark.parametrize("shape", [(40, 12), (12, 40)])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("is_shared", [True, False])
def test_tasks_with_intercepts_and_weights_match_a_direct_solve(method, shape, layout, is_shared):
    rng, (n, d) = np.random.default_rng(0), shape
    sizes = [n] * 3 if is_shared else [n, n - 3, n + 2]
    X, y = [rng.normal(2, size=(m, d)) for m in sizes], [rng.normal(size=m) for m in sizes]
    weights = [rng.integers(0, 4, m) for m in sizes]
    given = [layout(design) for design in X], y, weights
    if is_shared:
        X, weights = X[:1] * 3, weights[:1] * 3
        given = layout(X[0]), np.column_stack(y), weights[0]
    problem = fq.Regression(*given[:2], fq.Ridge(), 0.7, intercept=True, sample_weight=given[2])
    solution = fq.solve(problem, "native", tol=1e-12)
    expected = [solve_directly(*task, 0.7, w) for *task, w in zip(X, y, weights, strict=True)]
    assert solution.proved
    np.testing.assert_allclose(solution.coef.T, expected, atol=1e-5)


@pytest.mark.parametrize("kind", [name for name in HARD if "lam" not in name])
def test_hard_designs_are_proved(method, kind):
    options = {key: HARD[kind][key] for key in HARD[kind].keys() - {"free", "structured"}}
    problem = hard_problem("group_lasso", 0, **options).replace(penalty=fq.Ridge())
    for lam in (1e-6, 1.0, 1e6):
        assert fq.solve(problem.replace(lam=lam), "native").proved


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
@pytest.mark.parametrize("unit", [1e-50, 1e-22, 1e19, 1e50])
def test_data_beyond_the_range_of_float32(method, shape, unit):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    problem = fq.Regression(unit * X, unit * y, fq.Ridge(), unit**2, intercept=True)
    expected = solve_directly(X, y, 1.0, np.ones(len(y)))
    np.testing.assert_allclose(fq.solve(problem, "native").coef, expected, atol=1e-3)


@pytest.mark.parametrize("row_count", [40, 150])
def test_unscaled_polynomial_features_are_proved(row_count):
    rng = np.random.default_rng(0)
    variables = rng.normal([50, 25, 200, 5, 90], [10, 4, 30, 1, 10], size=(row_count, 5))
    variables = np.column_stack([np.ones(row_count), rng.integers(1, 3, row_count), variables])
    powers = itertools.combinations_with_replacement(variables.T, 3)
    X = np.column_stack([a * b * c for a, b, c in powers])
    y = variables.sum(axis=1) + 20 * rng.normal(size=row_count)
    for lam in (1e-4, 1.0):
        solution = fq.solve(fq.Regression(X, y, fq.Ridge(), lam, intercept=True), "native")
        assert solution.proved
        assert solution.lower_bound <= solution.problem.objective(
            solve_directly(X, y, lam, 1 + 0 * y)
        )


@pytest.mark.parametrize("shape", [(40, 12), (12, 40)])
def test_sequences_reuse_their_factorizations(monkeypatch, shape):
    calls, factorize = [], normal_equations.dpotrf
    monkeypatch.setattr(
        normal_equations, "dpotrf", lambda *a, **k: calls.append(1) or factorize(*a, **k)
    )
    rng = np.random.default_rng(1)
    X, Y, ones = rng.normal(size=shape), rng.normal(size=(3, shape[0])), np.ones(shape[0])
    prepared = fq.prepare(fq.Regression(X, Y[0], fq.Ridge(), 2.0, intercept=True), "native")
    for y in Y:
        np.testing.assert_allclose(prepared.solve(y=y).coef, solve_directly(X, y, 2.0, ones))
    assert len(calls) == 1
    for lam in np.geomspace(100, 0.01, 10):
        expected = solve_directly(X, Y[0], lam, ones)
        np.testing.assert_allclose(prepared.solve(lam=lam).coef, expected)
    assert len(calls) == ridge.MAX_CHOLESKY_COUNT


def test_sparse_design_that_is_too_large_to_factorize_is_solved_iteratively(monkeypatch):
    monkeypatch.setattr(ridge, "MAX_DENSE_ENTRIES", 0)
    monkeypatch.delattr(normal_equations, "dpotrf")
    rng = np.random.default_rng(2)
    X, y = sp.random_array((200, 80), density=0.05, rng=rng), rng.normal(size=200)
    prepared = fq.prepare(fq.Regression(X, y, fq.Ridge(), 0.1, intercept=True), "native")
    expected = solve_directly(X.toarray(), y, 0.1, np.ones(200))
    for factor in (1.0, 1 + 1e-4, 1e-20, 0.0):  # warm starts that are nearly right, or useless
        actual = prepared.solve(y=factor * y).coef
        np.testing.assert_allclose(actual, factor * expected, atol=1e-3 * factor)
