"""The built-in penalties, their sums, and their bare expressions, on the hard kinds of data."""

import numpy as np

import cvxfqi as fq
from tests.hard_problems import HARD, hard_problem


def windows(d):
    return [list(range(start, min(start + 3, d))) for start in range(0, max(d - 1, 1), 2)]


def make_bound(d, size):
    F = np.random.default_rng(d).normal(size=(3 * d, d))
    return fq.FunctionalBound(F / size, 1.0)


# name: (d, a typical size of each row of W, a typical size overall) -> penalty
PENALTIES = {
    "ridge": lambda d, rows, size: fq.Ridge(),
    "elastic net": lambda d, rows, size: fq.ElasticNet(1 / (1 + 1 / size)),
    "sparse group": lambda d, rows, size: fq.SparseGroupNorm(0.4, np.arange(d) // 2),
    "row max": lambda d, rows, size: fq.RowMaxNorm(),
    "fused": lambda d, rows, size: fq.FusedLasso(),
    "overlapping": lambda d, rows, size: fq.OverlappingGroupNorm(windows(d)),
    "non-negative": lambda d, rows, size: fq.NonNegative(),
    "box": lambda d, rows, size: fq.Box(-0.3 * rows, 0.6 * rows),
    "l1 + non-negative": lambda d, rows, size: fq.L1Norm() + fq.NonNegative(),
    "fused + l1": lambda d, rows, size: fq.FusedLasso() + 0.5 * fq.L1Norm(),
    "trace + group": lambda d, rows, size: fq.TraceNorm() + 0.5 * fq.GroupNorm(),
    "ridge + box": lambda d, rows, size: fq.Ridge() + fq.Box(-0.3 * rows, np.inf),
    "fused + non-negative": lambda d, rows, size: fq.FusedLasso() + fq.NonNegative(),
    "group + bound": lambda d, rows, size: fq.GroupNorm() + make_bound(d, rows),
    "non-negative + bound": lambda d, rows, size: fq.NonNegative() + make_bound(d, rows),
}


def hard_penalty_problem(name, kind, rng=0):
    """The data of HARD[kind], with a lam at which the penalty matters as much as its ratio says."""
    problem = hard_problem("group_lasso", rng, **HARD[kind])
    data, ratio = problem.loss, HARD[kind].get("ratio", 0.1)
    norms = data.column_norms().max(axis=1)
    rows = (np.linalg.norm(data.target) or 1.0) / np.where(norms > 0, norms, norms.max() or 1) / 3
    size = float(np.median(rows))
    penalty = PENALTIES[name](len(rows), rows, size)
    largest_gradient = np.abs(data.correlate(data.target, 2.0)).max() or 1.0
    slope = penalty.l1_ratio if name == "elastic net" else size if "ridge" in name else 1.0
    return problem.replace(penalty=penalty, lam=ratio * largest_gradient / slope)


def keep_only_expression(problem):
    """The same problem, its penalty known only by its expression."""
    return problem.replace(penalty=fq.Penalty.from_cvxpy(problem.penalty.expression))
