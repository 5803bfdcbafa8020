"""Combination locks that are linear Bellman complete; with n > 0 they are not linear MDPs."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cvxfqi.arrays import Array, make_generator, validate_integer, validate_nonnegative_number
from cvxfqi.errors import InputError
from cvxfqi.rl.exploration.simulator import Episode, Features, Simulator
from cvxfqi.rl.type_aliases import Seed

Action = tuple[int, Array]
GOOD, FAILED, DUPLICATE = 0, 1, 2


class Lock(Simulator):
    """The state is the vector (z, x), x in [-1, 1]^n. An action is (b, u), a bit and m signs.

    z stays good while b follows a random code, and x' = A_h x + g_h(z, b) + C_h u. The feature is
    (one-hot(z, b), x / gain^(H-1-h), u). A step pays alpha (1 + w_h . (x, u)), and the whole code
    pays beta more; an agent that learns the rewards sees Bernoulli draws. With `duplicate`, the
    first three episodes start in a copy of the lock that never pays beta.
    """

    def __init__(
        self,
        horizon: int,
        n: int = 0,
        m: int = 0,
        rng: Seed = None,
        *,
        alpha: float | None = None,
        beta: float = 0.9,
        gain: float = 1.0,
        duplicate: bool = False,
    ) -> None:
        rng = make_generator(rng)
        H = self.horizon = validate_integer(horizon, "horizon")
        n, m = validate_integer(n, "n", 0), validate_integer(m, "m", 0)
        alpha = validate_nonnegative_number(0.05 / H if alpha is None else alpha, "alpha")
        if 2 * alpha + validate_nonnegative_number(beta, "beta") > 1:
            raise InputError("rewards must stay within 1, so 2 alpha + beta cannot exceed 1")
        if validate_nonnegative_number(gain, "gain") == 0:
            raise InputError("gain must be above 0")
        pair_count = 8 if duplicate else 4
        self.n, self.duplicate, self.dimension = n, duplicate, pair_count + n + m
        self.zb, self.x = slice(pair_count), slice(pair_count, pair_count + n)
        self.u = slice(pair_count + n, None)

        self.code = rng.integers(2, size=H)
        self.A = [rng.permutation(np.diag(rng.choice([-0.5, 0.5], n))) for _ in range(H)]
        self.g = rng.uniform(-0.25, 0.25, (H, pair_count, n))
        self.C = rng.choice([-0.25, 0.25], (H, n, m)) / max(m, 1)
        self.x_scale = [float(gain) ** (h + 1 - H) for h in range(H)]
        oracles = {scale: partial(self._find_best_feature, scale) for scale in self.x_scale}
        self._oracles = [oracles[scale] for scale in self.x_scale]

        signs = rng.choice([-1.0, 1.0], (H, n + m)) / max(n + m, 1)
        self._omega = alpha * np.hstack([np.ones((H, pair_count)), signs])
        self._omega[-1, 2 * GOOD + self.code[-1]] += beta
        self._omega[:, self.x] /= np.array(self.x_scale)[:, None]
        self.reward_weights = self._omega

        self.optimal_weights = self._omega.copy()  # Q*_h = optimal_weights[h] . phi_h
        for h in reversed(range(H - 1)):
            self.optimal_weights[h] += self._compute_backup(h, self.optimal_weights[h + 1])

    def _compute_backup(self, h: int, theta: Array) -> Array:
        """The weights of (s, a) -> max over a' of theta . phi_{h+1}(s', a')."""
        slope = theta[self.x] * self.x_scale[h + 1]
        best = theta[self.zb].reshape(-1, 2).max(axis=1) + np.abs(theta[self.u]).sum()
        next_values = [best[self._get_next_z(h, z, b)] for z in range(len(best)) for b in (0, 1)]
        x_weights = slope @ self.A[h] / self.x_scale[h]
        return np.concatenate([next_values + self.g[h] @ slope, x_weights, slope @ self.C[h]])

    def _get_next_z(self, h: int, z: int, b: int) -> int:
        return z if b == self.code[h] else z | FAILED

    def _find_best_feature(self, x_scale: float, direction: Array) -> Array:
        feature = np.copysign(1.0, direction)
        feature[self.zb] = 0
        feature[direction[self.zb].argmax()] = 1
        feature[self.x] *= x_scale
        return feature

    def start(self, past: Sequence[Episode], rng: np.random.Generator) -> Array:
        z = DUPLICATE if self.duplicate and len(past) < 3 else GOOD
        return np.append(z, rng.uniform(-1, 1, self.n))

    def feature(self, h: int, state: Array, action: Action) -> Array:
        feature = np.zeros(self.dimension)
        feature[2 * int(state[0]) + action[0]] = 1
        feature[self.x], feature[self.u] = state[1:] * self.x_scale[h], action[1]
        return feature

    def best_action(self, h: int, state: Array, theta: Array) -> Action:
        offset = 2 * int(state[0])
        return int(theta[offset + 1] > theta[offset]), np.copysign(1.0, theta[self.u])

    def step(
        self, h: int, state: Array, action: Action, rng: np.random.Generator
    ) -> tuple[Array, float]:
        z, (b, u) = int(state[0]), action
        x = self.A[h] @ state[1:] + self.g[h, 2 * z + b] + self.C[h] @ u
        reward = float(self._omega[h] @ self.feature(h, state, action))
        return np.concatenate([[self._get_next_z(h, z, b)], x]), reward

    def feature_set(self, h: int) -> Features:
        return self._oracles[h]

    def values(self, h: int, states: Sequence[Array], theta: Array) -> Array:
        rows = np.array(states)
        best = theta[self.zb].reshape(-1, 2).max(axis=1) + np.abs(theta[self.u]).sum()
        return best[rows[:, 0].astype(int)] + rows[:, 1:] @ theta[self.x] * self.x_scale[h]

    def observe(self, reward: float, rng: np.random.Generator) -> float:
        return float(rng.random() < reward)

    def optimal_value(self, state: Array) -> float:
        return float(self.values(0, [state], self.optimal_weights[0])[0])


def lock(horizon: int, rng: Seed = None) -> Lock:
    """The plain lock: d = 4 and two actions."""
    return Lock(horizon, rng=rng)


def cube(horizon: int, rng: Seed = None) -> Lock:
    """d = 28, continuous states and 2^21 actions."""
    return Lock(horizon, 4, 20, rng)


def amplifier(horizon: int, rng: Seed = None) -> Lock:
    """The features of x shrink fourfold per layer towards the start, so the weights on x grow."""
    return Lock(horizon, 3, 2, rng, gain=4.0)


def twin(horizon: int, rng: Seed = None) -> Lock:
    """Part of the feature space is seen in the first three episodes only, and stays unexplored."""
    return Lock(horizon, 3, 0, rng, duplicate=True)
