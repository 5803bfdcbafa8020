"""Verdicts, cases, reports and the pytest helper."""

import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

import cvxfqi as fq
from cvxfqi.verify.cases.suite import Suite, generate_cases
from tests.verify.solvers.standard import fit_sklearn_lasso

# With X = I the optimum is y soft-thresholded by lam / 2.
PROBLEM, OPTIMUM = fq.lasso(np.eye(3), [3.0, -2.0, 0.5], 2.0), np.array([2.0, -1.0, 0.0])
FAMILIES = {
    "lasso": {"weights": True},
    "group_lasso": {"weights": True, "groups": True},
    "trace_norm": {"weights": True, "shared": True},
    "bounded_least_squares": {"offset": True},
}


def test_pass_has_a_dual_point_and_failure_a_better_point():
    passed, failed = fq.judge(PROBLEM, OPTIMUM), fq.judge(PROBLEM, OPTIMUM + 0.01)
    assert passed.passed and fq.certify(PROBLEM, np.zeros(3), dual=passed.dual).lower_bound > 8.2499
    assert (failed.status, failed.reason) == ("fail", "suboptimal") and not failed
    np.testing.assert_allclose(failed.better, OPTIMUM, atol=1e-8)


def test_tol_is_relative_to_the_objective():
    perturbed = OPTIMUM + np.array([0.01, 0, 0])  # Adds 1e-4 to an objective of 8.25.
    assert fq.judge(PROBLEM, perturbed, tol=1.3e-5) and not fq.judge(PROBLEM, perturbed, tol=1.1e-5)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ([np.nan, 0, 0], "non_finite"),
        ([np.inf, 0, 0], "non_finite"),
        ([1.0, 2.0], "shape"),
        (None, "shape"),
        (OPTIMUM + 0j, "shape"),
        (lambda X, y, lam: (OPTIMUM, 12), "shape"),
        (lambda X, y, lam: 1 / 0, "crash"),
        (lambda X, y, lam: sys.exit(0), "crash"),
        (lambda X, y, lam: X.fill(0) or OPTIMUM, "modified_input"),
    ],
)
def test_failure_reasons(answer, reason):
    verdict = fq.judge(PROBLEM, answer)
    assert (verdict.status, verdict.reason) == ("fail", reason)
    assert fq.judge(PROBLEM, OPTIMUM).passed


def test_overflowing_objective_fails():
    problem = fq.lasso([[1.0], [-1.0]], [1.0, 2.0], 0.1, loss=fq.PoissonLoss())
    assert fq.judge(problem, [1e4]).reason == "non_finite"


def test_infeasible_answer_with_lower_objective_fails():
    problem = fq.bounded_least_squares(np.eye(2), [3.0, 0.5], np.eye(2), 1.0)
    verdict = fq.judge(problem, [1.001, 0.5])
    assert verdict.reason == "infeasible" and "row 0 of features gives 1.001" in verdict.message
    assert fq.judge(problem, [1.0, 0.5]).passed


def test_zero_objective_within_rounding_error_does_not_fail():
    assert fq.judge(fq.lasso([[1.0, 1.0]], [5.0], 0), [1e15 + 5, -1e15]).status != "fail"


def test_explicit_intercept_is_judged():
    problem = fq.lasso([[1.0], [-1.0]], [5.0, 1.0], 4.0, intercept=True)
    assert fq.judge(problem, [1.0], 3.0) and fq.judge(problem, [1.0])
    assert not fq.judge(problem, [1.0], 0.0) and not fq.judge(problem, (np.ones(1), 0.0))


def test_suboptimal_answer_without_reference_is_inconclusive(monkeypatch):
    def raise_not_certified(*_):
        raise fq.NotCertifiedError("no point")

    monkeypatch.setattr("cvxfqi.verify.cases.case.solve", raise_not_certified)
    report = fq.check(lambda X, y, lam: np.zeros(3), cases=[PROBLEM], only="own/1")
    assert report.status == "inconclusive" and not report.passed and not report.failures


