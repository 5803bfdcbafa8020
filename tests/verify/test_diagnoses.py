"""Correct solvers pass, and faulty ones get their cause and a small case that reproduces it."""

import itertools
import re
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import cvxfqi as fq
from cvxfqi.verify import Report
from cvxfqi.verify.diagnosis.fresh_cases import draw_same_row_count
from cvxfqi.verify.diagnosis.rule import DiagnosisRule, confirm_by
from cvxfqi.verify.diagnosis.rules import RULES
from tests.verify.solvers.correct import CORRECT
from tests.verify.solvers.faults import FAULTY
from tests.verify.solvers.standard import (
    fit_sklearn_lasso,
    run_coordinate_descent,
    run_fista,
    run_reverse_descent,
    shrink_entries,
    shrink_rows,
    solve_lasso_fista,
)

# The cases that show each kind. "uncentred" shows every fault that changes the problem.
CASE_PATTERNS = {
    "absolute_tolerance": "units/tiny-y",
    "divergence": "units/huge-X",
    "dropped_rows": "dense",
    "dtype": "dtype/*",
    "memory_layout": "layout/*",
    "missed_constraints": "[cw]*",
    "path_state": "columns/*",
    "ragged_tasks": "tasks/ragged",
    "rank_deficient": "wide",
    "sample_weight_misused": "sample_weight/*",
    "sparse_layout": "sparse/*",
    "stale_state": "again/*",
    "stopped_early": "correlated",
    "unsafe_screening": "columns/suppressor",
    "weights_misused": "weights/*",
    "zero_column": "columns/zero",
}
# Solvers that are too slow for the whole suite, and cases of several kinds that they fail.
SLOW_SOLVER_PATTERNS = {
    "right_factor_transposed": "[ou]n*",
    "step_from_the_first_task": "columns/proportional",
}


def list_solvers(corpus, test):
    return [name for name, entry in corpus.items() if entry.test == test]


@pytest.mark.parametrize("name", list_solvers(CORRECT, "pass"))
def test_correct_solver_passes(name):
    solver, family, claims, *_ = CORRECT[name]
    report = fq.check(solver, family, search_seconds=0, **claims)
    assert report.passed and report.proved and not report.diagnoses, report


def test_distinct_optima_of_one_case_both_pass():
    first, second = (
        fq.check(solver, only="columns/duplicate").verdicts[0]
        for solver in (run_coordinate_descent, run_reverse_descent)
    )
    assert first.passed and second.passed
    assert np.abs(first.coef - second.coef).max() > 0.1


@pytest.mark.parametrize("name", list_solvers(FAULTY, "snippet"))
def test_faulty_solver_gets_its_cause_and_a_failing_snippet(name, capsys):
    solver, family, claims, kind, _ = FAULTY[name]
    report = fq.check(solver, family, only=CASE_PATTERNS.get(kind, "uncentred"), **claims)
    first = report.diagnoses[0]
    assert not report.passed and first.kind == kind and first.confirmed, report
    if kind != "stale_state":
        problem = first.smallest.case.problem
        assert max(problem.shape) <= 6 and max(len(y) for y in problem.tasks.y) <= 8, report
    capsys.readouterr()
    exec(first.snippet, {solver.__name__: solver})
    assert capsys.readouterr().out.lower().startswith("fail")


@pytest.mark.parametrize("name", list_solvers(FAULTY, "cause"))
def test_library_fault_gets_its_cause_and_a_failing_snippet(name, capsys):
    solver, family, claims, kind, _ = FAULTY[name]
    report = fq.check(solver, family, only=CASE_PATTERNS.get(kind, "uncentred"), **claims)
    assert [(d.kind, d.confirmed) for d in report.diagnoses] == [(kind, True)], report
    exec(report.diagnoses[0].snippet, {solver.__name__: solver})
    assert capsys.readouterr().out.lower().startswith("fail")


@pytest.mark.parametrize("name", list_solvers(FAULTY, "only_cause"))
def test_faulty_solver_has_no_other_confirmed_cause(name):
    solver, family, claims, kind, _ = FAULTY[name]
    report = fq.check(solver, family, only=SLOW_SOLVER_PATTERNS.get(name), **claims)
    assert report.failures
    assert {d.kind for d in report.diagnoses if d.confirmed} == {kind} - {"unexplained"}, report


