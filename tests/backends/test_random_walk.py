import numpy as np
import pytest

import cvxfqi as fq
from cvxfqi.backends.random_walk import PolytopeSampler
from tests.hard_problems import HARD, hard_problem


@pytest.mark.parametrize("name", [name for name in HARD if HARD[name].get("d", 0) < 10])
def test_hard_problems_are_certified(name):
    size = {} if HARD[name].get("degenerate") else {"d": 4}
    problem = hard_problem("bounded_least_squares", 0, **size | HARD[name])
    assert fq.solve(problem, "random_walk").proved


@pytest.mark.parametrize(("n", "d"), [(30, 10), (3, 6)])
def test_an_oracle_over_all_sign_vectors_agrees_with_the_reference(n, d):
    rng = np.random.default_rng(0)
    X, M = rng.normal(size=(n, d)), rng.normal(size=(d, 4 * d))
    problem = fq.bounded_least_squares(X, X.sum(axis=1), lambda v: M @ np.copysign(1, v @ M), 5.0)
    solution = fq.solve(problem, "random_walk", plain=True)
    assert np.abs(solution.coef @ M).sum() == pytest.approx(5, rel=1e-7)
    assert solution.objective == pytest.approx(fq.solve(problem, "reference").objective, rel=1e-7)


def test_single_point_and_empty_feasible_sets():
    def problem(bound):
        return fq.Regression([[1.0]], [9.0], fq.FunctionalBound([[1.0], [1.0]], bound, [-1, -3]))

    assert fq.solve(problem(1.0), "random_walk").coef == pytest.approx([2.0])
    with pytest.raises(fq.InfeasibleError):
        fq.solve(problem(0.9), "random_walk")


def test_samples_are_uniform_on_a_triangle():
    rng, points = np.random.default_rng(0), []
    for _ in range(150):
        sampler = PolytopeSampler(np.zeros(2), np.ones(2), rng)
        assert sampler.add_cut(np.ones(2), np.full(2, 0.5))
        points.extend(sampler.points)
    np.testing.assert_allclose(np.mean(points, axis=0), 1 / 3, atol=0.01)
    np.testing.assert_allclose(np.cov(points, rowvar=False) * 36, [[2, -1], [-1, 2]], atol=0.1)


def test_other_problems_are_refused():
    X, y = np.eye(13), np.ones(13)
    with pytest.raises(fq.UnsupportedError, match="12 features"):
        fq.solve(fq.bounded_least_squares(X, y, X, 0.5), "random_walk")
    with pytest.raises(fq.UnsupportedError, match="must be a single FunctionalBound"):
        fq.solve(fq.lasso(X, y, 0.5), "random_walk")