def test_optimum_that_contradicts_the_reference_is_inconclusive():
    assert fq.judge(fq.Case("right", PROBLEM, optimum=OPTIMUM), OPTIMUM).passed
    assert (
        fq.judge(fq.Case("wrong", PROBLEM, optimum=2 * OPTIMUM), OPTIMUM).status == "inconclusive"
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("scale", ["sum", "half_mean"])
def test_planted_optima_are_certified(family, scale):
    cases = generate_cases(Suite(family, scale, intercept=scale == "sum"))
    planted = [case for case in cases if case.optimum is not None]
    assert len(planted) == 2
    assert all(fq.certify(case.problem, case.optimum).within(1e-10) for case in planted)


@pytest.mark.parametrize("family", FAMILIES)
def test_native_passes_with_every_option(family):
    options = {"intercept": True, "sample_weight": True, "sparse": True, "warm_start": True}
    report = fq.check(
        "native", family, timeout=None, search_seconds=0, **options, **FAMILIES[family]
    )
    assert report.passed, report


def test_options_are_passed_only_when_claimed():
    def collect_arguments(**claims):
        received = set()

        def solver(X, y, lam, **options):
            received.update(options, [type(X[0]).__name__])

        fq.check(solver, "group_lasso", explain=False, **claims)
        return received

    assert collect_arguments() == {"ndarray"}
    claimed = collect_arguments(
        weights=True, groups=True, sample_weight=True, warm_start=True, sparse=True
    )
    assert claimed == {"ndarray", "csc_array", "weights", "groups", "sample_weight", "start"}


def test_cases_depend_on_the_seed_and_references_are_cached():
    def draw_case(rng):
        return fq.check(fit_sklearn_lasso, only="tall", rng=rng).verdicts[0].case

    assert draw_case(1).solve_reference(1e-6) is draw_case(1).solve_reference(1e-6)
    assert not np.allclose(draw_case(1).problem.tasks.X[0], draw_case(2).problem.tasks.X[0])


def test_infinite_loop_times_out():
    def solver(X, y, lam):
        while True:
            try:  # noqa: SIM105
                np.sum(X)
            except Exception:
                pass

    report = fq.check(solver, timeout=0.01, explain=False)
    assert [verdict.reason for verdict in report.failures] == ["timeout"] * 3
    assert len(report.inconclusive) == len(report.verdicts) - 3


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"family": "ridge"}, "family"),
        ({"tol": 0}, "tol"),
        ({"scale": "half"}, "scale"),
        ({"level": "deep"}, "level"),
        ({"groups": True}, "groups is an option of GroupNorm"),
        ({"weights": [1, 2]}, "True or False"),
        ({"colour": True}, "no option 'colour'"),
        ({"only": "nothing"}, "no case matches"),
        ({"rng": -1}, "rng"),
        ({"intercept": True}, "cannot be called with"),
        ({"family": "bounded_least_squares"}, "features, bound"),
        ({"cases": [PROBLEM], "scale": "mean"}, "scale='sum'"),
        ({"cases": [PROBLEM], "family": "trace_norm"}, "not a problem of the family"),
        ({"cases": [fq.Case("tall", PROBLEM)]}, "own name"),
        ({"family": fq.L1Norm([1, 2, 3])}, r"shape=\(d, T\)"),
    ],
)
def test_invalid_arguments_raise_input_error(options, expected_text):
    with pytest.raises(fq.InputError, match=expected_text):
        fq.check(fit_sklearn_lasso, **options)


class TagCollector(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))


