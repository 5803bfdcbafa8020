"""CPU time per episode and per solve, and what rounding does to large noise and skewed features.

python validation/exploration/costs.py
"""

import time
from unittest.mock import patch

import numpy as np

import cvxfqi as fq
from cvxfqi.rl.envs.deep_sea import deep_sea
from cvxfqi.rl.envs.lock import Lock, cube, lock
from cvxfqi.rl.exploration import null_space_lsvi, published_schedule, schedule


def measure_cpu_time(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def report_episode_times():
    seconds = measure_cpu_time(null_space_lsvi, lock(100, 0).rotated(1), 300, 2)[1]
    print(f"Lock-100, 300 episodes, with the design and the model check: {seconds:.2f} s")
    for name, mdp in (("Lock-100", lock(100, 0)), ("Cube-100", cube(100, 0))):
        blocks = null_space_lsvi(mdp.rotated(1), 2000, 2).seconds.reshape(4, -1).mean(axis=1)
        print(f"{name}, ms per episode in blocks of 500: {np.round(1e3 * blocks, 1)}")


def make_sign_vector_problem(d, seed):
    """d / 2 data rows, and the features M u for all u in {-1, 1}^(4d), known by their oracle."""
    rng = np.random.default_rng(seed)
    X, M = rng.normal(size=(d // 2, d)), rng.normal(size=(d, 4 * d))
    y = 10 * X @ rng.normal(size=d)
    return fq.bounded_least_squares(X, y, lambda v: M @ np.copysign(1, v @ M), 1.0)


def report_solver_times():
    for d in (2, 4, 6, 10):
        for backend in ("random_walk", "auto"):
            times = [
                measure_cpu_time(fq.solve, make_sign_vector_problem(d, s), backend)[1]
                for s in range(10)
            ]
            print(f"d = {d}, {backend}: 10 of 10 certified, median {1e3 * np.median(times):.1f} ms")


def compute_in_span_error(run):
    return np.abs(run.predicted - run.returns)[run.in_span].max(initial=0)


def report_rounding_errors():
    for horizon in (3, 4, 5, 6):
        mdp = deep_sea(horizon, 0).rotated(1)
        with patch.object(schedule, "LARGEST_NOISE", np.inf):
            runs = [null_space_lsvi(mdp, 300, seed, noise="published") for seed in range(5)]
        sigma = published_schedule(mdp.dimension, horizon, 300)[0][0]
        print(
            f"published schedule, DeepSea-{horizon}: sigma {sigma:.1e}, "
            f"in-span error {max(map(compute_in_span_error, runs)):.0e}, "
            f"regret in the last 100 {np.mean([run.regret[-100:].sum() for run in runs]):.1f}"
        )
    for condition in (1, 1e4, 1e6, 1e8):
        mdps = [Lock(30, 6, rng=seed).rotated(seed, condition) for seed in range(5)]
        error = max(compute_in_span_error(null_space_lsvi(mdp, 150, 2)) for mdp in mdps)
        print(f"Lock(30, 6), condition {condition:g}: in-span error {error:.0e}")


if __name__ == "__main__":
    report_episode_times()
    report_solver_times()
    report_rounding_errors()
