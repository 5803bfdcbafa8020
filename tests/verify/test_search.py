"""The search, large cases, and which of their failures count."""

import itertools

import numpy as np
import pytest
from scipy.special import expit

import cvxfqi as fq
from cvxfqi.verify import search, sizes
from cvxfqi.verify.cases.spec import estimate_lam_scale
from cvxfqi.verify.cases.suite import Suite
from cvxfqi.verify.fairness import is_certain_failure, is_easy_to_avoid, is_gross_error
from cvxfqi.verify.runner import SolverRunner
from tests.verify.solvers.generated import FAULTS, solve_lasso
from tests.verify.solvers.standard import run_coordinate_descent


@pytest.fixture
def short_search(monkeypatch):
    monkeypatch.setitem(search.SHARES, "quick", search.SearchShare(2, 12, np.inf))


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_rejected(name):
    solver, family, claims, *_ = FAULTS[name]
    assert fq.check(solver, family, explain=False, timeout=None, **claims).failures


def test_failure_is_reproduced_by_its_name_and_is_shrunk():
    solver = FAULTS["kkt_check_with_slack"].solver
    report = fq.check(solver, only="search/*")
    (failure,) = report.failures
    (rerun,) = fq.check(solver, only=failure.name, explain=False).verdicts
    assert (rerun.status, rerun.objective) == ("fail", failure.objective)
    assert report.diagnoses[0].smallest.coef.size <= failure.coef.size


def collect_problems(**options):
    received = []

    def solver(X, y, lam):
        received.append((X, lam))
        return solve_lasso(X, y, lam)

    return fq.check(solver, **options), received


def test_seed_determines_the_cases_and_all_are_counted(short_search):
    (report, first), (_, second), (_, other) = (
        collect_problems(only="search/*", rng=seed) for seed in (1, 1, 2)
    )
    assert [lam for _, lam in first] == [lam for _, lam in second] != [lam for _, lam in other]
    assert report.passed and len(report.verdicts) == 2 < report.coverage.case_count <= len(first)
    assert f"{report.coverage.case_count} cases" in str(report) and "columns" in str(report)


def test_search_seconds_adds_rounds_and_zero_disables_the_search(short_search):
    report, _ = collect_problems(only="tall", search_seconds=1e-3)
    assert report.verdicts[1].name.startswith("search/2.")
    report, _ = collect_problems(search_seconds=0)
    assert not any(verdict.name.startswith("search") for verdict in report.verdicts)


def test_excluded_kinds_do_not_occur_in_the_search(short_search):
    _, received = collect_problems(only="search/*")
    assert not all(X.flags.c_contiguous for X, _ in received)
    _, received = collect_problems(exclude=["layout", "units/*"])
    assert all(X.flags.c_contiguous and 1e-3 < np.abs(X).max() < 1e3 for X, _ in received)


def test_lam_max_of_a_sum_of_equal_norms_is_estimated_exactly():
    penalty = fq.L1Norm() + 3 * fq.GroupNorm() + fq.NonNegative()
    problem = fq.Regression(np.eye(2), [6.0, 1.0], penalty, 1.0)
    assert estimate_lam_scale(problem) == pytest.approx(2 * 6 / (1 + 3))


def test_slow_solver_gets_a_prefix_of_each_round(monkeypatch):
    monkeypatch.setitem(search.SHARES, "quick", search.SearchShare(1, 60, 1e-9))
    report, received = collect_problems(only="search/*")
    assert report.passed and len(received) <= 5 and "shortened" in str(report)


@pytest.mark.parametrize(("correlation", "expected"), [(0.5, True), (0.99999, False)])
def test_early_stop_counts_only_on_a_well_conditioned_case(correlation, expected):
    X = np.linalg.cholesky([[1, correlation], [correlation, 1]]).T
    y = np.array([0.0, 1.0])
    verdict = fq.judge(fq.lasso(X, y, 1e-4), run_coordinate_descent(X, y, 1e-4, sweep_count=3))
    assert verdict.reason == "suboptimal" and is_easy_to_avoid(verdict, 1e-6) == expected


@pytest.mark.parametrize(("fraction", "expected"), [(0.5, True), (0.95, False)])
def test_gross_error_counts_on_an_ill_conditioned_case(fraction, expected):
    X = np.linalg.cholesky([[1, 0.99999], [0.99999, 1]]).T
    problem = fq.lasso(X, [0.0, 1.0], 1e-3)
    coef = fraction * fq.solve(problem).coef
    runner = SolverRunner(lambda X, y, lam: coef, 1e-6, None)
    verdict = runner.run_case(fq.Case("", problem))
    assert verdict.reason == "suboptimal" and not is_easy_to_avoid(verdict, 1e-6)
    assert is_certain_failure(runner, verdict) == expected


