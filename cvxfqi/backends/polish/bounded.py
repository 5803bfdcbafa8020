"""Least squares with the active rows of a functional bound fixed at their limits."""

import numpy as np

from cvxfqi.arrays import EPS, TINY, Array
from cvxfqi.conic.projection import ROW_TOLERANCE
from cvxfqi.data.feature_sets import FeatureSet
from cvxfqi.data.linear_algebra import compute_svd
from cvxfqi.data.weighted_data import WeightedData
from cvxfqi.data.workspace import Workspace
from cvxfqi.penalties.analysed import Multipliers
from cvxfqi.penalties.functional_bound import FunctionalBound

# Relative sizes below which a singular value of the active rows, and a multiplier of the wrong
# sign, are rounding error.
RANK_TOLERANCE, MULTIPLIER_TOLERANCE = 1e-13, 1e-12
DESIGN_ROUNDING = 64 * EPS  # of ||R||; a smaller singular value on the face counts as 0
ROW_ROUNDING = 32 * EPS  # of |F| |w| + |c|; a smaller excess over the bound is no violation


def minimise_on_face(
    R: Array,
    z: Array,
    penalty: FunctionalBound,
    scales: Array,
    w: Array,
    estimate: Multipliers,
    step_count: int,
) -> tuple[Array, Multipliers]:
    """The w nearest to the given one that minimises ||z - R w|| with the active rows fixed."""
    from scipy.optimize import nnls

    features, bound, R = penalty.feature_set, penalty.bound, R * scales
    F, c = features.get_rows(estimate.rows)
    values, magnitudes = F @ w + c, np.abs(F) @ scales
    scaled_multipliers = np.abs(estimate.values) * magnitudes
    # By complementarity one of the two is nearly 0: the row's slack, or its multiplier.
    with np.errstate(over="ignore"):  # a row of zeros has an infinite relative slack
        slack = (bound - np.abs(values)) / np.maximum(
            np.minimum(magnitudes, bound), EPS * magnitudes + TINY
        )
    active = slack <= scaled_multipliers / (np.abs(R.T @ z).max(initial=0) or 1.0)
    rows, signs = estimate.rows[active], np.where(estimate.values[active] < 0, -1.0, 1.0)
    v, multipliers = w / scales, estimate
    for _ in range(step_count):
        F, c = features.get_rows(rows)
        norms = np.linalg.norm(F * scales, axis=1)
        norms[norms == 0] = 1
        A, limits = F * scales / norms[:, None], (signs * bound - c) / norms
        U, s, Vt = np.linalg.svd(A, full_matrices=len(A) < len(v))
        rank = int((s > RANK_TOLERANCE * s.max(initial=0)).sum())
        inverse, null = (Vt[:rank].T / s[:rank]) @ U[:, :rank].T, Vt[rank:].T
        fit = null @ _compute_pseudoinverse(R @ null, DESIGN_ROUNDING * np.linalg.norm(R))
        if not null.size:
            v = np.zeros_like(v)
        for _ in range(2):
            v = v + inverse @ (limits - A @ v)
            v = v + fit @ (z - R @ v)
        gradient = 2 * R.T @ (z - R @ v)
        mu = inverse.T @ gradient
        keep = np.ones(len(rows), bool)
        rounding_error = MULTIPLIER_TOLERANCE * np.abs(R.T @ z).max(initial=0)
        if (mu * signs < -rounding_error).any():
            mu, misfit = nnls(A.T * signs, gradient, maxiter=50 * len(rows))
            keep, mu = (mu > 0) | (misfit <= rounding_error), mu * signs
        multipliers = Multipliers(rows, mu / norms)
        new_rows = features.find_violated_rows(v * scales, bound * (1 + ROW_TOLERANCE), len(v))
        new_rows = new_rows[~np.isin(new_rows, rows)]
        F, c = features.get_rows(new_rows)
        values = F @ (v * scales) + c
        value_errors = ROW_ROUNDING * (np.abs(F) @ np.abs(v * scales) + np.abs(c))
        violated = np.abs(values) > bound + value_errors
        if keep.all() and not violated.any():
            break
        rows = np.concatenate([rows[keep], new_rows[violated]])
        signs = np.concatenate([signs[keep], np.sign(values[violated])])
    return v * scales, multipliers


def minimise_at_zero_bound(data: WeightedData, workspace: Workspace, features: FeatureSet) -> Array:
    """At a bound of 0 every row is active: F w = -c leaves only the null space of F free."""
    span, W = features.span, np.zeros(data.shape)
    for _ in range(2):
        F, c = features.get_rows(span.rows)
        W[span.basic] -= (span.multiplier_map.T @ (F @ W[:, 0] + c))[:, None]
    for t, r in enumerate(data.split_by_task(data.residuals(W)) if span.null.size else []):
        W[:, t] += workspace.get_factor(data.designs[t], span.null, "free").solve_least_squares(r)
    return W


def _compute_pseudoinverse(matrix: Array, cutoff: float) -> Array:
    U, s, Vt = compute_svd(matrix)
    return (Vt[s > cutoff].T / s[s > cutoff]) @ U[:, s > cutoff].T
