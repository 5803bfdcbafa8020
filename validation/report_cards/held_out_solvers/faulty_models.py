"""Solvers with a fault in another penalty, another loss, several tasks or a bound."""

from itertools import islice

import numpy as np

import cvxfqi as fq

from . import barrier, lasso, losses, multi_task
from .lasso import apply_soft_threshold, replace_zeros
from .losses import convert_labels, evaluate_logistic, evaluate_poisson, run_proximal_newton
from .multi_task import solve_groups, solve_trace_norm
from .records import register_faulty


def soften_labels(X, y):
    y[:] = 0.2 + 0.6 * y


def add_misclassified_outlier(X, y):
    y[:] = X[:, 0] > 0
    X[0, 0], y[0] = 8.0, 0.0


@register_faulty(
    "skglm",
    {"correlation": 0.3, "seed": 89, "n": 4, "d": 8},
    fq.L1Norm() + fq.NonNegative(),
    single_task=True,
)
def refit_on_positive_support(X, y, lam):
    """Features with negative coefficients are removed for good, although some should re-enter."""
    coef, allowed = lasso.solve_dense(X, y, lam), np.ones(X.shape[1], bool)
    while np.any(coef < 0):
        allowed &= coef >= 0
        coef = lasso.solve_subset(X, y, lam, np.flatnonzero(allowed))
    return coef


@register_faulty("statsmodels", {}, fq.ElasticNet(0.5), "half_mean", single_task=True)
def double_ridge_term(X, y, lam):
    """The ridge term of the elastic net lacks its factor 1/2, so it is twice as strong."""
    return lasso.solve_working_sets(X, y, 0.5 * lam * len(y), ridge=lam * len(y))[0]


@register_faulty("glum", {}, fq.ElasticNet(0.8), "half_mean", single_task=True)
def standardise_elastic_net_target(X, y, lam):
    """Both y and lam are divided by the RMS of y, which divides the ridge term by that RMS."""
    scale = np.sqrt(np.mean(y**2)) or 1.0
    lam = lam * len(y) / scale
    return scale * lasso.solve_working_sets(X, y / scale, 0.8 * lam, ridge=0.2 * lam)[0]


@register_faulty(
    "statsmodels",
    {"edit": add_misclassified_outlier, "n": 200, "d": 2, "fraction": 0.01},
    scale="sum",
    loss=fq.LogisticLoss(),
)
def clip_logistic_probabilities(X, y, lam):
    """Probabilities are clipped to [1e-7, 1 - 1e-7], so samples beyond that have no gradient."""

    def evaluate_clipped(prediction, labels):
        clipped = np.clip(prediction, -16.1, 16.1)
        values, gradient, curvatures = evaluate_logistic(clipped, labels)
        return values, gradient * (clipped == prediction), curvatures

    return run_proximal_newton(X, convert_labels(y), lam, evaluate_clipped, max_count=50)[0]


@register_faulty("skglm", {"edit": soften_labels}, scale="sum", loss=fq.LogisticLoss())
def binarise_fractional_labels(X, y, lam):
    """Logistic targets strictly between 0 and 1 are rounded to class labels."""
    return run_proximal_newton(X, y > 0.5, lam, evaluate_logistic)[0]


@register_faulty(
    "scikit-learn/scikit-learn#27016", {"y_unit": 1000.0}, scale="sum", loss=fq.PoissonLoss()
)
def take_undamped_poisson_steps(X, y, lam):
    """Newton steps have no line search, so large counts make exp overshoot or overflow."""
    with np.errstate(all="ignore"):
        return run_proximal_newton(X, y, lam, evaluate_poisson, line_search=False, max_count=100)[0]


@register_faulty("glum", {}, scale="sum", loss=fq.PoissonLoss(), intercept=True)
def freeze_poisson_intercept(X, y, lam, intercept=True):
    """The Poisson intercept on centred columns stays at its initial value log(mean(y))."""
    design, column_means = lasso.centre_array(X)
    mean = np.mean(y)
    coef = run_proximal_newton(design, y / mean, lam / mean, evaluate_poisson)[0]
    return coef, np.log(mean) - column_means @ coef


@register_faulty("skglm", {"seed": 25}, scale="sum", loss=fq.HuberLoss(1.5))
def compare_squared_residual_with_delta(X, y, lam):
    """The Huber loss compares the squared residual with delta, so its threshold is sqrt(delta)."""
    return losses.solve_huber(X, y, lam, np.sqrt(1.5))


