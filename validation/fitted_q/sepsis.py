"""Policies selected from logs of the clinicians' policy in ICU-Sepsis, and evaluated exactly.

DIR holds icu_sepsis_dynamics.npz: the MDP of Choudhary, Gupta and Thomas 2024,
github.com/icu-sepsis/icu-sepsis. gamma is 1, and the return is the probability of survival.
The MDP only generates the logs and computes the true returns; selection uses the log alone.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import sparse

import cvxfqi as fq
from cvxfqi.tables import read_arrays

STATE_COUNT, ACTION_COUNT = 713, 25  # states from 713 on are terminal
INDICATORS = sparse.eye_array(STATE_COUNT, format="csr")
CANDIDATES = [
    *({"min_samples": count} for count in (1, 5, 20, 100)),
    *({"penalty": fq.L1Norm(), "lam": 1.0, "min_samples": count} for count in (5, 20)),
]
OPTIONS = {"gamma": 1, "feature_map": INDICATORS.__getitem__, "tol": 1e-3, "iterations": 300}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, required=True, metavar="DIR")
parser.add_argument("--episodes", type=int, nargs="+", default=[5000, 50_000])
parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
parser.add_argument("--verbose", action="store_true", help="print every candidate's estimate")
arguments = parser.parse_args()
mdp = read_arrays(arguments.data / "icu_sepsis_dynamics.npz")
P = mdp["tx_mat"][:STATE_COUNT, :, :STATE_COUNT]
R = (mdp["tx_mat"] * mdp["r_mat"]).sum(axis=2)[:STATE_COUNT]


def compute_return(policy):
    """The exact return of a matrix of action probabilities."""
    transitions = np.einsum("sa,sax->sx", policy, P)
    V = np.linalg.solve(np.eye(STATE_COUNT) - transitions, (policy * R).sum(axis=1))
    return mdp["d_0"][:STATE_COUNT] @ V


def compute_greedy_return(q):
    return compute_return(np.eye(ACTION_COUNT)[q.act(np.arange(STATE_COUNT))])


def draw_indices(probabilities, rng):
    """One index from each row of `probabilities`."""
    cumulative = probabilities.cumsum(axis=1)
    return (cumulative < cumulative[:, -1:] * rng.random((len(cumulative), 1))).sum(axis=1)


def log_episodes(episodes, rng):
    """Transitions under the clinicians' policy, and the episodes' start states."""
    states = start_states = rng.choice(len(mdp["d_0"]), episodes, p=mdp["d_0"])
    steps = []
    while len(states):
        actions = draw_indices(mdp["expert_policy"][states], rng)
        next_states = draw_indices(mdp["tx_mat"][states, actions], rng)
        rewards, terminated = mdp["r_mat"][states, actions, next_states], next_states >= STATE_COUNT
        steps.append((states, actions, rewards, next_states, terminated))
        states = next_states[~terminated]
    return fq.rl.Transitions(*map(np.concatenate, zip(*steps, strict=True))), start_states


print(f"Clinicians: {compute_return(mdp['expert_policy'][:STATE_COUNT]):.4f}.\n")
print("| Episodes | Seed | Selected | True | Estimate | Error | Interval | Uncovered choices |")
print("|---" * 8 + "|")
for episodes in arguments.episodes:
    for seed in arguments.seeds:
        log, start_states = log_episodes(episodes, np.random.default_rng([episodes, seed]))
        selection = fq.rl.select_policy(log, CANDIDATES, start_states, seed, **OPTIONS)
        estimate, true_return = selection.estimate, compute_greedy_return(selection.q)
        name = (
            "l1, " * ("lam" in selection.options)
            + f"min_samples {selection.options['min_samples']}"
        )
        print(
            f"| {episodes:,} | {seed} | {name} | {true_return:.4f} | {estimate.value:.4f} "
            f"| {estimate.value - true_return:+.4f} "
            f"| [{estimate.interval[0]:.3f}, {estimate.interval[1]:.3f}] "
            f"| {estimate.uncovered_fraction:.2%} |",
            flush=True,
        )
        if arguments.verbose:
            print(selection)
