"""The chain walk of section 6.1: step along [0, 8], and earn 1 for landing near the goal."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import ndtr

from cvxfqi.arrays import Array, make_generator
from cvxfqi.errors import InputError
from cvxfqi.rl.fqi.transitions import Transitions
from cvxfqi.rl.type_aliases import Seed

GAMMA, HORIZON, ITERATIONS = 0.9, 25, 25
LENGTH, RADIUS, STEP_NOISE = 8.0, 0.5, 0.1
MOVES = np.array([1.0, -1.0])
CENTRES, BASIS_VARIANCE, FEATURE_NOISE = np.linspace(0, LENGTH, 17), 0.05, 0.25
GRID = np.linspace(0, LENGTH, 401)


class ChainWalk:
    """A representation of the chain: 17 radial basis functions and d - 17 noise features.

    With `rotated`, a random orthogonal matrix mixes them all.
    """

    def __init__(self, d: int = len(CENTRES), rotated: bool = False, rng: Seed = None) -> None:
        if d < len(CENTRES):
            raise InputError(f"d is {d}; the chain walk has at least {len(CENTRES)} features")
        self.d = d
        self.rotation = None
        if rotated:
            Q, R = np.linalg.qr(make_generator(rng).normal(size=(d, d)))
            self.rotation = Q * np.sign(np.diag(R))  # the signs make it uniformly distributed

    def observe(self, positions: Array, rng: np.random.Generator) -> Array:
        """The features (n, d) of some positions, with newly drawn noise."""
        noise = rng.uniform(-FEATURE_NOISE, FEATURE_NOISE, (len(positions), self.d - len(CENTRES)))
        features = np.hstack([_evaluate_basis(positions), noise])
        return features if self.rotation is None else features @ self.rotation

    def tasks(self, count: int, n: int = 30, rng: Seed = None) -> tuple[Array, list[Transitions]]:
        """Random goals, and for each n random steps of which at least two are rewarded.

        The states are the observed features. One seed gives the same goals and steps for every
        representation, and the same first tasks for every count.
        """
        if n < 2:
            raise InputError(f"n is {n}; a task needs two rewarded steps")
        walk_rng, noise_rng = make_generator(rng).spawn(2)
        goals, batches = np.empty(count), []
        for t in range(count):
            goals[t], rewards = walk_rng.uniform(2, 6), np.zeros(n)
            while rewards.sum() < 2:
                starts, actions = walk_rng.uniform(0, LENGTH, n), walk_rng.integers(2, size=n)
                rewards, next_positions = simulate_step(starts, actions, goals[t], walk_rng)
            states = self.observe(starts, noise_rng)
            next_states = self.observe(next_positions, noise_rng)
            batches.append(Transitions(states, actions, rewards, next_states))
        return goals, batches

    def regret(self, goals: Array, coef: Array, intercept: Array, rng: Seed = None) -> float:
        """Eq. 18 for the greedy policy of Q_t(x, a) = observe(x) . coef[a, :, t] + intercept[a, t].

        The noise features make that policy random in the position. Only their effect on the
        choice is sampled; the expectation over walks is then exact, on a fine grid.
        """
        contrast = coef[0] - coef[1]
        if self.rotation is not None:
            contrast = self.rotation @ contrast
        margins = _evaluate_basis(GRID) @ contrast[: len(CENTRES)] + intercept[0] - intercept[1]
        noise_weights = contrast[len(CENTRES) :]
        noise_weights = noise_weights[noise_weights.any(axis=1)]
        draws = make_generator(rng).uniform(-1, 1, (1000, len(noise_weights)))
        shifts = FEATURE_NOISE * draws @ noise_weights
        shifts = np.sort(np.vstack([shifts, -shifts]), axis=0)
        counts = [np.searchsorted(s, m, "right") for s, m in zip(shifts.T, margins.T, strict=True)]
        p_right = np.transpose(counts) / len(shifts)
        return float(np.mean(compute_mean_returns(goals) - compute_mean_returns(goals, p_right)))


def simulate_step(
    positions: Array, actions: Array, goal: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The rewards and next positions; action 0 goes right and action 1 left."""
    noise = rng.normal(0, STEP_NOISE, len(positions))
    next_positions = np.clip(positions + MOVES[actions] + noise, 0, LENGTH)
    return (np.abs(next_positions - goal) <= RADIUS).astype(float), next_positions


def compute_mean_returns(
    goals: Sequence[float] | Array, p_right: Array | float | None = None
) -> Array:
    """Each goal's discounted return over HORIZON steps from a uniform start.

    `p_right` is the probability of going right at each point of GRID per goal; None is optimal.
    """
    offsets = np.asarray(goals) - (GRID + MOVES[:, None])[..., None]
    rewards = ndtr((offsets + RADIUS) / STEP_NOISE) - ndtr((offsets - RADIUS) / STEP_NOISE)
    values = np.zeros(rewards.shape[1:])
    for _ in range(HORIZON):
        Q = rewards + GAMMA * (_compute_transition_matrix() @ values)
        values = Q.max(axis=0) if p_right is None else p_right * Q[0] + (1 - p_right) * Q[1]
    return np.trapezoid(values, GRID, axis=0) / LENGTH


@cache
def _compute_transition_matrix() -> Array:
    """P[a, i, j] on GRID; the end cells take the mass that is clipped."""
    edges = np.r_[-np.inf, (GRID[1:] + GRID[:-1]) / 2, np.inf]
    P = np.diff(ndtr((edges - (GRID + MOVES[:, None])[..., None]) / STEP_NOISE))
    return np.where(P > 1e-16, P, 0)  # denormal numbers would slow every product


def _evaluate_basis(positions: Array) -> Array:
    squares = (positions[:, None] - CENTRES) ** 2
    return np.exp(-squares / (2 * BASIS_VARIANCE)) / np.sqrt(2 * np.pi * BASIS_VARIANCE)
