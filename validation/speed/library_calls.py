"""Calls of the peer libraries, through their lowest-level entry points.

Each is `run(job, X, ys, setting)` on one design, and returns the coefficients for each step's y.
It warm-starts from the previous step where the library can.
"""

import numpy as np
import scipy.sparse as sp

from validation.speed.job import (
    BOX_LIMIT,
    HUBER_DELTA,
    L1_RATIO,
    QUANTILE,
    make_sorted_l1_weights,
)


def to_column_major(X):
    if not sp.issparse(X):
        return np.asfortranarray(X)
    X = sp.csc_matrix(X)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X


def to_dense(X):
    return np.asfortranarray(X.toarray() if sp.issparse(X) else X)


def run_steps(solve_step, job, X, ys):
    """Call solve_step(y, alpha, a copy of the previous coefficients) for each step."""
    coefs = [np.zeros((X.shape[1], *ys[0].shape[1:]))]
    for y, alpha in zip(ys, job.compute_alphas(X.shape[0]), strict=True):
        coefs.append(solve_step(y, alpha, coefs[-1].copy()))
    return coefs[1:]


def run_estimator_steps(model, job, X, ys):
    def solve_step(y, alpha, _):
        model.alpha = alpha
        return model.fit(X, y).coef_.T.copy()

    return run_steps(solve_step, job, X, ys)


def get_limits(job):
    return (0.0, np.inf) if job.is_nonnegative else (-BOX_LIMIT, BOX_LIMIT)


def run_sklearn_descent(job, X, ys, tol, use_gram=False):
    from sklearn import config_context
    from sklearn.linear_model import enet_path

    gram = to_dense(X.T @ X).T if use_gram else False
    options = {"l1_ratio": job.l1_ratio, "positive": job.is_nonnegative, "precompute": gram}
    options |= {"tol": tol, "max_iter": 10**6, "check_input": False, "copy_X": False}

    def solve_path(y, alphas, start=None):
        Xy = X.T @ y if use_gram else None
        return enet_path(X, y, alphas=alphas, Xy=Xy, coef_init=start, **options)[1].T

    with config_context(skip_parameter_validation=True, assume_finite=True):
        if job.is_path:
            return list(solve_path(ys[0], job.compute_alphas(X.shape[0])))
        return run_steps(lambda y, alpha, start: solve_path(y, [alpha], start)[0], job, X, ys)


def run_sklearn_gram(job, X, ys, tol):
    return run_sklearn_descent(job, X, ys, tol, use_gram=True)


def run_sklearn_lars(job, X, ys, _):
    from sklearn.linear_model import lars_path

    alphas = job.compute_alphas(X.shape[0])
    gram = X.T @ X if X.shape[0] > X.shape[1] else None
    options = {"Gram": gram, "method": "lasso", "max_iter": 10**4, "alpha_min": alphas[-1]}
    if not job.is_path:
        return [lars_path(X, y, return_path=False, **options)[2] for y in ys]
    knots, _, coefs = lars_path(X, ys[0], **options)
    # The path is linear between its knots, which decrease.
    position = np.interp(-alphas, -knots, np.arange(len(knots)))
    low = np.minimum(position.astype(int), max(len(knots) - 2, 0))
    high = np.minimum(low + 1, len(knots) - 1)
    return list((coefs[:, low] * (1 - position + low) + coefs[:, high] * (position - low)).T)


def run_sklearn_multitask(job, X, ys, tol):
    from sklearn.linear_model import MultiTaskLasso

    options = {"tol": tol, "max_iter": 10**6, "copy_X": False, "warm_start": True}
    return run_estimator_steps(MultiTaskLasso(fit_intercept=False, **options), job, X, ys)


def run_sklearn_ridge(job, X, ys, tol):
    from sklearn.linear_model import ridge_regression

    options = {"solver": "cholesky"} if tol is None else {"solver": "sparse_cg", "tol": tol}
    return [ridge_regression(X, ys[0], job.lams[0], check_input=False, **options)]


def run_sklearn_liblinear(job, X, ys, tol):
    from sklearn.linear_model import LogisticRegression

    options = {"l1_ratio": 1.0, "solver": "liblinear", "fit_intercept": False, "tol": tol}
    return [LogisticRegression(alpha=lam, **options).fit(X, ys[0]).coef_[0] for lam in job.lams]


def run_sklearn_quantile(job, X, ys, solver):
    from sklearn.linear_model import QuantileRegressor

    model = QuantileRegressor(quantile=QUANTILE, fit_intercept=False, solver=solver)
    return run_estimator_steps(model, job, X, ys)


