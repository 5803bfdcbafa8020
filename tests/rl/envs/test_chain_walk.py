import numpy as np
import pytest

from cvxfqi.rl.envs import chain_walk as chain


def simulate_return(policy, goal, rng, walks=20_000):
    positions, total = rng.uniform(0, 8, walks), 0.0
    for j in range(chain.HORIZON):
        rewards, positions = chain.simulate_step(positions, policy(positions), goal, rng)
        total += 0.9**j * rewards.mean()
    return total


@pytest.mark.parametrize("rotated", [False, True])
def test_regret_matches_simulated_walks(rotated):
    rng, goal = np.random.default_rng(0), 3.3
    walk = chain.ChainWalk(30, rotated, rng)
    positions = rng.uniform(0, 8, 40)
    w = np.linalg.lstsq(walk.observe(positions, rng), np.sign(goal - positions))[0]
    w += 0.4 * rng.normal(size=30)
    coef, intercept = np.array([w, 0 * w])[..., None], np.array([[0.0], [0.4]])
    learned = simulate_return(lambda x: 1 * (walk.observe(x, rng) @ w < 0.4), goal, rng)
    optimal = simulate_return(lambda x: 1 * (x > goal), goal, rng)
    assert optimal - learned > 0.2
    assert walk.regret([goal], coef, intercept, rng) == pytest.approx(optimal - learned, abs=0.04)


def test_seed_gives_the_same_steps_in_every_representation():
    goals, plain = chain.ChainWalk(17).tasks(20, rng=0)
    walk = chain.ChainWalk(40, rotated=True, rng=1)
    first_goals, rotated = walk.tasks(3, rng=0)
    np.testing.assert_array_equal(first_goals, goals[:3])
    unrotated = rotated[2].states @ walk.rotation.T
    np.testing.assert_allclose(unrotated[:, :17], plain[2].states, atol=1e-12)
    assert 0.24 < np.abs(unrotated[:, 17:]).max() < 0.25
    assert all(len(batch) == 30 and batch.rewards.sum() >= 2 for batch in plain)
