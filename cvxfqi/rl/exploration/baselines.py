"""RLSVI and epsilon-greedy LSVI: ridge regression on the features as given."""

import numpy as np
from scipy.linalg import qr_insert, solve_triangular

from cvxfqi.arrays import LARGEST, Array, make_generator, validate_nonnegative_number
from cvxfqi.errors import InputError
from cvxfqi.rl.exploration.loop import (
    Run,
    Step,
    get_known_reward_weights,
    observe_reward,
    play,
    validate_run_arguments,
)
from cvxfqi.rl.exploration.simulator import Simulator, State
from cvxfqi.rl.type_aliases import Seed


def rlsvi(
    mdp: Simulator,
    episodes: int,
    rng: Seed = None,
    *,
    noise: float = 0.1,
    ridge: float = 0.01,
    clip: bool = False,
    covering: bool = False,
    known_rewards: bool | None = None,
) -> Run:
    """Randomised LSVI: theta_h is the ridge fit plus N(0, noise^2 (ridge I + sum phi phi')^-1).

    `clip` caps the values at H. `covering` multiplies the noise of each layer by its largest
    target, so that the noise dominates the error of the fit. Values and noise are in units of
    `mdp.reward_bound`.
    """
    validate_run_arguments(mdp, episodes)
    agent = _RidgeAgent(mdp, ridge, known_rewards, noise, clip, covering)
    return play(mdp, agent, episodes, make_generator(rng))


def epsilon_greedy_lsvi(
    mdp: Simulator,
    episodes: int,
    rng: Seed = None,
    *,
    epsilon: float = 0.1,
    ridge: float = 0.01,
    known_rewards: bool | None = None,
) -> Run:
    """Ridge LSVI. With probability `epsilon`, a step takes the best action of random weights."""
    validate_run_arguments(mdp, episodes)
    if validate_nonnegative_number(epsilon, "epsilon") > 1:
        raise InputError(f"epsilon is a probability, not {epsilon}")
    agent = _RidgeAgent(mdp, ridge, known_rewards)
    return play(mdp, agent, episodes, make_generator(rng), epsilon)


class _LayerData:
    """A layer's data. Equal features have equal backups, so each keeps its first successor."""

    def __init__(self, dimension: int, ridge: float) -> None:
        self.row_indices: dict[bytes, int] = {}
        self.successors: list[State] = []
        self.feature_sums = np.zeros((0, dimension))
        self.reward_sum = np.zeros(dimension)
        # R with R'R = ridge I + sum phi phi'; forming that sum would lose a tiny ridge to rounding.
        self.cholesky_factor = np.sqrt(ridge) * np.eye(dimension)

    def add(self, step: Step, reward: float) -> None:
        row = self.row_indices.setdefault(step.feature.tobytes(), len(self.successors))
        if row == len(self.successors):
            self.successors.append(step.successor)
            self.feature_sums = np.vstack([self.feature_sums, np.zeros_like(step.feature)])
        self.feature_sums[row] += step.feature
        self.reward_sum += reward * step.feature
        d = len(step.feature)
        self.cholesky_factor = qr_insert(np.eye(d), self.cholesky_factor, step.feature, d)[1][:d]


class _RidgeAgent:
    def __init__(
        self,
        mdp: Simulator,
        ridge: float,
        known_rewards: bool | None,
        noise: float = 0.0,
        clip: bool = False,
        covering: bool = False,
    ) -> None:
        if validate_nonnegative_number(ridge, "ridge") == 0:
            raise InputError("ridge must be above 0; null_space_lsvi is the limit as it vanishes")
        self.mdp, self.covering = mdp, covering
        self.noise = validate_nonnegative_number(noise, "noise")
        self.max_value = mdp.horizon * mdp.reward_bound if clip else np.inf
        self.known_weights = get_known_reward_weights(mdp, known_rewards)
        self.layers = [_LayerData(mdp.dimension, ridge) for _ in range(mdp.horizon)]

    def plan(self, rng: np.random.Generator) -> Array:
        mdp = self.mdp
        weights = (
            np.zeros((mdp.horizon, mdp.dimension))
            if self.known_weights is None
            else self.known_weights.copy()
        )
        for h, layer in reversed(list(enumerate(self.layers))):
            targets = np.zeros(len(layer.successors))
            if layer.successors and h + 1 < mdp.horizon:
                values = mdp.values(h + 1, layer.successors, weights[h + 1])
                targets = values.clip(max=self.max_value)
            largest_target = np.abs(targets).max(initial=mdp.reward_bound)
            if largest_target > LARGEST:
                raise InputError(f"values exceed {LARGEST:g} at layer {h}; clip, or use less noise")
            sigma = self.noise * (largest_target if self.covering else mdp.reward_bound)
            moment = targets @ layer.feature_sums + layer.reward_sum
            whitened_weights = solve_triangular(layer.cholesky_factor, moment, trans="T")
            whitened_weights += sigma * rng.standard_normal(mdp.dimension)
            weights[h] += solve_triangular(layer.cholesky_factor, whitened_weights)
        return weights

    def learn(self, steps: list[Step], rng: np.random.Generator) -> bool:
        for layer, step in zip(self.layers, steps, strict=True):
            reward = observe_reward(self.mdp, step, rng) if self.known_weights is None else 0.0
            layer.add(step, reward)
        return False
