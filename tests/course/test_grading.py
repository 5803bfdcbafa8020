"""Grading a function, as from a notebook's cell."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import cvxfqi as fq
from cvxfqi.course import Exercise, Finding, agrees, converges, is_prox, solves

PROBLEMS = Path(__file__).parents[2] / "problems"
NORM = Exercise("norm", agrees(np.linalg.norm, lambda rng, size: (rng.normal(size=size),)))


def test_a_function_is_graded_by_an_exercise_file():
    exercise = PROBLEMS / "exercises/ex03_lam_max.py"
    assert fq.grade(lambda X, y: max(abs(2 * y @ X)), exercise, rng=0)
    assert "always 3 times" in fq.grade(lambda X, y: max(abs(6 * y @ X)), exercise, rng=0).feedback


def test_cases_differ_between_runs_unless_the_seed_is_given():
    recorded = []

    def compute_norm(v):
        recorded.append(np.sqrt(v @ v))
        return recorded[-1]

    def make_replay():
        numbers = iter(recorded)
        return lambda v: next(numbers)

    first = fq.grade(compute_norm, NORM)
    assert first.passed
    assert fq.grade(make_replay(), NORM, rng=first.seed).passed
    assert fq.grade(make_replay(), NORM).status == "fail"


@pytest.mark.parametrize("returned", [np.nan, np.inf, None, "1", [1.0, 2.0]])
def test_invalid_return_value_fails(returned):
    assert not fq.grade(lambda v: returned, NORM, rng=0)
    assert not fq.grade(lambda V, step: returned, Exercise("f", is_prox("lasso")), rng=0)
    assert not fq.grade(lambda X, y, lam, steps: returned, Exercise("f", converges("1/k")), rng=0)


def test_error_is_reported_with_its_line_and_html_escaped():
    def raise_error(v):
        raise ValueError("<script>")

    result = fq.grade(raise_error, NORM)
    assert result.status == "crash"
    assert f"test_grading.py, line {raise_error.__code__.co_firstlineno + 1}" in result.feedback
    assert "&lt;script&gt;" in result._repr_html_()
    assert "<script>" not in result._repr_html_()


def test_rate_grade_has_a_plot():
    result = fq.grade(PROBLEMS / "solutions/ex05_ista.py", Exercise("ista", converges("1/k^2")), 0)
    actual, ista_bound, fista_bound = (line.get_ydata() for line in result.plot().axes[0].lines)
    assert not result.passed
    assert np.all(np.diff(actual) < 0)  # ISTA descends at every step.
    assert fista_bound[-1] < actual[-1] < ista_bound[-1]
    assert "data:image/png" in result._repr_html_()


def test_invalid_exercise_is_reported():
    def correct_solver(X, y, lam):
        return fq.solve(fq.lasso(X, y, lam)).coef

    assert (
        "matches no case"
        in fq.grade(correct_solver, Exercise("f", solves("lasso", ["tal"]))).feedback
    )
    assert (
        "no Finding" in fq.grade(correct_solver, Exercise("f", lambda function, rng: True)).feedback
    )
    with pytest.raises(fq.InputError, match="takes a name and tests"):
        Exercise("f")


@pytest.mark.parametrize(
    "arguments", [(abs,), (abs, "nowhere.py"), ("nowhere.py",), (abs, __file__), (abs, NORM, -1)]
)
def test_bad_input_is_refused(arguments):
    with pytest.raises(fq.InputError):
        fq.grade(*arguments)


def test_error_in_the_reference_is_an_exercise_error():
    def reference(v):
        return v.nrom()

    result = fq.grade(abs, Exercise("f", agrees(reference, lambda rng, size: (np.ones(size),))))
    assert result.status == "exercise error"
    assert f"test_grading.py, line {reference.__code__.co_firstlineno + 1}" in result.feedback


def test_each_part_of_a_tuple_is_compared():
    def draw(rng, size):
        return (rng.normal(size=size),)

    exercise = Exercise("f", agrees(lambda v: (1e9 * v, v @ v), draw))
    assert fq.grade(lambda v: (v * 1e9, sum(v**2)), exercise, rng=0)
    for wrong in (lambda v: (1e9 * v, sum(v)), lambda v: 1e9 * v, lambda v: (1e9 * v, v @ v, 0)):
        assert fq.grade(wrong, exercise, rng=0).status == "fail"


def test_is_prox_accepts_any_penalty():
    def soft_threshold(V, step):
        return V - np.clip(V, -step, step)

    exercise = Exercise("f", is_prox(fq.L1Norm() + fq.Ridge()))
    assert fq.grade(lambda V, step: soft_threshold(V, step) / (1 + 2 * step), exercise, rng=0)
    assert fq.grade(soft_threshold, exercise, rng=0).status == "fail"
    assert fq.grade(fq.ElasticNet().prox, Exercise("f", is_prox(fq.ElasticNet())), rng=0)
    weights = np.arange(1.0, 6.0)
    weighted = Exercise("f", is_prox(fq.L1Norm(weights)))
    assert fq.grade(lambda V, step: soft_threshold(V, step * weights[:, None]), weighted, rng=0)


@pytest.mark.parametrize("thread_count", [1, 4])
def test_grading_files_leaves_the_import_state_unchanged(tmp_path, thread_count):
    code = "import time, numpy\ntime.sleep(0.01)\nnorm = numpy.linalg.norm\n"
    files = [tmp_path / str(index) / "answer.py" for index in range(8)]
    for file in files:
        file.parent.mkdir()
        file.write_text(code)
    expected_path = list(sys.path)
    with ThreadPoolExecutor(thread_count) as pool:
        assert all(pool.map(lambda file: fq.grade(file, NORM, rng=0), files))
    assert sys.path == expected_path
    assert not any(str(tmp_path) in repr(module) for module in list(sys.modules.values()))


def test_each_answer_imports_the_file_in_its_own_directory(tmp_path):
    for student, factor in ("first", 1), ("second", 2):
        (directory := tmp_path / student).mkdir()
        (directory / "earlier.py").write_text(f"norm = lambda v: {factor} * (v @ v) ** 0.5")
        (directory / "answer.py").write_text("from earlier import norm")
        assert fq.grade(directory / "answer.py", NORM, rng=0).passed == (factor == 1)


@pytest.mark.parametrize(
    ("exercise", "answer", "expected_cause"),
    [
        ("ex01_lasso_in_cvxpy", lambda X, y, lam: cp.Variable(X.shape[1]), "`.value`"),
        ("ex02_soft_threshold", lambda V, step: 0.0, "returns one number"),
        ("ex03_lam_max", lambda X, y: 1.0 if np.append(y, 1) > 0 else 0.0, "as a condition"),
        ("ex08_group_prox", lambda V, step: V * np.nan, "divide 0 by 0"),
    ],
)
def test_feedback_starts_with_the_cause_of_a_common_error(exercise, answer, expected_cause):
    assert expected_cause in fq.grade(answer, exercise, rng=0).feedback.splitlines()[0]


def test_missing_return_value_stops_grading_at_the_first_call():
    calls = []
    assert "`return` missing" in fq.grade(calls.append, NORM, rng=0).feedback
    assert len(calls) == 1


def test_failed_test_is_reported_before_passed_tests():
    exercise = Exercise(
        "f", lambda f, rng: Finding(True, "Correct."), lambda f, rng: Finding(False, "Too slow.")
    )
    assert fq.grade(abs, exercise).feedback == "Too slow.\nPassed: Correct."
