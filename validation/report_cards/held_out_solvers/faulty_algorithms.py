"""Lasso solvers with a fault in screening, working sets, stopping, warm starts, paths or gaps."""

import numpy as np

from . import lasso
from .lasso import ScaledLasso, convert_to_dense, solve_dense, solve_subset
from .records import FAULTY, Entry, register_faulty

# The loops below hand over to the exact method after this many rounds without a stop.
MAX_ROUND_COUNT = 200


def zero_column(X, y):
    X[:, 3] = 0


def negate_positive_correlations(X, y):
    X *= -np.sign(X.T @ y)


def add_near_duplicate(X, y):
    X[:, 1] = X[:, 0] + 0.005 * y


def add_suppressor_column(X, y):
    X[:, 1] = 5 * (X[:, 0] - y * (X[:, 0] @ y) / (y @ y))


def run_screened_descent(X, y, lam, compute_radius):
    """Discard the features whose correlation plus compute_radius(state, gap) is below lam."""
    state = ScaledLasso(X, y, lam)
    for _ in range(10):
        state.run_sweeps(1)
        gap, objective, correlations = state.compute_gap()
        radius = compute_radius(state, gap + 1e-12 * objective)
        kept = np.abs(correlations) + radius >= state.upper
        state.features = state.features[kept[state.features]]
    return solve_subset(X, y, lam, state.features)


@register_faulty("celer", {"edit": add_suppressor_column, "d": 2, "noise": 2.0, "fraction": 0.6})
def screen_with_strong_rule(X, y, lam):
    """Features that the heuristic strong rule discards are never checked for optimality."""
    correlations = np.abs(X.T @ y)
    return solve_subset(X, y, lam, np.flatnonzero(correlations >= 2 * lam - correlations.max()))


@register_faulty("celer", {"x_unit": 100.0, "correlation": 0.5})
def screen_assuming_unit_columns(X, y, lam):
    """The gap-safe screening radius is not multiplied by the column norm."""
    return run_screened_descent(
        X, y, lam, lambda state, gap: np.sqrt(2 * gap) / state.column_scales
    )


@register_faulty("scikit-learn", {"n": 200, "correlation": 0.8}, scale="half_mean")
def screen_with_mean_gap(X, y, lam):
    """The gap-safe screening radius uses the gap divided by n, so it is sqrt(n) too small."""
    return run_screened_descent(X, y, lam * len(y), lambda state, gap: np.sqrt(2 * gap / len(y)))


@register_faulty("scikit-learn", {"correlation": 0.5, "fraction": 0.7, "seed": 2})
def screen_keeping_stale_coef(X, y, lam):
    """A screened feature is no longer updated, but its nonzero coefficient is not reset to 0."""
    state = ScaledLasso(X, y, lam)
    for _ in range(MAX_ROUND_COUNT):
        state.run_sweeps(1)
        gap, objective, correlations = state.compute_gap()
        if gap <= lasso.TARGET_GAP * objective:
            break
        kept = np.abs(correlations) + np.sqrt(2 * gap) >= state.upper
        state.features = state.features[kept[state.features]]
    stale = state.get_coef()
    stale[state.features] = 0
    return stale + solve_subset(X, y - X @ stale, lam, state.features)


@register_faulty("skglm", {"n": 400, "d": 300, "support_size": 300, "fraction": 0.01})
def solve_with_capped_working_set(X, y, lam):
    """The working set stops growing at 256 features, so larger supports are truncated."""
    coef = solve_dense(X, y, lam)
    if np.count_nonzero(coef) <= 256:
        return coef
    return solve_subset(X, y, lam, np.argsort(-np.abs(coef) * np.linalg.norm(X, axis=0))[:256])


@register_faulty("skglm", {"correlation": 0.8, "d": 60, "seed": 61})
def stop_when_support_size_repeats(X, y, lam):
    """The working-set loop stops when the support size repeats, without an optimality check."""
    scales, coef = lasso.replace_zeros(np.linalg.norm(X, axis=0)), np.zeros(X.shape[1])
    for _ in range(MAX_ROUND_COUNT):
        support_size = np.count_nonzero(coef)
        scores = np.where(coef != 0, np.inf, (np.abs(X.T @ (y - X @ coef)) - lam) / scales)
        coef = solve_subset(X, y, lam, np.argsort(-scores)[: max(10, 2 * support_size)])
        if np.count_nonzero(coef) == support_size:
            break
    return coef


