"""Logging transitions from a Gymnasium environment with discrete actions."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import Array, make_generator
from cvxfqi.errors import InputError
from cvxfqi.rl.fqi.transitions import Transitions
from cvxfqi.rl.type_aliases import Seed

if TYPE_CHECKING:
    import gymnasium as gym


def collect(
    env: gym.Env | gym.vector.VectorEnv,
    steps: int,
    policy: Callable[[Array], ArrayLike] | None = None,
    epsilon: float = 0.0,
    rng: Seed = None,
) -> Transitions:
    """`steps` transitions of an environment, or of a vector environment in any autoreset mode.

    `policy` maps a batch of states to actions, as `q.act` does. An action is uniformly random with
    probability `epsilon`, or always if there is no policy. States are the observations as arrays; a
    Dict or a nested Tuple goes through `gymnasium.spaces.flatten`. A step that is truncated but
    not terminated keeps its true next state, so that fitted Q-iteration bootstraps through it.
    """
    from gymnasium import spaces, vector

    if not isinstance(env, vector.VectorEnv):
        single_env = env
        env = vector.SyncVectorEnv([lambda: single_env])
    action_space, space, n = env.single_action_space, env.single_observation_space, env.num_envs
    if not isinstance(action_space, spaces.Discrete):
        raise InputError(f"the action space is {action_space}; it must be Discrete")
    if steps < 1 or not 0 <= epsilon <= 1:
        raise InputError("steps must be at least 1, and epsilon from 0 to 1")
    mode = vector.AutoresetMode(env.metadata.get("autoreset_mode", "NextStep"))
    subspaces = space.spaces if isinstance(space, spaces.Tuple) else [None]
    is_array = space.shape is not None or all(isinstance(s, spaces.Discrete) for s in subspaces)

    def to_state(observation: object) -> Array:
        return np.array(observation if is_array else spaces.flatten(space, observation))

    def to_states(batch: object) -> list[Array]:
        return [to_state(row) for row in vector.utils.iterate(env.observation_space, batch)]

    rng = make_generator(rng)
    all_actions = action_space.start + np.arange(action_space.n, dtype=action_space.dtype)
    states = to_states(env.reset(seed=int(rng.integers(2**31)))[0])
    resetting, log = np.zeros(n, bool), list[tuple[ArrayLike, ...]]()
    while len(log) < steps:
        actions = all_actions[rng.integers(action_space.n, size=n)]
        use_policy = ~resetting & (rng.random(n) >= epsilon)
        if policy is not None and use_policy.any():
            chosen = np.ravel(policy(np.array(states)[use_policy]))
            for action in chosen[~np.isin(chosen, all_actions)].tolist():
                raise InputError(f"policy returned {action!r}, which is not in {action_space}")
            actions[use_policy] = chosen
        batch, rewards, terminated, truncated, info = env.step(actions)
        next_states, ended = to_states(batch), terminated | truncated
        # In next-step mode, the step after an episode's end only resets: it is no transition.
        for i in np.flatnonzero(~resetting).tolist():
            was_reset = ended[i] and mode == vector.AutoresetMode.SAME_STEP
            next_state = to_state(_get_final_observation(info, i)) if was_reset else next_states[i]
            log.append((states[i], actions[i], rewards[i], next_state, terminated[i]))
        states = next_states
        if mode == vector.AutoresetMode.NEXT_STEP:
            resetting = np.array(ended)
        elif mode == vector.AutoresetMode.DISABLED and ended.any():
            states = to_states(env.reset(options={"reset_mask": ended})[0])
    return Transitions(*map(np.array, zip(*log[:steps], strict=True)))


def _get_final_observation(info: dict | list[dict], index: int) -> object:
    """The observation before a same-step reset. `DictInfoToList` makes `info` a list."""
    return info[index]["final_obs"] if isinstance(info, list) else info["final_obs"][index]
