"""No proved bound is above the exact optimum, and no accepted point is outside tol."""

import numpy as np
import pytest

import cvxfqi as fq
from tests.proof.extreme_problems import draw_case
from tests.proof.oracle import ExactLoss, Polyhedral, to_exact
from tests.proof.oracle_checks import check_case
from tests.proof.user_designs import solve_user_problem


def test_the_oracle_finds_a_known_optimum():
    """min (3 - w)^2 + 2 |w| is 5, and 6 with w <= 1."""
    loss = ExactLoss.from_tasks([np.ones((1, 1))], [np.array([3.0])], [None], False, "sum")
    axis = to_exact(np.array([1.0, 0.0]))
    exact = Polyhedral(loss, to_exact(np.zeros(2)), [(2, axis)])
    assert exact.find_optimum() == 5
    exact.rows.append((axis, None, 1))
    assert exact.find_optimum() == 6


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_extreme_problems(first_seed):
    seeds = range(first_seed, first_seed + 50)
    outcomes = [check_case(draw_case(seed), np.random.default_rng(seed)) for seed in seeds]
    assert outcomes.count("proved") >= 40


def test_designs_as_users_make_them_are_never_refused():
    assert {is_proved for _, is_proved in map(solve_user_problem, range(100))} == {True, False}


def test_well_conditioned_problems_use_neither_exact_nor_doubled_precision(monkeypatch):
    monkeypatch.setattr("cvxfqi.proof.subspace.bound_rank", None)
    monkeypatch.setattr("cvxfqi.proof.rounding._multiply_block", None)
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(300, 40)) + 3, rng.normal(size=(300, 3))
    weights, F = np.arange(40) % 3, rng.normal(size=(200, 40))
    for intercept in (False, True):
        problems = [
            make(X, Y, lam, intercept=intercept, weights=weights)
            for make in (fq.lasso, fq.group_lasso, fq.trace_norm)
            for lam in (0, 20)
        ]
        problems.append(fq.bounded_least_squares(X, Y, F, 0.5, intercept=intercept))
        problems.append(fq.Regression(X, Y, fq.NonNegative(), intercept=intercept))
        assert all(fq.solve(problem).proved for problem in problems)
