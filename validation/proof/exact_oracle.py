"""The exact oracle at full size: python -m validation.proof.exact_oracle [STOP [START]]

Any false claim raises AssertionError. The outcomes of `solve` are printed by cause.
"""

import collections
import sys

import numpy as np

from tests.proof.extreme_problems import draw_case
from tests.proof.oracle_checks import check_case
from tests.proof.user_designs import solve_user_problem

USER_DESIGN_COUNT = 1000


def main(stop=20_000, start=0):
    outcomes = collections.Counter()
    for seed in range(start, stop):
        try:
            outcomes[check_case(draw_case(seed), np.random.default_rng(seed))] += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    for outcome, count in outcomes.most_common():
        print(f"| {outcome} | {count} |")
    designs = collections.Counter(map(solve_user_problem, range(USER_DESIGN_COUNT)))
    for (kind, is_proved), count in sorted(designs.items()):
        print(f"| {kind} | {'proved' if is_proved else 'dependent to rounding'} | {count} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
