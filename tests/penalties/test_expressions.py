"""Proofs, auxiliary variables, parameters and lam_max for penalties given as expressions."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from cvxpy.transforms.partial_optimize import partial_optimize

import cvxfqi as fq
from cvxfqi.conic.dual_search import ProvedBound
from tests.literature_penalties import PENALTIES

from_cvxpy = fq.Penalty.from_cvxpy
rng = np.random.default_rng(0)
X = rng.normal(size=(30, 6))
Y = X[:, :3] @ rng.normal(size=(3, 3)) + 0.3 * rng.normal(size=(30, 3))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PENALTIES)
def test_literature_penalty_is_proved_and_matches_plain_cvxpy(name):
    W = cp.Variable((6, 3))
    items = PENALTIES[name](W)
    items = items if isinstance(items, list) else [items]
    constraints = [item for item in items if isinstance(item, cp.Constraint)]
    cost = sum(item for item in items if not isinstance(item, cp.Constraint))
    plain = cp.Problem(cp.Minimize(cp.sum_squares(Y - X @ W) + 10 * cost), constraints)
    plain.solve("CLARABEL")
    solution = fq.solve(fq.Regression(X, Y, from_cvxpy(PENALTIES[name]), 10))
    assert solution.proved
    assert solution.objective == pytest.approx(plain.solution.opt_val, rel=1e-6)


@pytest.mark.parametrize("feature_count", [6, 400], ids=["full", "projected"])
@pytest.mark.parametrize("convert", [np.asarray, sp.csc_array])
def test_bound_is_just_below_the_builtin_optimum(feature_count, convert):
    rng = np.random.default_rng(1)
    design, weights = rng.normal(size=(30, feature_count)) + 3, rng.integers(3, size=30)
    design[:, 0] = 7
    options = {"intercept": True, "scale": "half_mean", "sample_weight": weights}
    lasso = fq.lasso(convert(design), Y, 0.2, **options)
    expected = fq.solve(lasso, tol=1e-12)
    certificate = fq.certify(lasso.replace(penalty=from_cvxpy(cp.norm1)), expected.coef)
    assert certificate.proved and certificate.within(1e-8)
    assert certificate.lower_bound <= expected.objective


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e-6, 1e3), (1e6, 1e-3)])
def test_variational_form_of_the_squared_trace_norm_in_any_units(x_unit, y_unit):
    """The answer for lam ||W||_*^2 is that for 2 lam ||answer||_* times the trace norm."""
    expected = fq.solve(fq.trace_norm(X, Y, 20.0)).coef
    lam = 10 / np.linalg.norm(expected, "nuc") * x_unit**2
    problem = fq.Regression(X * x_unit, Y * y_unit, from_cvxpy(PENALTIES["feature learning"]), lam)
    assert np.allclose(fq.solve(problem).coef * x_unit / y_unit, expected, atol=1e-3)


def test_estimate_is_labelled_when_no_proof_is_found(monkeypatch):
    monkeypatch.setattr(
        "cvxfqi.certificate.expressions.prove_lower_bound",
        lambda *arguments: ProvedBound(-np.inf, np.nan),
    )
    lasso = fq.lasso(X + 5, Y, 9.0, intercept=True)
    solution = fq.solve(lasso.replace(penalty=from_cvxpy(cp.norm1)), "reference")
    assert not solution.proved and solution.reason
    assert solution.lower_bound == pytest.approx(fq.solve(lasso).objective, rel=1e-8)


def test_auxiliary_variables_have_the_optimal_values_and_exact_zeros():
    """min over S of ||S||_1 + ||W - S||^2 is at S = soft_threshold(W, 1/2)."""

    def build_penalty(W):
        S, R = cp.Variable(W.shape, name="S"), cp.Variable(W.shape, name="R")
        return [cp.norm1(S) + cp.sum_squares(R), S + R == W]

    solution = fq.solve(fq.Regression(X, Y, from_cvxpy(build_penalty), 5.0))
    W = solution.coef
    expected = np.sign(W) * np.maximum(np.abs(W) - 0.5, 0)
    assert np.allclose(solution.auxiliary["S"], expected, atol=1e-8)
    assert np.array_equal(solution.auxiliary["S"] == 0, expected == 0)
    assert np.allclose(solution.auxiliary["R"], W - expected, atol=1e-8)
    assert fq.solve(fq.lasso(X, Y, 5.0)).auxiliary == {}


def test_semidefinite_auxiliary_variable_has_its_closed_form():
    solution = fq.solve(fq.Regression(X, Y, from_cvxpy(PENALTIES["feature learning"]), 1.0))
    U, s, _ = np.linalg.svd(solution.coef, full_matrices=False)
    assert np.allclose(solution.auxiliary["D"], U * (s / s.sum()) @ U.T, atol=1e-4)


def test_terms_do_not_share_or_overwrite_a_users_variable():
    S = cp.Variable((6, 3), name="S")
    above, below = (
        from_cvxpy(lambda W, sign=sign: cp.sum_squares(S - sign) + cp.norm1(W)) for sign in (1, -1)
    )
    solution = fq.solve(fq.Regression(X, Y, above + below, 5.0))
    assert solution.objective == pytest.approx(fq.solve(fq.lasso(X, Y, 10.0)).objective, rel=1e-8)
    assert np.allclose(solution.auxiliary["S"], 1) and np.allclose(solution.auxiliary["S_2"], -1)
    assert S.value is None


def test_problem_keeps_the_values_that_parameters_and_arrays_had():
    threshold, weights = cp.Parameter(nonneg=True, value=100.0), np.ones((6, 3))
    penalty = from_cvxpy(lambda W: cp.sum(cp.huber(cp.multiply(weights, W), threshold)))
    problem = fq.Regression(X, Y, penalty, 5.0)
    threshold.value, weights[:] = 0.01, 0
    expected = np.linalg.solve(X.T @ X + 5 * np.eye(6), X.T @ Y)
    assert np.allclose(fq.solve(problem).coef, expected, atol=1e-5)


def test_partial_minimisation_equals_its_closed_form():
    def build_penalty(W):
        S = cp.Variable(W.shape)
        return partial_optimize(cp.Problem(cp.Minimize(cp.norm1(S) + cp.sum_squares(W - S))), [S])

    actual, expected = (
        fq.solve(fq.Regression(X, Y, from_cvxpy(each), 5.0))
        for each in (build_penalty, lambda W: cp.sum(cp.huber(W, 0.5)))
    )
    assert actual.proved and actual.objective == pytest.approx(expected.objective, rel=1e-8)


def test_quadratic_form_in_mixed_units():
    units = 10.0 ** np.arange(-6, 6, 2)
    P = np.cov(np.random.default_rng(1).normal(size=(6, 20)))
    penalty = from_cvxpy(lambda W: cp.quad_form(W[:, 0], P * np.outer(units, units), True))
    solution = fq.solve(fq.Regression(X * units, Y[:, 0], penalty, 5.0))
    assert solution.proved
    expected = np.linalg.solve(X.T @ X + 5 * P, X.T @ Y[:, 0])
    assert np.allclose(solution.coef * units, expected, atol=1e-4)


def test_lam_max_is_the_dual_norm():
    G = np.sort(np.abs(2 * X.T @ Y), axis=0)[::-1]
    expected = {
        "lasso in epigraph form": G.max(),
        "reverse Huber": G.max(),
        "sorted l1": (G.cumsum(axis=0) / np.linspace(2, 1, 6).cumsum()[:, None]).max(),
        "k-support norm": np.linalg.norm(G[:3], axis=0).max(),
        "perspective": np.linalg.norm(G),
        "feature learning": np.inf,
        "maximum entropy": np.inf,
    }
    for name, lam_max in expected.items():
        actual = fq.Regression(X, Y, from_cvxpy(PENALTIES[name])).lam_max()
        assert actual == pytest.approx(lam_max, rel=1e-6), name


def test_lam_max_with_directions_that_are_free_only_in_all_tasks_at_once():
    problem = fq.Regression(X, Y, from_cvxpy(cp.tv))
    below, above = (fq.solve(problem.replace(lam=r * problem.lam_max())) for r in (0.999, 1.001))
    assert cp.tv(above.coef).value < 1e-6 < cp.tv(below.coef).value
