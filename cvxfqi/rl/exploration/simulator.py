"""The interface of an environment, and the same environment in another basis."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import ortho_group

from cvxfqi.arrays import Array, make_generator, validate_nonnegative_number
from cvxfqi.errors import InputError
from cvxfqi.rl.type_aliases import Seed

type Features = Array | Callable[[Array], Array]
# A simulator chooses its own types; the agents only store these values and pass them back.
type State = Any
type Action = Any


@dataclass(frozen=True)
class Episode:
    """One finished episode. `total` is its return, `predicted` the agent's V_0(start)."""

    start: State
    actions: list[Action]
    total: float
    predicted: float
    in_span: bool


class Table(NamedTuple):
    """State-action pairs of one layer, a row each."""

    features: Array
    successors: list[State]
    rewards: Array


class Simulator(ABC):
    """A deterministic MDP with layers h = 0 .. horizon - 1 and features in R^dimension.

    States and actions are any objects. `reward_weights`, of shape (horizon, dimension), gives the
    mean reward as reward_weights[h] . feature; leave it None when the rewards are unknown.
    `reward_bound` is the largest |mean reward|, which scales the noise while they are unknown.
    """

    horizon: int
    dimension: int
    reward_weights: Array | None = None
    reward_bound: float = 1.0

    @abstractmethod
    def start(self, past: Sequence[Episode], rng: np.random.Generator) -> State:
        """The next start state. An adversary may choose it from the episodes played so far."""

    @abstractmethod
    def feature(self, h: int, state: State, action: Action) -> Array:
        """phi_h(state, action)."""

    @abstractmethod
    def best_action(self, h: int, state: State, theta: Array) -> Action:
        """An action that maximises theta . phi_h(state, action)."""

    @abstractmethod
    def step(
        self, h: int, state: State, action: Action, rng: np.random.Generator
    ) -> tuple[State, float]:
        """(next state, reward). It must leave `state` as it is: states are kept and replayed."""

    @abstractmethod
    def feature_set(self, h: int) -> Features:
        """Every phi_h, as the rows of a matrix or as an oracle `direction -> the best phi`."""

    def values(self, h: int, states: Sequence[State], theta: Array) -> Array:
        """max over a of theta . phi_h(s, a) for each state. Override it to work on all at once."""
        best = [self.feature(h, state, self.best_action(h, state, theta)) for state in states]
        return np.array(best) @ theta

    def observe(self, reward: float, rng: np.random.Generator) -> float:
        """The observation of `step`'s reward, for an agent that must learn the rewards."""
        return reward

    def optimal_value(self, state: State) -> float | None:
        """V*_0(state), if it is known. It serves only to report the regret."""
        return None

    def table(self, h: int) -> Table | None:
        """All pairs of layer h, if they can be listed."""
        return None

    def rotated(self, rng: Seed = None, condition: float = 1.0) -> Simulator:
        """The same MDP with each feature multiplied by one random matrix of this condition."""
        if validate_nonnegative_number(condition, "condition") < 1:
            raise InputError(f"condition must be at least 1, not {condition}")
        left, right = ortho_group.rvs(self.dimension, 2, make_generator(rng))
        singular_values = np.geomspace(1, 1 / condition, self.dimension)
        return _TransformedSimulator(self, left * singular_values @ right)


def map_feature_sets[T](mdp: Simulator, function: Callable[[Features], T]) -> list[T]:
    """function(Phi_h) for each layer, computed once for consecutive layers with equal sets."""
    sets = [mdp.feature_set(h) for h in range(mdp.horizon)]
    results: list[T] = []
    for h, features in enumerate(sets):
        shared = h and np.array_equal(np.asarray(features), np.asarray(sets[h - 1]))
        results.append(results[-1] if shared else function(features))
    return results


class _TransformedSimulator(Simulator):
    """Features M phi. Since theta . M phi = M'theta . phi, the oracles are called with M'theta."""

    def __init__(self, inner: Simulator, matrix: Array) -> None:
        self.inner, self.matrix = inner, matrix
        self.horizon, self.dimension = inner.horizon, inner.dimension
        self.reward_bound = inner.reward_bound
        if inner.reward_weights is not None:
            self.reward_weights = np.linalg.solve(matrix.T, np.transpose(inner.reward_weights)).T
        self.sets = map_feature_sets(inner, self._transform_feature_set)

    def _transform_feature_set(self, features: Features) -> Features:
        if callable(features):
            return lambda direction: self.matrix @ features(direction @ self.matrix)
        return features @ self.matrix.T

    def start(self, past: Sequence[Episode], rng: np.random.Generator) -> State:
        return self.inner.start(past, rng)

    def feature(self, h: int, state: State, action: Action) -> Array:
        return self.matrix @ self.inner.feature(h, state, action)

    def best_action(self, h: int, state: State, theta: Array) -> Action:
        return self.inner.best_action(h, state, theta @ self.matrix)

    def step(
        self, h: int, state: State, action: Action, rng: np.random.Generator
    ) -> tuple[State, float]:
        return self.inner.step(h, state, action, rng)

    def feature_set(self, h: int) -> Features:
        return self.sets[h]

    def values(self, h: int, states: Sequence[State], theta: Array) -> Array:
        return self.inner.values(h, states, theta @ self.matrix)

    def observe(self, reward: float, rng: np.random.Generator) -> float:
        return self.inner.observe(reward, rng)

    def optimal_value(self, state: State) -> float | None:
        return self.inner.optimal_value(state)

    def table(self, h: int) -> Table | None:
        table = self.inner.table(h)
        return table and table._replace(features=table.features @ self.matrix.T)
