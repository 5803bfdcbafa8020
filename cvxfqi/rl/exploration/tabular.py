"""A deterministic MDP given as tables."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import (
    Array,
    check_label_order,
    validate_finite_array,
    validate_nonnegative_array,
)
from cvxfqi.errors import InputError
from cvxfqi.rl.exploration.simulator import Episode, Simulator, Table
from cvxfqi.rl.fqi.transitions import is_labelled

type StartSampler = Callable[[Sequence[Episode], np.random.Generator], ArrayLike]

PROBABILITY_TOLERANCE = 1e-6  # on the sum of a distribution, which may come from float32 values


class FiniteHorizonMDP(Simulator):
    """Tables `features` (H, S, A, d), `next_state` (H, S, A) and mean `rewards` (H, S, A).

    `start` is a state, a vector of S probabilities, or an adversary `(past, rng) -> state`.
    `noise(mean, rng)` draws the reward shown to an agent that runs with `known_rewards=False`.
    Unreachable states are ignored, so a layer may be padded with anything finite.
    """

    def __init__(
        self,
        features: ArrayLike,
        next_state: ArrayLike,
        rewards: ArrayLike,
        start: ArrayLike | StartSampler = 0,
        *,
        noise: Callable[[float, np.random.Generator], float] | None = None,
    ) -> None:
        self.features = validate_finite_array(features, "features").copy()
        if self.features.ndim != 4 or not self.features.size:
            raise InputError(f"features must have shape (H, S, A, d), not {self.features.shape}")
        self.horizon, self.states, _, self.dimension = self.features.shape
        self.rewards = self._validate_pair_table(rewards, "rewards")
        next_state = self._validate_pair_table(next_state, "next_state")
        self.next_state = self._validate_states(next_state, "next_state")
        self.noise = noise
        self._start, start_states = self._parse_start(start)

        self._reachable = [start_states]
        for h in range(self.horizon - 1):
            self._reachable.append(np.unique(self.next_state[h, self._reachable[h]]))
        tables = [self.table(h) for h in range(self.horizon)]
        self.reward_weights = np.array([_fit_reward_weights(t.features, t.rewards) for t in tables])
        self.reward_bound = max(float(np.abs(t.rewards).max()) for t in tables) or 1.0

        self._optimal_values = np.zeros(self.states)
        for h in reversed(range(self.horizon)):
            Q = self.rewards[h] + self._optimal_values[self.next_state[h]]
            self._optimal_values = Q.max(axis=1)

    def _validate_pair_table(self, values: ArrayLike, name: str) -> Array:
        array, shape = validate_finite_array(values, name), self.features.shape[:3]
        if array.shape != shape:
            raise InputError(f"{name} must have shape (H, S, A) = {shape}, not {array.shape}")
        return array.copy()

    def _validate_states(self, values: ArrayLike, name: str) -> Array:
        array = validate_finite_array(values, name)
        invalid = np.argwhere((array < 0) | (array >= self.states) | (array % 1 != 0))
        if len(invalid):
            raise InputError(
                f"{name}{invalid[0].tolist() or ''} is {array[tuple(invalid[0])]:g}; "
                f"states are integers from 0 to {self.states - 1}"
            )
        return array.astype(int)

    def _parse_start(self, start: ArrayLike | StartSampler) -> tuple[StartSampler, Array]:
        """A function that draws the start state, and the states that it can return."""
        if callable(start):
            return start, np.arange(self.states)
        if is_labelled(start):
            check_label_order(start.index, "start", range(self.states), "the list of states")
        probabilities = validate_nonnegative_array(start, "start")
        if probabilities.ndim == 0:
            state = self._validate_states(probabilities, "start")
            return lambda past, rng: state, state[None]
        sum_error = abs(probabilities.sum() - 1)
        if probabilities.shape != (self.states,) or sum_error > PROBABILITY_TOLERANCE:
            raise InputError(f"start must be a state, or {self.states} probabilities that sum to 1")
        probabilities /= probabilities.sum()
        support = np.flatnonzero(probabilities)
        return lambda past, rng: rng.choice(self.states, p=probabilities), support

    def start(self, past: Sequence[Episode], rng: np.random.Generator) -> int:
        state = self._validate_states(self._start(past, rng), "the start state")
        if state.ndim:
            raise InputError(f"start must return one state, not an array of shape {state.shape}")
        return int(state)

    def feature(self, h: int, state: int, action: int) -> Array:
        return self.features[h, state, action]

    def best_action(self, h: int, state: int, theta: Array) -> int:
        return int((self.features[h, state] @ theta).argmax())

    def step(self, h: int, state: int, action: int, rng: np.random.Generator) -> tuple[int, float]:
        return int(self.next_state[h, state, action]), float(self.rewards[h, state, action])

    def feature_set(self, h: int) -> Array:
        return self.features[h, self._reachable[h]].reshape(-1, self.dimension)

    def values(self, h: int, states: Sequence[int], theta: Array) -> Array:
        return np.tensordot(self.features[h].take(states, axis=0), theta, 1).max(axis=1)

    def observe(self, reward: float, rng: np.random.Generator) -> float:
        return reward if self.noise is None else self.noise(reward, rng)

    def optimal_value(self, state: int) -> float:
        return float(self._optimal_values[state])

    def table(self, h: int) -> Table:
        states = self._reachable[h]
        successors = self.next_state[h, states].ravel().tolist()
        return Table(self.feature_set(h), successors, self.rewards[h, states].ravel())


def _fit_reward_weights(features: Array, rewards: Array) -> Array:
    column_scales = np.abs(features).max(axis=0)
    column_scales[column_scales == 0] = 1
    return np.linalg.lstsq(features / column_scales, rewards)[0] / column_scales
