"""Policies learned from random play of Gymnasium tasks, and then played in them."""

import re
from functools import cache

import gymnasium as gym
import numpy as np
from sklearn.kernel_approximation import RBFSampler
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import cvxfqi as fq
from cvxfqi.experiments.comparison import compute_interval
from cvxfqi.rl import collect, fitted_q


def solve_ridge(X, y, lam, intercept):
    """The normal equations of one task: a fast backend, whose answers are still certified."""
    X, y = X[0], y[0]
    centred = X - X.mean(axis=0)
    w = np.linalg.solve(centred.T @ centred + lam * np.eye(X.shape[1]), centred.T @ (y - y.mean()))
    return w[:, None], np.array([np.mean(y - X @ w)])


SEEDS = range(5)
FOURIER = make_pipeline(StandardScaler(), RBFSampler(gamma=0.05, n_components=100, random_state=0))
RIDGE = {"feature_map": FOURIER, "penalty": fq.Ridge(), "lam": 0.01, "backend": solve_ridge}
TASKS = [  # environment, logged steps, episodes played, arguments of fitted_q
    ("CliffWalking-v1", 100_000, 1, {"gamma": 1, "feature_map": OneHotEncoder()}),
    ("FrozenLake-v1", 100_000, 1000, {"gamma": 0.99, "feature_map": OneHotEncoder()}),
    ("Taxi-v4", 20_000, 200, {"gamma": 0.9, "feature_map": OneHotEncoder()}),
    ("CartPole-v1", 10_000, 20, {"gamma": 0.95, **RIDGE}),
]


def measure_return(env, policy, episodes, seed):
    """The mean undiscounted return of `policy`, a function of one state."""
    total = 0.0
    for episode in range(episodes):
        state, ended = env.reset(seed=seed * episodes + episode)[0], False
        while not ended:
            state, reward, terminated, truncated, _ = env.step(policy(state))
            total, ended = total + reward, terminated or truncated
    return total / episodes


def measure_greedy_return(env, q, episodes, seed):
    def act(state):
        return q.act([state])[0]

    is_discrete = isinstance(env.observation_space, gym.spaces.Discrete)
    return measure_return(env, cache(act) if is_discrete else act, episodes, seed)


def follow_advice(env, log, q, options, episodes, seed):
    """Refit a divergent run with the gamma, and then with the lam, that its verdict suggests."""
    for name, pattern in {"gamma": r"gamma to (\S+)", "lam": r"lam from \S+ to (\S+)"}.items():
        value = float(re.search(pattern, q.advice)[1])
        refitted = fitted_q(log, **options | {name: value}, warn=False)
        mean = measure_greedy_return(env, refitted, episodes, seed)
        yield f"Seed {seed} with {name} = {value:g}: {refitted.status}, return {mean:.0f}."


print("| Task | Steps logged | gamma | Random | Learned [95% interval] | Runs converged |")
print("|---" * 6 + "|")
refits = []
for name, steps, episodes, options in TASKS:
    env, returns, converged = gym.make(name, max_episode_steps=500), [], 0
    for seed in SEEDS:
        log = collect(env, steps, rng=seed)
        q = fitted_q(log, **options, warn=False)
        returns.append(measure_greedy_return(env, q, episodes, seed))
        converged += q.converged
        if q.status == "diverged":
            refits += follow_advice(env, log, q, options, episodes, seed)
    env.action_space.seed(0)
    random = measure_return(env, lambda _, env=env: env.action_space.sample(), 200, 0)
    learned = "{:.3g} [{:.3g}, {:.3g}]".format(*compute_interval(np.array(returns)))
    cells = [name, f"{steps:,}", options["gamma"], f"{random:.4g}", learned, converged]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
print("", *refits, sep="\n")