def test_one_timeout_confirms_no_cause():
    calls = itertools.count()

    def solver(X, y, lam):
        if next(calls) == 0:
            raise TimeoutError  # as the time limit does, without waiting for it
        return fit_sklearn_lasso(X, y, lam)

    report = fq.check(solver, only="signs/*")
    assert [(d.kind, d.confirmed) for d in report.diagnoses] == [("timeout", False)]


@pytest.mark.parametrize("pattern", ["signs/*", "columns/zero", "units/*", "layout/*"])
def test_failure_that_does_not_repeat_confirms_no_cause(pattern):
    calls = itertools.count()

    def solver(X, y, lam):
        return fit_sklearn_lasso(X, y, lam) * (next(calls) > 0)

    (diagnosis,) = fq.check(solver, only=pattern).diagnoses
    assert (diagnosis.kind, diagnosis.confirmed, diagnosis.hints) == ("unexplained", False, ())


def test_cause_that_fresh_cases_do_not_show_is_a_hint():
    """The solver fails one input only, so every perturbation of that input passes."""
    rng = np.random.default_rng(0)
    problem = fq.lasso(rng.normal(size=(9, 3)), rng.normal(size=9), 0.1)

    def solver(X, y, lam):
        is_that_input = np.array_equal(X, problem.tasks.X[0])
        return fit_sklearn_lasso(X, y, lam) + is_that_input

    (diagnosis,) = fq.check(solver, cases=[problem], only="own/*").diagnoses
    assert not diagnosis.confirmed and diagnosis.hints == ("sign_dependence",)


def test_intermittent_failure_is_nondeterministic():
    calls = itertools.count()

    def solver(X, y, lam):
        return fit_sklearn_lasso(X, y, lam) * (next(calls) % 5 > 0)

    assert [d.kind for d in fq.check(solver, only="tall").diagnoses] == ["nondeterministic"]


def test_exception_leads_the_report():
    def solver(X, y, lam):
        if not X.any(axis=0).all():
            raise ZeroDivisionError("a column norm is 0")
        return fit_sklearn_lasso(X, y, lam) + (X.std(axis=0) == 0)

    first, second = fq.check(solver, only="columns/*").diagnoses
    assert (first.kind, second.kind) == ("zero_column", "constant_column")
    assert first.message.startswith("ZeroDivisionError: a column norm is 0")


@pytest.mark.parametrize(
    ("rows", "expected_text"),
    [(slice(1024), "rows 0 to 1023 of 1100"), (slice(1024, None), "rows 1024 to 1099 of 1100")],
)
def test_used_block_of_rows_is_named(rows, expected_text):
    def solver(X, y, lam):
        used = rows if len(y) > 1024 else slice(None)
        return fit_sklearn_lasso(X[used], y[used], lam)

    rng = np.random.default_rng(0)
    problem = fq.lasso(rng.normal(size=(1100, 3)), rng.normal(size=1100), 1.0)
    (diagnosis,) = fq.check(solver, cases=[problem], only="own/*").diagnoses
    assert diagnosis.kind == "dropped_rows" and expected_text in diagnosis.message


def test_truncated_admm_is_not_an_inexact_projection():
    solver, family, *_ = FAULTY["bounded_admm_hundred_iterations"]
    report = fq.check(lambda *arguments: solver(*arguments), family, only="bound/tight")
    assert report.failures and report.diagnoses[0].kind != "inexact_projection"


def test_float32_gram_matrix_is_lost_precision():
    solver = FAULTY["gram_in_float32"].solver
    report = fq.check(solver, level="thorough", only="precision/nearly-exact-fit")
    assert [(d.kind, d.confirmed) for d in report.diagnoses] == [("lost_precision", True)]


def test_underestimated_lipschitz_constant_names_the_step_size():
    (diagnosis,) = fq.check(FAULTY["one_power_iteration"].solver, only="correlated").diagnoses
    assert diagnosis.kind == "divergence" and "underestimate the Lipschitz" in diagnosis.message


@pytest.mark.parametrize("name", ["residual_not_updated_at_zero", "gram_is_upper_triangular"])
def test_wrong_limit_on_correlated_columns_is_not_stopped_early(name):
    (diagnosis,) = fq.check(FAULTY[name].solver, only="correlated").diagnoses
    assert not diagnosis.confirmed, diagnosis


