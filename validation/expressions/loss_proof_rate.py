"""How many penalties from the literature, as CVXPY expressions, are proved with each loss.

From the repository's root: python -m validation.expressions.loss_proof_rate
"""

import argparse
import itertools
import time
from collections import defaultdict

import cvxfqi as fq
from tests.literature_penalties import PENALTIES
from tests.loss_problems import LOSSES, draw_data

ALL_LOSSES = {"squared": fq.SquaredLoss(), **LOSSES}
SIZES = {"tall": ((40, 31, 35), 8), "wide": ((12, 9, 10), 16)}  # samples per task, and features
LAM_RATIO = 0.1  # of the lasso's lam_max


def classify_outcome(problem: fq.Regression) -> str:
    """Solve at the default tol, and say whether the gap is proved."""
    try:
        return "proved" if fq.solve(problem).proved else "estimate"
    except fq.NotCertifiedError:
        return "unsolved"
    except fq.InputError as error:
        if "not attained" not in str(error):
            raise
        return "not attained"


def main() -> None:
    """Print a table row for each loss and size, which names the penalties that are not proved."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loss", action="append", choices=ALL_LOSSES)
    parser.add_argument("--penalty", action="append", choices=PENALTIES)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("| loss | size | proved | the others | CPU seconds |\n|---|---|---|---|---|")
    for loss_name, size in itertools.product(arguments.loss or ALL_LOSSES, SIZES):
        X, y = draw_data(loss_name, *SIZES[size], arguments.seed)
        lasso = fq.lasso(X, y, 1.0, intercept=True, loss=ALL_LOSSES[loss_name])
        lam, start, outcomes = LAM_RATIO * lasso.lam_max(), time.process_time(), defaultdict(list)
        for name in arguments.penalty or PENALTIES:
            problem = lasso.replace(lam=lam, penalty=fq.Penalty.from_cvxpy(PENALTIES[name]))
            outcomes[classify_outcome(problem)].append(name)
        proved_count, seconds = len(outcomes.pop("proved", [])), time.process_time() - start
        others = "; ".join(f"{outcome}: {', '.join(names)}" for outcome, names in outcomes.items())
        print(f"| {loss_name} | {size} | {proved_count} | {others} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
