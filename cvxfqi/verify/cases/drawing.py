"""Drawing the parts of a problem that follow X and y: options, the bound and a planted optimum."""

from dataclasses import replace

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from numpy.random import Generator

from cvxfqi.arrays import Array
from cvxfqi.data.matrices import Matrix
from cvxfqi.penalties.overlapping import OverlappingGroupNorm
from cvxfqi.penalties.sorted_l1 import SortedL1Norm
from cvxfqi.verify.cases.catalog import CaseSpec
from cvxfqi.verify.cases.penalties import find_prox, get_fixed_groups
from cvxfqi.verify.cases.spec import ProblemSpec, compute_critical_strength, compute_magnitudes

# The drawn data are of order 1, so a smaller critical strength is rounding error.
MIN_CRITICAL_STRENGTH = 1e-9
# Of the residuals of a planted optimum, when they are solved for by LSQR.
PLANTING_TOL = 1e-15


def draw_options(
    spec: ProblemSpec, case_spec: CaseSpec, options: tuple[str, ...], rng: Generator
) -> ProblemSpec:
    """Set random groups, weights and sample weights, and the sparse format, if in `options`."""

    def draw_weights(size: int, include_zero: bool) -> Array:
        weights = rng.uniform(0.3, 3.0, size)
        if include_zero and size > 2:
            weights[rng.integers(2, size)] = 0  # Not the first two: they have both class labels.
        return weights

    is_overlapping = isinstance(spec.family, OverlappingGroupNorm)
    if "groups" in options:
        mean_size = 5 if case_spec.group_correlation else 2
        boundaries = np.unique(rng.integers(1, max(2, spec.d), max(1, spec.d // mean_size)))
        parts = [part for part in np.split(rng.permutation(spec.d), boundaries) if len(part)]
        if is_overlapping:
            parts = [np.union1d(part, rng.integers(spec.d, size=1)) for part in parts]
        spec = replace(spec, groups=[sorted(part.tolist()) for part in parts])
        if rho := case_spec.group_correlation:
            spec = spec.map_X(lambda X: _correlate_groups(X, parts, rho))
    if "weights" in options:
        needs_positive = is_overlapping or spec.family == "trace_norm" or spec.n <= spec.d
        groups = spec.groups or get_fixed_groups(spec.family)
        weights = draw_weights(len(groups) if groups else spec.d, not needs_positive)
        is_sorted = isinstance(spec.family, SortedL1Norm)
        spec = replace(spec, weights=-np.sort(-weights) if is_sorted else weights)
    if "sample_weight" in options:
        vectors = [case_spec.sample_weight_scale * draw_weights(len(y), True) for y in spec.y]
        spec = replace(spec, sample_weight=vectors[:1] * spec.T if spec.shared else vectors)
    return replace(spec, sparse="sparse" in options)


def _correlate_groups(X: Array, groups: list[Array], rho: float) -> Array:
    """Mix the first column of each group into the others, to a correlation of about `rho`."""
    X = X.copy()
    for group in groups:
        X[:, group[1:]] = np.sqrt(1 - rho**2) * X[:, group[1:]] + rho * X[:, group[:1]]
    return X


def draw_bound(
    spec: ProblemSpec, case_spec: CaseSpec, has_offset: bool, rng: Generator
) -> ProblemSpec:
    """Set `features`, `bound` and, if `has_offset`, an offset at which w = 0 is feasible."""
    if case_spec.features:
        spec = replace(spec, features=case_spec.features(rng, spec.X[0]))
    else:
        spec = replace(spec, features=rng.normal(size=(3 * spec.d, spec.d)))
    critical = compute_critical_strength(spec)
    bound = case_spec.bound_ratio * (critical if critical > MIN_CRITICAL_STRENGTH else 1.0)
    offset = bound * rng.uniform(-0.8, 0.8, len(spec.features)) if has_offset else None
    return replace(spec, bound=bound, offset=offset)


def get_active_indices(d: int, active_count: int) -> Array:
    """Return evenly spaced feature indices that include the last one."""
    return np.unique(np.linspace(d - 1, 0, active_count).astype(int))


def plant_optimum(
    spec: ProblemSpec, rng: Generator, active_count: int, is_degenerate: bool = False
) -> tuple[ProblemSpec, Array | None]:
    """Choose W and a subgradient S of the penalty at W, then data such that -gradient = lam S.

    W has `active_count` nonzero rows. If `is_degenerate`, strict complementarity fails for some
    zeros of W or constraints. Without the squared loss and a prox, return `spec` and None.
    """
    V = rng.standard_normal((spec.d, spec.T))
    V *= 0.5 / np.linalg.norm(V, 2)  # below the threshold 1 of every norm's prox
    active = get_active_indices(spec.d, active_count)
    shape = len(active), spec.T
    V[active] = rng.uniform(2, 4, shape) * rng.choice([-1, 1], shape)
    if spec.loss is not None:
        return spec, None
    if spec.is_bounded:
        bound_count = max(1, min(spec.d, active_count) // 2)
        values = spec.features @ V
        magnitudes = rng.uniform(0.1, 0.9, values.shape)
        magnitudes[-bound_count - 2 * is_degenerate :] = 1
        # Each row is shortened along V only, so that all rows keep about their length.
        excess = (values - np.sign(values) * magnitudes * np.linalg.norm(V)) / np.vdot(V, V)
        spec = replace(spec, features=spec.features - excess * V.T, bound=float(np.linalg.norm(V)))
        W, S = V, spec.features[-bound_count:].T @ np.sign(values[-bound_count:])
    elif prox := find_prox(spec.problem.replace(lam=1.0)):
        magnitudes = compute_magnitudes(spec.family, V) if is_degenerate else np.ones(1)
        large = magnitudes[magnitudes > 1]
        step = large[0] if len(large) > 1 else 1.0
        W = prox(V, step)
        S = (V - W) / step
    else:
        return spec, None
    factor = 2 * np.sqrt(spec.n)  # X'r for residuals r of size 1 is about half of this
    subgradients = [S] if spec.shared else np.split(S, spec.T, axis=1)
    pairs = [
        _match_correlations(X, factor * subgradient, spec.intercept, rng)
        for X, subgradient in zip(spec.X, subgradients, strict=False)
    ]
    X = [design for design, residuals in pairs for _ in residuals.T]
    y = [A @ w + r for A, w, r in zip(X, W.T, np.hstack([R for _, R in pairs]).T, strict=True)]
    lam = 2 * factor * spec.problem.loss.scale_factors[0]
    return replace(spec, X=X, y=y, lam=float(lam)), W


def _match_correlations(
    X: Matrix, correlations: Array, intercept: bool, rng: Generator
) -> tuple[Matrix, Array]:
    """Return X and residuals R with X'R = `correlations`: a tall X is kept, a wide one changed."""
    (n, d), task_count = X.shape, correlations.shape[1]
    R = rng.standard_normal((n, task_count))
    R[-1] = np.sqrt(n) / 2  # A solver that drops the last rows then has a visible error.
    R -= R.mean(axis=0) * intercept
    errors = correlations - X.T @ R
    if n <= d + 1:
        return X + np.linalg.pinv(R).T @ errors.T, R
    if not scipy.sparse.issparse(X):
        return X, R + np.linalg.lstsq((X - X.mean(axis=0) * intercept).T, errors)[0]
    constraints = scipy.sparse.vstack([X.T, np.full((int(intercept), n), 1 / np.sqrt(n))]).tocsr()
    for residuals, error in zip(R.T, errors.T, strict=True):
        error = np.append(error, [0.0] * intercept)
        residuals += scipy.sparse.linalg.lsqr(constraints, error, 0, PLANTING_TOL, PLANTING_TOL)[0]
    return X, R
