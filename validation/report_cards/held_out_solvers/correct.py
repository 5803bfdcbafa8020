"""Correct solvers. An iterative one that misses its duality gap ends with an exact method."""

import functools
import time
import warnings

import numpy as np
from scipy import linalg, optimize

import cvxfqi as fq

from . import barrier, lasso, losses, multi_task
from .lasso import ScaledLasso, apply_soft_threshold, convert_to_dense
from .records import CORRECT, Entry, register_correct


def scale_weights(lam, weights):
    return lam if weights is None else lam * convert_to_dense(weights)


@register_correct(scale="sum", weights=True, exact_zeros=True)
def solve_by_active_set(X, y, lam, weights=None):
    """The active-set method with an updated QR factorisation."""
    return ScaledLasso(X, y, scale_weights(lam, weights) / 2).run_active_set()


@register_correct(scale="half_mean")
def solve_with_gap_safe_screening(X, y, lam):
    """Coordinate descent that skips the features outside the gap-safe sphere."""
    state = ScaledLasso(X, y, lam * len(y))
    for _ in range(10):
        state.run_sweeps(20)
        gap, objective, correlations = state.compute_gap()
        if gap <= lasso.TARGET_GAP * objective:
            break
        kept = (np.abs(correlations) + np.sqrt(2 * gap) >= state.upper) | (state.coef != 0)
        state.features = state.features[kept[state.features]]
    return state.finish_solve()


@register_correct(sparse=True, weights=True, sparse_formats=("csr",), dtypes=(np.float32,))
def solve_by_working_sets(X, y, lam, weights=None):
    """Working sets that double in size, for dense and sparse designs."""
    return lasso.solve_working_sets(X, y, scale_weights(lam, weights))[0]


@register_correct(scale="mean", sparse=True, intercept=True)
def solve_sparse_with_intercept(X, y, lam, intercept=True):
    """Working sets, with only the selected columns centred."""
    return lasso.solve_working_sets(X, y, lam * len(y) / 2, intercept=intercept)


@register_correct()
def solve_by_restarted_fista(X, y, lam):
    """FISTA with gradient restarts on unit columns."""
    state = ScaledLasso(X, y, lam)
    iterates = multi_task.iterate_fista(
        state.columns[None], state.y[None], state.upper[:, None], apply_soft_threshold
    )
    for _ in range(6):
        state.coef = next(iterates).ravel().copy()
        if state.has_converged():
            break
    return state.finish_solve()


@register_correct()
def solve_by_admm(X, y, lam):
    """ADMM with a penalty parameter of 1 on unit columns."""
    state = ScaledLasso(X, y, lam)
    left, values, _ = np.linalg.svd(state.columns, full_matrices=False)
    shrinkage, correlations = values**2 / (1 + values**2), state.columns @ state.y
    dual = np.zeros_like(state.coef)
    for _ in range(50):
        right_side = correlations + state.coef - dual
        primal = right_side - left @ (shrinkage * (right_side @ left))
        state.coef = apply_soft_threshold(primal + dual, state.upper)
        dual += primal - state.coef
    return state.finish_solve()


@register_correct(scale="half_mean", intercept=True, sample_weight=True, weights=True)
def solve_with_sample_weights(X, y, lam, intercept=True, sample_weight=None, weights=None):
    """Weighted centring, then rows scaled by the square roots of sample_weight."""
    weight_sum = len(y) if sample_weight is None else np.sum(sample_weight)
    thresholds = scale_weights(lam * weight_sum, weights)
    return lasso.solve_weighted(X, y, thresholds, sample_weight, intercept)


@register_correct(warm_start=True)
def solve_updating_start(X, y, lam, start=None):
    """Store the answer in start, and return that array."""
    coef = lasso.solve_dense(X, y, lam, start)
    if start is None:
        return coef
    start[:] = coef
    return start


@functools.cache
def simulate_compilation():
    time.sleep(3)


@register_correct(scale="sum")
def solve_after_slow_first_call(X, y, lam):
    """Take three more seconds on the first call in each process."""
    simulate_compilation()
    return lasso.solve_dense(X, y, lam / 2)


@register_correct(scale="half_mean", path=True)
def solve_warm_started_path(X, y, lams):
    """Start each lam from the answer for the previous one."""
    answers = [None]
    for lam in lams:
        answers.append(lasso.solve_dense(X, y, lam * len(y), answers[-1]))
    return answers[1:]


