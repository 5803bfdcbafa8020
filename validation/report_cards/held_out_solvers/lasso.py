"""Shared algorithms for 0.5 ||y - X w||^2 + thresholds . |w|."""

import numba
import numpy as np
from scipy import sparse

from .active_set import add_multiple, compute_dot, run_active_set

# Two orders of magnitude below the relative gap of 1e-7 that a correct solver promises.
TARGET_GAP = 1e-9
# Above this many entries, coordinate descent is tried before the active-set method.
LARGE_ENTRY_COUNT = 20_000


def convert_to_dense(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)


def replace_zeros(scales):
    return np.where(scales > 0, scales, 1.0)


def apply_soft_threshold(values, thresholds):
    return np.sign(values) * np.maximum(np.abs(values) - thresholds, 0)


def centre_array(values, sample_weight=None):
    """Return the centred values and their mean. A constant column becomes exactly 0."""
    values = convert_to_dense(values)
    origin = values[0 if sample_weight is None else np.argmax(sample_weight)]
    shifted = values - origin
    mean = np.average(shifted, axis=0, weights=sample_weight)
    return shifted - mean, origin + mean


@numba.njit(cache=True, error_model="numpy")
def run_sweeps(columns, residual, coef, upper, lower, features, sweep_count):
    """Run coordinate descent on unit columns, updating coef and residual in place."""
    for _ in range(sweep_count):
        for feature in features:
            value = coef[feature] + compute_dot(columns[feature], residual)
            updated = max(value - upper[feature], 0.0) + min(value + lower[feature], 0.0)
            if updated != coef[feature]:
                add_multiple(residual, coef[feature] - updated, columns[feature])
                coef[feature] = updated


class ScaledLasso:
    """A lasso rescaled to unit columns and a unit target, with the current iterate `coef`."""

    def __init__(self, X, y, thresholds, start=None, lower=None):
        X, y = convert_to_dense(X), convert_to_dense(y)
        self.column_norms = np.sqrt(np.einsum("ij,ij->j", X, X))
        self.column_scales = replace_zeros(self.column_norms)
        self.target_scale = np.linalg.norm(y) or 1.0
        self.columns = np.ascontiguousarray((X / self.column_scales).T)
        self.y = y / self.target_scale
        units = self.column_scales * self.target_scale
        self.upper = thresholds / units
        self.lower = self.upper if lower is None else lower / units
        self.features = np.flatnonzero(self.column_norms)
        self.coef = np.zeros(X.shape[1])
        if start is not None:
            self.coef = start * self.column_norms / self.target_scale
        self.residual = self.compute_residual()

    def compute_residual(self):
        return self.y - self.coef @ self.columns

    def run_sweeps(self, count):
        run_sweeps(
            self.columns, self.residual, self.coef, self.upper, self.lower, self.features, count
        )

    def compute_gap(self):
        """Return the duality gap, the objective, and X.T @ dual for the feasible dual point."""
        residual = self.compute_residual()
        correlations = self.columns @ residual
        limits = np.where(correlations > 0, self.upper, self.lower)
        violated = np.abs(correlations) > limits
        factor = np.min(limits[violated] / np.abs(correlations[violated]), initial=1.0)
        penalty = np.where(self.coef < 0, self.lower, self.upper) @ np.abs(self.coef)
        loss = residual @ residual / 2
        gap = (1 - factor) ** 2 * loss + penalty - factor * correlations @ self.coef
        return max(gap, 0.0), loss + penalty, factor * correlations

    def has_converged(self):
        gap, objective, _ = self.compute_gap()
        return np.isfinite(objective) and gap <= TARGET_GAP * objective

    def get_coef(self):
        return self.coef * self.target_scale / self.column_scales

    def run_active_set(self):
        # A start that is worse than 0 would only add cancellation error.
        if not self.compute_gap()[1] <= 0.5:
            self.coef[:] = 0
        run_active_set(self.columns, self.y, self.upper, self.lower, self.coef)
        self.coef[(self.coef < 0) & np.isinf(self.lower)] = 0
        return self.get_coef()

    def finish_solve(self):
        """Return the iterate if its gap proves it optimal, or else the active-set solution."""
        return self.get_coef() if self.has_converged() else self.run_active_set()