@pytest.mark.parametrize(("factor", "expected"), [(2.0, True), (1.01, False)])
def test_gross_constraint_violation_is_recognised(factor, expected):
    problem = fq.bounded_least_squares(np.eye(2), [3.0, 0.0], np.eye(2), 1.0)
    verdict = fq.judge(problem, [factor, 0.0])
    assert verdict.reason == "infeasible" and is_gross_error(verdict, 1e-6) == expected


def test_small_error_at_the_start_of_a_path_is_not_gross():
    def solver(X, y, lams):
        return [solve_lasso(X, y, lam) + 0.01 * (lam == lams[0]) for lam in lams]

    verdict = fq.judge(fq.lasso(np.eye(2), [3.0, 1.0], 0.01), solver, path=True)
    assert verdict.reason == "suboptimal" and not is_gross_error(verdict, 1e-6)


def test_pass_states_the_wrong_answers_that_are_not_counted(short_search):
    call_indices = itertools.count()

    def solver(X, y, lam):
        return solve_lasso(X, y, lam) * (0.99 if next(call_indices) == 1 else 1)

    report = fq.check(solver, only="search/*")
    assert report.passed and report.coverage.skipped_reasons == {"suboptimal": 1}
    excess = (
        fq.check(
            lambda X, y, lam: 0.99 * solve_lasso(X, y, lam),
            only=report.coverage.skipped_cases[0],
            explain=False,
        )
        .failures[0]
        .excess
    )
    assert "but does not pass 1 more" in report.headline
    assert f"provably wrong, with a relative gap of up to {excess:.1e}" in str(report)


@pytest.mark.parametrize(("tolerance", "expected"), [(0.0, "pass"), (1e-12, "fail")])
def test_tolerance_relative_to_uncentred_y_is_found(tolerance, expected):
    def solver(X, y, lam, intercept):
        coef = solve_lasso(X - X.mean(axis=0), y - y.mean(), lam)
        coef *= y.var() > tolerance * np.mean(y**2)
        return coef, np.mean(y - X @ coef)

    options = {"level": "thorough", "only": "precision/large-y-mean", "explain": False}
    assert fq.check(solver, intercept=True, **options).status == expected


def test_large_margin_case_saturates_the_sigmoid():
    options = {"level": "thorough", "only": "precision/large-margin"}
    (verdict,) = fq.check("auto", loss=fq.LogisticLoss(), **options).verdicts
    tasks = verdict.case.problem.tasks
    assert verdict.passed and tasks.y[0][0] == 0 and expit(tasks.X[0][0] @ verdict.coef) == 1


@pytest.mark.parametrize(("width", "expected"), [(1e-9, False), (0.1, True)])
def test_exception_counts_only_if_it_recurs_at_nearby_lams(width, expected):
    def solver(X, y, lam):
        assert abs(lam - 1) > width
        return solve_lasso(X, y, lam)

    runner = SolverRunner(solver, 1e-6, None)
    verdict = runner.run_case(fq.Case("", fq.lasso(np.eye(2), [3.0, 1.0], 1.0)))
    assert verdict.reason == "crash" and is_certain_failure(runner, verdict) == expected


@pytest.mark.parametrize(
    "suite",
    [
        Suite("lasso", level="thorough", sparse=True, intercept=True),
        Suite("group_lasso", "half_mean", "thorough"),
        Suite("trace_norm", level="thorough", shared=True, intercept=True),
        Suite("bounded_least_squares", level="thorough"),
        Suite(fq.ElasticNet(0.5), level="thorough", single_task=True),
    ],
    ids=lambda suite: str(suite.family),
)
def test_large_cases_have_certified_planted_optima(suite):
    for name in sizes.list_series(suite):
        case = sizes.draw_size_case(suite, f"{name}/{sizes.SERIES[name].sizes[0]}")
        assert case.solve_reference(1e-6).backend == "planted", name


def test_dropped_last_row_is_found_at_a_large_size():
    def solver(X, y, lam):
        row_count = len(y) - (len(y) > 4096)
        return solve_lasso(X[:row_count], y[:row_count], lam)

    report = fq.check(solver, level="thorough", only="size/rows", explain=False)
    assert [verdict.name for verdict in report.failures] == ["size/rows/4507"]


def test_sizes_stop_growing_for_a_slow_solver(monkeypatch):
    monkeypatch.setattr(sizes, "MAX_PREDICTED_SECONDS", 1e-9)
    report = fq.check(solve_lasso, level="thorough", only="size/rows")
    assert report.passed and report.coverage.sizes["rows"] == 4507
