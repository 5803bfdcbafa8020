"""Check the table of other libraries' lam conventions by running those libraries.

Each line fits a library at its lam, and cvxfqi at the scale and lam that the table gives. The same
fit at a lam 10% off must disagree, or the comparison would show nothing. adelie needs NumPy 1, so
it runs in an environment of its own:

    python validation/lam_conventions.py [--adelie-python ENV/bin/python]
"""

import argparse
import json
import subprocess
import sys

import celer
import numpy as np
import skglm
import spams
from celer.homotopy import mtl_path
from sklearn import linear_model

import cvxfqi as fq

N, D, T, GROUP_SIZE, LAM = 60, 12, 3, 4, 0.2
rng = np.random.default_rng(0)
X = rng.normal(size=(N, D)) * rng.uniform(0.5, 2, D)
Y = X[:, :6] @ rng.normal(size=(6, T)) + rng.normal(size=(N, T))
y = Y[:, 0]
GROUPS = [list(range(j, j + GROUP_SIZE)) for j in range(0, D, GROUP_SIZE)]

ADELIE_SCRIPT = """
import json, sys, adelie, numpy as np
X, y, lam, starts = json.load(sys.stdin)
X, y = np.asfortranarray(X), np.array(y)
glm = adelie.glm.gaussian(y) if y.ndim == 1 else adelie.glm.multigaussian(y)
state = adelie.grpnet(X, glm, groups=np.array(starts), lmda_path=np.array([lam]), intercept=False,
                      tol=1e-16, early_exit=False, progress_bar=False)
print(state.betas[-1].toarray().reshape(-1, *y.shape[1:]).tolist())
"""


def fit_estimator(estimator_class, y, **options):
    return estimator_class(alpha=LAM, fit_intercept=False, tol=1e-12, **options).fit(X, y).coef_.T


def fit_spams_fista(y, regul):
    y = np.asfortranarray(y.reshape(N, -1))
    start = np.zeros((D, y.shape[1]), order="F")
    options = {"loss": "square", "regul": regul, "lambda1": N * LAM, "tol": 1e-14, "max_it": 9999}
    return spams.fistaFlat(y, np.asfortranarray(X), start, **options).squeeze()


def fit_adelie(python, y, step):
    request = json.dumps([X.tolist(), y.tolist(), LAM, list(range(0, D, step))])
    return np.array(
        json.loads(subprocess.check_output([python, "-c", ADELIE_SCRIPT], input=request, text=True))
    )


def generate_cases(python):
    """(library's call, its coefficients, our y, penalty, scale, lam)"""
    l1, rows, groups = fq.L1Norm(), fq.GroupNorm(), fq.GroupNorm(GROUPS)
    for name, library in ("scikit-learn", linear_model), ("celer", celer), ("skglm", skglm):
        yield f"{name} Lasso", fit_estimator(library.Lasso, y), y, l1, "half_mean", LAM
        if library is celer:  # its class fails on scikit-learn 1.9; this is what the class calls
            fit = mtl_path(np.asfortranarray(X), Y, alphas=[LAM], tol=1e-12)[1][..., 0].T
        else:
            fit = fit_estimator(library.MultiTaskLasso, Y)
        yield f"{name} MultiTaskLasso", fit, Y, rows, "half_mean", LAM
        fit = fit_estimator(library.ElasticNet, y, l1_ratio=0.7)
        yield f"{name} ElasticNet", fit, y, fq.ElasticNet(0.7), "half_mean", LAM
        if library is not linear_model:
            fit = fit_estimator(library.GroupLasso, y, groups=GROUP_SIZE)
            yield f"{name} GroupLasso", fit, y, groups, "half_mean", LAM
    yield "scikit-learn Ridge", fit_estimator(linear_model.Ridge, y), y, fq.Ridge(), "sum", LAM
    fit = spams.lasso(np.asfortranarray(y[:, None]), D=np.asfortranarray(X), lambda1=N * LAM)
    yield "SPAMS lasso", fit.toarray().ravel(), y, l1, "half_sum", N * LAM
    for regul, penalty in ("l1", l1), ("l1l2", rows), ("trace-norm", fq.TraceNorm()):
        yield f"SPAMS fistaFlat {regul}", fit_spams_fista(Y, regul), Y, penalty, "half_sum", N * LAM
    if python:
        yield "adelie lasso", fit_adelie(python, y, 1), y, l1, "half_mean", LAM
        yield (
            "adelie groups",
            fit_adelie(python, y, GROUP_SIZE),
            y,
            groups,
            "half_mean",
            LAM * GROUP_SIZE**0.5,
        )
        yield "adelie multigaussian", fit_adelie(python, Y, 1), Y, rows, "half_mean", LAM * T**1.5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adelie-python")
    agree = True
    print(f"{'largest difference in coef':32}at the table's lam   10% off")
    for name, expected, y, penalty, scale, lam in generate_cases(parser.parse_args().adelie_python):
        fits = fq.path(fq.Regression(X, y, penalty, scale=scale), [lam, 1.1 * lam], tol=1e-11)
        error, control_error = (np.abs(coef - expected).max() for coef in fits.coefs)
        agree &= error < 1e-5 < control_error
        print(f"{name:32}{error:18.1e}{control_error:10.1e}")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