@pytest.mark.parametrize(
    ("stated", "solved", "expected_text"),
    [
        (fq.ElasticNet(0.5), 0.25 * fq.L1Norm() + 0.25 * fq.Ridge(), "||W||_1 divided by 2."),
        (fq.ElasticNet(0.5), 0.5 * fq.L1Norm() + 0.75 * fq.Ridge(), "||W||^2 multiplied by 3."),
        (fq.ElasticNet(0.5), 0.5 * fq.L1Norm(), "||W||^2 left out"),
        (fq.SparseGroupNorm(0.2), fq.SparseGroupNorm(0.8), "||W||_1 multiplied by 4;"),
        (
            fq.L1Norm() + fq.FusedLasso(),
            fq.L1Norm() + 3 * fq.FusedLasso(),
            "(W)||_1 multiplied by 3",
        ),
        (fq.L1Norm() + fq.Box(lower=0), fq.L1Norm(), "ignores the constraints"),
    ],
)
def test_wrong_term_of_a_penalty_is_named(stated, solved, expected_text):
    def solver(X, y, lam):
        return fq.solve(fq.Regression(X, y, solved, lam)).coef

    (diagnosis,) = fq.check(solver, stated, only="tall").diagnoses
    assert diagnosis.confirmed and expected_text in diagnosis.message


@pytest.mark.parametrize(
    "loss", [fq.LogisticLoss(), fq.PoissonLoss(), fq.HuberLoss(0.5), fq.QuantileLoss(0.3)], ids=repr
)
def test_other_losses_get_a_true_cause_or_none(loss, capsys):
    def solver(X, y, lam):
        return fq.solve(fq.lasso(X, y, 2 * lam, loss=loss)).coef

    (diagnosis,) = fq.check(solver, loss=loss, only="tall").diagnoses
    assert diagnosis.kind == "lambda_scale" and "multiplied by 2." in diagnosis.message
    exec(diagnosis.snippet, {"solver": solver})
    assert capsys.readouterr().out.lower().startswith("fail")
    report = fq.check(lambda X, y, lam: np.ones(X.shape[1]), loss=loss, only="tall")
    assert not any(diagnosis.confirmed for diagnosis in report.diagnoses), report


def test_snippet_passes_the_groups_of_a_penalty(capsys):
    def solver(X, y, lam, groups=None):
        return fq.solve(fq.Regression(X, y, fq.SparseGroupNorm(0.5), lam)).coef

    penalty = fq.SparseGroupNorm(0.5)
    (diagnosis,) = fq.check(solver, penalty, groups=True, only="groups/tall").diagnoses
    exec(diagnosis.snippet, {"solver": solver, "penalty": penalty})
    assert diagnosis.kind == "groups_misused" and capsys.readouterr().out.startswith("fail")


def test_reports_give_the_sizes_of_the_worst_of_many_cases():
    problem = fq.lasso(np.eye(3)[:, :2], [3.0, 0.5, 1.0], lam=1.25)
    passed = fq.judge(fq.Case("passed", problem), fq.solve(problem).coef)
    failed = fq.judge(fq.Case("failed", problem), [0.0, 0.0])
    verdicts = [*(replace(passed) for _ in range(3000)), failed]
    report = Report("solver", "lasso", "sum", 1e-6, verdicts, [])
    rows = re.findall(r"<tr>(.*?)</tr>", report._repr_html_(), re.DOTALL)
    cells = [re.findall(r"<t[hd].*?>(.*?)</t[hd]>", row) for row in rows]
    assert len(rows) == 201 and cells[0][:6] == ["case", "n", "d", "T", "lam", "verdict"]
    assert cells[-1][:6] == ["failed", "3", "2", "1", "1.25", "fail"]
    assert report.to_dict()["cases"][-1].items() >= {"n": 3, "d": 2, "lam": 1.25}.items()


def test_sign_dependence_is_not_diagnosed_as_stale_state():
    def solver(X, y, lam):
        return fit_sklearn_lasso(X, y, lam) * (X[:, 0] @ y > 0)

    assert [d.kind for d in fq.check(solver, only="again/*").diagnoses] == ["sign_dependence"]


