"""Peers that a user would write: FISTA in NumPy, CVXPY by hand, and calls of estimators.

Each is `run(job, setting)`, and returns the coefficients of each step.
"""

import importlib
import json
import subprocess
import sys

import numpy as np

from validation.speed.job import HUBER_DELTA


def compute_trace_norm_prox(job, V, threshold):
    U, singular_values, Vt = np.linalg.svd(V, full_matrices=False)
    return (U * np.maximum(singular_values - threshold, 0)) @ Vt


def compute_group_norm_prox(job, V, threshold):
    groups = V.reshape(len(V) // job.group_size, -1)
    norms = np.linalg.norm(groups, axis=1, keepdims=True)
    return (groups * (1 - threshold / np.maximum(norms, threshold))).reshape(V.shape)


def run_fista(job, tol):
    """Restarted FISTA, stopped on the size of its step, and warm-started between steps."""
    prox = compute_trace_norm_prox if job.penalty == "trace norm" else compute_group_norm_prox
    transposes = [X.T for X in job.designs]

    def compute_gradient(W, targets, is_huber=False):
        def correlate(Xt, residuals):
            return Xt @ (residuals.clip(-HUBER_DELTA, HUBER_DELTA) if is_huber else residuals)

        if job.is_shared:
            return correlate(transposes[0], job.designs[0] @ W - targets)
        tasks = zip(job.designs, transposes, W.T, targets, strict=True)
        return np.array([correlate(Xt, X @ w - y) for X, Xt, w, y in tasks]).T

    eigenvectors = np.ones(job.shape)
    for _ in range(15):  # the power method, for the Lipschitz constant
        eigenvectors /= np.linalg.norm(eigenvectors, axis=0).clip(1e-300)
        eigenvectors = compute_gradient(eigenvectors, np.zeros(job.shape[1]))
    step, coefs = 0.95 / np.linalg.norm(eigenvectors, axis=0).max(), [np.zeros(job.shape)]
    for targets, lam in zip(job.targets, job.lams, strict=True):
        targets = np.column_stack(targets) if job.is_shared else targets
        W = V = coefs[-1]
        momentum, change = 0, np.inf
        while change > tol * step * lam:
            gradient = compute_gradient(V, targets, job.loss == "huber")
            W_next = prox(job, V - step * gradient, step * lam / 2)
            change = np.linalg.norm(W_next - V)
            momentum = 0 if np.vdot(V - W_next, W_next - W) > 0 else momentum + 1
            W, V = W_next, W_next + momentum / (momentum + 3) * (W_next - W)
        coefs.append(W)
    return coefs[1:]


CVXPY_TOLERANCE_NAMES = {
    "CLARABEL": ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
    "ECOS": ("abstol", "reltol", "feastol"),
    "SCS": ("eps_abs", "eps_rel"),
}


def run_cvxpy(solver, job, tol):
    """On a path lam is a Parameter, so CVXPY canonicalizes once and warm-starts."""
    import cvxpy as cp

    from tests.literature_penalties import PENALTIES

    W = cp.Variable(job.shape)
    if job.is_shared:
        loss = cp.sum_squares(job.designs[0] @ W - np.column_stack(job.targets[0]))
    else:
        tasks = enumerate(zip(job.designs, job.targets[0], strict=True))
        loss = sum(cp.sum_squares(X @ W[:, t] - y) for t, (X, y) in tasks)
    if job.penalty == "bounded":
        values, bound = job.options["features"] @ W, job.options["bound"]
        items = [values <= bound, values >= -bound]
    else:
        items = PENALTIES[job.penalty](W)
    items = items if isinstance(items, list) else [items]
    constraints = [item for item in items if isinstance(item, cp.Constraint)]
    cost = sum(item for item in items if not isinstance(item, cp.Constraint))
    lam = cp.Parameter(nonneg=True) if job.is_path else job.lams[0]
    problem = cp.Problem(cp.Minimize(loss + lam * cost), constraints)
    coefs = []
    for value in job.lams:
        if job.is_path:
            lam.value = value
        problem.solve(solver, **dict.fromkeys(CVXPY_TOLERANCE_NAMES[solver], tol))
        coefs.append(np.full(job.shape, np.nan) if W.value is None else W.value)
    return coefs


def run_estimator(module_name, job, tol):
    """Fit the module's estimator, with an intercept, to the arrays as NumPy makes them."""
    module, X = importlib.import_module(module_name), job.designs[0]
    y = np.column_stack(job.targets[0]) if job.is_shared else job.targets[0][0]
    options = {"alpha": job.compute_alphas(X.shape[0])[0], "tol": tol, "max_iter": 10**4}
    if job.loss == "logistic":
        model = module.SparseLogisticRegression(**options)
    elif job.is_shared:
        model = module.MultiTaskLasso(**options)
    else:
        model = module.ElasticNet(l1_ratio=job.l1_ratio, **options)
    return [model.fit(X, y).coef_.T]


LASSO_SCRIPT = """
import sys, numpy, sklearn.linear_model
table = numpy.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
model = sklearn.linear_model.Lasso(float(sys.argv[2]), tol=float(sys.argv[3]), fit_intercept=False)
print(model.fit(table[:, :-1], table[:, -1]).coef_.tolist())
"""


def run_lasso_script(job, tol):
    alpha = job.compute_alphas(job.designs[0].shape[0])[0]
    command = [sys.executable, "-c", LASSO_SCRIPT, job.csv_path, str(alpha), str(tol)]
    return [np.array(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))]