def run_spams_lars(job, X, ys, _):
    import spams

    n, d = X.shape
    gram = np.asfortranarray(X.T @ X) if n > d else None

    def solve_step(y, alpha, _):
        y, weight = np.asfortranarray(y[:, None]), 0 if job.penalty == "non-negative" else alpha * n
        l1_weight, l2_weight = weight * job.l1_ratio, weight * (1 - job.l1_ratio)
        if gram is None:
            data = {"D": X, "lambda2": l2_weight}
        else:  # it ignores lambda2 when it is given a Gram matrix
            Q = (gram + l2_weight * np.eye(d)).T if l2_weight else gram
            data = {"Q": np.asfortranarray(Q), "q": np.asfortranarray(X.T @ y)}
        options = {"mode": 2, "pos": job.is_nonnegative, "numThreads": 1}
        coef = spams.lasso(y, lambda1=l1_weight, **options, **data)
        return coef.toarray()[:, 0]

    return run_steps(solve_step, job, X, ys)


# penalty: (the name in SPAMS, the weights lambda1 and lambda2 at lam = 1)
SPAMS_PENALTIES = {
    "sparse group": ("sparse-group-lasso-l2", 1 - L1_RATIO, L1_RATIO),
    "fused": ("fused-lasso", 1.0, 1.0),
    "row max": ("l1linf", 1.0, 0.0),
    "overlapping groups": ("group-lasso-l2", 1.0, 0.0),
}


def run_spams_fista(job, X, ys, iteration_count):
    """Its stopping rules differ by penalty, so the setting is the number of iterations."""
    import spams

    n, d = X.shape
    name, first_weight, second_weight = SPAMS_PENALTIES[job.penalty]
    options = {"loss": "square", "regul": name, "size_group": job.group_size, "numThreads": 1}
    options |= {"max_it": iteration_count, "it0": iteration_count, "compute_gram": n > d}

    def solve_step(y, alpha, start):
        y, start = np.asfortranarray(y.reshape(n, -1)), np.asfortranarray(start.reshape(d, -1))
        lams = {"lambda1": alpha * n * first_weight, "lambda2": alpha * n * second_weight}
        return spams.fistaFlat(y, X, start, tol=0.0, **lams, **options)

    return run_steps(solve_step, job, X, ys)


def run_celer(job, X, ys, tol):
    from celer import celer_path
    from celer.homotopy import mtl_path

    if ys[0].ndim == 2:

        def solve_step(y, alpha, start):
            start = start.T if start.any() else None
            return mtl_path(X, y, alphas=[alpha], coef_init=start, tol=tol)[1][:, :, 0].T

        return run_steps(solve_step, job, X, ys)
    kind, options = "lasso", {"tol": tol, "max_iter": 200, "prune": 1}
    if job.loss == "logistic":  # it takes labels -1 and 1, and the summed loss
        return list(
            celer_path(X, 2 * ys[0] - 1, "logreg", alphas=job.lams, use_PN=True, **options)[1].T
        )
    if job.group_size > 1:
        kind, options = "grouplasso", options | {"groups": job.group_size}
    options |= {"l1_ratio": job.l1_ratio, "positive": job.is_nonnegative}

    def solve_path(y, alphas, start=None):
        start = start if np.any(start) else None
        return celer_path(X, y, kind, alphas=alphas, coef_init=start, **options)[1].T

    if job.is_path:
        return list(solve_path(ys[0], job.compute_alphas(X.shape[0])))
    return run_steps(lambda y, alpha, start: solve_path(y, [alpha], start)[0], job, X, ys)


