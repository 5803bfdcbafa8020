"""Full blackjack again with larger lam, since the paper's grid ends before the best one."""

import argparse
from pathlib import Path

from cvxfqi.experiments.blackjack import SIMILARITY_MARGIN, run_trial
from cvxfqi.experiments.comparison import METHODS, compare_methods, evaluate_claim, write_claims

SETTING, LAMS = ("full", 5000, 500_000), (50.0, 100.0, 200.0, 400.0)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("wider-grid"))
output_directory = parser.parse_args().out
edge = compare_methods(
    run_trial, {SETTING: dict.fromkeys(METHODS, LAMS)}, 3, 8, output_directory / "checkpoint"
)
edge.write(output_directory / "wider-grid.csv", ["variant", "episodes", "hands"])
lasso, group, trace = (edge[*SETTING, method] for method in METHODS)
claims = [
    evaluate_claim("GL beats LASSO", "edge of GL - LASSO", group - lasso),
    evaluate_claim("GL beats FL", "edge of GL - FL", group - trace),
    evaluate_claim(
        "FL is comparable to LASSO", "edge of FL - LASSO", trace - lasso, SIMILARITY_MARGIN
    ),
]
print(write_claims(output_directory / "wider-grid-claims.md", claims))