def test_reports_are_strict_json_and_escaped_self_contained_html(tmp_path):
    name = r"<script>$\nope$</script>"
    cases = [fq.Case(name, PROBLEM)]
    report = fq.check(lambda X, y, lam: y, cases=cases, only=name)
    record = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert record["version"] == 1 and record["cases"][0]["better"] == pytest.approx(OPTIMUM)
    report.write_html(tmp_path / "report.html")
    page = TagCollector((tmp_path / "report.html").read_text(encoding="utf-8")).tags
    sources = [
        attributes[key] for _, attributes in page for key in ("src", "href") if key in attributes
    ]
    assert len(sources) == 2 and all(source.startswith("data:image/png") for source in sources)
    for tags in page, TagCollector(report._repr_html_()).tags:
        assert {"table", "script"} & {tag for tag, _ in tags} == {"table"}


def test_pytest_cases_are_named_and_expected_failures_must_fail(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import numpy as np, cvxfqi as fq\n"
        "expected = {'lam/tiny': 'not written yet', 'lam/at-max': 'out of date'}\n"
        "zeros = lambda X, y, lam: np.zeros(X.shape[1])\n"
        "test_zeros = fq.pytest_cases(zeros, only='lam/*', expected_failures=expected)\n"
        "class TestMine:\n    test_zeros = fq.pytest_cases(zeros, only='lam/above-max')\n"
    )
    command = [sys.executable, "-m", "pytest", "-rA", "test_mine.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    for outcome, case in [
        ("PASSED", "above-max"),
        ("XFAIL", "tiny"),
        ("FAILED", "at-max"),
        ("FAILED", "half-max"),
    ]:
        assert f"{outcome} test_mine.py::test_zeros[lam/{case}]" in output
    assert "PASSED test_mine.py::TestMine::test_zeros[lam/above-max]" in output
    assert "always_zero" in output


@pytest.mark.parametrize("expected", [["tall"], {"tall": ""}, {"no such case": "a reason"}])
def test_expected_failure_needs_a_case_and_a_reason(expected):
    with pytest.raises(fq.InputError):
        fq.pytest_cases(fit_sklearn_lasso, expected_failures=expected)


@pytest.mark.parametrize("task_count", [1, 2])
def test_coefficient_labels_in_another_order_are_refused(task_count):
    import pandas as pd

    X = pd.DataFrame(np.eye(3), columns=["a", "b", "c"])
    y, coef = np.array([3.0, -2.0, 0.5]), pd.Series(OPTIMUM, index=X.columns)
    if task_count == 2:
        y, coef = np.column_stack([y, y]), pd.concat([coef, coef], axis=1)
    problem = fq.lasso(X, y, 2.0)
    assert fq.judge(problem, coef).passed
    with pytest.raises(fq.InputError, match="coef"):
        fq.judge(problem, coef.iloc[::-1])
    assert (
        fq.judge(problem, lambda X, y, lam: coef.iloc[::-1], shared=task_count > 1).reason
        == "shape"
    )


def test_task_labels_in_another_order_are_refused():
    import pandas as pd

    y = pd.DataFrame({"first": [1.0, 1.0], "second": [2.0, 2.0]})
    problem = fq.lasso([[1.0], [-1.0]], y, 1.0, intercept=True)
    coef, intercept = pd.DataFrame(np.zeros((1, 2)), columns=y.columns), y.mean()
    assert fq.judge(problem, coef, intercept).passed
    for answer in (coef.iloc[:, ::-1], intercept), (coef, intercept.iloc[::-1]):
        with pytest.raises(fq.InputError, match="second"):
            fq.judge(problem, *answer)


def test_better_point_of_an_inexact_zero_includes_its_intercept():
    problem = fq.lasso([[1.0, 0.1], [-1.0, 0.1], [0.0, -0.2]], [7.0, 3.0, 5.0], 1.0, intercept=True)
    coef = fq.solve(problem).coef + np.array([0, 1e-12])
    verdict = fq.judge(problem, coef, exact_zeros=True)
    assert verdict.reason == "inexact_zeros"
    assert verdict.better_intercept == pytest.approx(5.0)
