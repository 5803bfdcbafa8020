"""DeepSea: one rewarding path among 2^H."""

import numpy as np

from cvxfqi.arrays import make_generator, validate_integer
from cvxfqi.rl.exploration.tabular import FiniteHorizonMDP
from cvxfqi.rl.type_aliases import Seed


def deep_sea(horizon: int, rng: Seed = None) -> FiniteHorizonMDP:
    """H columns, starting in the first, with features one-hot in (column, action), so d = 2H.

    In each cell a random one of two actions moves right. The other moves left and pays 0.01 / H.
    Moving right in the last column of the last layer pays 1, which is V*.
    """
    H = validate_integer(horizon, "horizon")
    right = make_generator(rng).integers(2, size=(H, H, 1)) == np.arange(2)
    next_state = np.clip(np.arange(H)[:, None] + np.where(right, 1, -1), 0, H - 1)
    rewards = np.where(right, 0.0, 0.01 / H)
    rewards[-1, -1, right[-1, -1]] = 1.0
    features = np.broadcast_to(np.eye(2 * H).reshape(H, 2, 2 * H), (H, H, 2, 2 * H))
    return FiniteHorizonMDP(features, next_state, rewards)
