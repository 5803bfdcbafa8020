"""How many penalties from the literature, given only as CVXPY expressions, are solved and proved.

From the repository's root: python -m validation.expressions.proof_rate tall wide parkinsons.csv
"""

import argparse
import time

import numpy as np

import cvxfqi as fq
from tests.literature_penalties import PENALTIES

SYNTHETIC_SIZES = {"tall": (60, 15), "wide": (12, 30)}  # samples per task, and features
SYNTHETIC_TASK_COUNT = 4
LAM_RATIO = 0.05  # of the lasso's lam_max, for synthetic data
# The lasso's lam_max on raw data reflects only the column with the largest units.
RAW_DATA_LAM = 100.0


def build_problem(source: str, task_count: int | None) -> fq.Regression:
    """A lasso with intercepts, on Gaussian data or on a CSV file of `task`, features and target."""
    if source in SYNTHETIC_SIZES:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(SYNTHETIC_TASK_COUNT, *SYNTHETIC_SIZES[source]))
        shared = rng.normal(size=5)
        y = [Z[:, :5] @ (shared + 0.3 * rng.normal(size=5)) + rng.normal(size=len(Z)) for Z in X]
        problem = fq.lasso(X, y, 1.0, intercept=True)
        return problem.replace(lam=LAM_RATIO * problem.lam_max())
    table = np.loadtxt(source, delimiter=",", skiprows=1)
    tasks = [table[table[:, 0] == label] for label in np.unique(table[:, 0])[:task_count]]
    X, y = [task[:, 1:-1] for task in tasks], [task[:, -1] for task in tasks]
    return fq.lasso(X, y, RAW_DATA_LAM, intercept=True)


def main() -> None:
    """Print one line per source and penalty, and the totals for each source."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", help="tall, wide, or the path of a CSV file")
    parser.add_argument("--task-count", type=int, help="use only the first tasks of a file")
    parser.add_argument("--penalty", action="append", choices=PENALTIES)
    arguments = parser.parse_args()
    for source in arguments.sources:
        problem, outcomes = build_problem(source, arguments.task_count), []
        for name in arguments.penalty or PENALTIES:
            start, gap = time.process_time(), np.nan
            try:
                solution = fq.solve(problem.replace(penalty=fq.Penalty.from_cvxpy(PENALTIES[name])))
                outcomes.append("proved" if solution.proved else "estimate")
                gap = solution.gap / abs(solution.objective)
            except fq.NotCertifiedError:
                outcomes.append("unsolved")
            seconds = time.process_time() - start
            print(f"{name:30}{outcomes[-1]:10}gap {gap:7.1e}{seconds:8.1f} s", flush=True)
        print(f"{source}: {outcomes.count('proved')} of {len(outcomes)} proved\n")


if __name__ == "__main__":
    main()
