"""Time and peak memory at ten times the usual n, d and T, and on inputs of special structure."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

import cvxfqi as fq
from validation.speed.job import make_sorted_l1_weights
from validation.speed.ours import run_solve
from validation.speed.workloads import Workload

TOL = 1e-8


@dataclass
class Case:
    run: Callable
    input_bytes: int = 0  # 0 if the input is too small for a memory limit to mean anything
    gram_bytes: int = 0


def count_bytes(arrays):
    return sum(A.data.nbytes + A.indices.nbytes if sp.issparse(A) else A.nbytes for A in arrays)


def make_large_case(workload):
    job = workload.make_job()
    designs = job.designs[:1] if job.is_shared else job.designs
    arrays = [*designs, *job.targets[0], job.options.get("features", np.zeros(0))]
    has_gram = workload.n >= workload.d and workload.density == 1
    gram_bytes = 8 * len(designs) * workload.d**2 if has_gram else 0
    return Case(partial(run_solve, job, TOL), count_bytes(arrays), gram_bytes)


def make_tabular_case(state_count, lam=None):
    """Random transitions between one-hot states, with 20 samples per state and action."""
    rng = np.random.default_rng(state_count)
    states, actions = np.divmod(np.arange(40 * state_count) % (2 * state_count), 2)
    next_states = rng.integers(state_count, size=len(states))
    indicators = sp.eye_array(state_count, format="csr")
    arrays = indicators[states], actions, rng.normal(size=len(states)), indicators[next_states]

    def run():
        penalty = None if lam is None else fq.Ridge()
        fq.rl.fitted_q(fq.rl.Transitions(*arrays), penalty, lam, gamma=0.9)

    return Case(run, count_bytes(arrays))


def make_sparse_case(n, d, penalty, lam, row_entry_count=10):
    job = Workload("non-negative", n, d, density=row_entry_count / d).make_job()
    X, y = job.designs[0], job.targets[0][0]
    return Case(lambda: fq.solve(fq.Regression(X, y, penalty, lam)), count_bytes([X, y]))


def make_polynomial_ridge_case():
    from sklearn.datasets import load_diabetes
    from sklearn.preprocessing import PolynomialFeatures

    X, y = load_diabetes(return_X_y=True, scaled=False)
    X = PolynomialFeatures(3).fit_transform(X)
    return Case(lambda: fq.solve(fq.Regression(X, y, fq.Ridge(), 1.0, intercept=True)))


def make_user_prox_case():
    """The sorted l1 norm as a user's penalty with a prox and a dual norm."""
    import cvxpy as cp
    from scipy.optimize import isotonic_regression

    job = Workload("sorted l1", 100, 200).make_job()
    weights = make_sorted_l1_weights(200)

    def compute_prox(V, step):
        order, W = np.argsort(-np.abs(V[:, 0])), np.empty_like(V)
        shrunk = isotonic_regression(np.abs(V[order, 0]) - step * weights, increasing=False).x
        W[order, 0] = np.maximum(shrunk, 0)
        return np.sign(V) * W

    def compute_dual_norm(G):
        return np.max(np.cumsum(np.sort(np.abs(G[:, 0]))[::-1]) / np.cumsum(weights))

    def run():
        penalty = fq.Penalty.from_cvxpy(
            lambda W: cp.dotsort(cp.abs(W[:, 0]), weights),
            compute_prox,
            dual_norm=compute_dual_norm,
        )
        fq.solve(fq.Regression(job.designs[0], job.targets[0][0], penalty, job.lams[0]))

    return Case(run)


FIRST_SOLVE_SCRIPT = """
import sys, numpy, cvxfqi
X = numpy.random.default_rng(0).normal(size=(40, 11))
cvxfqi.solve(cvxfqi.lasso(X[:, 1:], X[:, 0], 1.0))
sys.exit("numba" in sys.modules)
"""


def run_first_solve():
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
        subprocess.run([sys.executable, "-c", FIRST_SOLVE_SCRIPT], env=environment, check=True)


LARGE_WORKLOADS = [
    Workload("lasso", 70_000, 212, 0.05, correlation=0.9),
    Workload("lasso", 300, 20_480, 0.05),
    Workload("lasso", 30_000, 200_000, 0.05, density=5e-4),
    Workload("elastic net", 2_000, 10_000, 0.05),
    Workload("non-negative lasso", 200, 50_000, 0.05),
    Workload("ridge", 50_000, 300, 0.05),
    Workload("non-negative", 50_000, 300),
    Workload("sparse group", 300, 20_480, 0.05),
    Workload("sorted l1", 300, 20_480, 0.1),
    Workload("lasso", 50_000, 300, 0.05, loss="logistic"),
    Workload("lasso", 200, 50_000, 0.1, loss="poisson"),
    Workload("group lasso", 300, 2_048, 0.05, tasks=10),
    Workload("group lasso", 30, 20_480, 0.05, tasks=10),
    Workload("group lasso", 30, 2_048, 0.05, tasks=100),
    Workload("trace norm", 300, 2_048, 0.05, tasks=10),
    Workload("trace norm", 30, 20_480, 0.05, tasks=10),
    Workload("trace norm", 30, 2_048, 0.05, tasks=100),
    Workload("bounded", 5_000, 100, 0.5, bound_rows=200_000),
    Workload("bounded", 3_000, 1_000, 0.5, bound_rows=20_000),
]
LIMITS = {workload.name: partial(make_large_case, workload) for workload in LARGE_WORKLOADS} | {
    "tabular fitted_q, 500 states": partial(make_tabular_case, 500),
    "tabular fitted_q, 5000 states": partial(make_tabular_case, 5_000),
    "tabular fitted_q, 5000 states, ridge": partial(make_tabular_case, 5_000, lam=1.0),
    "sparse least squares, 20000 x 9900": partial(make_sparse_case, 20_000, 9_900, fq.Ridge(), 0),
    "sparse least squares, 9000 x 10000": partial(make_sparse_case, 9_000, 10_000, fq.Ridge(), 0),
    **{
        f"sparse non-negative least squares, 20000 x 50000, {count} entries per row": partial(
            make_sparse_case, 20_000, 50_000, fq.NonNegative(), 1, count
        )
        for count in (10, 50)
    },
    "ridge on unscaled cubic features, 442 x 286": make_polynomial_ridge_case,
    "sorted l1 as a user's prox and dual norm, 100 x 200": make_user_prox_case,
    "start-up and a 40 x 10 lasso, without loading Numba": partial(Case, run_first_solve),
}
