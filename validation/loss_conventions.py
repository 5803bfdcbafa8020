"""Check the conventions of scikit-learn's other losses and of R's glmnet by running them.

As in lam_conventions.py, the same fit at a lam 10% off must disagree.

    python validation/loss_conventions.py [--rscript ENV/bin/Rscript]
"""

import argparse
import subprocess
import sys

import numpy as np
from sklearn import linear_model

import cvxfqi as fq

N, D, LAM, L1_RATIO = 61, 6, 0.05, 0.6
rng = np.random.default_rng(0)
X = rng.normal(size=(N, D)) * rng.uniform(0.5, 2, D)
signal = X[:, :3] @ [0.5, -0.4, 0.3]
y = 5 * signal + rng.standard_t(3, N)
labels, counts = 1.0 * (signal + rng.logistic(size=N) > 0), rng.poisson(np.exp(signal))

GLMNET_SCRIPT = """
data <- as.matrix(read.table(file("stdin")))
fit <- glmnet::glmnet(data[, -1], data[, 1], family = "{family}", alpha = {ratio}, lambda = {lam},
                      standardize = FALSE, control = list(thresh = 1e-20))
cat(sprintf("%.17g", as.vector(fit$beta)))
"""


def fit_glmnet(rscript, target, family):
    script = GLMNET_SCRIPT.format(family=family, ratio=L1_RATIO, lam=LAM)
    table = "\n".join(" ".join(map(repr, row)) for row in np.c_[target, X].tolist()) + "\n"
    output = subprocess.check_output([rscript, "-e", script], input=table, text=True)
    return np.array(output.split(), float)


def generate_cases(rscript):
    """(library's call, its coefficients, our y, loss, penalty, scale, lam)"""
    net, ridge, options = fq.ElasticNet(L1_RATIO), fq.Ridge(), {"tol": 1e-12, "max_iter": 10**5}
    logistic, poisson = fq.LogisticLoss(), fq.PoissonLoss()
    model = linear_model.LogisticRegression(alpha=2.0, l1_ratio=L1_RATIO, solver="saga", **options)
    yield "LogisticRegression", model.fit(X, labels).coef_[0], labels, logistic, net, "sum", 2.0
    model = linear_model.PoissonRegressor(alpha=LAM, **options).fit(X, counts)
    yield "PoissonRegressor", model.coef_, counts, poisson, ridge, "mean", LAM / 2
    model = linear_model.QuantileRegressor(quantile=0.3, alpha=0.1).fit(X, y)
    yield "QuantileRegressor", model.coef_, y, fq.QuantileLoss(0.3), fq.L1Norm(), "mean", 0.1
    model = linear_model.HuberRegressor(epsilon=1.5, alpha=2.0, **options).fit(X, y)
    huber = fq.HuberLoss(1.5 * model.scale_)
    yield "HuberRegressor", model.coef_, y, huber, ridge, "sum", 2.0 * model.scale_
    if rscript:
        divided = L1_RATIO * fq.L1Norm() + (1 - L1_RATIO) / (2 * y.std()) * ridge
        for family, target, *statement in [
            ("gaussian", y, fq.SquaredLoss(), divided, "half_mean"),
            ("binomial", labels, logistic, net, "mean"),
            ("poisson", counts, poisson, net, "mean"),
        ]:
            yield f"glmnet {family}", fit_glmnet(rscript, target, family), target, *statement, LAM


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", help="an Rscript that has the glmnet package")
    agree, cases = True, generate_cases(parser.parse_args().rscript)
    print(f"{'largest difference in coef':32}at the table's lam   10% off")
    for name, expected, target, loss, penalty, scale, lam in cases:
        problem = fq.Regression(X, target, penalty, intercept=True, scale=scale, loss=loss)
        fits = fq.path(problem, [lam, 1.1 * lam], tol=1e-10)
        error, control_error = (np.abs(coef - expected).max() for coef in fits.coefs)
        agree &= error < 1e-4 < control_error
        print(f"{name:32}{error:18.1e}{control_error:10.1e}")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