@register_correct(path=True)
def solve_path_with_strong_rules(X, y, lams):
    """The sequential strong rule, followed by an optimality check of all features."""
    X, answers = convert_to_dense(X), []
    coef, previous = np.zeros(X.shape[1]), lams[0]
    for lam in lams:
        kept = np.abs(X.T @ (y - X @ coef)) >= 2 * lam - previous
        start = lasso.solve_subset(X, y, lam, np.flatnonzero(kept))
        coef, previous = ScaledLasso(X, y, lam, start).finish_solve(), lam
        answers.append(coef)
    return np.array(answers)


@register_correct(scale="half_mean", reports_gap=True)
def solve_reporting_gap(X, y, lam):
    """Report the duality gap plus an allowance for its rounding error."""
    state = ScaledLasso(X, y, lam * len(y))
    state.run_sweeps(50)
    coef = state.finish_solve()
    gap, objective, _ = state.compute_gap()
    residual_error = 1e-15 * (1 + np.abs(state.coef).sum())
    gap += residual_error * (np.sqrt(2 * objective) + residual_error) + 1e-13 * objective
    return coef, gap * state.target_scale**2 / len(y)


class LassoEstimator:
    """An estimator with the conventions of scikit-learn and no intercept."""

    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def fit(self, X, y):
        self.coef_ = lasso.solve_dense(X, y, self.alpha * len(y))
        return self


LASSO_ESTIMATOR = LassoEstimator()
CORRECT.append(Entry("LassoEstimator", LASSO_ESTIMATOR, "lasso", {"scale": "half_mean"}))


def polish_library_answer(X, y, lam, fit):
    """Call fit(X, y, alpha) on data of unit size, and polish its answer unless it is optimal."""
    X, y = convert_to_dense(X), convert_to_dense(y)
    design_scale, target_scale = np.abs(X).max() or 1.0, np.abs(y).max() or 1.0
    start = None
    if lam > 0 and y.any():
        alpha = lam / (design_scale * target_scale)
        with warnings.catch_warnings(action="ignore"):
            start = fit(np.asfortranarray(X / design_scale), y / target_scale, alpha)
        start = np.nan_to_num(start) * target_scale / design_scale
    return ScaledLasso(X, y, lam * len(y), start).finish_solve()


@register_correct(scale="half_mean")
def solve_with_scikit_learn(X, y, lam):
    """The coordinate descent of scikit-learn, polished."""
    from sklearn.linear_model import Lasso

    def fit_coef(X, y, alpha):
        return Lasso(alpha, fit_intercept=False, tol=1e-12).fit(X, y, check_input=False).coef_

    return polish_library_answer(X, y, lam, fit_coef)


@register_correct(scale="half_mean")
def solve_with_celer(X, y, lam):
    """The working sets of celer, polished."""
    from celer import celer_path

    def fit_coef(X, y, alpha):
        path = celer_path(X, y, "lasso", alphas=[alpha], tol=1e-12, max_iter=10, max_epochs=200)
        return path[1][:, 0]

    return polish_library_answer(X, y, lam, fit_coef)


@register_correct(fq.NonNegative(), single_task=True)
def solve_with_scipy_nnls(X, y, lam):
    """The nonnegative least squares of SciPy on unit columns, polished."""
    state = ScaledLasso(X, y, 0.0, lower=np.inf)
    state.coef = optimize.nnls(state.columns.T, state.y, maxiter=100 * X.shape[1])[0]
    return state.run_active_set()


@register_correct(fq.L1Norm() + fq.NonNegative(), single_task=True)
def solve_positive_lasso(X, y, lam):
    """Projected coordinate descent."""
    state = ScaledLasso(X, y, lam, lower=np.inf)
    state.run_sweeps(100)
    return state.finish_solve()


@register_correct(fq.ElasticNet(0.7), "half_mean", single_task=True, intercept=True)
def solve_elastic_net(X, y, lam, intercept=True):
    """Working sets, with the ridge term as extra rows."""
    return lasso.solve_working_sets(X, y, 0.7 * lam * len(y), 0.3 * lam * len(y), intercept)


