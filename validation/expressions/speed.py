"""CPU time of penalties given as expressions, against the same problem written in CVXPY.

From the repository's root: python -m validation.expressions.speed tiny tall wide cv
"""

import argparse
import json
import math
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np

import cvxfqi as fq
from cvxfqi.backends.native.compiled import disable_interpreter
from tests.literature_penalties import PENALTIES

TOL, LAM_RATIO, FOLD_COUNT, LAM_COUNT = 1e-6, 0.1, 5, 10
SHAPES = {"tiny": (30, 10, 3), "tall": (600, 200, 10), "wide": (200, 2000, 1), "cv": (100, 20, 3)}
BASELINE_TIMEOUT = 10.0  # seconds per solver; a ratio that is marked > is a lower bound
SEMIDEFINITE = ("trace norm", "spectral norm", "feature learning", "sparse plus low rank")
# At d = 2000 these have millions of variables, or need more than one task.
NOT_WIDE = {
    *("latent group lasso", "hierarchical norm", "sorted l1", "GraphNet", "total variation"),
    *("mean regularization", *SEMIDEFINITE),
}
# At d = 2000 their proofs take from ten seconds to minutes; --penalty still runs them.
SLOW_IF_WIDE = {"trend filtering", "total generalized variation", "monotone"}
SKIPPED = {
    "wide": NOT_WIDE | SLOW_IF_WIDE,
    "cv": {"monotone", "simplex"},
}  # constraints have no lam


def make_data(workload: str) -> tuple[np.ndarray, np.ndarray, float]:
    """A shared Gaussian X, targets from 5 features, and a tenth of the lasso's lam_max."""
    (n, d, task_count), rng = SHAPES[workload], np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    W = rng.normal(size=(5, 1)) + 0.3 * rng.normal(size=(5, task_count))
    Y = X[:, :5] @ W + rng.normal(size=(n, task_count))
    return X, Y, LAM_RATIO * np.abs(2 * X.T @ Y).max()


def solve_in_cvxpy(name: str, X, Y, lams, options: dict) -> None:
    """State the problem once, with lam as a parameter if there are several values."""
    W = cp.Variable((X.shape[1], Y.shape[1]))
    items = PENALTIES[name](W)
    items = items if isinstance(items, list) else [items]
    constraints = [item for item in items if isinstance(item, cp.Constraint)]
    cost = sum(item for item in items if not isinstance(item, cp.Constraint))
    lam = cp.Parameter(nonneg=True) if len(lams) > 1 else lams[0]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(Y - X @ W) + lam * cost), constraints)
    for value in lams:
        if len(lams) > 1:
            lam.value = value
        problem.solve(**options)


def run_cvxpy(workload: str, name: str, data: tuple, options: dict) -> None:
    """One solve, or a path on each fold and a last solve."""
    X, Y, lam = data
    for fold in range(FOLD_COUNT if workload == "cv" else 0):
        rows = np.arange(len(X)) % FOLD_COUNT != fold
        solve_in_cvxpy(name, X[rows], Y[rows], lam * np.geomspace(5, 0.05, LAM_COUNT), options)
    solve_in_cvxpy(name, X, Y, [lam], options)


def run_cvxfqi(workload: str, name: str, data: tuple) -> fq.Solution:
    """The same work, including the construction of the penalty and of the problem."""
    X, Y, lam = data
    problem = fq.Regression(X, Y, fq.Penalty.from_cvxpy(PENALTIES[name]), lam)
    if workload != "cv":
        return fq.solve(problem, tol=TOL)
    lams, folds = lam * np.geomspace(5, 0.05, LAM_COUNT), np.arange(len(X)) % FOLD_COUNT
    return fq.cross_validate(problem, lams, folds=folds, tol=TOL).solution


def measure_seconds[T](run: Callable[[], T]) -> tuple[float, T]:
    """The CPU time and the result; the least of up to three times if a run is short."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < (0.5 if len(times) == 1 else 0.2):
        start, result = time.process_time(), run()
        times.append(time.process_time() - start)
    return min(times), result


def measure_baseline(workload: str, name: str, data: tuple) -> float:
    """The time of the faster of SCS and Clarabel, whose answers are not checked."""
    seconds = math.inf
    for solver in ("SCS", "CLARABEL"):
        timeout = min(seconds, BASELINE_TIMEOUT)
        options = {"eps": TOL, "time_limit_secs": timeout}
        if solver == "CLARABEL":
            if workload == "tall" and name in SEMIDEFINITE:
                continue  # it would need gigabytes
            options = {"tol_gap_rel": TOL, "tol_feas": TOL, "time_limit": timeout, "max_threads": 1}
        run = partial(run_cvxpy, workload, name, data, {"solver": solver, **options})
        try:
            seconds = min(seconds, measure_seconds(run)[0])
        except cp.SolverError, AssertionError:  # CVXPY cannot evaluate a perspective at 0
            continue
    return seconds


@disable_interpreter()
def main() -> None:
    """Print one line per workload and penalty, and each workload's geometric mean."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=SHAPES)
    parser.add_argument("--penalty", action="append", choices=PENALTIES)
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps CVXPY's times")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in PENALTIES:  # loading the compiled kernels is not timed
        run_cvxfqi("tiny", name, make_data("tiny"))
    cache = arguments.cache
    baselines = json.loads(cache.read_text()) if cache and cache.exists() else {}
    for workload in arguments.workloads:
        data, ratios = make_data(workload), []
        for name in arguments.penalty or PENALTIES:
            if not arguments.penalty and name in SKIPPED.get(workload, ()):
                continue
            if (key := f"{workload}: {name}") not in baselines:
                baselines[key] = measure_baseline(workload, name, data)
                if cache:
                    cache.write_text(json.dumps(baselines))
            if baselines[key] == math.inf:
                print(f"{name:30}CVXPY fails")
                continue
            seconds, solution = measure_seconds(partial(run_cvxfqi, workload, name, data))
            ratios.append(baselines[key] / seconds)
            mark = ">" if baselines[key] > BASELINE_TIMEOUT else " "
            outcome = f"{solution.solver}, {'proved' if solution.proved else 'estimate'}"
            times = f"{baselines[key]:9.4f} s{seconds:9.4f} s  {mark}{ratios[-1]:<7.2f}"
            print(f"{name:30}{times}{outcome}", flush=True)
        print(f"{workload}: geometric mean {statistics.geometric_mean(ratios):.2f}\n")


if __name__ == "__main__":
    main()
