"""Every stub fails, every solution passes, and every typical mistake is diagnosed."""

import textwrap
from pathlib import Path

import pytest

import cvxfqi as fq
from cvxfqi.course.exercise import load_answer, load_exercise
from tests.course.mistakes import MISTAKES

PROBLEMS = Path(__file__).parents[2] / "problems"
EXERCISES = {path.name[:4]: path for path in sorted(PROBLEMS.glob("exercises/*.py"))}
SCALE = "lam / max(lam, 2 * np.abs(X.T @ r).max())"
CERTIFIED_BOUND = "fq.certify_cvxpy(problem).lower_bound"
each_exercise = pytest.mark.parametrize("number", EXERCISES)


def grade_edited_solution(directory, number, old, new, rng=0):
    """The grade of the solution after one edit."""
    text = (PROBLEMS / "solutions" / EXERCISES[number].name).read_text()
    assert old in text
    (directory / "answer.py").write_text(text.replace(old, new))
    return fq.grade(directory / "answer.py", EXERCISES[number], rng=rng)


@each_exercise
def test_the_stub_fails(number):
    result = fq.grade(EXERCISES[number], rng=0)
    assert result.status == ("fail" if number == "ex11" else "not started")


@each_exercise
def test_the_solution_passes(number):
    result = fq.grade(PROBLEMS / "solutions" / EXERCISES[number].name, rng=1)
    assert result.passed, result


@each_exercise
def test_typical_mistake_is_diagnosed(number, tmp_path):
    old, new, expected = MISTAKES[number]
    result = grade_edited_solution(tmp_path, number, old, new)
    assert result.status == "fail"
    assert expected in " ".join(result.feedback.split())


@each_exercise
def test_exercise_has_hints_and_is_in_the_index(number):
    with load_exercise(EXERCISES[number]) as exercise:
        assert len(exercise.hints) == 3
    assert f"({EXERCISES[number].name})" in (PROBLEMS / "exercises/README.md").read_text()


@pytest.mark.parametrize(
    ("number", "old", "new"),
    [
        ("ex02", "np.sign(V) * np.maximum(np.abs(V) - step, 0)", "V - np.clip(V, -step, step)"),
        ("ex04", SCALE, "min(1, lam / float(2 * np.abs(X.T @ r).max()))"),
        ("ex05", "L = 2 *", "L = 4 *"),
        ("ex06", "L = 2 *", "L = 2.2 *"),
        ("ex05", "L = 2 *", "L = 2.2 *"),
        (
            "ex16",
            CERTIFIED_BOUND,
            "0\n    r = y / a - X @ w.value / b\n"
            "    theta = r * min(1, lam / a / np.abs(2 * X.T @ r).max())\n"
            "    bound = theta @ (2 * y / a - theta)",
        ),
        ("ex06", "(1 + np.sqrt(1 + 4 * t**2)) / 2", "t + 0.5"),
        ("ex07", "np.flatnonzero(squares)", "np.flatnonzero(squares)[::-1]"),
        ("ex14", "rng.standard_normal(X.shape[1])", "-rng.normal(size=(2, X.shape[1]))[1]"),
    ],
)
def test_alternative_correct_answer_passes(number, old, new, tmp_path):
    assert (result := grade_edited_solution(tmp_path, number, old, new)).passed, result


@pytest.mark.parametrize(
    ("number", "old", "new", "expected"),
    [
        ("ex03", "np.abs(X.T @ y)", "(X.T @ y)", "negative entries"),
        ("ex04", "return r @ r", "return 1 + r @ r", "not F(w) - D(theta)"),
        (
            "ex02",
            "return np",
            "V[:] = np.sign(V) * np.maximum(abs(V) - step, 0)\n    return V #",
            "overwrites V",
        ),
        ("ex02", "return np.sign(V)", "return np.atleast_2d(np.sign(V))", "not on V of shape (1,)"),
        ("ex02", "np.sign", "np.sgn", "(answer.py, line 5)"),
        ("ex05", "range(steps)", "range(steps - 1)", "steps=1)"),
        ("ex06", "(X @ z - y)", "(X @ w - y)", "not the stated ones"),
        ("ex06", "return w", "return z", "steps=2)"),
        ("ex06", "(t - 1) / t_new", "(t_new - 1) / t_new", "not the stated ones"),
        ("ex07", "(2 * squares[j])", "squares[j]", "gradient has a factor of 2"),
        ("ex08", "np.maximum(lengths,", "np.maximum(lengths + 1e-8,", "absolute epsilon"),
        ("ex12", "return fq.Penalty", "return fq.ElasticNet() #", "comes with the package"),
        ("ex12", "cp.sum(cp.pos(W) + 3 * cp.neg(W))", "cp.norm1(W) + 1", "Invent another"),
        ("ex13", ".max(axis=1)", ".max(axis=1, initial=0)", "negative value"),
        ("ex13", ".coef", "", "returns a Solution"),
        ("ex14", "rng.standard_normal", "np.random.randn", "Draw from `rng`"),
        ("ex14", "rng.standard_normal(", "3**0.5 * rng.uniform(-1, 1, ", "not Gaussian"),
        ("ex06", "range(steps)", "range(steps + 50)", "take exactly `steps` steps"),
        ("ex12", "3 * ", "", "Invent another"),
        ("ex13", ".max(axis=1)", ".mean(axis=1)", "averages"),
        ("ex14", "sigma * (", "sigma**2 * (", "times sigma^2"),
        ("ex05", "norm(X, 2)", "norm(X)", "fault is the step size"),
        ("ex06", "norm(X, 2)", "norm(X)", "fault is the step size: it is 50 times smaller"),
        ("ex15", "y + s * r", "s * (y + r)", "scales q itself"),
        ("ex15", "np.abs(X.T", "2 * np.abs(X.T", "factor 2 of exercise 4"),
        ("ex15", "np.abs(X.T @ r)", "(X.T @ r)", "Negative entries"),
        ("ex15", "objective - np", "objective + np", "sign of D(q)"),
        ("ex15", "max(lam, np", "max(0, np", "ever above 1"),
        ("ex15", "np.logaddexp(0, p)", "np.log(1 + np.exp(p))", "overflows"),
        ("ex15", "special.entr(q)", "-q * np.log(q)", "0 log(0)"),
        ("ex16", CERTIFIED_BOUND, "problem.value * (1 - 5e-5)", "is no lower bound"),
        ("ex16", CERTIFIED_BOUND, "0.0", "true, but too low"),
        ("ex16", "np.linalg.norm(y), np.linalg.norm(X)", "1, 1", "whatever the status says"),
        ("ex16", "a**2 * bound", "bound", "caller's units"),
        ("ex16", "lam / (a * b)", "lam", "rescale lam too"),
    ],
)
def test_other_wrong_answers_fail(number, old, new, expected, tmp_path):
    result = grade_edited_solution(tmp_path, number, old, new)
    assert result.status == "fail"
    assert expected in " ".join(result.feedback.split())


