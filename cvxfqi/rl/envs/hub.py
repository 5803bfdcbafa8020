"""Hub: two layers on which no constant noise level explores, however large it is."""

from collections.abc import Sequence

import numpy as np

from cvxfqi.arrays import Array, validate_integer
from cvxfqi.rl.exploration.simulator import Action, Episode, Features, Simulator, State

# The actions of each start state: where each leads, and the first three entries of its feature.
START_ACTIONS = {
    "A": {"hub": (1, 0, 0)},
    "B": {"goal": (0, 1, 0), "safe": (0, 0, 1)},
    "C": {"sum": (1, 1, 0)},
}
# In the last layer an action is u, k signs, and the feature is (p u, q, r) for these (p, q, r).
FINAL_STATES = {
    end: entries for actions in START_ACTIONS.values() for end, entries in actions.items()
}


class Hub(Simulator):
    """The first episode starts at A and visits the hub. All others choose at B: goal or safe.

    The goal pays 1 and safe pays 0.5. Noise at the hub adds up over its k signs, and the
    least-norm fit subtracts half of that from the untried goal, more than the goal's own noise.
    """

    horizon = 2

    def __init__(self, k: int) -> None:
        self.k = validate_integer(k, "k")
        self.dimension = k + 2
        self.reward_weights = np.zeros((2, k + 2))
        self.reward_weights[1, k:] = 1.0, 0.5

    def start(self, past: Sequence[Episode], rng: np.random.Generator) -> str:
        return "B" if past else "A"

    def feature(self, h: int, state: str, action: Action) -> Array:
        if h == 0:
            return np.append(START_ACTIONS[state][action], np.zeros(self.k - 1))
        return np.append(FINAL_STATES[state][0] * action, FINAL_STATES[state][1:])

    def best_action(self, h: int, state: str, theta: Array) -> Action:
        if h == 0:
            return max(START_ACTIONS[state], key=lambda end: theta[:3] @ FINAL_STATES[end])
        return np.copysign(1.0, theta[: self.k])

    def step(
        self, h: int, state: str, action: Action, rng: np.random.Generator
    ) -> tuple[State, float]:
        if h == 0:
            return action, 0.0
        return None, FINAL_STATES[state][1] + 0.5 * FINAL_STATES[state][2]

    def feature_set(self, h: int) -> Features:
        if h == 0:
            return np.array(
                [self.feature(0, s, a) for s in START_ACTIONS for a in START_ACTIONS[s]]
            )

        def find_best_feature(direction: Array) -> Array:
            signs = np.copysign(1.0, direction[: self.k])
            return max((self.feature(1, end, signs) for end in FINAL_STATES), key=direction.dot)

        return find_best_feature

    def optimal_value(self, state: str) -> float:
        return 0.0 if state == "A" else 1.0
