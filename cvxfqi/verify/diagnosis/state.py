"""Experiments for answers that depend on more than the arguments of the call."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cvxfqi.verify.diagnosis.context import (
    PERTURBATION_IMPROVEMENT,
    DiagnosisContext,
    cache_per_context,
)
from cvxfqi.verify.paths import create_lams
from cvxfqi.verify.trial import Trial, run_trial
from cvxfqi.verify.verdict import FAIL, Verdict

# How many of the first passed cases are run again.
RERUN_PASS_COUNT = 5


def _is_wrong_answer(context: DiagnosisContext, verdict: Verdict) -> bool:
    """Return whether `verdict` is a failure that neither load nor a marginal excess explains."""
    is_marginal = verdict.excess < PERTURBATION_IMPROVEMENT * context.tol
    return verdict.status == FAIL and verdict.reason != "timeout" and not is_marginal


@cache_per_context
def _get_copy_counter(context: DiagnosisContext) -> Iterator[int]:
    """Return the source of row multiples that this diagnosis has not used yet."""
    return itertools.count(2)


def _depends_on_previous_call(context: DiagnosisContext, failure: Trial) -> bool:
    """Return whether a case fails each time after another one, and is solved when it is first."""
    case, spec, runner = failure.verdict.case, failure.spec, context.runner
    if case.after is None or any(runner.run_case(case).status != FAIL for _ in range(2)):
        return False
    if not (previous := runner.run_case(case.after)).passed:
        return False
    if np.array_equal(failure.verdict.coef, previous.coef):
        return True
    # With its rows repeated, the case has a shape that no cache holds yet.
    copy_counts = itertools.islice(_get_copy_counter(context), 3)
    copies = (
        spec.select_rows([np.tile(np.arange(len(y)), k) for y in spec.y]) for k in copy_counts
    )
    return all(context.solves_variant(failure, copy.match_strength(spec)) for copy in copies)


@cache_per_context
def _fails_passed_case(context: DiagnosisContext) -> bool:
    """Return whether one of the first cases that the solver passed now fails on every call."""
    cases = [each.case for each in context.verdicts if each.passed and each.case.after is None]
    return any(
        all(_is_wrong_answer(context, context.runner.run_case(case)) for _ in range(3))
        for case in cases[:RERUN_PASS_COUNT]
    )


def _passes_on_rerun(context: DiagnosisContext, failure: Trial) -> bool:
    return _is_wrong_answer(context, failure.verdict) and context.rerun_failure(failure).is_solved


def _fails_after_preceding_case(context: DiagnosisContext, failure: Trial) -> bool:
    """Return whether a failure passes alone, and repeats whenever the check's order is replayed."""
    if not _passes_on_rerun(context, failure):
        return False
    case, run_case = failure.verdict.case, context.runner.run_case
    preceding = context.verdicts[max(context.verdicts.index(failure.verdict) - 1, 0)].case
    replays = ([run_case(each) for each in (preceding, case)][-1] for _ in range(3))
    return all(_is_wrong_answer(context, verdict) for verdict in replays)


def fails_intermittently(context: DiagnosisContext, failure: Trial) -> bool:
    """Return whether further calls on the unchanged problem include both passes and failures."""
    reruns = (context.run_trial(failure.spec).verdict for _ in range(5))
    return _passes_on_rerun(context, failure) and any(
        _is_wrong_answer(context, verdict) for verdict in reruns
    )


def depends_on_history(context: DiagnosisContext, failure: Trial) -> bool:
    """Return whether earlier calls, repeatably, make the solver fail."""
    return not failure.is_solved and (
        _depends_on_previous_call(context, failure)
        or _fails_passed_case(context)
        or _fails_after_preceding_case(context, failure)
    )


def passes_each_lam_alone(context: DiagnosisContext, failure: Trial) -> bool:
    """Return whether a path solver is accurate when each lam of its path is a call of its own."""
    runner = context.runner.with_convention(single_lam=True)
    tol = failure.compute_confirmation_tol(context.tol, PERTURBATION_IMPROVEMENT)
    lams = create_lams(failure.verdict.case)[::-1]
    trials = (run_trial(runner, replace(failure.spec, lam=float(lam))) for lam in lams)
    return len(lams) > 1 and all(trial.verdict.excess <= tol for trial in trials)
