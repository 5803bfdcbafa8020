"""Match 27 lasso fits made by R's glmnet. README.md says where the two files come from."""

import argparse
import sys
from pathlib import Path

import numpy as np

import cvxfqi as fq

BACKENDS = ["auto", "reference", "native", "proximal", "scs", "ecos", "clarabel"]
GLMNET_ACCURACY = 5e-6  # it stops early, and lam is stored with seven digits


def read_cases(directory):
    data = np.loadtxt(directory / "statsmodels_lasso_data.csv", delimiter=",")
    fits = np.genfromtxt(directory / "statsmodels_glmnet_lasso.csv", delimiter=",", skip_header=1)
    for n, p, lam, *coef in fits:
        subset = data[: int(n), : int(p) + 1]
        subset = (subset - subset.mean(axis=0)) / subset.std(axis=0, ddof=1)
        yield (
            fq.lasso(subset[:, 1:], subset[:, 0], lam, scale="half_mean"),
            np.array(coef[: int(p)]),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    cases = list(read_cases(parser.parse_args().data))
    print("| backend | fits matched, zeros included | largest difference |\n|---|---|---|")
    all_match = True
    for backend in BACKENDS:
        pairs = [(fq.solve(problem, backend).coef, expected) for problem, expected in cases]
        errors = [np.abs(actual - expected).max() for actual, expected in pairs]
        same_zeros = [np.array_equal(actual == 0, expected == 0) for actual, expected in pairs]
        matched = np.sum(np.less(errors, GLMNET_ACCURACY) & same_zeros)
        all_match &= matched == len(cases)
        print(f"| {backend} | {matched} of {len(cases)} | {max(errors):.1e} |")
    return 0 if all_match else 1


if __name__ == "__main__":
    sys.exit(main())
