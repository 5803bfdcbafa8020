"""Seeded small problems at the edge of float64, each with its exact optimum."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from flint import fmpq

import cvxfqi as fq
from tests.proof.oracle import (
    SCALES,
    ExactLoss,
    Polyhedral,
    compute_group_norm,
    compute_trace_norm,
    to_exact,
    to_rational,
)

POLYHEDRAL_KINDS = (
    *["least squares"] * 3,
    *["lasso", "weighted lasso", "non-negative", "bound"] * 2,
    *["ridge", "elastic net", "box", "fused", "non-negative lasso", "fused lasso", "row max"],
)
PLANTED_KINDS = ("group lasso", "trace norm", "sparse group")


@dataclass
class ExactCase:
    kind: str
    problem: fq.Regression
    loss: ExactLoss
    evaluate: Callable  # the exact objective at x
    optimum: fmpq | None  # None if infeasible
    rows: list


def draw_case(seed):
    rng = np.random.default_rng(seed)
    kind = rng.choice(POLYHEDRAL_KINDS + PLANTED_KINDS).item()
    return plant_case(kind, rng) if kind in PLANTED_KINDS else draw_polyhedral_case(kind, rng)


def draw_design(rng, n, d):
    match rng.integers(5):
        case 0:
            X = rng.integers(-2, 3, (n, d)).astype(float)
        case 1:
            X = np.eye(d)[rng.integers(d, size=n)]
        case 2:
            X = (10.0 ** rng.uniform(0, 7) + rng.random((n, 1))) ** np.arange(1, d + 1)
        case _:
            X = rng.normal(size=(n, d))
    for _ in range(rng.integers(3)):
        i, j, k = rng.integers(d, size=3)
        match rng.integers(8):
            case 0:
                X[:, i] = X[:, j] * (1 + 10.0 ** rng.uniform(-17, -5) * rng.normal(size=n))
            case 1:
                X[:, i] = X[:, j] + X[:, k]
            case 2:
                X[:, i] = X[:, j] * rng.choice([1, -2, 0.1])
            case 3:
                X[:, i] = rng.choice([0, 0.1, 1])
            case 4:
                X[rng.integers(n)] = X[rng.integers(n)]
            case 5:
                X[:, i] += 10.0 ** rng.uniform(3, 15)
            case 6:
                X[rng.integers(n)] *= 10.0 ** rng.uniform(-12, 12)
            case 7:
                X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    return X


def draw_targets(rng, X):
    sizes = np.abs(X).max(axis=0)
    fit = X @ (rng.normal(size=X.shape[1]) / np.where(sizes > 0, sizes, 1))
    noise = rng.choice([0, 10.0 ** rng.uniform(-16, -4), 1, 1, 1]) * rng.normal(size=len(X))
    offset = rng.choice([0, 0, 0, 10.0 ** rng.uniform(3, 14)])
    return (fit + noise + offset) * rng.choice([1, 1, 10.0 ** rng.uniform(-20, 20)])


def draw_polyhedral_case(kind, rng):
    is_multi_task = kind == "row max" or (kind in ("least squares", "lasso") and rng.random() < 0.2)
    task_count = 1 + is_multi_task
    d = int(rng.integers(1, 3 if is_multi_task or kind == "fused lasso" else 5))
    d = min(d, 3) if kind == "non-negative lasso" else d
    units = 10.0 ** (rng.uniform(-20, 20, rng.choice([1, d])) * rng.integers(2)) * np.ones(d)
    designs = [draw_design(rng, rng.integers(1, 9), d) * units for _ in range(task_count)]
    targets = [draw_targets(rng, X) for X in designs]
    sample_weights = [None] * task_count
    if rng.random() < 0.3:
        sample_weights = [rng.choice([0, 0.3, 1, 1e-9, 1e9], len(X)) for X in designs]
        for weights in sample_weights:
            weights[0] = 1.0
    intercept, scale = bool(rng.integers(2)), rng.choice(list(SCALES)).item()
    loss = ExactLoss.from_tasks(designs, targets, sample_weights, intercept, scale)
    exact = Polyhedral(loss, to_exact(np.zeros((d + 1) * task_count)))

    level = np.abs(targets[0]).max() or 1.0
    lam = (
        level
        * (np.abs(designs[0]).max() or 1.0)
        * 10.0 ** rng.uniform(*rng.choice([(-3, 1), (-25, 3)]))
    )
    lam = 0.0 if kind == "least squares" else lam
    penalty = add_penalty(kind, exact, lam, level / units, task_count, rng)
    if rng.random() < 0.2:
        designs = [sp.csr_array(X) for X in designs]
    data = designs, targets, sample_weights if sample_weights[0] is not None else None
    X, y, weights = data if is_multi_task else (each and each[0] for each in data)
    problem = fq.Regression(X, y, penalty, lam, intercept, scale, weights)
    return ExactCase(kind, problem, loss, exact.evaluate, exact.find_optimum(), exact.rows)


def add_penalty(kind, exact, lam, sizes, task_count, rng):
    """Add the penalty to `exact`, and return it as the package states it."""
    d, lam = len(sizes), to_rational(lam)
    axes = to_exact(np.eye((d + 1) * task_count)).reshape(task_count, d + 1, -1)[:, :d]

    def add_l1(weights):
        pairs = (pair for task in axes for pair in zip(to_exact(weights), task, strict=True))
        exact.kinks += [(lam * weight, axis) for weight, axis in pairs]
        return fq.L1Norm(weights)

    def add_box(lower, upper):
        for axis, *sides in zip(axes[0], lower, upper, strict=True):
            exact.rows.append(
                (axis, *(to_rational(s) if math.isfinite(s) else None for s in sides))
            )
        return fq.Box(lower, upper)

    def add_fused():
        exact.kinks += [(lam, difference) for difference in np.diff(axes[0], axis=0)]
        return fq.FusedLasso()

    non_negative = np.zeros(d), np.full(d, np.inf)
    match kind:
        case "least squares" | "lasso":
            add_l1(np.ones(d))
            return fq.L1Norm()
        case "weighted lasso":
            return add_l1(rng.choice([0, 0, 1, 0.3, 1e-12, 1e12], d))
        case "ridge" | "elastic net":
            ratio = 0.0 if kind == "ridge" else rng.choice([0.1, 0.5, 1 - 1e-9])
            add_l1(np.full(d, ratio))
            exact.ridge[:d] = lam * (1 if kind == "ridge" else (1 - to_rational(ratio)) / 2)
            return fq.Ridge() if kind == "ridge" else fq.ElasticNet(ratio)
        case "non-negative":
            return add_box(*non_negative)
        case "box":
            lower = sizes * rng.choice([-np.inf, -1e9, -0.3, 0, 0.1], d)
            return add_box(lower, np.maximum(lower, sizes * rng.choice([0, 0.3, 1e9, np.inf], d)))
        case "non-negative lasso":
            return add_l1(rng.choice([0, 1, 1], d)) + add_box(*non_negative)
        case "fused":
            return add_fused()
        case "fused lasso":
            return add_fused() + add_l1(rng.choice([0, 0.5, 0.5], d))
        case "row max":  # max(|a|, |b|) = (|a + b| + |a - b|) / 2
            exact.kinks += [
                (lam / 2, a + s * b) for a, b in zip(*axes, strict=True) for s in (1, -1)
            ]
            return fq.RowMaxNorm()
    F = draw_design(rng, rng.integers(1, 5), d) / sizes
    bound = (np.abs(F * sizes).max() or 1.0) * rng.choice([0, 1e-9, 0.1, 0.1, 1, 1e9])
    offset = (bound or 1.0) * rng.choice([0, 0, 0.5, 2]) * rng.normal(size=len(F))
    for row, c in zip(to_exact(F), to_exact(offset), strict=True):
        exact.rows.append((row @ axes[0], -to_rational(bound) - c, to_rational(bound) - c))
    return fq.FunctionalBound(F, bound, offset)


def plant_case(kind, rng):
    """Draw until the data that satisfies the optimality conditions is exact in float64."""
    while (case := try_planting(kind, rng)) is None:
        pass
    return case


def plant_subgradient(kind, d, rng):
    """Return W (d, 2) and a subgradient of 50 times the norm there, both in whole numbers."""
    directions = np.array([[3, 4], [-4, 3], [5, 0], [0, -5], [4, 3]])
    magnitudes = rng.integers(0, 4, (d, 1)) * 2.0 ** rng.choice([0, 0, 12, -12], (d, 1))
    if kind == "trace norm":
        U = np.vstack([[[3, -4], [4, 3]], np.zeros((d - 2, 2))])[rng.permutation(d)]
        V = np.array([[3, -4], [4, 3]] if rng.random() < 0.7 else [[5, 0], [0, 5]])
        singular = magnitudes[:2, 0]
        return U * singular @ V.T, U * np.where(singular > 0, 2, rng.integers(3, size=2)) @ V.T
    chosen = directions[rng.integers(len(directions), size=d)]
    G = chosen * np.where(magnitudes > 0, 10, rng.choice([0, 4, 10], (d, 1)))
    return chosen * magnitudes, G if kind == "group lasso" else G / 2 + 25 * np.sign(G)


def try_planting(kind, rng):
    d, intercept = int(rng.integers(2, 5)), bool(rng.integers(2))
    W, G = plant_subgradient(kind, d, rng)
    factor, x_unit, y_unit = 2.0 ** rng.integers([-20, -60, -60], [5, 60, 60])
    designs, targets, intercepts = [], [], rng.choice([0, 3, 2.0**30], 2) * intercept
    for w, g, b in zip(W.T, G.T, intercepts, strict=True):
        n = rng.integers(2, 7)
        X = rng.integers(-3, 4, (n, d)) + rng.choice([0, 0, 2.0**20], d) * intercept
        X[:, 0] = rng.choice([X[:, 0], X[:, 1], X[:, 1] + X[:, 0] * 2.0**-20])
        r = np.r_[1, rng.integers(-2, 3, n - 1)] * 2.0 ** rng.choice([0, 0, -10, 10])
        r[-1] -= r.sum() * intercept
        X[0] = (factor * g / 2 - r[1:] @ X[1:]) / r[0]
        y = X @ w + b + r
        exact_X, exact_r = to_exact(X), to_exact(r)
        is_stationary = (2 * exact_r @ exact_X == to_exact(factor * g)).all()
        if (
            not is_stationary
            or (exact_X @ to_exact(w) + to_rational(b) + exact_r != to_exact(y)).any()
        ):
            return None
        designs.append(X * x_unit)
        targets.append(y * y_unit)
    lam = 50 * factor * x_unit * y_unit
    loss = ExactLoss.from_tasks(designs, targets, [None, None], intercept, "sum")

    def evaluate(x):
        V = x.reshape(2, d + 1)[:, :d].T
        norm = compute_trace_norm(V) if kind == "trace norm" else compute_group_norm(V)
        norm = (norm + np.abs(V).sum()) / 2 if kind == "sparse group" else norm
        return loss.evaluate(x) + to_rational(lam) * norm

    penalties = fq.GroupNorm(), fq.TraceNorm(), fq.SparseGroupNorm(0.5)
    problem = fq.Regression(designs, targets, penalties[PLANTED_KINDS.index(kind)], lam, intercept)
    optimum = evaluate(to_exact(np.c_[W.T / x_unit, intercepts] * y_unit).ravel())
    return ExactCase(kind, problem, loss, evaluate, optimum, [])