@pytest.mark.parametrize(
    "scale",
    [
        "lam / max(lam, 2 * (X.T @ r).max())",
        "lam / (2 * np.abs(X.T @ r).max())",
        "(2 * np.abs(X.T @ r).max() <= lam * (1 + 1e-6))",
    ],
)
def test_wrongly_scaled_gap_fails_for_every_seed(scale, tmp_path):
    assert {
        grade_edited_solution(tmp_path, "ex04", SCALE, scale, seed).status for seed in range(20)
    } == {"fail"}


def test_example_of_exercise_16_is_optimal_by_status_only(capsys):
    example = textwrap.dedent(EXERCISES["ex16"].read_text().split("\n\n")[2])
    exec("import cvxpy as cp, numpy as np, cvxfqi as fq\n" + example, {})
    status, value, optimum = capsys.readouterr().out.split()
    assert status == "optimal" and float(value) > 1.1 * float(optimum)


def test_fista_fails_the_ista_exercise_with_a_plot(tmp_path):
    text = (PROBLEMS / "solutions/ex06_fista.py").read_text()
    (tmp_path / "answer.py").write_text(text.replace("def fista", "def ista"))
    result = fq.grade(tmp_path / "answer.py", EXERCISES["ex05"], rng=0)
    assert result.status == "fail"
    assert "no momentum" in result.feedback
    assert result.curve


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("cp.sum_squares", "cp.norm2"),
        ("(objective))", "(objective), [w >= 0])"),
        ("lam *", "2 * lam *"),
    ],
)
def test_a_misstated_problem_gets_no_advice_about_iterations(old, new, tmp_path):
    feedback = grade_edited_solution(tmp_path, "ex01", old, new).feedback
    assert "Compare your problem with F" in " ".join(feedback.split())
    assert not any(word in feedback for word in ("threshold", "step", "half_sum", "tolerance"))


def test_snippet_reproduces_the_modified_argument(capsys):
    block = fq.grade(EXERCISES["ex11"], rng=0).feedback.split("Fix that first")[0]
    code = textwrap.dedent(block[block.index("    import numpy") :])
    for directory, is_modified in [("exercises", True), ("solutions", False)]:
        before = {}
        exec(code.partition("lasso_with_intercept(")[0], before)
        file = PROBLEMS / directory / EXERCISES["ex11"].name
        with load_answer(file, "lasso_with_intercept") as solver:
            exec(code, {"lasso_with_intercept": solver})
        assert (str(before["X"]) not in capsys.readouterr().out) == is_modified


@pytest.mark.parametrize("number", [n for n in EXERCISES if n not in ("ex10", "ex11", "ex12")])
def test_missing_return_is_diagnosed(number):
    result = fq.grade(lambda *args, **options: None, EXERCISES[number], rng=0)
    assert "Is a `return` missing?" in result.feedback.split("\n")[0]


def test_error_in_a_prox_reports_its_line(tmp_path):
    assert (
        "(answer.py, line 14)"
        in grade_edited_solution(tmp_path, "ex12", "np.clip", "np.klip").feedback
    )


def test_answer_below_the_grading_line_is_reported(tmp_path):
    text = EXERCISES["ex03"].read_text() + "\ndef lam_max(X, y):\n    return max(abs(2 * y @ X))\n"
    (tmp_path / "answer.py").write_text(text)
    assert "below the line '# ==== Grading'" in fq.grade(tmp_path / "answer.py").feedback
    assert "below the line" not in fq.grade(EXERCISES["ex03"]).feedback
