"""Least squares on sparse designs: by a sparse factorization, by exact fits, and by LSQR."""

import numpy as np
import pytest
import scipy.sparse as sp

import cvxfqi as fq
from cvxfqi.certificate import bases, iterative_basis


def make_indicators(indices, count):
    return sp.eye_array(count, format="csr")[indices]


def make_design(kind, rng):
    if kind == "indicators":
        return make_indicators(rng.integers(300, size=500), 300)
    if kind == "fixed effects":
        return sp.hstack([make_indicators(rng.integers(k, size=600), k) for k in (250, 40, 5)])
    if kind == "band":
        knots = rng.integers(299, size=1200)
        parts = [make_indicators(knots + i, 300) * rng.uniform(1, 2, (1200, 1)) for i in (0, 1)]
        return parts[0] + parts[1]
    shape = {"tall": (600, 250), "wide": (250, 400)}[kind]
    return sp.random_array(shape, density=4 / shape[1], rng=rng, data_sampler=rng.normal)


def fit_directly(X, y, weights):
    """The optimum with an intercept, and the least-norm coefficients for unit columns."""
    Z, z = (
        ((A - np.average(A, axis=0, weights=weights)).T * np.sqrt(weights)).T
        for A in (X.toarray(), y)
    )
    norms = np.linalg.norm(Z, axis=0)
    norms[norms == 0] = np.inf
    w = np.linalg.lstsq(Z / norms, z, rcond=1e-11)[0] / norms
    return np.sum((z - Z @ w) ** 2), w


@pytest.fixture
def without_factorization(monkeypatch):
    monkeypatch.setattr(bases, "MAX_CORE_SIZE", 100)
    monkeypatch.setattr("cvxfqi.proof.elimination.MAX_FILL_COUNT", -1)


def solve_and_compare(X, rng):
    y, weights = rng.normal(size=X.shape[0]), rng.integers(0, 9, X.shape[0]) / 4
    solution = fq.solve(fq.lasso(X, y, 0, intercept=True, sample_weight=weights), "native")
    optimum, coef = fit_directly(X, y, weights)
    assert solution.lower_bound <= optimum * (1 + 1e-13)
    assert solution.objective == pytest.approx(optimum, rel=1e-8)
    return solution, coef


@pytest.mark.parametrize("kind", ["indicators", "fixed effects", "band", "tall", "wide"])
def test_sparse_factorization_proves_the_least_norm_answer(monkeypatch, kind):
    monkeypatch.setattr("cvxfqi.proof.rank.MAX_EXACT_SIZE", 0)  # the structure decides the rank
    rng = np.random.default_rng(0)
    solution, coef = solve_and_compare(make_design(kind, rng), rng)
    assert solution.proved
    np.testing.assert_allclose(solution.coef, coef, atol=1e-6)


def test_many_dependent_columns_are_represented_by_random_combinations(monkeypatch):
    monkeypatch.setattr(bases, "MAX_DERIVED_ENTRIES", 10_000)
    rng = np.random.default_rng(0)
    X = sp.csc_array(make_design("indicators", rng))
    assert solve_and_compare(sp.hstack([X, X[:, :50]]), rng)[0].proved


def test_without_a_factorization_the_bound_is_an_estimate(without_factorization):
    rng = np.random.default_rng(0)
    solution, _ = solve_and_compare(make_design("tall", rng), rng)
    assert not solution.proved
    assert "only estimated" in solution.reason
    perturbed = solution.coef + 1e-2 * rng.normal(size=250)
    assert not fq.certify(solution.problem, perturbed).within(1e-6)


def test_rows_that_cannot_be_fitted_exactly_give_a_proof(without_factorization):
    rng = np.random.default_rng(0)
    X = sp.vstack(
        [make_design("wide", rng), sp.csr_array(rng.normal(size=(9, 3)) @ np.eye(3, 400))]
    )
    solution, _ = solve_and_compare(X, rng)
    assert solution.proved
    assert solution.lower_bound > 0.1


def test_repeated_rows_of_a_wide_design_are_not_taken_for_exact_fits(without_factorization):
    rng = np.random.default_rng(0)
    X = sp.csr_array(make_design("wide", rng))
    solve_and_compare(X[np.r_[:250, :30]], rng)


def test_an_estimate_does_not_hide_a_clearly_better_point(without_factorization):
    rng, position = np.random.default_rng(0), np.linspace(0, 1, 600)
    X = sp.hstack([make_design("tall", rng), (1.7e9 + 86400 * position)[:, None] ** [1, 2, 3]])
    with pytest.raises(fq.NotCertifiedError):
        fq.solve(fq.lasso(X, np.cos(3 * position) * 10, 0, intercept=True), "native")


def test_a_design_that_neither_method_can_solve_is_refused(without_factorization, monkeypatch):
    monkeypatch.setattr(iterative_basis, "MAX_ITERATION_COUNT", 3)
    rng = np.random.default_rng(0)
    solution, _ = solve_and_compare(make_design("tall", rng), rng)
    assert solution.proved
    monkeypatch.setattr(bases, "MAX_FALLBACK_CORE_SIZE", 100)
    with pytest.raises(fq.UnsupportedError, match="would not fit in memory"):
        fq.solve(solution.problem)


def test_a_dense_factorization_that_would_not_fit_is_refused():
    X, weights = sp.eye_array(9000, 10_000), np.r_[1.0, np.zeros(9999)]
    with pytest.raises(fq.UnsupportedError, match="9000 x 9999 entries"):
        fq.lasso(X, np.ones(9000), 1.0, weights=weights).lam_max()


@pytest.mark.parametrize("kind", ["indicators", "fixed effects", "tall"])
@pytest.mark.parametrize("use", ["free columns", "orthant", "bound", "huber", "shared"])
def test_other_problems_agree_with_their_dense_form(kind, use):
    rng = np.random.default_rng(1)
    X = make_design(kind, rng)
    (n, d), options = X.shape, {"intercept": True}
    y = X @ rng.random(d) + rng.normal(size=n) / 10
    y = np.column_stack([y, y**2]) if use == "shared" else y
    penalty = {
        "free columns": fq.L1Norm(np.arange(d) < 10),
        "orthant": fq.NonNegative(),
        "bound": fq.FunctionalBound(rng.normal(size=(2, d)), 0.1),
    }.get(use, 0 * fq.L1Norm())
    options |= {"loss": fq.HuberLoss(0.2)} if use == "huber" else {}
    solution = fq.solve(fq.Regression(X, y, penalty, **options))
    dense = fq.certify(fq.Regression(X.toarray(), y, penalty, **options), solution.coef)
    assert solution.proved or not dense.proved
    assert dense.within(1e-6)