@register_faulty("scikit-learn/scikit-learn#10992", {"d": 2, "correlation": 0.8})
def stop_on_signed_update(X, y, lam):
    """The stopping rule omits abs, so it stops after a sweep in which no coefficient increases."""
    state = ScaledLasso(X, y, lam)
    for _ in range(MAX_ROUND_COUNT):
        previous = state.coef.copy()
        state.run_sweeps(1)
        if np.max(state.coef - previous) <= 1e-12 * np.abs(state.coef).max():
            return state.get_coef()
    return state.finish_solve()


def run_until_gap(state, tolerance):
    """Run coordinate descent until the duality gap, in the units of y, is at most tolerance."""
    for _ in range(MAX_ROUND_COUNT):
        if state.compute_gap()[0] * state.target_scale**2 <= tolerance:
            return state.get_coef()
        state.run_sweeps(10)
    return state.finish_solve()


@register_faulty("celer", {"y_unit": 1e-7})
def stop_on_absolute_gap(X, y, lam):
    """The duality gap is compared with an absolute 1e-10, so it stops early if y is small."""
    return run_until_gap(ScaledLasso(X, y, lam), 1e-10)


@register_faulty("statsmodels/statsmodels#4607", {"correlation": 0.999, "fraction": 1e-4})
def stop_at_iteration_limit(X, y, lam):
    """Coordinate descent silently returns an unconverged iterate after 1000 sweeps."""
    state = ScaledLasso(X, y, lam)
    state.run_sweeps(1000)
    return state.get_coef()


@register_faulty("glum", {"correlation": 0.9999, "fraction": 1e-3, "d": 5})
def stop_on_small_decrease(X, y, lam):
    """It stops when a sweep lowers the objective by under 1e-6, which slow progress also does."""
    state, previous = ScaledLasso(X, y, lam), np.inf
    for _ in range(MAX_ROUND_COUNT):
        state.run_sweeps(1)
        objective = state.compute_gap()[1]
        if previous - objective <= 1e-6 * objective:
            return state.get_coef()
        previous = objective
    return state.finish_solve()


@register_faulty("celer", {"y_shift": 1e7}, intercept=True)
def stop_relative_to_uncentred_target(X, y, lam, intercept=True):
    """The gap tolerance is scaled by ||y||^2 before centring, so a large mean stops it early."""
    design, column_means = lasso.centre_array(X)
    target, target_mean = lasso.centre_array(y)
    coef = run_until_gap(ScaledLasso(design, target, lam), 1e-12 * (y @ y))
    return coef, target_mean - column_means @ coef


@register_faulty("statsmodels", {"x_unit": 1e9})
def truncate_small_coefficients(X, y, lam):
    """Coefficients below an absolute 1e-8 are set to 0, whatever the units of X and y."""
    coef = solve_dense(X, y, lam)
    return np.where(np.abs(coef) < 1e-8, 0.0, coef)


@register_faulty("skglm", {"edit": zero_column})
def divide_by_zero_column_norm(X, y, lam):
    """The coordinate update divides by the squared norm of an all-zero column and gives NaN."""
    coef, curvatures = solve_dense(X, y, lam), np.sum(X**2, axis=0)
    with np.errstate(invalid="ignore"):
        return coef * curvatures / curvatures


@register_faulty("skglm", {"edit": negate_positive_correlations})
def return_early_on_signed_lam_max(X, y, lam):
    """The shortcut that returns 0 for lam >= lam_max computes lam_max without abs."""
    return np.zeros(X.shape[1]) if lam >= np.max(X.T @ y) else solve_dense(X, y, lam)


@register_faulty("glum", {"edit": add_near_duplicate, "fraction": 1e-4})
def drop_nearly_collinear_columns(X, y, lam):
    """A column whose cosine with an earlier one exceeds 0.9999 is dropped as a duplicate."""
    columns = ScaledLasso(X, y, lam).columns
    kept = [
        index
        for index, column in enumerate(columns)
        if np.max(np.abs(columns[:index] @ column), initial=0) <= 0.9999
    ]
    return solve_subset(X, y, lam, np.array(kept))