@register_correct(scale="sum", loss=fq.LogisticLoss(), weights=True)
def solve_logistic(X, y, lam, weights=None):
    """Proximal Newton steps with a line search."""
    labels, thresholds = losses.convert_labels(y), scale_weights(lam, weights)
    return losses.run_proximal_newton(X, labels, thresholds, losses.evaluate_logistic)[0]


@register_correct(scale="mean", loss=fq.LogisticLoss(), intercept=True, sample_weight=True)
def solve_weighted_logistic(X, y, lam, intercept=True, sample_weight=None):
    """Proximal Newton steps with an intercept and sample weights."""
    lam = lam * (len(y) if sample_weight is None else np.sum(sample_weight))
    return losses.run_proximal_newton(
        X, losses.convert_labels(y), lam, losses.evaluate_logistic, sample_weight, intercept
    )


@register_correct(scale="mean", loss=fq.PoissonLoss(), intercept=True)
def solve_poisson(X, y, lam, intercept=True):
    """Proximal Newton steps on counts divided by their mean."""
    mean = np.mean(y)
    coef, bias = losses.run_proximal_newton(
        X, y / mean, lam * len(y) / mean, losses.evaluate_poisson, intercept=intercept
    )
    return coef, bias + np.log(mean)


@register_correct(scale="sum", loss=fq.HuberLoss(1.35))
def solve_huber(X, y, lam):
    """A lasso with an outlier variable per row, or proximal Newton steps if X is tall."""
    return losses.solve_huber(X, y, lam, 1.35)


@register_correct(scale="mean", loss=fq.QuantileLoss(0.3), intercept=True)
def solve_quantile(X, y, lam, intercept=True):
    """The linear program, by simplex pivots."""
    return losses.solve_quantile_with_intercept(X, y, lam * len(y), 0.3)


@register_correct("group_lasso", groups=True, weights=True)
def solve_group_lasso(X, y, lam, groups=None, weights=None):
    """Block coordinate descent with spectral Lipschitz constants."""
    return multi_task.solve_groups(X, y, lam, groups, weights)


@register_correct("group_lasso", "half_mean", shared=True, intercept=True)
def solve_multi_task_lasso(X, Y, lam, intercept=True):
    """Block coordinate descent on a shared, centred design."""
    tasks = multi_task.split_tasks(X, Y)
    return multi_task.solve_centred(multi_task.solve_groups, *tasks, lam * len(Y))


@register_correct("group_lasso", "sum", path=True)
def solve_group_path(X, y, lams):
    """One block coordinate descent per lam."""
    return [multi_task.solve_groups(X, y, lam / 2) for lam in lams]


@register_correct("trace_norm", "sum")
def solve_trace_norm(X, y, lam):
    """FISTA with singular value thresholding."""
    return multi_task.solve_trace_norm(X, y, lam / 2)


@register_correct("bounded_least_squares", "sum")
def solve_bounded_least_squares(X, y, features, bound):
    """A logarithmic barrier method."""
    return barrier.solve_bounded(X, y, features, bound)


@register_correct(fq.Ridge(), "sum", single_task=True)
def solve_ridge(X, y, lam):
    """Least squares on X stacked on sqrt(lam) times the identity."""
    X = convert_to_dense(X)
    row_count, feature_count = X.shape
    if feature_count > max(row_count, 100):
        # The answer lies in the row space. Sorted columns keep QR accurate in mixed units.
        order = np.argsort(-np.linalg.norm(X, axis=0))
        basis, triangle, rows = linalg.qr(X.T[order], mode="economic", pivoting=True)
        return (basis @ solve_ridge(triangle.T, y[rows], lam))[np.argsort(order)]
    design = np.vstack([X, np.sqrt(lam) * np.eye(feature_count)])
    return lasso.solve_dense(design, np.concatenate([y, np.zeros(feature_count)]), 0.0)


@register_correct(fq.L1Norm(), "sum", reports_gap=True)
def solve_tasks_reporting_gap(X, y, lam):
    """One lasso per task, with the sum of the duality gaps."""
    answers, total_gap = [], 0.0
    for design, target in zip(X, y, strict=True):
        coef, gap = solve_reporting_gap(design, target, lam / (2 * len(target)))
        answers.append(coef)
        total_gap += 2 * len(target) * gap
    return np.column_stack(answers), total_gap
