"""Coordinate descent that does not converge ends the solve, unless a factorisation could follow."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp

import cvxfqi as fq
from cvxfqi.backends.native import columns, engine, sweep_budget, sweeps


@pytest.fixture(autouse=True)
def reduce_limits(monkeypatch):
    monkeypatch.setattr(columns, "MAX_GRAM_ENTRIES", 0)
    monkeypatch.setattr(engine, "MAX_ROUND_COUNT", 20)
    monkeypatch.setattr(sweeps, "MAX_SWEEP_COUNT", 24)
    monkeypatch.setattr(sweep_budget, "MAX_UNFINISHED_TIME", 0)
    monkeypatch.setattr(sweep_budget, "MAX_REMAINING_SWEEP_COUNT", 72)
    monkeypatch.setattr(sweep_budget, "MAX_FALLBACK_CORE_SIZE", 200)


def test_slow_convergence_with_fill_in_raises_and_the_suggested_ridge_converges():
    rng = np.random.default_rng(0)
    X = sp.random_array((400, 1000), density=0.01, rng=rng, data_sampler=rng.normal).tocsc()
    y = rng.normal(size=400)
    with pytest.raises(fq.NotCertifiedError, match=r"too ill-conditioned.*add a Ridge penalty"):
        fq.solve(fq.Regression(X, y, fq.NonNegative(), 1))
    assert fq.solve(fq.Regression(X, y, fq.NonNegative() + fq.Ridge(), 10)).certificate.proved


def test_slow_convergence_on_a_banded_design_is_solved(monkeypatch):
    core_sizes, compute_core_size = [], sweep_budget._compute_core_size

    def record_core_size(matrix):
        core_sizes.append(compute_core_size(matrix))
        return core_sizes[-1]

    monkeypatch.setattr(sweep_budget, "_compute_core_size", record_core_size)
    X = sp.diags_array([1.0, -1.0], offsets=[0, -1], shape=(301, 300)).tocsc()
    y = np.sin(np.linspace(0, 2 * np.pi, 301)) + 0.1
    expected = scipy.optimize.nnls(X.toarray(), y)[1] ** 2
    assert fq.solve(fq.Regression(X, y, fq.NonNegative(), 1)).objective == pytest.approx(expected)
    assert core_sizes