@register_faulty("skglm", {"uses": ("warm_start",)}, warm_start=True)
def start_with_stale_residual(X, y, lam, start=None):
    """With a warm start, the residual is initialised to y instead of y - X @ start."""
    return solve_dense(X, y if start is None else y + X @ start, lam, start)


@register_faulty("scikit-learn", {"uses": ("warm_start",), "edit": zero_column}, warm_start=True)
def keep_start_on_zero_columns(X, y, lam, start=None):
    """All-zero columns are skipped, so their coefficients keep their warm-start values."""
    coef = solve_dense(X, y, lam, start)
    return coef if start is None else np.where(X.any(axis=0), coef, start)


@register_faulty("celer", {"correlation": 0.8, "n": 10, "fraction": 0.01, "seed": 15}, path=True)
def trace_path_without_reentry(X, y, lams):
    """A feature that leaves the support along the path is excluded for all smaller lams."""
    answers, allowed = [np.zeros(X.shape[1])], np.ones(X.shape[1], bool)
    for lam in lams:
        answers.append(solve_subset(X, y, lam, np.flatnonzero(allowed)))
        allowed &= (answers[-2] == 0) | (answers[-1] != 0)
    return answers[1:]


@register_faulty("glum", {"noise": 0.01, "fraction": 0.003}, path=True)
def stop_path_at_saturation(X, y, lams):
    """Once 99.9% of ||y||^2 is explained, the last answer is repeated for the remaining lams."""
    coef, answers = np.zeros(X.shape[1]), []
    for lam in lams:
        if np.sum((y - X @ coef) ** 2) > 1e-3 * (y @ y):
            coef = solve_dense(X, y, lam, coef)
        answers.append(coef)
    return answers


@register_faulty("scikit-learn", {"fraction": 0.05}, path=True)
def assume_path_starts_at_lam_max(X, y, lams):
    """The first of several lams is assumed to be lam_max, so its answer is always 0."""
    answers = [solve_dense(X, y, lam) for lam in lams]
    if len(lams) > 1:
        answers[0] = np.zeros(X.shape[1])
    return answers


@register_faulty(
    "scikit-learn/scikit-learn#19172",
    {"n": 2000, "d": 3, "correlation": 0.9, "seed": 10},
    scale="half_mean",
    reports_gap=True,
)
def report_gap_divided_twice(X, y, lam):
    """The gap that it reports and stops on is divided by n twice."""
    state = ScaledLasso(X, y, lam * len(y))
    for _ in range(MAX_ROUND_COUNT):
        state.run_sweeps(1)
        gap, objective, _ = state.compute_gap()
        if gap / len(y) <= 1e-7 * objective:
            break
    else:
        state.run_active_set()
    return state.get_coef(), state.compute_gap()[0] * (state.target_scale / len(y)) ** 2


@register_faulty("celer", {"correlation": 0.8, "seed": 1}, reports_gap=True)
def report_gap_of_infeasible_dual(X, y, lam):
    """The gap that it reports and stops on uses an unscaled, infeasible dual point."""
    state = ScaledLasso(X, y, lam)
    for _ in range(MAX_ROUND_COUNT):
        state.run_sweeps(5)
        correlations = state.columns @ state.residual
        gap = state.upper @ np.abs(state.coef) - correlations @ state.coef
        if gap <= 1e-12 * (state.residual @ state.residual):
            return state.get_coef(), max(gap, 0.0) * state.target_scale**2
    return state.run_active_set(), state.compute_gap()[0] * state.target_scale**2


class StandardisingLasso:
    """The columns are scaled to unit variance, but alpha is not rescaled to compensate."""

    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def fit(self, X, y):
        scales = lasso.replace_zeros(lasso.centre_array(X)[0].std(axis=0))
        self.coef_ = solve_dense(convert_to_dense(X) / scales, y, self.alpha * len(y)) / scales
        return self


STANDARDISING_LASSO = StandardisingLasso()
FAULTY.append(
    Entry(
        "StandardisingLasso",
        STANDARDISING_LASSO,
        "lasso",
        {"scale": "half_mean"},
        "scikit-learn",
        {"unit_spread": 1},
    )
)
