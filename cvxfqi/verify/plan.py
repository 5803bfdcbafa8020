"""Selecting the cases of a check, and running them in order."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from joblib import Parallel, delayed

from cvxfqi.errors import InputError
from cvxfqi.problem.regression import Regression
from cvxfqi.verify import search, sizes
from cvxfqi.verify.cases.case import Case
from cvxfqi.verify.cases.catalog import THOROUGH
from cvxfqi.verify.cases.suite import Suite, generate_cases, matches_kind
from cvxfqi.verify.coverage import Coverage
from cvxfqi.verify.diagnosis import diagnose_failures
from cvxfqi.verify.isolation import PROCESS_DIED
from cvxfqi.verify.report import Report
from cvxfqi.verify.runner import SolverRunner
from cvxfqi.verify.verdict import FAIL, INCONCLUSIVE, Verdict

type Outcome = tuple[list[Verdict], Coverage]

# Each timeout, and each restart of a worker process, costs seconds.
MAX_CONSECUTIVE_ABORTS = 3


@dataclass(frozen=True, eq=False)
class CaseSeries(Case):
    """Stands for a round of the search, or a series of sizes, in a list of cases.

    Its cases are drawn by `run`, since they depend on the solver's answers. `problem` is not run.
    """

    run: Callable[[SolverRunner, Suite, str], Outcome] = search.run_round


@dataclass(frozen=True)
class CheckPlan:
    """The validated arguments of a check."""

    runner: SolverRunner
    suite: Suite
    cases: list[Case]

    @classmethod
    def create(
        cls,
        runner: SolverRunner,
        suite: Suite,
        user_cases: Iterable[Case | Regression],
        only: str | None,
        has_search: bool = True,
    ) -> CheckPlan:
        """Collect the cases that match `only`, and validate them and the solver's signature."""
        named_cases = generate_cases(suite)
        problem, round_count = named_cases[0].problem, search.get_share(suite).round_count
        series = [CaseSeries(n, problem, run=sizes.run_series) for n in sizes.list_series(suite)]
        series += [CaseSeries(f"{search.PREFIX}{i}", problem) for i in range(round_count)]
        cases = [*named_cases, *_validate_user_cases(suite, user_cases), *series]
        name, count = Counter(case.name for case in cases).most_common(1)[0]
        if count > 1:
            raise InputError(f"{count} cases are named {name!r}; give each its own name")
        for pattern in suite.exclude:
            names = [*(case.name for case in cases), *THOROUGH, *sizes.SERIES]
            if not any(matches_kind(name, pattern) for name in names):
                raise InputError(f"exclude holds {pattern!r}, which matches no case")
        cases = [
            case
            for case in cases
            if not suite.is_excluded(case.name) and (has_search or not _is_round(case))
        ]
        if only is not None:
            case = search.draw_search_case(suite, only) or sizes.draw_size_case(suite, only)
            cases = [case] if case else match_cases(cases, only)
        if suite.loss is not None:  # Separable classes, for example, can leave no optimum.
            cases = [c for c in cases if c not in named_cases or _has_optimum(c, runner.tol)]
        if not cases:
            raise InputError("no case is left to run; change only or exclude")
        for case in cases[:1] if runner.is_backend else cases:
            runner.validate_signature(case)
        return cls(runner, suite, cases)

    def run_cases(
        self, cases: Iterable[Case], explain: bool, search_seconds: float = 0.0, n_jobs: int = 1
    ) -> Report:
        """Run `cases` in order, search for `search_seconds` more, and diagnose if `explain`.

        No series is run after a failure. The outcomes are read in order, so that the report does
        not depend on `n_jobs`.
        """
        verdicts: list[Verdict] = []
        coverage, abort_count, has_failed = Coverage(), 0, False

        def find_skipped_outcome(case: Case) -> Outcome | None:
            if isinstance(case, CaseSeries):
                return ([], Coverage()) if has_failed else None
            if abort_count < MAX_CONSECUTIVE_ABORTS:
                return None
            message = f"not run, after {abort_count} consecutive cases timed out or ended a process"
            return [Verdict(case, INCONCLUSIVE, "", message)], Coverage(case_count=1)

        def run_case(case: Case) -> tuple[Case, Outcome]:
            return case, find_skipped_outcome(case) or self._run_case(case)

        extra_rounds = self._generate_extra_rounds(search_seconds)
        all_cases = itertools.chain(
            cases, itertools.takewhile(lambda _: not has_failed, extra_rounds)
        )
        parallel = Parallel(n_jobs, require="sharedmem", return_as="generator", batch_size=1)
        for case, outcome in parallel(map(delayed(run_case), all_cases)):
            new_verdicts, new_coverage = (skipped := find_skipped_outcome(case)) or outcome
            verdicts += new_verdicts
            coverage.merge(new_coverage)
            has_failed = has_failed or any(verdict.status == FAIL for verdict in new_verdicts)
            if not skipped:
                abort_count = abort_count + 1 if any(map(_is_aborted, new_verdicts)) else 0
        if coverage.skipped_count:
            coverage.notes.append(coverage.describe_skipped())
        runner, suite = self.runner, self.suite
        diagnoses = diagnose_failures(runner, suite, verdicts) if explain else []
        family = str(suite.family) + (f", loss={suite.loss!r}" if suite.loss else "")
        return Report(runner.name, family, suite.scale, runner.tol, verdicts, diagnoses, coverage)

    def _run_case(self, case: Case) -> Outcome:
        if not isinstance(case, CaseSeries):
            verdict, coverage = self.runner.run_case(case), Coverage()
            coverage.add_verdict(verdict)
            return [verdict], coverage
        return case.run(self.runner, self.suite, case.name)

    def _generate_extra_rounds(self, seconds: float) -> Iterator[Case]:
        """Yield the rounds that follow the level's own, for `seconds` from the first one."""
        deadline, problem = time.monotonic() + seconds, self.cases[0].problem
        for index in itertools.count(search.get_share(self.suite).round_count):
            if time.monotonic() >= deadline:
                return
            yield CaseSeries(f"{search.PREFIX}{index}", problem)


def match_cases(cases: list[Case], pattern: str) -> list[Case]:
    """Return the cases whose name is `pattern` or matches it; raise InputError if there is none."""
    matches = [c for c in cases if c.name == pattern or fnmatchcase(c.name, pattern)]
    if not matches:
        names = ", ".join(case.name for case in cases[:80])
        raise InputError(f"no case matches {pattern!r}; the names are {names}")
    return matches


def _validate_user_cases(suite: Suite, user_cases: Iterable[Case | Regression]) -> list[Case]:
    items = [user_cases] if isinstance(user_cases, Case | Regression) else user_cases
    cases = [c if isinstance(c, Case) else Case(f"own/{n}", c) for n, c in enumerate(items, 1)]
    for case in cases:
        suite.validate_case(case)
    return cases


def _is_round(case: Case) -> bool:
    return isinstance(case, CaseSeries) and case.run is search.run_round


def _is_aborted(verdict: Verdict) -> bool:
    return verdict.reason == "timeout" or verdict.message.startswith(PROCESS_DIED)


def _has_optimum(case: Case, tol: float) -> bool:
    reference = case.solve_reference(tol)
    return reference is not None and reference.certificate.within(tol / 10)
