import gymnasium as gym
import numpy as np
import pytest

from cvxfqi.errors import InputError
from cvxfqi.rl.fqi import collect, fitted_q


class Counter(gym.Env):
    """Action 6 counts up, action 5 waits. The count 3 ends an episode, as does the fourth step."""

    observation_space = gym.spaces.Discrete(4)
    action_space = gym.spaces.Discrete(2, start=5)

    def reset(self, seed=None, options=None):
        self.count = self.time = 0
        return 0, {}

    def step(self, action):
        self.count, self.time = self.count + int(action) - 5, self.time + 1
        return self.count, -1.0, self.count == 3, self.time == 4, {}


@pytest.mark.parametrize("mode", [None, *gym.vector.AutoresetMode])
def test_resets_are_not_logged_and_truncation_is_bootstrapped(mode):
    env = gym.vector.SyncVectorEnv([Counter] * 3, autoreset_mode=mode) if mode else Counter()
    batch = collect(env, 500, rng=0)
    assert len(batch) == 500 and (batch.rewards == -1).all()
    np.testing.assert_array_equal(batch.next_states, batch.states + batch.actions - 5)
    np.testing.assert_array_equal(batch.terminated, batch.next_states == 3)
    q = fitted_q(batch, gamma=1, feature_map=lambda s: np.eye(3)[s], actions=[5, 6])
    np.testing.assert_allclose(q.values([0, 1, 2]), [[-4, -3], [-3, -2], [-2, -1]])
    assert (collect(env, 20, q.act).actions == 6).all()
    assert 0.15 < (collect(env, 400, q.act, epsilon=0.5, rng=0).actions == 5).mean() < 0.35


def test_tuple_observations_are_arrays_and_dicts_are_flattened():
    cards = [collect(gym.make("Blackjack-v1"), 50, rng=0).states for _ in range(2)]
    assert cards[0].shape == (50, 3) and (cards[0] == cards[1]).all()
    space = gym.spaces.Dict(count=Counter.observation_space)
    nested = gym.wrappers.TransformObservation(Counter(), lambda count: {"count": count}, space)
    plain = collect(Counter(), 30, rng=0)
    np.testing.assert_array_equal(collect(nested, 30, rng=0).states, np.eye(4)[plain.states])


def test_continuous_actions_are_refused():
    with pytest.raises(InputError, match="Discrete"):
        collect(gym.make("Pendulum-v1"), 10)


@pytest.mark.parametrize("mode", gym.vector.AutoresetMode)
def test_info_lists_give_the_same_transitions(mode):
    envs = [gym.vector.SyncVectorEnv([Counter] * 2, autoreset_mode=mode) for _ in range(2)]
    expected = collect(envs[0], 60, rng=0)
    actual = collect(gym.wrappers.vector.DictInfoToList(envs[1]), 60, rng=0)
    np.testing.assert_array_equal(actual.next_states, expected.next_states)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint64])
def test_actions_have_the_dtype_of_the_action_space(dtype):
    class StrictCounter(Counter):
        action_space = gym.spaces.Discrete(2, start=5, dtype=dtype)

        def step(self, action):
            assert action.dtype == dtype
            return super().step(action)

    batch = collect(StrictCounter(), 30, lambda states: [6] * len(states), epsilon=0.5, rng=0)
    assert set(batch.actions) == {5, 6}
    with pytest.raises(InputError, match="policy returned 262"):
        collect(StrictCounter(), 30, lambda states: [262])