def test_lars_without_drop_step_is_not_diagnosed_as_stopped_early():
    from sklearn.linear_model import lars_path

    def solver(X, y, lam):
        return lars_path(X, y, method="lar", alpha_min=lam)[2][:, -1]

    report = fq.check(solver, scale="half_mean", only="ill-conditioned")
    assert [d.confirmed for d in report.diagnoses] == [False], report


def test_family_name_accepts_dashes():
    assert fq.check("native", "group-lasso", only="tall", timeout=None).family == "group_lasso"


@pytest.mark.parametrize(
    ("factor", "expected_text", "scale"),
    [
        (lambda X: 2, "multiplied by 2.", "half_sum"),
        (lambda X: len(X), "multiplied by n,", "mean"),
        (lambda X: 2 * len(X), "multiplied by 2n,", "half_mean"),
        (lambda X: 0.5 / len(X) ** 2, "divided by 2n^2,", None),
        (lambda X: 0.5, "divided by 2.", None),
        (lambda X: 1.02, "multiplied by 1.02.", None),
        (lambda X: 2 * np.linalg.norm(X, 2) ** 2, "step size", None),
    ],
)
def test_factor_on_lam_is_reported_with_the_matching_scale(factor, expected_text, scale):
    def solver(X, y, lam):
        return fit_sklearn_lasso(X, y, lam * factor(X))

    (diagnosis,) = fq.check(solver, only="tall").diagnoses
    assert diagnosis.kind == "lambda_scale" and expected_text in diagnosis.message
    assert ("check with scale" in diagnosis.message) == bool(scale)
    if scale:
        assert f'check with scale="{scale}"' in diagnosis.message
        assert fq.check(solver, scale=scale, only="t*").passed


@pytest.mark.parametrize(("power", "expected_text"), [(1, "by T,"), (0.5, "by sqrt(T),")])
def test_factor_of_the_task_count_is_reported(power, expected_text):
    def solver(X, y, lam):
        return run_fista(X, y, lam * len(X) ** power, shrink_rows)

    assert expected_text in fq.check(solver, "group_lasso", only="tall").diagnoses[0].message


def test_two_faults_are_both_reported():
    from sklearn.linear_model import Lasso

    report = fq.check(lambda X, y, lam: Lasso(lam, tol=1e-12).fit(X, y).coef_, only="uncentred")
    assert [d.kind for d in report.diagnoses] == ["intercept_unasked", "lambda_scale"]


def test_unknown_fault_is_reported_as_unconfirmed():
    report = fq.check(lambda X, y, lam: np.roll(fit_sklearn_lasso(X, y, lam), 1), only="[tw]*")
    assert [(d.kind, d.confirmed) for d in report.diagnoses] == [("unexplained", False)]
    assert "No cause was confirmed" in str(report)


def test_iteration_limit_parameter_is_reported():
    def solver(X, y, lam, max_iter=10):
        return solve_lasso_fista(X, y, lam, iteration_count=max_iter)

    (diagnosis,) = fq.check(solver, only="correlated").diagnoses
    assert diagnosis.kind == "stopped_early" and "max_iter=10000" in diagnosis.message


def test_threshold_that_crosses_zero_is_reported():
    def solver(X, y, lam):
        return solve_lasso_fista(X, y, lam, lambda v, t: v - t * np.sign(v), iteration_count=100)

    assert fq.check(solver, only="tall").diagnoses[0].kind == "wrong_threshold"


@pytest.mark.parametrize("key", [lambda X, y: id(X), lambda X, y: X.tobytes() + y.tobytes()])
def test_cache_with_incomplete_key_is_stale_state(key):
    cache = {}

    def solver(X, y, lam):
        return cache.setdefault(key(X, y), fit_sklearn_lasso(X, y, lam))

    assert fq.check(solver, only="again/*").diagnoses[0].kind == "stale_state"


def test_lasso_lars_fails_on_ties():
    from sklearn.linear_model import LassoLars

    def solver(X, y, lam):
        return LassoLars(lam, fit_intercept=False).fit(X, y).coef_

    if np.allclose(solver(np.eye(2), np.full(2, -2.5), 1e-3), -2.498):
        pytest.skip("this release of scikit-learn handles the tie")
    assert [d.kind for d in fq.check(solver, scale="half_mean").diagnoses] == ["ties"]


