"""Certificates against rational arithmetic, on data at the edge of what float64 resolves."""

import contextlib
from fractions import Fraction

import numpy as np
import pytest

import cvxfqi as fq

exact = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])


def exact_solve(A, b):
    """Gauss-Jordan elimination on a regular matrix of fractions."""
    M = np.column_stack([A, b])
    for i in range(len(M)):
        pivot = next(row for row in range(i, len(M)) if M[row, i] != 0)
        M[[i, pivot]] = M[[pivot, i]]
        M[i] = M[i] / M[i, i]
        for row in set(range(len(M))) - {i}:
            M[row] = M[row] - M[row, i] * M[i]
    return M[:, -1]


def optimum_under_one_row(X, y, f, bound):
    X, y, f = exact(X), exact(y), exact(f)
    w, along = exact_solve(X.T @ X, X.T @ y), exact_solve(X.T @ X, f)
    excess = max(abs(f @ w) - Fraction(bound), 0)
    return float(((y - X @ w) ** 2).sum() + excess**2 / (f @ along))


@pytest.mark.parametrize("seed", range(40))
def test_nearly_parallel_columns_in_mixed_units_under_a_bound_that_does_not_span(seed):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(6, 3)) * 3 + 1e7) * [1e4, 1e-3, 1e-3]
    y, f = rng.normal(size=6), rng.normal(size=3)
    problem, optimum = fq.bounded_least_squares(X, y, [f], 1.0), optimum_under_one_row(X, y, f, 1)
    bounds = [fq.certify(problem, size * rng.normal(size=3)).lower_bound for size in (0, 1e-9, 1)]
    with contextlib.suppress(fq.NotCertifiedError):
        solution = fq.solve(problem, "native", tol=1e-6)
        assert solution.objective == pytest.approx(optimum, rel=2e-6)
        bounds.append(solution.lower_bound)
    assert max(bounds) <= optimum * (1 + 1e-6)


@pytest.mark.parametrize("coef", [[5, 1e15, -1e15], [1.02, 1e12, -1e12], [5, 1e18, -1e18]])
def test_huge_coefficients_do_not_hide_a_violation(coef):
    problem = fq.bounded_least_squares([[1, 0, 0]], [5], [[1, 1, 1], [1, -1, -1]], 1)
    assert not fq.certify(problem, coef).feasible(1e-3)
    assert fq.certify(problem, [1, 1e3, -1e3]).within(1e-8)


def test_nearly_dependent_rows_are_not_called_infeasible():
    problem = fq.bounded_least_squares(np.eye(2), [1, 1], [[1, 1], [1, 1 + 1e-9]], 1, [2, -2])
    assert problem.penalty.raise_if_infeasible() is None


@pytest.mark.parametrize("mean", [1.7e9, 1e12])
def test_a_large_mean_of_y_does_not_loosen_the_proof(mean):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 5))
    y = X @ [1, 2, 0, 0, 3] + rng.normal(size=50) + mean
    problem, centred = (fq.lasso(X, each, 20, intercept=True) for each in (y, y - mean))
    assert fq.solve(problem).objective == pytest.approx(fq.solve(centred).objective, rel=1e-8)
    assert not fq.certify(problem, fq.solve(problem.replace(lam=20.5)).coef).within(1e-6)


@pytest.mark.parametrize("family", ["lasso", "group_lasso", "trace_norm"])
def test_two_timestamp_columns_with_an_intercept(family):
    rng = np.random.default_rng(0)
    start = 60.0 * np.arange(50)
    X = np.column_stack([rng.normal(size=(50, 3)), start, start + rng.integers(0, 30, 50)])
    Y, make = rng.normal(size=(50, 2)) * 20, getattr(fq, family)
    stamped = fq.solve(make(X + np.array([0, 0, 0, 1.7e9, 1.7e9]), Y, 20, intercept=True))
    assert stamped.objective == pytest.approx(fq.solve(make(X, Y, 20, intercept=True)).objective)


@pytest.mark.parametrize(
    ("loss", "target"),
    [(fq.PoissonLoss(), 1.0), (fq.PoissonLoss(), 1.1), (fq.QuantileLoss(0.3), 0.0)],
    ids=repr,
)
def test_exact_fit_by_the_intercept_is_accepted_for_other_losses(loss, target):
    solution = fq.solve(fq.lasso([[0.3, -1.0]], [target], 1.0, intercept=True, loss=loss))
    assert solution.proved and not solution.coef.any() and solution.gap < 1e-29