@register_faulty("scikit-learn", {}, scale="sum", loss=fq.QuantileLoss(0.8))
def mirror_quantile(X, y, lam):
    """The residual has the opposite sign, so it fits the quantile 0.2 instead of 0.8."""
    return losses.solve_quantile(X, y, lam, 0.2)


@register_faulty(
    "scikit-learn", {"y_shift": -3.0}, scale="sum", loss=fq.QuantileLoss(0.5), intercept=True
)
def bound_quantile_intercept_below(X, y, lam, intercept=True):
    """The intercept has the default bound of a linear program, so it cannot be negative."""
    coef, bias = losses.solve_quantile_with_intercept(X, y, lam, 0.5)
    return (coef, bias) if bias >= 0 else (losses.solve_quantile(X, y, lam, 0.5), 0.0)


@register_faulty("celer", {"uses": ("groups",)}, "group_lasso", groups=True)
def assume_contiguous_groups(X, y, lam, groups=None):
    """Only the sizes of the groups are used, as if each were a run of consecutive features."""
    if groups is not None:
        boundaries = np.cumsum([len(group) for group in groups])
        groups = np.split(np.arange(boundaries[-1]), boundaries[:-1])
    return solve_groups(X, y, lam, groups)


@register_faulty("celer", {"fraction": 0.9, "task_count": 6}, "group_lasso")
def score_rows_by_largest_entry(X, y, lam):
    """A row enters the working set by the largest entry of its gradient, not by its 2-norm."""
    columns, targets = multi_task.stack_tasks(X, y)
    W, selected = np.zeros((X[0].shape[1], len(y))), np.zeros(X[0].shape[1], bool)
    while True:
        violated = np.abs(multi_task.compute_residuals(columns, targets, W)[1]).max(axis=1) > lam
        if not np.any(violated & ~selected):
            return W
        selected |= violated
        W[selected] = solve_groups([design[:, selected] for design in X], y, lam)


@register_faulty("scikit-learn", {}, "group_lasso", "half_mean")
def use_first_task_size(X, y, lam):
    """Every task's loss is divided by the number of samples in the first task."""
    return solve_groups(X, y, lam * len(y[0]))


@register_faulty("skglm", {}, fq.SparseGroupNorm(0.5))
def compose_proxes_in_reverse(X, y, lam):
    """The sparse-group prox shrinks the rows before it soft-thresholds the entries."""

    def apply_prox(V, threshold):
        norms = np.linalg.norm(V, axis=1, keepdims=True)
        shrunk = V * np.maximum(norms - threshold / 2, 0) / replace_zeros(norms)
        return apply_soft_threshold(shrunk, threshold / 2)

    previous = 0.0
    for W in islice(multi_task.iterate_fista(*multi_task.stack_tasks(X, y), lam, apply_prox), 500):
        if np.linalg.norm(W - previous) <= 1e-11 * np.linalg.norm(W):
            break
        previous = W
    return W


@register_faulty("scikit-learn", {"y_shift": 1.0}, "trace_norm", shared=True, intercept=True)
def centre_targets_by_grand_mean(X, Y, lam, intercept=True):
    """The mean of Y is taken over all entries, so all tasks get the same target mean."""
    design, column_means = lasso.centre_array(X)
    W = solve_trace_norm(*multi_task.split_tasks(design, Y - Y.mean()), lam)
    return W, Y.mean() - column_means @ W


@register_faulty(
    "statsmodels", {"fraction": 0.5, "d": 8, "seed": 21}, "bounded_least_squares", "sum"
)
def add_violated_rows_twice(X, y, features, bound):
    """It stops after two rounds of adding violated constraints, so others can remain violated."""
    coef, selected = lasso.solve_least_squares(X, y), np.zeros(len(features), bool)
    for _ in range(2):
        selected |= np.abs(features @ coef) > bound
        coef = barrier.solve_bounded(X, y, features[selected], bound)
    return coef


@register_faulty("glum", {"uses": ("offset",), "d": 8}, "bounded_least_squares", "sum", offset=True)
def add_offset_to_lower_limit(X, y, features, bound, offset=0.0):
    """The lower limit of features @ w is -bound + offset instead of -bound - offset."""
    limits = np.broadcast_to(bound - offset, len(features))
    if np.any(limits <= 0):
        return barrier.solve_bounded(X, y, features, 0.0)
    return barrier.solve_bounded(X, y, features / limits[:, None], 1.0)