def make_skglm_model(job, feature_count, is_multitask, alpha, tol):
    """Return the solver, the loss and the penalty."""
    from skglm import datafits, penalties, solvers

    options = {"tol": tol * alpha, "fit_intercept": False, "max_iter": 200}
    if is_multitask:
        return solvers.MultiTaskBCD(**options), datafits.QuadraticMultiTask(), penalties.L2_1(alpha)
    if job.group_size == 1:
        penalty = penalties.L1_plus_L2(alpha, job.l1_ratio, job.is_nonnegative)
        solver_type, loss = {
            "squared": (solvers.AndersonCD, datafits.Quadratic()),
            "huber": (solvers.AndersonCD, datafits.Huber(HUBER_DELTA)),
            "logistic": (solvers.ProxNewton, datafits.Logistic()),
            "poisson": (solvers.ProxNewton, datafits.Poisson()),
        }[job.loss]
        return solver_type(**options), loss, penalty
    indices = np.arange(feature_count + 1, dtype=np.int32)
    groups = indices[:: job.group_size].copy(), indices[:-1]
    weights = np.ones(feature_count // job.group_size)
    penalty = penalties.WeightedGroupL2(alpha, weights, *groups)
    if job.penalty == "sparse group":
        weights = (1 - L1_RATIO) * weights, np.full(feature_count, L1_RATIO)
        penalty = penalties.WeightedL1GroupL2(alpha, *weights, *groups)
        options["ws_strategy"] = "fixpoint"
    solver_type, loss_type = {
        "squared": (solvers.GroupBCD, datafits.QuadraticGroup),
        "logistic": (solvers.GroupProxNewton, datafits.LogisticGroup),
        "poisson": (solvers.GroupProxNewton, datafits.PoissonGroup),
    }[job.loss]
    return solver_type(**options), loss_type(*groups), penalty


def run_skglm(job, X, ys, tol):
    def solve_step(y, alpha, start):
        solver, loss, penalty = make_skglm_model(job, X.shape[1], y.ndim == 2, alpha, tol)
        y = 2 * y - 1 if job.loss == "logistic" else y
        predictions = X @ start if start.any() else np.zeros(y.shape)
        return solver.solve(X, y, loss, penalty, start, predictions)[0]

    return run_steps(solve_step, job, X, ys)


def run_adelie(job, X, ys, tol):
    """Its warm start is tied to one y, so it continues along a path but restarts on new targets."""
    import adelie

    (n, d), glm = X.shape, adelie.glm
    alphas = job.compute_alphas(n)
    family = {"squared": glm.gaussian, "logistic": glm.binomial, "poisson": glm.poisson}[job.loss]
    if ys[0].ndim == 2:
        family, alphas = glm.multigaussian, alphas / ys[0].shape[1]
    X = adelie.matrix.sparse(X) if sp.issparse(X) else X
    options = {"groups": np.arange(0, d, job.group_size), "penalty": np.ones(d // job.group_size)}
    options |= {"alpha": job.l1_ratio, "tol": tol, "irls_tol": tol, "max_iters": 10**7}
    options |= {"intercept": False, "early_exit": False, "progress_bar": False}
    coefs = []
    for y, path in [(ys[0], alphas)] if job.is_path else [(y, alphas[:1]) for y in ys]:
        state = adelie.grpnet(X, family(np.ascontiguousarray(y)), lmda_path=path, **options)
        betas = state.betas.toarray()
        # It leaves out the alphas above its own alpha_max, where the answer is 0.
        coefs += [*np.zeros((len(path) - len(betas), betas.shape[1])), *betas]
    return coefs


def run_glum(job, X, ys, tol):
    from glum import GeneralizedLinearRegressor

    family = {"squared": "normal", "logistic": "binomial", "poisson": "poisson"}[job.loss]
    options = {"l1_ratio": job.l1_ratio, "gradient_tol": tol, "warm_start": True}
    model = GeneralizedLinearRegressor(family=family, fit_intercept=False, **options)
    return run_estimator_steps(model, job, X, ys)


def run_sortedl1(job, X, ys, tol):
    from sortedl1 import Slope

    model = Slope(make_sorted_l1_weights(X.shape[1]), fit_intercept=False, tol=tol)
    return run_estimator_steps(model, job, X, ys)


def run_scipy_nnls(job, X, ys, _):
    from scipy.optimize import nnls

    return [nnls(X, ys[0])[0]]


def run_scipy_lbfgsb(job, X, ys, tol):
    from scipy.optimize import Bounds, minimize

    def evaluate(w):
        residuals = X @ w - ys[0]
        return residuals @ residuals / 2, X.T @ residuals

    options = {"jac": True, "method": "L-BFGS-B", "options": {"ftol": tol * 1e-4, "gtol": 0}}
    return [minimize(evaluate, np.zeros(X.shape[1]), bounds=Bounds(*get_limits(job)), **options).x]


def run_daqp(job, X, ys, tol):
    import daqp

    n, d = X.shape
    if job.penalty == "bounded":
        rows, scale = job.options["features"], job.options["bound"]
        lower, upper = np.full(len(rows), -scale), np.full(len(rows), scale)
    else:
        rows, scale = np.zeros((0, d)), BOX_LIMIT
        lower, upper = (np.full(d, min(limit, 1e30)) for limit in get_limits(job))
    H = np.ascontiguousarray(X.T @ X)
    options = {"primal_tol": tol * scale, "iter_limit": 10**6}
    if n < d:
        options |= {"eps_prox": 1e-4 * H.diagonal().mean(), "eta_prox": tol}
    w = daqp.solve(H, -(X.T @ ys[0]), rows, upper, lower, **options)[0]
    return [w if job.penalty == "bounded" else w.clip(lower, upper)]
