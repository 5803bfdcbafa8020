import numpy as np
import pytest

import cvxfqi as fq
from cvxfqi.rl.envs.lock import Lock
from cvxfqi.rl.exploration import (
    FiniteHorizonMDP,
    NotCompleteError,
    NotDeterministicError,
    Simulator,
    completeness_error,
    null_space_lsvi,
)


class StochasticLock(Lock):
    def step(self, h, state, action, rng):
        successor, reward = super().step(h, state, action, rng)
        successor[0] = 1 if h == 2 and rng.random() < 0.05 else successor[0]
        return successor, reward


class NonlinearLock(Lock):
    def step(self, h, state, action, rng):
        successor, reward = super().step(h, state, action, rng)
        successor[1:] = np.tanh(successor[1:]) if h == 2 else successor[1:]
        return successor, reward


class Corridor(Simulator):
    """Only what the protocol requires. Action 1 twice pays 1, through noise."""

    horizon, dimension = 2, 4

    def start(self, past, rng):
        return "on"

    def feature(self, h, state, action):
        return np.eye(4)[2 * (state == "on") + action]

    def best_action(self, h, state, theta):
        return max((0, 1), key=lambda action: theta @ self.feature(h, state, action))

    def step(self, h, state, action, rng):
        on = state == "on" and action == 1
        return "on" if on else "off", (on and h == 1) + rng.normal(0, 0.1)

    def feature_set(self, h):
        return np.eye(4)


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("n", [0, 2])
def test_stochastic_transition_raises_not_deterministic(check, n):
    with pytest.raises(NotDeterministicError, match="not deterministic: at layer 2"):
        null_space_lsvi(StochasticLock(5, n, rng=0).rotated(0), 300, 0, check=check)


@pytest.mark.parametrize("check", [True, False])
def test_nonlinear_transition_raises_not_complete(check):
    with pytest.raises(NotCompleteError, match="not linear Bellman complete: at layer 2"):
        null_space_lsvi(NonlinearLock(5, 2, rng=0).rotated(0), 300, 0, check=check)


def test_error_is_located_at_its_layer():
    errors = completeness_error(NonlinearLock(5, 2, rng=0).rotated(0, 1e3), 0)
    assert errors[2] > 1e-3 and np.delete(errors, 2).max() < 1e-10


def test_equal_features_with_different_successors_are_refused_before_any_episode():
    features = [[[[1, 0], [1, 0]]] * 2, [[[1, 0]] * 2, [[0, 1]] * 2]]
    rewards = [[[0, 0]] * 2, [[0, 0], [1, 1]]]
    mdp = FiniteHorizonMDP(features, [[[0, 1]] * 2] * 2, rewards)
    # One number must fit both theta_0 and theta_1, so it misses by up to (1 - -1) / 2.
    assert completeness_error(mdp, 0, probes=300) == pytest.approx([1, 0], abs=0.02)
    with pytest.raises(NotCompleteError, match=r"layer 0.*next values"):
        null_space_lsvi(mdp, 1)


def test_rewards_that_are_not_linear_are_refused():
    mdp = FiniteHorizonMDP(np.ones((1, 1, 2, 1)), [[[0, 0]]], [[[0, 1]]])
    assert completeness_error(mdp) == pytest.approx([0.5])
    with pytest.raises(NotCompleteError, match="rewards"):
        null_space_lsvi(mdp, 1)


def test_states_that_cannot_be_reached_are_ignored():
    features = np.ones((2, 2, 1, 1))
    mdp = FiniteHorizonMDP(features, np.zeros((2, 2, 1)), [[[1], [99]], [[2], [-7]]])
    assert null_space_lsvi(mdp, 2, 0).returns.tolist() == [3, 3]


def test_simulator_without_reward_weights_has_its_rewards_learnt():
    run = null_space_lsvi(Corridor(), 200, 0)
    assert np.mean([episode.actions == [1, 1] for episode in run.episodes[100:]]) > 0.95
    with pytest.raises(fq.InputError, match="optimal_value"):
        _ = run.regret
    with pytest.raises(fq.InputError, match="reward_weights"):
        null_space_lsvi(Corridor(), 1, known_rewards=True)


@pytest.mark.parametrize(
    ("attribute", "value", "error", "message"),
    [
        ("reward_weights", np.zeros((2, 4)), NotCompleteError, "known_rewards=False"),
        ("reward_weights", np.zeros(4), fq.InputError, "reward_weights must have shape"),
        ("reward_bound", 0, fq.InputError, "reward_bound"),
        ("feature_set", lambda h: np.eye(4)[:2], fq.InputError, "outside the span"),
        ("feature_set", lambda h: np.eye(3), fq.InputError, "4 features"),
        ("feature_set", lambda h: lambda v: np.ones(3), fq.InputError, "shape"),
        ("step", lambda *_: ("on", np.nan), fq.InputError, "reward"),
    ],
)
def test_invalid_simulator_raises_specific_error(attribute, value, error, message):
    mdp = Corridor()
    setattr(mdp, attribute, value)
    with pytest.raises(error, match=message):
        null_space_lsvi(mdp, 20, 0)


@pytest.mark.parametrize("known", [True, False])
def test_rewards_far_above_the_stated_bound_are_still_explored(known):
    mdp = FiniteHorizonMDP(np.eye(3).reshape(1, 1, 3, 3), [[[0] * 3]], [[[500, 400, 900]]])
    mdp.reward_bound = 1.0
    for seed in range(8):
        assert null_space_lsvi(mdp, 200, seed, known_rewards=known).returns[100:].mean() > 850


def test_infeasible_bounded_fit_raises_not_complete():
    # Two actions 0.01 apart lead to values 1 apart, so a fit gives (0, 1, 0) a value near 100.
    first = [[[1, 0, 0], [1, 0.01, 0]], [[0, 1, 0], [0, 0, 1]]]
    last = [[[1, 0, 0]] * 2, [[0, 1, 0]] * 2]
    rewards = [[[0, 0]] * 2, [[0, 0], [1, 1]]]
    mdp = FiniteHorizonMDP([first, last], [[[0, 1]] * 2] * 2, rewards, lambda past, rng: 0)
    with pytest.raises(NotCompleteError, match="no fit to the data keeps all values"):
        null_space_lsvi(mdp, 100, 0, noise=100, check=False)
