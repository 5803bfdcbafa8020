"""Sparse linear MDPs that meet the paper's Assumptions 1, 2, 4 and 6, with Q* known exactly."""

from functools import partial

import numpy as np

from cvxfqi.arrays import Array, make_generator
from cvxfqi.errors import InputError
from cvxfqi.rl.fqi.transitions import GenerativeModel
from cvxfqi.rl.type_aliases import Seed

ACTIONS = 2


class SparseMDP:
    """T tasks on the states {-1, 1}^d, which are their own features; s of them matter to a task.

    The mean reward is linear in those s. A step picks one of them uniformly, and its sign and
    the action fix their next values; the other features are resampled. So the expectation of
    any function of the next state is affine in the s features, and every Bellman backup is too.
    The tasks share their s features, which bounds the rank of W by s, unless `disjoint`.
    """

    def __init__(
        self,
        d: int,
        tasks: int,
        s: int = 3,
        gamma: float = 0.5,
        disjoint: bool = False,
        rng: Seed = None,
    ) -> None:
        if not 1 <= s * (tasks if disjoint else 1) <= d or not 0 <= gamma < 1:
            raise InputError(f"the supports must fit in d = {d}, and gamma must be in [0, 1)")
        rng = make_generator(rng)
        self.d, self.gamma = d, gamma
        self.supports = np.arange(s) + s * disjoint * np.arange(tasks)[:, None]
        self.reward_weights = rng.choice([-1.0, 1.0], (tasks, ACTIONS, s)) / s
        # successors[t, a, j, sign] is the next pattern of the useful features.
        self.successors = rng.choice([-1.0, 1.0], (tasks, ACTIONS, s, 2, s))

    def sample(
        self, task: int, states: Array, action: int, rng: np.random.Generator
    ) -> tuple[Array, Array, bool]:
        """Rewards, with noise uniform on [-1, 1], and next states; no episode ends."""
        support, n = self.supports[task], len(states)
        rewards = states[:, support] @ self.reward_weights[task, action] + rng.uniform(-1, 1, n)
        indices = rng.integers(len(support), size=n)
        signs = (states[np.arange(n), support[indices]] > 0).astype(int)
        next_states = self.draw_states(n, rng)
        next_states[:, support] = self.successors[task, action, indices, signs]
        return rewards, next_states, False

    def draw_states(self, n: int, rng: np.random.Generator) -> Array:
        return 2.0 * rng.integers(2, size=(n, self.d), dtype=np.int8) - 1

    def make_models(self, n: int, rng: Seed = None) -> list[GenerativeModel]:
        """Each task's generative model, on a design of n uniform states."""
        rng = make_generator(rng)
        return [
            GenerativeModel(self.draw_states(n, rng), ACTIONS, partial(self.sample, task))
            for task in range(len(self.supports))
        ]

    def compute_optimal_q(self) -> tuple[Array, Array]:
        """coef (actions, d, T) and intercept (actions, T) of Q*, by value iteration."""
        W, b = np.zeros_like(self.reward_weights), np.zeros(self.reward_weights.shape[:2])
        for _ in range(round(40 / (1 - self.gamma))):
            Q = np.einsum("tajsk,tck->tajsc", self.successors, W) + b[:, None, None, None]
            V = self.gamma * Q.max(axis=-1)
            W = self.reward_weights + (V[..., 1] - V[..., 0]) / (2 * W.shape[-1])
            b = V.mean(axis=(2, 3))
        coef = np.zeros((ACTIONS, self.d, len(W)))
        for task, support in enumerate(self.supports):
            coef[:, support, task] = W[task]
        return coef, b.T

    def compute_error(self, coef: Array, intercept: Array) -> float:
        """The mean of (Q - Q*)^2 over tasks, actions and uniform states."""
        optimal_coef, optimal_intercept = self.compute_optimal_q()
        errors = ((coef - optimal_coef) ** 2).sum(1) + (intercept - optimal_intercept) ** 2
        return float(errors.mean())
