"""Degenerate, ill-conditioned and badly scaled problems of every family."""

import numpy as np
import scipy.sparse as sp

import cvxfqi as fq

FAMILIES = ["lasso", "group_lasso", "trace_norm", "bounded_least_squares"]

# name: keywords of `hard_problem`. `ratio` is lam / lam_max, or sets how tight the bound is.
HARD = {
    "tall": {},
    "wide": {"n": 8, "d": 25},
    "very wide": {"n": 10, "d": 150},
    "one row": {"n": 1},
    "one row, intercept": {"n": 1, "intercept": True},
    "one column": {"d": 1},
    "zero y": {"y_unit": 0.0},
    "zero X": {"x_unit": 0.0},
    **{
        f"X {x:g}, y {y:g}": {"x_unit": x, "y_unit": y}
        for x in (1e-8, 1.0, 1e8)
        for y in (1e-8, 1.0, 1e8)
        if (x, y) != (1, 1)
    },
    "mixed units": {"mixed": 6},
    "mixed units, small lam": {"mixed": 6, "ratio": 1e-4},
    "mixed units, wide": {"mixed": 8, "n": 8, "d": 25, "ratio": 1e-4},
    "mixed units, lam 0": {"mixed": 8, "ratio": 0.0},
    "degenerate columns": {"degenerate": True},
    "degenerate, intercept": {"degenerate": True, "intercept": True},
    "degenerate, small lam": {"degenerate": True, "ratio": 1e-4},
    "degenerate, lam 0": {"degenerate": True, "intercept": True, "ratio": 0.0},
    "degenerate, above lam_max": {"degenerate": True, "ratio": 1e6},
    "lam 0": {"ratio": 0.0},
    "lam 0, wide": {"ratio": 0.0, "n": 8, "d": 25},
    "small lam": {"ratio": 1e-4},
    "small lam, wide": {"ratio": 1e-4, "n": 8, "d": 25},
    "at lam_max": {"ratio": 1.0},
    "above lam_max": {"ratio": 3.0},
    "above lam_max, wide": {"ratio": 3.0, "n": 8, "d": 25},
    "correlated": {"correlation": 0.999, "ratio": 1e-3},
    "large means": {"mean": 1e6, "intercept": True},
    "ties": {"one_hot": True},
    "sparse": {"sparse": True, "intercept": True, "degenerate": True},
    "shared": {"shared": True, "intercept": True},
    "sample weights": {"weighted": True, "intercept": True, "scale": "half_mean"},
    "free directions": {"free": True},
    "free directions, wide": {"free": True, "n": 8, "d": 25, "intercept": True},
    "free directions, degenerate": {"free": True, "degenerate": True, "mixed": 4},
    "free directions, lam 0": {"free": True, "ratio": 0.0},
    "free directions, at lam_max": {"free": True, "ratio": 1.0},
    "structured": {"structured": True},
    "structured, wide": {"structured": True, "n": 8, "d": 25, "ratio": 0.01},
}


def hard_problem(family, rng, n=30, d=8, ratio=0.1, x_unit=1.0, y_unit=1.0, **kind):
    """`free` means zero weights, or a feature set that does not span. `structured` means given
    groups, weights, or an oracle with an offset."""
    rng = np.random.default_rng(rng)
    if family == "bounded_least_squares":  # its 8 d dense rows take a conic solver d^3 operations
        d = min(d, 50)
    one_task = family in ("lasso", "bounded_least_squares") and not kind.get("shared")
    task_count = 1 if one_task else 3
    column_scales = x_unit * 10.0 ** rng.permutation(np.linspace(-1, 1, d) * kind.get("mixed", 0))
    W = rng.normal(size=(d, task_count)) * (np.arange(d) < 4)[:, None]
    sizes = (
        [n] * task_count if kind.get("shared") or n == 1 else [n + 2 * t for t in range(task_count)]
    )
    designs = [_make_design(rng, size, d, kind) for size in sizes]
    designs = designs[:1] * task_count if kind.get("shared") else designs
    y = [X @ w + 0.3 * rng.normal(size=len(X)) for X, w in zip(designs, W.T, strict=True)]
    y = [y_unit * (np.round(v) if kind.get("one_hot") else v + kind.get("mean", 0)) for v in y]
    X = [(design + kind.get("mean", 0)) * column_scales for design in designs]
    X = [sp.csr_array(design) for design in X] if kind.get("sparse") else X
    options = {key: kind[key] for key in ("intercept", "scale") if key in kind}
    if kind.get("weighted"):
        weights = [rng.integers(0, 4, size) + (np.arange(size) == 0) for size in sizes]
        options["sample_weight"] = weights[0] if one_task else weights
    if one_task or kind.get("shared"):
        X, y = X[0], y[0] if one_task else np.column_stack(y)

    if family == "bounded_least_squares":
        rows = rng.normal(size=(max(1, d // 2) if kind.get("free") else 8 * d, d))
        F = rows * (column_scales if x_unit and rng.random() < 0.5 else x_unit or 1.0)
        fit = fq.solve(fq.lasso(X, y, 0.0, **options), "native").coef
        bound = ratio * (np.abs(F @ fit).max() or 1.0)
        if kind.get("structured"):
            return fq.bounded_least_squares(
                X, y, lambda v: F[np.argmax(F @ v)], bound, offset=0.3 * bound
            )
        return fq.bounded_least_squares(X, y, F, bound, **options)
    blocks = d
    if kind.get("structured") and family == "group_lasso":
        options["groups"], blocks = rng.permutation(np.arange(d) // 3), (d + 2) // 3
    if kind.get("free") or kind.get("structured"):
        options["weights"] = rng.uniform(0.5, 2, blocks)
        options["weights"][: 3 * kind.get("free", 0)] = 0
    problem = getattr(fq, family)(X, y, 1.0, **options)
    return problem.replace(lam=ratio * (problem.lam_max() or 1.0))


def _make_design(rng, n, d, kind):
    if kind.get("one_hot"):
        return np.eye(d)[np.arange(n) % d]
    rho = kind.get("correlation", 0.0)
    X = np.sqrt(1 - rho) * rng.normal(size=(n, d)) + np.sqrt(rho) * rng.normal(size=(n, 1))
    if kind.get("sparse"):
        X *= rng.random((n, d)) < 0.4
    if kind.get("degenerate"):
        X[:, 1], X[:, 4], X[:, 5], X[:, 6] = X[:, 0], 0.0, 0.1, X[:, 2] - X[:, 3]
    return X


def assert_proved_unless_dependent(solution, kind):
    """Degenerate designs have a rounded difference of columns, which no proof may leave out."""
    if not solution.proved:
        assert HARD[kind].get("degenerate"), kind
        assert "dependent to rounding error, but not exactly" in solution.reason, kind
        assert not solution.problem.terms or "free" in kind or not solution.problem.penalty.has_cost
