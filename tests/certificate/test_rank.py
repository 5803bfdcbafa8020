"""Unpenalised columns that are independent, exactly dependent, or dependent to rounding."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import nnls

import cvxfqi as fq
from tests.proof.oracle import ExactLoss, Polyhedral, to_exact


def compute_exact_optimum(X, y):
    loss = ExactLoss.from_tasks([X], [y], [None], True, "sum")
    return float(Polyhedral(loss, to_exact(np.zeros(X.shape[1] + 1))).find_optimum())


@pytest.mark.parametrize(("start", "stop", "degree"), [(1990, 2025, 4), (-9, -3, 10)])
def test_ill_conditioned_polynomials_are_proved(start, stop, degree):
    x = np.linspace(start, stop, 70)
    X, y = x[:, None] ** np.arange(1, degree + 1), np.random.default_rng(0).normal(size=70)
    solution, optimum = fq.solve(fq.lasso(X, y, 0, intercept=True)), compute_exact_optimum(X, y)
    assert solution.proved
    assert solution.reason == ""
    assert solution.lower_bound <= optimum <= solution.objective * (1 + 1e-12)
    assert solution.objective == pytest.approx(optimum, rel=1e-8)


def test_a_cubic_in_unix_time_is_refused_with_the_better_point():
    position = np.linspace(0, 1, 50)
    X, y = (1.7e9 + 86400 * position)[:, None] ** [1, 2, 3], np.cos(3 * position) * 10
    with pytest.raises(fq.NotCertifiedError, match=r"columns 0, 1, 2 .* Centre") as caught:
        fq.solve(fq.lasso(X, y, 0, intercept=True))
    truncated = np.polyfit(position, y, 2, full=True)[1][0]
    assert caught.value.best.lower_bound <= compute_exact_optimum(X, y)
    assert caught.value.best.objective < truncated / 10


def test_a_rounded_total_gives_the_truncated_answer_and_names_its_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((40, 3)), columns=["rent", "food", "age"])
    X["total"], y = X["rent"] + X["food"] / 3, rng.normal(size=40)
    solution = fq.solve(fq.lasso(X, y, 0))
    assert not solution.proved
    assert "columns 'rent', 'food', 'total' are dependent to rounding" in solution.reason
    assert solution.reason in repr(solution)
    assert solution.objective == pytest.approx(np.linalg.lstsq(X.iloc[:, :3], y)[1][0])
    verdict = fq.judge(solution.problem, solution.coef)
    assert verdict.passed
    assert not verdict.proved


def test_past_the_size_limit_the_answer_says_why_it_is_not_proved(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(6)[rng.integers(6, size=200)] for _ in range(3)])
    X = sp.csr_array(X * rng.random((200, 1)))  # with integers, null vectors would settle it
    problem = fq.lasso(X, rng.normal(size=200), 0)
    proved = fq.solve(problem)
    monkeypatch.setattr("cvxfqi.proof.rank.MAX_EXACT_SIZE", 10)
    estimated = fq.solve(problem)
    assert proved.proved
    assert not estimated.proved
    assert "limit of exact arithmetic" in estimated.reason
    assert estimated.objective == pytest.approx(proved.objective)


@pytest.mark.parametrize("seed", range(4))
def test_non_negative_polynomials_agree_with_scipy(seed):
    x = np.linspace(-9, -3, 60)
    X = x[:, None] ** np.arange(1, 11)
    y = np.tanh(x + 6) + 0.05 * np.random.default_rng(seed).normal(size=60)
    centred = X - X.mean(axis=0)
    expected = nnls(centred / np.linalg.norm(centred, axis=0), y - y.mean(), maxiter=10**5)[1] ** 2
    solution = fq.solve(fq.Regression(X, y, fq.NonNegative(), intercept=True))
    assert solution.proved
    assert solution.objective == pytest.approx(expected)


@pytest.mark.parametrize("penalty", [fq.NonNegative(), fq.FusedLasso()], ids=repr)
def test_indicators_beside_an_intercept_are_proved_under_a_penalty(penalty):
    rng = np.random.default_rng(0)
    X = np.eye(7)[rng.integers(7, size=60)]
    assert fq.solve(fq.Regression(X, rng.normal(size=60), penalty, 0.5, intercept=True)).proved


def test_a_large_offset_does_not_hide_a_wrong_answer():
    X = np.c_[np.random.default_rng(0).normal(size=(100, 2)), np.ones(100)]
    problem = fq.lasso(X, 1.7e12 + X @ [1, 2, 0], 1.0, weights=[1, 1, 0])
    assert fq.judge(problem, [0, 0, 1.7e12]).reason == "suboptimal"
    assert fq.solve(problem).coef[:2] == pytest.approx([1, 2], abs=0.02)


def test_an_exact_fit_is_accepted_only_at_the_rounding_of_its_coefficients():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8, 20)), rng.normal(size=8)
    solution = fq.solve(fq.lasso(X, y, 0))
    assert solution.objective <= np.sum((2.3e-16 * np.abs(X) @ np.abs(solution.coef)) ** 2)
    assert not fq.certify(solution.problem, solution.coef * (1 + 1e-13)).within(1e-8)


@pytest.mark.parametrize("difference", [1.0, 1e-6, 0.0])
def test_a_large_wide_design_gets_the_least_norm_fit(difference):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 2000)), rng.normal(size=30)
    X[1] = X[0] + difference * X[1]
    solution, Z = fq.solve(fq.lasso(X, y, 0, intercept=True)), X - X.mean(axis=0)
    norms = np.linalg.norm(Z, axis=0)
    expected = np.linalg.lstsq(Z / norms, y - y.mean(), rcond=1e-11)[0] / norms
    assert solution.proved
    np.testing.assert_allclose(solution.coef, expected, atol=1e-7 * np.abs(expected).max())
