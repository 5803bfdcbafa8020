"""The regression data of Algorithm 1: fixed designs, and the samples that give their targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import Array, check_label_order
from cvxfqi.errors import InputError
from cvxfqi.proof.products import TaskProducts
from cvxfqi.rl.fqi.features import Features
from cvxfqi.rl.fqi.support import Coverage, Support, find_eligible
from cvxfqi.rl.fqi.transitions import (
    ActionFilter,
    GenerativeModel,
    Matrix,
    Source,
    States,
    Transitions,
    check_row_labels,
    is_frame,
    select_rows,
    validate_action_list,
)

MAX_NUMBERED_ACTIONS = 10_000


@dataclass
class Samples:
    """The outcomes of one action in one task. Only nonterminal steps have a next state."""

    rewards: Array
    nonterminal: Array
    next_features: Matrix
    next_action_offsets: Array  # 0 for each action that is eligible in the next state, else -inf

    @cached_property
    def largest_rewards(self) -> tuple[float, float]:
        """max |reward| over the nonterminal steps, and over the terminal steps."""
        magnitudes = np.abs(self.rewards)
        per_step, terminal = magnitudes[self.nonterminal], magnitudes[~self.nonterminal]
        return per_step.max(initial=0), terminal.max(initial=0)

    def bound_value(self, gamma: float) -> float:
        """Q_max: a terminal reward is received once, and the others possibly at every step."""
        per_step, terminal = self.largest_rewards
        if gamma == 1:
            return np.inf if per_step else terminal
        return max(per_step / (1 - gamma), terminal)

    @cached_property
    def _products(self) -> TaskProducts:
        return TaskProducts([self.next_features])

    def compute_next_values(self, W: Array, support: Array, intercept: Array) -> Array:
        """max over eligible a of Q(x', a), or -inf; W (d, actions) is 0 outside rows `support`."""
        # A row per action, because NumPy is slow to reduce along short rows.
        Q = self._products.multiply(W, support).reshape(len(intercept), -1)
        Q += intercept[:, None]
        Q += self.next_action_offsets.T
        return np.maximum.reduce(Q)


@dataclass(frozen=True)
class ActionRule:
    """Decides which of `actions` a policy may take in a state."""

    actions: Array
    is_sampled: Array  # (actions, T): whether the task has any sample of the action
    allowed: ActionFilter | None
    support: Support | None  # None if min_samples is 0

    def find_allowed(self, states: States) -> Array:
        """The mask (m, actions) that `allowed` returns for m states."""
        shape = states.shape[0], len(self.actions)
        if self.allowed is None:
            return np.ones(shape, bool)
        result = self.allowed(states)
        check_row_labels(**{"states": states, "allowed(states)": result})
        if is_frame(result):
            check_label_order(result.columns, "allowed(states)", self.actions, "actions")
        mask = np.asarray(result, bool)
        if mask.shape != shape:
            raise InputError(f"allowed gave shape {mask.shape}, not {shape}")
        return mask

    def find_eligible(self, states: States, features: Matrix, t: int) -> tuple[Array, Array]:
        """Masks (m, actions) of the allowed actions that task t has sampled, and the eligible."""
        available = self.find_allowed(states) & self.is_sampled[:, t]
        if self.support is None:
            return available, available
        return available, find_eligible(self.support.count_samples(features, t), available)


class Task:
    """One task's design for each action that it has samples of, by the action's column in Q."""

    def __init__(self, index: int, source: Source, actions: Array, features: Features) -> None:
        self.index, self.source, self.actions, self.features = index, source, actions, features
        if unknown := set(np.unique(source.actions).tolist()) - set(actions.tolist()):
            raise InputError(f"action {min(unknown)!r} is not among actions={actions.tolist()}")
        self.state_features = features(source.states)
        self.designs: dict[int, Matrix] = {}
        for a in np.flatnonzero(np.isin(actions, source.actions)).tolist():
            self.designs[a] = self.state_features
            if isinstance(source, Transitions):
                self.designs[a] = select_rows(self.state_features, source.actions == actions[a])
        self.samples: dict[int, Samples] = {}

    def draw(self, rule: ActionRule, rng: np.random.Generator) -> dict[int, Samples]:
        """The samples of each action: the logged ones, or new ones from the generative model."""
        for a in self.designs:
            if isinstance(self.source, GenerativeModel):
                batch = self.source.draw(self.actions[a], rng)
                self.samples[a] = self._build_samples(batch, np.ones(len(batch), bool), rule)
            elif a not in self.samples:
                rows = self.source.actions == self.actions[a]
                self.samples[a] = self._build_samples(self.source, rows, rule)
        return self.samples

    def _build_samples(self, batch: Transitions, rows: Array, rule: ActionRule) -> Samples:
        """Return the selected transitions with their next states' features and eligible actions."""
        nonterminal = rows & ~batch.terminated
        features = np.zeros((0, self.state_features.shape[1]))
        eligible = np.zeros((0, len(self.actions)), bool)
        if nonterminal.any():
            next_states = self.features.align_columns(select_rows(batch.next_states, nonterminal))
            features = self.features(next_states, "next_states")
            available, eligible = rule.find_eligible(next_states, features, self.index)
            if not available.any(axis=1).all():
                raise InputError("a next state allows only actions of which its task has no sample")
        offsets = np.asfortranarray(np.where(eligible, 0.0, -np.inf))
        return Samples(batch.rewards[rows], nonterminal[rows], features, offsets)


def measure_coverage(tasks: Sequence[Task], rule: ActionRule) -> Coverage | None:
    """The coverage of the tasks' states and of their last samples; None if min_samples is 0."""
    if rule.support is None:
        return None
    eligible_count = allowed_count = 0
    undersampled, unsupported = [], []
    for task in tasks:
        allowed = rule.find_allowed(task.features.align_columns(task.source.states))
        available = allowed & rule.is_sampled[:, task.index]
        support = available * rule.support.count_samples(task.state_features, task.index)
        eligible_count += int(find_eligible(support, available).sum())
        allowed_count += int(allowed.sum())
        undersampled.append(support.max(axis=1) < rule.support.min_samples)
        unsupported += [s.next_action_offsets.max(axis=1) < 0 for s in task.samples.values()]
    is_unsupported = np.concatenate(unsupported)
    return Coverage(
        eligible_count / max(allowed_count, 1),
        float(np.concatenate(undersampled).mean()),
        float(is_unsupported.sum() / max(len(is_unsupported), 1)),
    )


def compute_value_range(
    rewards: Array, nonterminal: Array, gamma: float, undiscounted_horizon: float = np.inf
) -> tuple[float, float]:
    """The least and the largest discounted sum of such `rewards`, or of rewards of 0."""
    bounds = []
    for sign in (-1, 1):
        per_step, terminal = (
            np.max(sign * rewards[m], initial=0) for m in (nonterminal, ~nonterminal)
        )
        if gamma < 1:
            bounds.append(sign * max(per_step / (1 - gamma), terminal))
        else:
            bounds.append(sign * (terminal + (per_step * undiscounted_horizon if per_step else 0)))
    return bounds[0], bounds[1]


def list_actions(sources: Sequence[Source], actions: int | ArrayLike | None) -> Array:
    """The action of each column of Q. A nonnegative integer is its own column index."""
    if actions is not None:
        return validate_action_list(actions)
    logged = np.unique(np.concatenate([source.actions for source in sources]))
    if logged.dtype.kind != "i" or logged[0] < 0:
        return logged
    if logged[-1] >= MAX_NUMBERED_ACTIONS:
        raise InputError(f"action {logged[-1]} is too large for a column index; pass actions=[...]")
    return np.arange(logged[-1] + 1)
