"""The sorted l1 norm, against its expression and in exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

import cvxfqi as fq
from cvxfqi.proof import norms, sorted_l1
from cvxfqi.proof.rounding import Interval
from cvxfqi.proof.samples import Precision

to_fractions = np.vectorize(Fraction, otypes=[object])


@pytest.mark.parametrize("backend", ["auto", "proximal", "clarabel"])
def test_solution_matches_the_expression(backend):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 20))
    Y = X[:, :3] @ rng.normal(size=(3, 2)) + rng.normal(size=(12, 2))
    penalty = fq.SortedL1Norm(np.linspace(2, 0, 20))
    problem = fq.Regression(X, Y, penalty, 3.0, intercept=True)
    expected = fq.solve(problem.replace(penalty=fq.Penalty.from_cvxpy(penalty.expression)))
    solution = fq.solve(problem, backend)
    assert solution.proved and solution.lower_bound <= expected.objective
    assert solution.objective == pytest.approx(expected.objective, rel=2e-8)


def test_lam_max():
    """The gradient at 0 is (2, 6), and 6 / 2 exceeds (6 + 2) / (2 + 1)."""
    assert fq.Regression(np.eye(2), [1.0, 3.0], fq.SortedL1Norm([2, 1])).lam_max() == 3


@pytest.mark.parametrize("radius", [0.0, 0.01])
def test_verifier_term_encloses_the_exact_value_and_dual_norm(radius):
    rng = np.random.default_rng(0)
    for _ in range(100):
        weights, (W, G) = np.sort(rng.random((9, 1)), axis=0)[::-1], rng.normal(size=(2, 9, 1))
        term = sorted_l1.SortedL1Norm(weights)
        point = norms.Coefficients(W, np.arange(9), Precision.FLOAT)
        exact_weights = to_fractions(weights[:, 0])
        value = exact_weights @ to_fractions(np.sort(np.abs(W[:, 0]))[::-1])
        center, error = term.enclose_value(point)
        assert abs(Fraction(center[0]) - value) <= error[0] < 1e-13
        sizes = to_fractions(np.sort(np.abs(G[:, 0]))[::-1]) + Fraction(radius)
        dual_norm = max(sizes.cumsum() / exact_weights.cumsum())
        limit = term.bound_minorant(Interval(G, radius), point).limit[0]
        assert 1 - 1e-13 < Fraction(limit) * dual_norm <= 1


@pytest.mark.parametrize("weights", [[1, 2], [0, 0], [[1]], [1, -1], [3, 2, 1]])
def test_invalid_weights_are_refused(weights):
    with pytest.raises(fq.InputError, match="weights"):
        fq.Regression(np.eye(2), [1.0, 3.0], fq.SortedL1Norm(weights))
