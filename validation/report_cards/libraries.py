"""The solvers of other libraries, each with the arguments that `fq.check` needs for it.

"tight" settings ask for the most accuracy that the library offers at a bounded cost.
"""

import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np

import cvxfqi as fq
from cvxfqi.verify import Command

HALF_MEAN = {"scale": "half_mean"}
LOGISTIC = {"scale": "mean", "loss": fq.LogisticLoss()}
POISSON = {"scale": "mean", "loss": fq.PoissonLoss()}
POSITIVE_LASSO = fq.L1Norm() + fq.NonNegative()


class Row(NamedTuple):
    """One row of a report card: `fq.check(solver, family, **options)`."""

    name: str
    settings: str
    solver: object
    options: dict
    family: str | fq.Penalty = "lasso"


def wrap_group_estimator(estimator_class, settings):
    """Run a single-task GroupLasso on the stacked tasks; each feature's T copies form a group."""

    def solver(X, y, lam):
        T = len(X)
        stacked = np.vstack([np.kron(design, np.eye(T)[t]) for t, design in enumerate(X)])
        model = estimator_class(
            groups=T, alpha=lam / (2 * len(stacked)), fit_intercept=False, **settings
        )
        return model.fit(stacked, np.concatenate(y)).coef_.reshape(-1, T)

    return solver


def generate_scikit_learn_rows():
    from sklearn import linear_model as models

    tight, intercept = {"tol": 1e-12, "max_iter": 10**5}, HALF_MEAN | {"intercept": True}
    positive = HALF_MEAN | {"single_task": True}
    yield Row("Lasso", "default", models.Lasso(), HALF_MEAN)
    yield Row("Lasso, intercept", "tight", models.Lasso(**tight), intercept)
    yield Row("MultiTaskLasso", "tight", models.MultiTaskLasso(**tight), HALF_MEAN, "group_lasso")
    yield Row("LassoLars", "default", models.LassoLars(), HALF_MEAN)
    lars = models.LassoLars(positive=True)
    yield Row("LassoLars(positive=True)", "default", lars, positive, POSITIVE_LASSO)
    poisson = models.PoissonRegressor(solver="newton-cholesky", tol=1e-12, max_iter=1000)
    ridge = POISSON | {"single_task": True}
    yield Row("PoissonRegressor", "tight", poisson, ridge, fq.ElasticNet(0.0))
    quantile = {"scale": "mean", "loss": fq.QuantileLoss(0.3), "intercept": True}
    yield Row("QuantileRegressor", "default", models.QuantileRegressor(quantile=0.3), quantile)


def generate_celer_rows():
    """celer 0.7.4's MultiTaskLasso cannot run with scikit-learn 1.9; the solver behind it can."""
    from celer import GroupLasso, Lasso
    from celer.homotopy import mtl_path

    tight = {"tol": 1e-12, "max_iter": 100, "max_epochs": 10**4}

    def solve_multi_task(X, y, lam):
        return mtl_path(X, y, alphas=[lam], **tight)[1][:, :, 0].T

    yield Row("Lasso", "default", Lasso(), HALF_MEAN)
    yield Row("Lasso, intercept", "tight", Lasso(**tight), HALF_MEAN | {"intercept": True})
    yield Row("GroupLasso", "tight", wrap_group_estimator(GroupLasso, tight), {}, "group_lasso")
    yield Row("mtl_path", "tight", solve_multi_task, HALF_MEAN | {"shared": True}, "group_lasso")


def generate_skglm_rows():
    from skglm import GeneralizedLinearEstimator, Lasso, MultiTaskLasso, datafits, penalties
    from skglm.solvers import AndersonCD, GroupBCD, ProxNewton

    tight = {"tol": 1e-12, "max_iter": 50, "max_epochs": 1000}
    feature_weights, groups = np.array([1.0, 2.0, 3.0, 4.0]), [[0, 1], [2, 3]]

    def solve_sparse_group(X, y, lam):
        pointers, indices = np.array([0, 2, 4], np.int32), np.arange(4, dtype=np.int32)
        model = GeneralizedLinearEstimator(
            datafits.QuadraticGroup(pointers, indices),
            penalties.WeightedL1GroupL2(lam, np.ones(2), feature_weights, pointers, indices),
            GroupBCD(ws_strategy="fixpoint", **tight),
        )
        return model.fit(X, y).coef_

    def solve_huber(X, y, lam):
        method = AndersonCD(fit_intercept=False, **tight)
        model = GeneralizedLinearEstimator(datafits.Huber(1.0), penalties.L1(lam), method)
        return model.fit(X, y).coef_

    def solve_poisson(X, y, lam):
        method = ProxNewton(fit_intercept=False, tol=1e-12, max_pn_iter=50)
        model = GeneralizedLinearEstimator(datafits.Poisson(), penalties.L1(lam), method)
        return model.fit(X, y).coef_

    sparse_group = fq.L1Norm(feature_weights) + fq.GroupNorm(groups)
    options = HALF_MEAN | {"timeout": None}  # Numba compiles in the first calls.
    fixed_shape = options | {"single_task": True, "shape": (4, 1)}
    yield Row("Lasso, intercept", "tight", Lasso(**tight), options | {"intercept": True})
    yield Row("WeightedL1GroupL2", "tight", solve_sparse_group, fixed_shape, sparse_group)
    yield Row("MultiTaskLasso", "tight", MultiTaskLasso(**tight), options, "group_lasso")
    yield Row("Huber, L1", "tight", solve_huber, options | {"loss": fq.HuberLoss(1.0)})
    yield Row("Poisson, L1", "tight", solve_poisson, options | POISSON)


