"""The search: rounds of random cases, steered toward those on which the solver's excess is largest.

A case is named by its lineage. `search/3.17` is draw 17 of round 3, and `search/3.17.40` is a
mutation of it, so any case can be drawn again from its name and the seed alone.
"""

import heapq
from typing import NamedTuple

from cvxfqi.backends.attainment import check_attainment
from cvxfqi.errors import CvxfqiError
from cvxfqi.losses.builtin import BUILTIN_LOSSES
from cvxfqi.losses.quantile import QuantileLoss
from cvxfqi.penalties.builtin import are_builtin
from cvxfqi.verify.cases.case import Case
from cvxfqi.verify.cases.suite import Suite
from cvxfqi.verify.cases.variations import draw_random_problem
from cvxfqi.verify.coverage import Coverage
from cvxfqi.verify.fairness import compute_relative_gap, is_certain_failure
from cvxfqi.verify.runner import SolverRunner
from cvxfqi.verify.verdict import Verdict

PREFIX = "search/"


class SearchShare(NamedTuple):
    """A level's part of the search. A round ends early once the solver has run for `seconds`."""

    round_count: int
    round_size: int
    seconds: float


SHARES = {"quick": SearchShare(8, 60, 7.5), "thorough": SearchShare(20, 150, 20.0)}
# One call counts as at most this fraction of a round's time, since it may include compilation.
MAX_CALL_FRACTION = 1 / 4
# Rounds are shorter by this factor where one case takes many certificates, or conic solves.
COSTLY_CASE_FACTOR = 5
# The first half of a round is drawn afresh. In the second, every other case is a mutation of one
# of this many cases with the largest excess.
PARENT_COUNT = 3
# Mutations of a case that was too hard are mostly too hard as well, so few of them are tried.
MAX_SKIPPED_PARENT_COUNT = 3


def get_share(suite: Suite) -> SearchShare:
    """Return the number and size of the rounds. They depend on the suite, not on the machine."""
    share = SHARES[suite.level]
    if suite.path or isinstance(suite.loss, QuantileLoss) or not _is_builtin_problem(suite):
        return share._replace(round_size=share.round_size // COSTLY_CASE_FACTOR)
    return share._replace(round_count=share.round_count * 3 // 4) if suite.loss else share


def _is_builtin_problem(suite: Suite) -> bool:
    """Return whether the loss and every term of the penalty are built in."""
    terms = () if isinstance(suite.family, str) else suite.family.terms
    has_builtin_loss = suite.loss is None or type(suite.loss) in BUILTIN_LOSSES.values()
    return has_builtin_loss and are_builtin(terms)


def draw_search_case(suite: Suite, name: str) -> Case | None:
    """Return the case of this name, or None if the name or the drawn problem is not valid."""
    numbers = name.removeprefix(PREFIX).split(".")
    if not (name.startswith(PREFIX) and len(numbers) > 1 and all(map(str.isdecimal, numbers))):
        return None
    try:
        case = draw_random_problem(suite, tuple(map(int, numbers))).create_case(name, "auto")
        if not case.problem.is_least_squares:
            check_attainment(case.problem)
    except CvxfqiError:  # For example, the classes are separable, so there is no optimum.
        return None
    has_zero_design = not case.problem.loss.column_norms().any(axis=0).all()
    if has_zero_design and (suite.level == "quick" or suite.is_excluded("X-zero")):
        return None
    return case


def run_round(runner: SolverRunner, suite: Suite, name: str) -> tuple[list[Verdict], Coverage]:
    """Return the round's first certain failure, or else its pass with the largest excess."""
    share, rng, coverage = get_share(suite), suite.create_rng(name), Coverage()
    scored_names: list[tuple[float, str]] = []
    worst: list[Verdict] = []
    seconds = 0.0
    for index in range(share.round_size):
        if seconds > share.seconds:
            coverage.notes.append(
                f"The search was shortened: a round ends after {share.seconds:g} s in the solver."
            )
            break
        parents = heapq.nlargest(PARENT_COUNT, scored_names)
        is_mutation = parents and index % 2 and 2 * index >= share.round_size
        parent = parents[rng.integers(len(parents))][1] if is_mutation else name
        if (case := draw_search_case(suite, f"{parent}.{index}")) is None:
            continue
        verdict = runner.run_case(case)
        seconds += min(verdict.seconds, MAX_CALL_FRACTION * share.seconds)
        if verdict.passed and not verdict.proved and _is_builtin_problem(suite):
            continue  # Its columns are dependent only to rounding, which proves nothing.
        if verdict.passed:
            coverage.add_verdict(verdict)
            worst = [max([*worst, verdict], key=_get_score)]
        elif is_certain_failure(runner, verdict):
            coverage.add_verdict(verdict)
            return [verdict], coverage
        else:
            coverage.add_skipped(verdict, compute_relative_gap(verdict, runner.tol))
            if len(coverage.skipped_cases) > MAX_SKIPPED_PARENT_COUNT:
                scored_names = [each for each in scored_names if each[0] <= runner.tol]
                continue
        if _get_score(verdict) > 0:
            scored_names.append((_get_score(verdict), case.name))
    return worst, coverage


def _get_score(verdict: Verdict) -> float:
    """Return the excess, or 0 if there is none or the optimum is 0, where it means nothing."""
    return verdict.excess if verdict.lower_bound > 0 and verdict.excess > 0 else 0.0
