"""Run `cvxfqi solve` on three public data sets. README.md says where the files come from.

Each printed objective is recomputed here from the printed coefficients, with pandas and NumPy
alone, and the two backends must agree to within their gaps.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

NORMS = {
    "lasso": lambda W: np.abs(W).sum(),
    "group-lasso": lambda W: np.linalg.norm(W, axis=1).sum(),
    "trace-norm": lambda W: np.linalg.norm(W, "nuc"),
}
CASES = [  # file, target, task column, intercept, penalties
    ("parkinsons.csv", "total_UPDRS", "task", True, list(NORMS)),
    ("school.csv", "score", "task", False, ["group-lasso", "trace-norm"]),
    ("leukemia_golub.csv", "aml", None, True, ["lasso"]),
]


def run_solve(arguments):
    """The command's JSON and its CPU seconds, start-up included."""
    start_times = os.times()
    command = [sys.executable, "-m", "cvxfqi", "solve", *map(str, arguments), "--json"]
    result = json.loads(subprocess.check_output(command))
    return result, sum(os.times()[2:4]) - sum(start_times[2:4])


def compute_objective(table, target, task, penalty, result):
    W = np.reshape(result["coef"], (len(result["features"]), -1))
    b = np.ravel(result["intercept"])
    t = table[task].astype(str).map(result["tasks"].index).to_numpy() if task else [0] * len(table)
    fitted = (table[result["features"]].to_numpy() * W.T[t]).sum(axis=1) + b[t]
    return ((table[target] - fitted) ** 2).sum() + result["lam"] * NORMS[penalty](W)


def certify_file(file, target, task, intercept, penalty, ratio):
    """Print one row of the table; True if both backends certify the same optimum."""
    table = pd.read_csv(file)
    arguments = [file, "--target", target, "--penalty", penalty, "--lam-ratio", ratio]
    arguments += ["--task", task] * bool(task) + ["--intercept"] * intercept
    cells, results, passed = [file.stem, penalty, f"{ratio:g}"], [], True
    for backend in "auto", "reference":
        try:
            result, seconds = run_solve([*arguments, "--backend", backend])
        except subprocess.CalledProcessError:
            cells.append("failed")
            passed = False
            continue
        value = compute_objective(table, target, task, penalty, result)
        passed &= result["proved"] and result["gap"] <= 1e-8 * value
        passed &= abs(value - result["objective"]) <= 1e-11 * value
        results.append(result)
        cells.append(f"{result['gap'] / value:.0e}, {seconds:.1f} s")
    if passed:
        first, second = results
        tolerance = max(first["gap"], second["gap"]) + 1e-12 * value
        passed = abs(first["objective"] - second["objective"]) <= tolerance
    print("|", " | ".join([*cells, f"{value:.9g}" if passed else "FAILED"]), "|", flush=True)
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--ratios", type=float, nargs="+", default=[0.1, 1e-2, 1e-4])
    options = parser.parse_args()
    print("| data | penalty | lam / lam_max | auto | reference | objective |\n" + "|---" * 6 + "|")
    outcomes = [
        certify_file(options.data / name, target, task, intercept, penalty, ratio)
        for name, target, task, intercept, penalties in CASES
        for penalty in penalties
        for ratio in options.ratios
    ]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