def test_any_penalty_can_be_the_family():
    penalty = fq.L1Norm() + fq.GroupNorm()

    def solver(X, y, lam, shrink=1):
        return run_fista(X, y, lam * shrink, lambda V, t: shrink_rows(shrink_entries(V, t), t))

    assert fq.check(solver, penalty, only="t*").passed
    report = fq.check(lambda X, y, lam: solver(X, y, lam, 2), penalty, only="tall")
    assert report.diagnoses[0].kind == "lambda_scale"


def test_pass_on_an_expression_alone_is_proved():
    penalty = fq.Penalty.from_cvxpy(lambda W: cp.sum(cp.huber(W)))

    def prox(V, t):
        return np.where(np.abs(V) <= 1 + 2 * t, V / (1 + 2 * t), shrink_entries(V, 2 * t))

    report = fq.check(lambda X, y, lam: run_fista(X, y, lam, prox), penalty, only="t*")
    assert report.passed and report.proved
    assert not fq.check(
        lambda X, y, lam: run_fista(X, y, lam, shrink_entries), penalty, only="tall"
    ).passed


def test_l1_norm_family_passes_lists_of_tasks():
    def solve_each_task(X, y, lam):
        return np.column_stack(
            [run_coordinate_descent(*task, lam) for task in zip(X, y, strict=True)]
        )

    assert fq.check(solve_each_task, fq.L1Norm(), only="tasks/*").passed


@pytest.mark.parametrize(
    "name",
    [
        "cutting_planes_keep_old_cuts",
        "cd_negative_branch_has_wrong_test",
        "lam_as_a_fraction_of_its_maximum",
    ],
)
def test_expected_cause_is_the_only_diagnosis(name):
    solver, family, claims, kind, _ = FAULTY[name]
    assert [each.kind for each in fq.check(solver, family, **claims).diagnoses] == [kind]


def test_squared_norm_is_not_diagnosed_as_lambda_scale():
    def solve_squared_norm(X, y, lam):
        w = cp.Variable(X.shape[1])
        cp.Problem(cp.Minimize(cp.sum_squares(y - X @ w) + lam * cp.norm1(w) ** 2)).solve(
            "CLARABEL"
        )
        return w.value

    assert "square of the norm" in fq.check(solve_squared_norm, only="tall").diagnoses[0].message


def test_fault_on_centred_columns_shrinks_to_two_rows():
    def solve_without_centred_intercept(X, y, lam, intercept):
        solution = fq.solve(fq.lasso(X, y, lam, intercept=True))
        return solution.coef, solution.intercept * (np.abs(X.mean(axis=0)).max() > 1e-12)

    (diagnosis,) = fq.check(
        solve_without_centred_intercept, intercept=True, only="lam/above-max"
    ).diagnoses
    assert diagnosis.smallest.case.problem.tasks.X[0].shape == (2, 1)


def test_new_rule_is_one_table_entry(monkeypatch):
    def drop_last_row(spec):
        if len(spec.y[0]) % 2:
            yield spec.select_rows([slice(-1)])

    def solver(X, y, lam):
        return fit_sklearn_lasso(X, y, lam) * (len(y) != 1031)

    rule = DiagnosisRule(
        "odd_row_count", "It fails when n is odd.", confirm_by(drop_last_row), draw_same_row_count
    )
    monkeypatch.setattr("cvxfqi.verify.diagnosis.RULES", [rule, *RULES])
    (diagnosis,) = fq.check(solver, only="many-rows").diagnoses
    assert (diagnosis.kind, diagnosis.confirmed) == ("odd_row_count", True)


def test_solver_for_one_task_is_told_to_claim_single_task():
    def solve_ridge(X, y, lam):
        w = np.zeros(X.shape[1])
        w[:] = np.linalg.solve(X.T @ X + lam * np.eye(len(w)), X.T @ y)
        return w

    report = fq.check(solve_ridge, fq.Ridge(), only="tall")
    assert [(each.kind, each.confirmed) for each in report.diagnoses] == [("single_task", True)]
    assert fq.check(solve_ridge, fq.Ridge(), only="tall", single_task=True).passed
