import numpy as np
import pytest

import cvxfqi as fq
from cvxfqi.rl.envs.deep_sea import deep_sea
from cvxfqi.rl.envs.lock import Lock, lock
from cvxfqi.rl.exploration import FiniteHorizonMDP, epsilon_greedy_lsvi, rlsvi


def test_rlsvi_draws_from_the_ridge_posterior():
    phi = np.array([1.0, 2.0])
    mdp = FiniteHorizonMDP(phi.reshape(1, 1, 1, 2), [[[0]]], [[[1.0]]])
    options = {"noise": 0.5, "ridge": 3, "known_rewards": False}
    draws = np.array([rlsvi(mdp, 3, seed, **options).weights[0] for seed in range(1500)])
    inverse = np.linalg.inv(3 * np.eye(2) + 2 * np.outer(phi, phi))
    np.testing.assert_allclose(draws.mean(axis=0), inverse @ (2 * phi), atol=0.02)
    np.testing.assert_allclose(np.cov(draws.T), 0.25 * inverse, atol=0.008)


@pytest.mark.parametrize("clip", [False, True])
def test_rlsvi_with_a_tiny_ridge_solves_deep_sea(clip):
    run = rlsvi(deep_sea(8, 0).rotated(0), 100, 0, noise=1e-3, ridge=1e-10, clip=clip)
    assert run.regret[-30:].max() == 0


def test_epsilon_greedy_solves_short_lock_but_not_long_lock():
    assert epsilon_greedy_lsvi(lock(2, 0).rotated(0), 400, 0, epsilon=0.3).returns[-50:].max() > 0.9
    assert epsilon_greedy_lsvi(lock(25, 0).rotated(0), 100, 0).returns.max() < 0.1


def test_values_that_would_overflow_are_an_error():
    with pytest.raises(fq.InputError, match="clip"):
        rlsvi(Lock(100, 3, 2, 0), 5, 0, noise=100, covering=True)
