"""Explained variance on the school data, with lam chosen by cross-validation.

Each split trains on a random 75% of every school. On the other 25%, the explained variance is
1 - (squared error) / (squared distance of each score from its school's mean), summed over pupils.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import cvxfqi as fq
from cvxfqi.tables.datasets import read_dataset

# Argyriou, Evgeniou and Pontil (2008), as quoted second-hand.
METHODS = {
    "trace norm": (fq.TraceNorm(), "26.7 ± 2.0"),
    "group lasso": (fq.GroupNorm(), "24.8 ± 2.0"),
    "ridge": (fq.Ridge(), "23.8 ± 2.1"),
}


def compute_explained_variance(data, penalty, seed):
    rng = np.random.default_rng(seed)
    train = [rng.permutation(len(y)) < round(0.75 * len(y)) for y in data.y]
    X, y = ([a[rows] for a, rows in zip(part, train, strict=True)] for part in (data.X, data.y))
    cv_result = fq.cross_validate(fq.Regression(X, y, penalty), rng=rng)
    error = variance = 0.0
    for X_t, y_t, w, rows in zip(data.X, data.y, cv_result.solution.coef.T, train, strict=True):
        error += np.sum((y_t[~rows] - X_t[~rows] @ w) ** 2)
        variance += np.sum((y_t[~rows] - y_t[~rows].mean()) ** 2)
    return 100 * (1 - error / variance)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--splits", type=int, default=10)
    options = parser.parse_args()
    data = read_dataset(str(options.data / "school.csv"), ["score"], "task")
    print("| penalty | explained variance, % | published | CPU s per split |\n|---|---|---|---|")
    for name, (penalty, published) in METHODS.items():
        start = time.process_time()
        scores = [compute_explained_variance(data, penalty, seed) for seed in range(options.splits)]
        seconds = (time.process_time() - start) / options.splits
        measured = f"{np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}"
        print(f"| {name} | {measured} | {published} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
