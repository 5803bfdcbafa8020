"""Whatever point and dual it is given, the lower bound is one."""

import numpy as np
import pytest

import cvxfqi as fq
from tests.hard_problems import FAMILIES, HARD, hard_problem


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", HARD)
def test_no_point_or_dual_lifts_the_bound_above_a_feasible_objective(family, kind):
    rng = np.random.default_rng(7)
    problem = hard_problem(family, 1, **HARD[kind])
    best = fq.solve(problem, tol=1e-9)
    limit = best.objective * (1 + 1e-9) + best.certificate.floor
    for size in (0, 1e-9, 1e-4, 1, 1e6):
        noise = size * rng.normal(size=best.coef.shape)
        for coef in (best.coef * (1 + noise), best.coef + noise, noise):
            theta = problem.loss.residuals(problem.validate_coefficients(best.coef))
            guess = fq.Dual(theta * (1 + size * rng.normal(size=len(theta))))
            for dual in (None, best.dual, guess):
                certificate = fq.certify(problem, coef, dual=dual)
                assert certificate.lower_bound <= limit
                assert certificate.gap >= certificate.objective - limit


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["tall", "wide", "small lam", "free directions", "structured"])
def test_an_optimal_point_is_proved_without_its_dual(family, kind):
    problem = hard_problem(family, 2, **HARD[kind])
    solution = fq.solve(problem, tol=1e-11)
    assert fq.certify(problem, solution.coef, solution.intercept).within(1e-7)


def test_the_gap_of_a_known_wrong_point():
    """min (3 - w)^2 + 2 |w| is 5, at w = 2."""
    problem = fq.lasso([[1]], [3], 2)
    wrong = fq.certify(problem, [1], dual=[1])
    assert (wrong.objective, wrong.lower_bound, wrong.gap) == pytest.approx((6, 5, 1))


def test_a_wrong_intercept_costs_what_the_formula_says():
    problem = hard_problem("group_lasso", 0, intercept=True, weighted=True, scale="mean")
    solution = fq.solve(problem)
    off = fq.certify(problem, solution.coef, solution.intercept + np.array([0.5, 0, -1]))
    assert off.gap == pytest.approx(0.25 + 1, rel=1e-6)


def test_an_infeasible_point_has_no_finite_gap():
    problem = fq.bounded_least_squares(np.eye(2), [3, 0], np.eye(2), 1)
    certificate = fq.certify(problem, [1.01, 0])
    assert certificate.violation == pytest.approx(0.01)
    assert certificate.objective == certificate.gap == np.inf
    assert not certificate.within(1e-3)


def test_directions_that_the_features_do_not_span_are_not_forgotten():
    problem = fq.bounded_least_squares(np.eye(2), [3, 10], [[1, 0]], 1)
    assert fq.certify(problem, [1, 0]).lower_bound == pytest.approx(4)


def test_a_tiny_column_counts_at_lam_zero():
    problem = fq.lasso(np.diag([1e8, 1e-8, 0]), [1, 5, 2], 0)
    assert fq.certify(problem, [1e-8, 0, 0]).lower_bound == pytest.approx(4)


def test_huge_coefficients_that_cancel_are_not_certified():
    problem = fq.lasso([[1, 1], [2, 2], [1, 1]], [1, 2, 3], 0)
    assert fq.certify(problem, [4 / 3, 0]).within(1e-8)
    rounded = fq.certify(problem, [1e15 + 4 / 3, -1e15])  # the sum is 11 / 8
    assert (rounded.objective, rounded.lower_bound) == pytest.approx((107 / 32, 10 / 3))
    assert not rounded.within(1e-3)
    assert fq.certify(problem, [1e300, 1e300]).gap == np.inf


@pytest.mark.parametrize("size", [1e-200, 1e-320])
@pytest.mark.parametrize("family", FAMILIES[:3])
def test_a_vanishing_dual_point_does_not_overflow_the_search(family, size):
    problem = hard_problem(family, 0)
    dual = fq.Dual(size * problem.loss.target)
    certificate = fq.certify(problem, np.ones(problem.shape), dual=dual)
    assert 0 <= certificate.lower_bound <= fq.solve(problem).objective