def generate_glum_rows():
    from glum import GeneralizedLinearRegressor

    for family, options in ("normal", HALF_MEAN), ("binomial", LOGISTIC), ("poisson", POISSON):
        model = GeneralizedLinearRegressor(family=family, l1_ratio=1.0, gradient_tol=1e-10)
        yield Row(f"{family}, intercept", "tight", model, options | {"intercept": True})


def generate_statsmodels_rows():
    from statsmodels.api import GLM, OLS, families

    tight = {"maxiter": 100, "cnvrg_tol": 1e-12, "zero_tol": 1e-14}

    def wrap_model(model_class, **keywords):
        def solver(X, y, lam):
            model = model_class(y, X, **keywords)
            return model.fit_regularized(alpha=lam, L1_wt=1.0, **tight).params

        return solver

    problem = fq.lasso([[0.0, -5.0], [4.0, -4.0]], [-3.0, -2.0], 0.1, scale="half_mean")
    own_case = HALF_MEAN | {"cases": [fq.Case("two-by-two", problem)], "only": "two-by-two"}
    yield Row("OLS, one given case", "tight", wrap_model(OLS), own_case)
    # One call takes up to seconds, so the search and the diagnosis are left out.
    undiagnosed = {"explain": False, "search_seconds": 0, "timeout": None}
    yield Row("OLS", "tight", wrap_model(OLS), HALF_MEAN | undiagnosed)
    logistic = wrap_model(GLM, family=families.Binomial())
    yield Row("GLM, Binomial", "tight", logistic, LOGISTIC | undiagnosed)


def generate_spams_rows():
    import spams

    def solve_lars(X, y, lam):
        y, X = np.asfortranarray(y[:, None]), np.asfortranarray(X)
        return spams.lasso(y, D=X, lambda1=lam, numThreads=1).toarray()[:, 0]

    def wrap_fista(regul):
        def solver(X, y, lam):
            Y = np.asfortranarray(y.reshape(len(y), -1))
            start = np.zeros((X.shape[1], Y.shape[1]), order="F")
            options = {"loss": "square", "regul": regul, "lambda1": lam, "numThreads": 1}
            # The line search only increases L0, so it must start below the Lipschitz constant.
            tight = {"tol": 1e-12, "max_it": 10_000, "L0": np.max(X**2) or 1.0}
            W = spams.fistaFlat(Y, np.asfortranarray(X), start, **options, **tight)
            return W.reshape(-1, *y.shape[1:])

        return solver

    half_sum, shared = {"scale": "half_sum"}, {"scale": "half_sum", "shared": True}
    yield Row("lasso", "default", solve_lars, half_sum)
    yield Row("fistaFlat l1", "tight", wrap_fista("l1"), half_sum)
    yield Row("fistaFlat l1l2", "tight", wrap_fista("l1l2"), shared, "group_lasso")
    yield Row("fistaFlat trace-norm", "tight", wrap_fista("trace-norm"), shared, "trace_norm")


def generate_adelie_rows(python):
    """Each call starts the interpreter `python` anew, so there is no search and no diagnosis."""
    script = Path(__file__).with_name("adelie_command.py")
    options = {"explain": False, "search_seconds": 0}
    for settings in "tight", "default":
        solver = Command(shlex.join([python, str(script), settings]))
        yield Row("grpnet, groups of one", settings, solver, options)
        yield Row("grpnet", settings, solver, options, "group_lasso")


ROW_GENERATORS = {
    "scikit-learn": generate_scikit_learn_rows,
    "skglm": generate_skglm_rows,
    "statsmodels": generate_statsmodels_rows,
    "glum": generate_glum_rows,
    "celer": generate_celer_rows,
    "spams-bin": generate_spams_rows,
}
