"""The loop that every agent runs in: plan, act greedily for one episode, learn."""

import time
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from cvxfqi.arrays import (
    Array,
    validate_finite_array,
    validate_integer,
    validate_nonnegative_number,
)
from cvxfqi.errors import InputError
from cvxfqi.rl.exploration.simulator import Action, Episode, Simulator, State


class Step(NamedTuple):
    state: State
    action: Action
    feature: Array
    reward: float
    successor: State


class Agent(Protocol):
    def plan(self, rng: np.random.Generator) -> Array:
        """Weights of shape (H, d) with Q_h = weights[h] . phi_h."""

    def learn(self, steps: list[Step], rng: np.random.Generator) -> bool:
        """Store an episode, and return whether it lay in the span of the earlier data."""


@dataclass(frozen=True, repr=False)
class Run:
    """The result of running an agent. Arrays other than `weights` have one entry per episode."""

    mdp: Simulator
    episodes: list[Episode]
    weights: Array  # (H, d): the last episode acted greedily on weights[h] . phi_h
    seconds: Array  # CPU time
    solves: int = 0  # fits that violated the bound and were solved by the backend

    @property
    def returns(self) -> Array:
        """The sum of the rewards, before any noise that `observe` adds."""
        return np.array([episode.total for episode in self.episodes])

    @property
    def predicted(self) -> Array:
        """The value that the agent gave its start state."""
        return np.array([episode.predicted for episode in self.episodes])

    @property
    def in_span(self) -> Array:
        """Whether every feature lay in the span of earlier ones. Baselines do not track it."""
        return np.array([episode.in_span for episode in self.episodes])

    @property
    def regret(self) -> Array:
        """V*(start) minus the return."""
        optimal_values = [self.mdp.optimal_value(episode.start) for episode in self.episodes]
        if None in optimal_values:
            raise InputError("regret needs a simulator that defines optimal_value(state)")
        return np.array(optimal_values) - self.returns

    def __repr__(self) -> str:
        return f"Run({len(self.episodes)} episodes, last return {self.episodes[-1].total:.6g})"


def play(
    mdp: Simulator, agent: Agent, episodes: int, rng: np.random.Generator, epsilon: float = 0.0
) -> Run:
    """Run the agent. With probability `epsilon`, a step is greedy for random weights instead."""
    past: list[Episode] = []
    timestamps = [time.process_time()]
    for _ in range(episodes):
        state = mdp.start(past, rng)
        weights = agent.plan(rng)
        steps = []
        for h, theta in enumerate(weights):
            if epsilon and rng.random() < epsilon:
                theta = rng.standard_normal(mdp.dimension)
            action = mdp.best_action(h, state, theta)
            feature = validate_finite_array(
                mdp.feature(h, state, action), f"the feature of layer {h}"
            )
            if feature.shape != theta.shape:
                raise InputError(f"feature() gave shape {feature.shape}, not {theta.shape}")
            successor, reward = mdp.step(h, state, action, rng)
            steps.append(Step(state, action, feature.copy(), reward, successor))
            state = successor
        rewards = validate_finite_array([step.reward for step in steps], "the reward of layer")
        total = float(rewards.sum())
        predicted = float(mdp.values(0, [steps[0].state], weights[0])[0])
        in_span = agent.learn(steps, rng)
        past.append(Episode(steps[0].state, [s.action for s in steps], total, predicted, in_span))
        timestamps.append(time.process_time())
    return Run(mdp, past, weights, np.diff(timestamps))


def validate_run_arguments(mdp: Simulator, episodes: int) -> None:
    """Raise InputError if `play` cannot run `mdp` for this number of `episodes`."""
    if not isinstance(mdp, Simulator):
        raise InputError(f"mdp must be a FiniteHorizonMDP or a Simulator, not {type(mdp).__name__}")
    for name in ("horizon", "dimension"):
        validate_integer(getattr(mdp, name, None), f"mdp.{name}")
    validate_integer(episodes, "episodes")
    if validate_nonnegative_number(mdp.reward_bound, "mdp.reward_bound") == 0:
        raise InputError("mdp.reward_bound must be above 0")


def get_known_reward_weights(mdp: Simulator, known_rewards: bool | None) -> Array | None:
    """The reward weights if the agent may use them; by default it may whenever there are any."""
    if mdp.reward_weights is None and known_rewards:
        raise InputError("known_rewards=True needs a simulator with reward_weights")
    if mdp.reward_weights is None or not (known_rewards or known_rewards is None):
        return None
    weights = validate_finite_array(mdp.reward_weights, "reward_weights")
    shape = (mdp.horizon, mdp.dimension)
    if weights.shape != shape:
        raise InputError(f"reward_weights must have shape {shape}, not {weights.shape}")
    return weights


def observe_reward(mdp: Simulator, step: Step, rng: np.random.Generator) -> float:
    """The noisy reward of a step."""
    return float(validate_finite_array(mdp.observe(step.reward, rng), "the observed reward"))
