"""Shared algorithms for an l1 penalty with the logistic, Poisson, Huber or quantile loss."""

from functools import partial

import numpy as np
from scipy import optimize, special

from .lasso import centre_array, convert_to_dense, replace_zeros, solve_dense, solve_weighted

# Smoothing a kink over this fraction of ||y|| changes the objective by far less than 1e-7.
SMOOTHING_WIDTH = 1e-11
# Up to this many rows, a variable per row is cheaper than the methods for tall designs.
SMALL_ROW_COUNT = 150


def evaluate_logistic(prediction, y):
    """Return the values, first derivatives and second derivatives of the logistic loss."""
    positive, negative = special.expit(prediction), special.expit(-prediction)
    values = y * np.logaddexp(0, -prediction) + (1 - y) * np.logaddexp(0, prediction)
    return values, (1 - y) * positive - y * negative, positive * negative


def evaluate_poisson(prediction, y):
    """Return the values, first derivatives and second derivatives of the Poisson loss."""
    with np.errstate(over="ignore", invalid="ignore"):
        mean = np.exp(prediction)
        log_ratio = prediction - np.log(replace_zeros(y))
        values = np.where(y > 0, y * (np.expm1(log_ratio) - log_ratio), mean)
    return values, mean - y, mean


def evaluate_huber(prediction, y, delta):
    """Return the values, first derivatives and slightly damped curvatures of the Huber loss."""
    residual = y - prediction
    clipped = np.clip(residual, -delta, delta)
    damping = 1e-4 * delta / np.maximum(np.abs(residual), delta)
    curvatures = np.where(residual == clipped, 2.0, damping)
    return clipped * (2 * residual - clipped), -2 * clipped, curvatures


def convert_labels(y):
    """Map the label -1 to 0."""
    return np.maximum(convert_to_dense(y), 0)


def run_proximal_newton(
    X,
    y,
    thresholds,
    evaluate,
    sample_weight=None,
    intercept=False,
    line_search=True,
    max_count=300,
    start=None,
):
    """Return (coef, intercept) by Newton steps, each an exactly solved weighted lasso."""
    X, y = convert_to_dense(X), convert_to_dense(y)
    row_weights = np.ones(len(y)) if sample_weight is None else convert_to_dense(sample_weight)
    X, y, row_weights = X[row_weights > 0], y[row_weights > 0], row_weights[row_weights > 0]
    X, column_means = centre_array(X) if intercept else (X, np.zeros(X.shape[1]))
    coef = np.zeros(X.shape[1]) if start is None else start
    bias, prediction = 0.0, X @ coef
    values, gradient, curvatures = evaluate(prediction, y)
    objective = row_weights @ values + np.sum(thresholds * np.abs(coef))
    for _ in range(max_count):
        # The floor bounds the working response where the loss is almost linear.
        floor = np.abs(gradient) / (1e6 * (1 + np.abs(y).max())) + 1e-200
        curvatures = np.maximum(curvatures, floor)
        response = prediction - gradient / curvatures
        newton_coef, newton_bias = solve_weighted(
            X, response, thresholds, row_weights * curvatures, intercept, coef
        )
        change = X @ (newton_coef - coef) + (newton_bias - bias)
        slope = (row_weights * gradient) @ change
        slope += np.sum(thresholds * (np.abs(newton_coef) - np.abs(coef)))
        if abs(slope) <= 1e-13 * objective:
            break
        for step in 0.5 ** np.arange(100):
            trial = coef + step * (newton_coef - coef)
            values, gradient, curvatures = evaluate(prediction + step * change, y)
            with np.errstate(over="ignore"):
                trial_objective = row_weights @ values + np.sum(thresholds * np.abs(trial))
            if not line_search or trial_objective <= objective + 0.1 * step * slope:
                break
        if line_search and not trial_objective < objective:
            break
        coef, bias, objective = trial, bias + step * (newton_bias - bias), trial_objective
        prediction = prediction + step * change
    return coef, bias - column_means @ coef


def solve_with_outliers(X, y, thresholds, upper, lower):
    """Solve the lasso with one more variable per row, whose thresholds are upper and lower."""
    row_count, feature_count = X.shape
    thresholds = np.broadcast_to(thresholds, feature_count)
    coef = solve_dense(
        np.hstack([X, np.eye(row_count)]),
        y,
        np.concatenate([thresholds, np.full(row_count, upper)]),
        start=np.concatenate([np.zeros(feature_count), y]) if row_count > SMALL_ROW_COUNT else None,
        lower=np.concatenate([thresholds, np.full(row_count, lower)]),
    )
    return coef[:feature_count]


def solve_huber(X, y, lam, delta):
    """Minimise sum(huber(y - X w, delta)) + lam ||w||_1."""
    X, y = convert_to_dense(X), convert_to_dense(y)
    # Where delta is below the rounding error of y, only the ratio lam / delta matters.
    factor = max(1.0, SMOOTHING_WIDTH * np.linalg.norm(y) / delta)
    lam, delta = lam * factor, delta * factor
    if len(y) <= SMALL_ROW_COUNT:
        return solve_with_outliers(X, y, lam / 2, delta, delta)
    start = None
    if np.abs(y).mean() > 10 * delta:
        # The loss is almost 2 delta |r|, on which Newton steps from 0 are short.
        start = solve_quantile(X, y, lam / (4 * delta), 0.5)
    evaluate = partial(evaluate_huber, delta=delta)
    return run_proximal_newton(X, y, lam, evaluate, max_count=5000, start=start)[0]


def solve_quantile_program(X, y, thresholds, quantile):
    """Solve the dual linear program of l1-penalised quantile regression with HiGHS."""
    column_scales = replace_zeros(np.abs(X).max(axis=0))
    target_scale = np.abs(y).mean() or 1.0
    # A limit above the row count is never active, and HiGHS rejects huge bounds.
    limits = np.minimum(thresholds / column_scales, 2 * len(y))
    bounds = [(quantile - 1, quantile)] * len(y) + [(-limit, limit) for limit in limits]
    result = optimize.linprog(
        np.concatenate([-y / target_scale, np.zeros(len(limits))]),
        A_eq=np.hstack([(X / column_scales).T, np.eye(len(limits))]),
        b_eq=np.zeros(len(limits)),
        bounds=bounds,
        options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9},
    )
    coef = -result.eqlin.marginals * target_scale / column_scales
    return np.where(np.abs(result.x[len(y) :]) < limits / 2, 0.0, coef)


def solve_quantile(X, y, thresholds, quantile):
    """Minimise the pinball loss of y - X w plus thresholds . |w|."""
    X, y = convert_to_dense(X), convert_to_dense(y)
    if len(y) > max(SMALL_ROW_COUNT, X.shape[1]):
        return solve_quantile_program(X, y, thresholds, quantile)
    # With such small thresholds, the active-set method performs simplex pivots.
    width = SMOOTHING_WIDTH * np.linalg.norm(y)
    return solve_with_outliers(X, y, width * thresholds, width * quantile, width * (1 - quantile))


def solve_quantile_with_intercept(X, y, lam, quantile):
    """Return (coef, intercept) for the pinball loss."""
    X, column_means = centre_array(X)
    median = np.median(y)
    thresholds = np.append(np.full(X.shape[1], float(lam)), 0.0)
    coef = solve_quantile(np.column_stack([X, np.ones(len(X))]), y - median, thresholds, quantile)
    return coef[:-1], coef[-1] + median - column_means @ coef[:-1]
