import itertools

import numpy as np
import pytest

from cvxfqi.penalties.group_norm import GroupNorm
from cvxfqi.rl.envs.sparse_mdp import SparseMDP
from cvxfqi.rl.fqi import fitted_q

STATES = np.array(list(itertools.product([-1.0, 1.0], repeat=4)))


def sample_backup(mdp, task, action, values, draws=20_000):
    states = STATES.repeat(draws, axis=0)
    rewards, next_states, _ = mdp.sample(task, states, action, np.random.default_rng(0))
    return (rewards + mdp.gamma * values(next_states)).reshape(-1, draws).mean(axis=1)


@pytest.mark.parametrize("disjoint", [False, True])
def test_optimal_q_satisfies_bellman_equation_of_sampler(disjoint):
    mdp = SparseMDP(4, 2, s=2, gamma=0.8, disjoint=disjoint, rng=0)
    coef, intercept = (part[..., 1] for part in mdp.compute_optimal_q())
    backup = sample_backup(mdp, 1, 0, lambda x: (x @ coef.T + intercept).max(axis=1))
    np.testing.assert_allclose(backup, STATES @ coef[0] + intercept[0], atol=0.025)


def test_any_backup_is_affine_in_the_useful_features():
    mdp = SparseMDP(4, 1, s=3, rng=0)
    backup = sample_backup(mdp, 0, 1, lambda x: np.sin(x @ [1, 2, 3, 4]))
    useful = np.c_[STATES[:, :3], np.ones(16)]
    np.testing.assert_allclose(useful @ np.linalg.lstsq(useful, backup)[0], backup, atol=0.02)


def test_generative_model_recovers_optimal_q_and_support():
    mdp = SparseMDP(30, 6, rng=0)
    q = fitted_q(mdp.make_models(1000, 1), GroupNorm(), 200, mdp.gamma, iterations=8, tol=0, rng=2)
    assert mdp.compute_error(q.coef, q.intercept) < 0.05 * mdp.compute_error(
        0 * q.coef, 0 * q.intercept
    )
    assert sorted(q.selected()) == ["x0", "x1", "x2"]
