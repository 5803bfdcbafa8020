"""Engine replacement, learned from the logged decisions of bus group 4 (Rust 1987).

DIR holds rust_bus_transitions.csv, made from github.com/OpenSourceEconomics/zurcher-data, with
the columns task (the group), mileage, replace and next_mileage. The state is the mileage in bins
of 5,000, and rewards are minus Rust's estimated costs. True values are those of his model, in
which the bin advances by the logged distribution of monthly increments.
"""

import argparse
from pathlib import Path

import numpy as np

import cvxfqi as fq
from cvxfqi.tables import read_table

BIN_COUNT, BIN_MILES, GAMMA = 90, 5000, 0.99
REPLACEMENT_COST, COST_PER_BIN = 10.075, 0.002293
BINS = np.arange(BIN_COUNT)
REWARDS = -np.c_[COST_PER_BIN * BINS, np.full(BIN_COUNT, REPLACEMENT_COST)]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, required=True, metavar="DIR")
table = read_table(parser.parse_args().data / "rust_bus_transitions.csv")
columns = table.read_matrix(["mileage", "next_mileage", "replace"])[table.group_rows("task")["4"]]
states, next_states, actions = (columns // [BIN_MILES, BIN_MILES, 1]).astype(int).T
one_hot = np.eye(BIN_COUNT)
log = fq.rl.Transitions(one_hot[states], actions, REWARDS[states, actions], one_hot[next_states])

increments = (next_states - states)[actions == 0]
P = np.zeros((BIN_COUNT, 2, BIN_COUNT))
for increment, probability in enumerate(np.bincount(increments) / len(increments)):
    P[BINS, 0, np.minimum(BINS + increment, BIN_COUNT - 1)] += probability
P[:, 1] = P[0, 0]
is_sampled = np.zeros((BIN_COUNT, 2), bool)
is_sampled[states, actions] = True


def compute_value(policy):
    """The model's value of a new engine, under an action for each bin."""
    return np.linalg.solve(one_hot - GAMMA * P[BINS, policy], REWARDS[BINS, policy])[0]


optimal_q = np.zeros((BIN_COUNT, 2))
for _ in range(3000):
    optimal_q = REWARDS + GAMMA * P @ optimal_q.max(axis=1)
print(f"Optimal value: {compute_value(optimal_q.argmax(axis=1)):.2f}.\n")
print("| min_samples | Intercept | Unsampled choices | Predicted | True |")
print("|---" * 5 + "|")
for min_samples in (1, 0):
    for intercept in (True, False):
        q = fq.rl.fitted_q(log, gamma=GAMMA, intercept=intercept, min_samples=min_samples)
        policy, logged = q.act(one_hot), is_sampled.any(axis=1)
        unsampled_count = np.count_nonzero(logged & ~is_sampled[BINS, policy])
        print(
            f"| {min_samples} | {intercept} | {unsampled_count} of {logged.sum()} "
            f"| {q.values(one_hot[:1]).max():.2f} | {compute_value(policy):.2f} |"
        )
