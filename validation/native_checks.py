"""The thorough level of `check` on the native backend: python -m validation.native_checks

It prints one Markdown row for each pair of a loss and a penalty that the backend takes.
"""

import argparse
import re
import sys
import time

import numpy as np

import cvxfqi as fq
from cvxfqi.backends import list_compatible_backends

LOSSES = {
    "squared": None,
    "logistic": fq.LogisticLoss(),
    "Poisson": fq.PoissonLoss(),
    "Huber": fq.HuberLoss(1.35),
    "quantile": fq.QuantileLoss(0.3),
}
# name: (the penalty for one feature, the claims that only this penalty has)
PENALTIES = {
    "l1": (fq.L1Norm(), ["weights"]),
    "group": (fq.GroupNorm(), ["weights", "groups"]),
    "elastic net": (fq.ElasticNet(0.5), []),
    "ridge": (fq.Ridge(), []),
    "non-negative l1": (fq.L1Norm() + fq.NonNegative(), []),
    "non-negative": (fq.NonNegative(), []),
    "box": (fq.Box(-1, 0.5), []),
    "sparse group": (fq.SparseGroupNorm(0.5), ["weights", "groups"]),
    "sorted l1": (fq.SortedL1Norm([1.0]), ["weights"]),
    "fused": (fq.FusedLasso(), []),
    "row max": (fq.RowMaxNorm(), ["weights"]),
    "overlapping groups": (fq.OverlappingGroupNorm([[0]]), ["weights", "groups"]),
    "trace norm": (fq.TraceNorm(), ["weights"]),
    "bounded": (fq.FunctionalBound([[1.0]], 1.0), ["offset"]),
}
COMMON_CLAIMS = ["intercept", "sample_weight", "sparse", "warm_start"]


def is_native(loss, penalty):
    problem = fq.Regression(np.ones((2, 1)), [0.0, 1.0], penalty, loss=loss)
    return "native" in list_compatible_backends(problem)


def check_pair(loss, name, is_named_only):
    penalty, claims = PENALTIES[name]
    options = dict.fromkeys([*COMMON_CLAIMS, *claims], True) | ({"loss": loss} if loss else {})
    if is_named_only:
        options |= {"search_seconds": 0, "exclude": "size/*"}
    family = "bounded_least_squares" if name == "bounded" else penalty
    return fq.check("native", family, level="thorough", explain=False, **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for 'loss/penalty'")
    parser.add_argument("--named", action="store_true", help="skip the search and the large cases")
    arguments = parser.parse_args()
    for loss_name, loss in LOSSES.items():
        for name, (penalty, _) in PENALTIES.items():
            if re.search(arguments.only, f"{loss_name}/{name}") and is_native(loss, penalty):
                start_time = time.process_time()
                report = check_pair(loss, name, arguments.named)
                counts = report.coverage.case_count, len(report.coverage.skipped_cases)
                cells = (
                    loss_name,
                    name,
                    report.status,
                    *counts,
                    round(time.process_time() - start_time),
                )
                print(f"| {' | '.join(map(str, cells))} |", flush=True)
                if not report.passed or counts[1]:
                    print(report, report.coverage.skipped_cases, file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