def solve_dense(X, y, thresholds, start=None, lower=None):
    """Return a minimiser. `lower` holds the thresholds of negative coefficients, if different."""
    state = ScaledLasso(X, y, thresholds, start, lower)
    if state.columns.size > LARGE_ENTRY_COUNT and state.upper.all():
        for _ in range(20):
            state.run_sweeps(10)
            if state.has_converged():
                return state.get_coef()
    return state.run_active_set()


def solve_weighted(X, y, thresholds, sample_weight=None, intercept=False, start=None):
    """Return (coef, intercept) for a design that fits in memory as a dense array."""
    X, y = convert_to_dense(X), convert_to_dense(y)
    column_means, target_mean = np.zeros(X.shape[1]), 0.0
    if intercept:
        X, column_means = centre_array(X, sample_weight)
        y, target_mean = centre_array(y, sample_weight)
    if sample_weight is not None:
        sqrt_weights = np.sqrt(convert_to_dense(sample_weight))
        X, y = X * sqrt_weights[:, None], y * sqrt_weights
    coef = solve_dense(X, y, thresholds, start)
    return coef, target_mean - column_means @ coef


def solve_working_sets(X, y, thresholds, ridge=0.0, intercept=False):
    """Return (coef, intercept), with ridge / 2 ||w||^2 added. Only the working set is dense."""
    X = sparse.csc_array(X, dtype=float, copy=True) if sparse.issparse(X) else convert_to_dense(X)
    y, target_mean = centre_array(y) if intercept else (convert_to_dense(y), 0.0)
    thresholds = np.broadcast_to(thresholds, X.shape[1])
    column_norms = np.sqrt((X * X).sum(axis=0))
    coef, selected = np.zeros(X.shape[1]), np.zeros(X.shape[1], bool)
    residual, column_means = y, np.zeros(X.shape[1])
    while True:
        correlations = np.abs(X.T @ residual)
        # The margin admits every feature whose correlation is within rounding of its threshold.
        margin = 1e-13 * np.linalg.norm(y)
        scores = (correlations - thresholds) / replace_zeros(column_norms) + margin
        violators = np.flatnonzero((scores > 0) & (column_norms > 0) & ~selected)
        if not len(violators):
            return coef, target_mean - column_means @ coef
        selected[violators[np.argsort(-scores[violators])[: max(10, selected.sum())]]] = True
        features = np.flatnonzero(selected)
        design, targets = convert_to_dense(X[:, features]), y
        if intercept:
            design, column_means[features] = centre_array(design)
        if ridge:
            design = np.vstack([design, np.sqrt(ridge) * np.eye(len(features))])
            targets = np.concatenate([y, np.zeros(len(features))])
        coef[features] = solve_dense(design, targets, thresholds[features], coef[features])
        residual = (targets - design @ coef[features])[: len(y)]
        if intercept:
            residual = residual - residual.mean()


def solve_lasso(X, y, thresholds):
    """Return a minimiser for a dense or sparse X."""
    if sparse.issparse(X):
        return solve_working_sets(X, y, thresholds)[0]
    return solve_dense(X, y, thresholds)


def solve_subset(X, y, thresholds, features):
    """Return the minimiser among vectors that are 0 outside the index array `features`."""
    coef = np.zeros(X.shape[1])
    if len(features):
        thresholds = np.broadcast_to(thresholds, len(coef))
        coef[features] = solve_lasso(X[:, features], y, thresholds[features])
    return coef


def solve_least_squares(X, y):
    """Return a least-squares solution whose rank decision is independent of column units."""
    scales = replace_zeros(np.linalg.norm(X, axis=0))
    return (np.linalg.lstsq(X / scales, y, rcond=1e-13)[0].T / scales).T
