"""Match glmnet's logistic fits and the published quantile fits of Engel's data.

README.md says where the files come from.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import cvxfqi as fq

GLMNET_ACCURACY = 5e-5  # it stops early
ENGEL_FITS = {0.5: (81.4823, 0.560181), 0.75: (62.3965, 0.644014)}  # intercept and slope
ENGEL_ACCURACY = 2e-6  # relative; the published values have six digits
CONIC_BACKENDS = ["auto", "clarabel", "scs", "ecos"]


def compare_with_glmnet(directory, backend):
    """Return the largest difference in a coefficient, and whether all zeros agree."""
    data = np.loadtxt(directory / "statsmodels_enet_binomial.csv", delimiter=",")[1:]
    X, y = data[:, 1:], data[:, 0]
    X = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    fits = np.genfromtxt(directory / "statsmodels_glmnet_logistic.csv", delimiter=",")[1:, 1:]
    problems = [
        fq.Regression(X, y, fq.ElasticNet(l1_ratio), lam, scale="mean", loss=fq.LogisticLoss())
        for l1_ratio, lam in fits[:, :2]
    ]
    actual = np.array([fq.solve(problem, backend).coef for problem in problems])
    return np.abs(actual - fits[:, 2:]).max(), np.array_equal(actual == 0, fits[:, 2:] == 0)


def compare_with_engel(directory, backend):
    """Return the largest relative difference in an intercept or a slope."""
    income, food = np.loadtxt(directory / "statsmodels_engel.csv", delimiter=",", skiprows=1).T
    errors = []
    for quantile, expected in ENGEL_FITS.items():
        problem = fq.lasso(income[:, None], food, 0, True, loss=fq.QuantileLoss(quantile))
        solution = fq.solve(problem, backend)
        errors.append(np.divide([solution.intercept, *solution.coef], expected) - 1)
    return np.abs(errors).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    directory, all_match = parser.parse_args().data, True
    for backend in [*CONIC_BACKENDS, "proximal"]:
        error, has_same_zeros = compare_with_glmnet(directory, backend)
        print(f"glmnet, {backend}: difference {error:.1e}, same zeros: {has_same_zeros}")
        all_match &= error < GLMNET_ACCURACY and has_same_zeros
    for backend in CONIC_BACKENDS:
        error = compare_with_engel(directory, backend)
        print(f"Engel, {backend}: relative difference {error:.1e}")
        all_match &= error < ENGEL_ACCURACY
    return 0 if all_match else 1


if __name__ == "__main__":
    sys.exit(main())
