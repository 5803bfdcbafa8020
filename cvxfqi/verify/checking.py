"""Entry points: check a solver, judge one answer, or turn each case into a pytest test."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import draw_seed, validate_n_jobs, validate_nonnegative_number
from cvxfqi.errors import InputError
from cvxfqi.problem.regression import Regression, validate_problem
from cvxfqi.progress import show_progress
from cvxfqi.verify.adapters import Estimator
from cvxfqi.verify.answers import check_answer_labels
from cvxfqi.verify.cases.case import Case
from cvxfqi.verify.cases.spec import Family
from cvxfqi.verify.cases.suite import CONVENTION_CLAIMS, Suite
from cvxfqi.verify.claims import judge_zeros
from cvxfqi.verify.plan import CaseSeries, CheckPlan, match_cases
from cvxfqi.verify.report import Report
from cvxfqi.verify.runner import Convention, Solver, SolverRunner
from cvxfqi.verify.verdict import Verdict, judge_answer, validate_tol


def check(
    solver: Solver,
    family: Family = "lasso",
    tol: float = 1e-6,
    *,
    scale: str = "sum",
    level: str = "quick",
    cases: Iterable[Case | Regression] = (),
    only: str | None = None,
    rng: int | np.random.Generator = 0,
    timeout: float | None = 30.0,
    explain: bool = True,
    search_seconds: float | None = None,
    isolate: bool = False,
    n_jobs: int | None = None,
    progress: Callable[[list[Case]], Iterable[Case]] | None = None,
    **claims: object,
) -> Report:
    """Run a solver on hard and random cases, and for each failure find a cause and a small example.

    solver   `solver(X, y, lam)` or `solver(X, y, features, bound)`, returning coef; an estimator
             with `alpha`, `fit` and `coef_`; or a backend
    family   "lasso" or "bounded_least_squares" (one task); "group_lasso", "trace_norm" or any
             Penalty (X and y are lists, one entry per task, and coef is (d, T))
    tol      a case passes if (objective - proved lower bound) <= tol * objective
    level    "quick", or "thorough", which adds harder cases, large ones and a longer search
    cases    your own, run after the named ones
    only     run only the cases whose names match, such as "ties/*"
    exclude  patterns of the kinds of case to leave out, in the search too, such as "layout/*"
    timeout  seconds that one case may take
    explain  False skips diagnosing and shrinking, which call the solver a few hundred times more
    search_seconds  search this much longer than the level does; 0 turns the search off
    isolate  run the solver in a worker process, so that compiled code can hang or crash
    n_jobs   the number of worker processes, as in joblib; more than one implies `isolate`

    Claims, all False by default. These hold for every case:
    intercept    the solver gets `intercept=True` and returns (coef, intercept)
    single_task  X is (n, d), y is (n,) and coef is (d,), whatever the penalty
    shared       X is one (n, d) design and y is (n, T)
    equal_sizes  all tasks have the same n
    oracle       `features` is a function: direction -> the row that maximises row . direction
    path         `solver(X, y, lams)` returns one answer for each of the decreasing `lams`
    reports_gap  the solver returns (coef, gap), and gap is at least objective - optimum
    exact_zeros  coefficients that are clearly 0 at the optimum are exactly 0
    These add cases: weights, sample_weight, groups, offset (each passed under its name), sparse
    (X is SciPy CSC), warm_start (passed as `start`), and the lists `dtypes` and `sparse_formats`.
    `loss` is the Loss that the solver minimises. `shape=(d, T)` fixes the size of W, for a penalty
    that fits only one.
    """
    if search_seconds is not None:
        search_seconds = validate_nonnegative_number(search_seconds, "search_seconds")
    validate_n_jobs(n_jobs)
    suite = _create_suite(solver, family, scale, level, rng, claims)
    isolate = isolate or n_jobs not in (None, 1)
    with closing(_create_runner(solver, tol, timeout, suite, isolate)) as runner:
        plan = CheckPlan.create(runner, suite, cases, only, has_search=search_seconds != 0)
        selected = progress(plan.cases) if progress else show_progress(plan.cases, "checking")
        return plan.run_cases(selected, explain, search_seconds or 0.0, n_jobs or 1)


def judge(
    problem: Regression | Case,
    answer: ArrayLike | tuple[ArrayLike, ArrayLike] | Solver,
    intercept: ArrayLike | None = None,
    tol: float = 1e-6,
    shared: bool = False,
    *,
    single_task: bool = False,
    path: bool = False,
    reports_gap: bool = False,
    exact_zeros: bool = False,
) -> Verdict:
    """Pass or fail one answer: coefficients, at `intercept` or else at the best intercept for them.

    `answer` may also be a solver. It is called as by `check`, whose keywords mean the same here,
    and gets X and y in the layout, dtype and format in which the problem was given them.
    """
    case = problem if isinstance(problem, Case) else Case("", validate_problem(problem))
    if callable(answer) or isinstance(answer, str | Estimator):
        if isinstance(answer, Estimator):  # It takes one design.
            shared = case.problem.tasks.layout == "shared"
            single_task = not shared
        convention = Convention(shared, single_task, path, reports_gap, exact_zeros)
        runner = SolverRunner(answer, tol, None, convention)
        runner.validate_signature(case)
        return runner.run_case(case)
    if path or reports_gap:
        raise InputError("path and reports_gap describe a solver; pass the solver as the answer")
    coef: object = answer
    has_intercept = case.problem.intercept
    if has_intercept and isinstance(answer, tuple) and len(answer) == 2 and np.ndim(answer[0]):
        coef, intercept = answer
    check_answer_labels(case.problem, coef, intercept)
    verdict = judge_answer(case, coef, intercept, validate_tol(tol))
    return judge_zeros(verdict) if exact_zeros else verdict


def pytest_cases(
    solver: Solver,
    family: Family = "lasso",
    tol: float = 1e-6,
    *,
    expected_failures: Mapping[str, str] | None = None,
    scale: str = "sum",
    level: str = "quick",
    cases: Iterable[Case | Regression] = (),
    only: str | None = None,
    rng: int | np.random.Generator = 0,
    timeout: float | None = 30.0,
    isolate: bool = False,
    **claims: object,
) -> Callable[..., None]:
    """A pytest test with one named parameter per case: `test_mine = pytest_cases(mine, "lasso")`.

    It may be assigned in a module or in a test class. Each round of the search is one test.
    `expected_failures` maps a case's name, or a pattern, to the reason. Such a case must fail: once
    it passes, its test fails until the entry is removed. The search leaves out cases of that kind.
    The other arguments are those of `check`.
    """
    import pytest

    suite = _create_suite(solver, family, scale, level, rng, claims)
    runner = _create_runner(solver, tol, timeout, suite, isolate)
    plan = CheckPlan.create(runner, suite, cases, only)
    if not isinstance(expected_failures or {}, Mapping):
        raise InputError('expected_failures needs a reason for each case: {"ties/*": "the reason"}')
    reasons: dict[Case, str] = {}
    for pattern, reason in (expected_failures or {}).items():
        if not (isinstance(reason, str) and reason.strip()):
            raise InputError(f"the expected failure {pattern!r} needs a reason")
        reasons |= dict.fromkeys(match_cases(plan.cases, pattern), reason)
    search_suite = replace(suite, exclude=(*suite.exclude, *(expected_failures or ())))
    search_plan = replace(plan, suite=search_suite)

    marks = {
        case: pytest.mark.xfail(reason=text, strict=not case.name.startswith("search/"))
        for case, text in reasons.items()
    }
    parameters = [pytest.param(c, id=c.name, marks=marks.get(c, ())) for c in plan.cases]

    @pytest.mark.parametrize("case", parameters)
    def test(instance: object = None, /, *, case: Case) -> None:
        case_plan = search_plan if isinstance(case, CaseSeries) else plan
        report = case_plan.run_cases([case], explain=case not in reasons)
        if not report.verdicts:
            pytest.skip(" ".join(report.coverage.notes if report.coverage else ()))
        if not report.passed:
            pytest.fail(str(report), pytrace=False)

    return test


def _create_suite(
    solver: Solver,
    family: Family,
    scale: str,
    level: str,
    rng: int | np.random.Generator,
    claims: Mapping[str, object],
) -> Suite:
    suite = Suite.from_claims(family, scale, level, draw_seed(rng), claims)
    needs_shared_design = isinstance(solver, Estimator) and not suite.takes_one_task
    return replace(suite, shared=True) if needs_shared_design else suite


def _create_runner(
    solver: Solver, tol: float, timeout: float | None, suite: Suite, isolate: bool
) -> SolverRunner:
    convention = Convention(**{claim: getattr(suite, claim) for claim in CONVENTION_CLAIMS})
    return SolverRunner(solver, tol, timeout, convention, isolate)
