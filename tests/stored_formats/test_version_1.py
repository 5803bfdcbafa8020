"""The files in version_1/ were written by cvxfqi 0.1.0, and must never be regenerated.

A format that the package reads must still open. For a format that it only writes, today's output
for the same input must have every version 1 field, with the same value. New fields are allowed.

The columns of data.csv are orthogonal and centred, so its lasso solution is known exactly.
"""

import csv
import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import cvxfqi as fq
from cvxfqi.cli import main
from cvxfqi.experiments import runner
from cvxfqi.tables import read_arrays

DIRECTORY = Path(__file__).parent
STORED = DIRECTORY / "version_1"
PROBLEMS = DIRECTORY.parents[1] / "problems"
DATA = str(DIRECTORY / "data.csv")
OPTIONS = ["--target", "y", "--task", "site", "--penalty", "lasso", "--lam", "2", "--intercept"]
# Timings, prose, a shrunk example and the built-in cases may change in value, but not in type.
VARIABLE_FIELDS = {"seconds", "message", "problem", "snippet", "feedback", "smallest", "reports"}


def assert_has_fields(actual, expected, compare_values=True):
    """Assert recursively that `actual` has every field of `expected`."""
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        for name, value in expected.items():
            is_stable = name not in VARIABLE_FIELDS
            assert_has_fields(actual[name], value, compare_values and is_stable)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=compare_values):
            assert_has_fields(actual_item, expected_item, compare_values)
    elif compare_values and isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=1e-6)
    elif compare_values:
        assert actual == expected


def read_record(path):
    """Return the content of a JSON, .npz or CSV file as plain Python values."""
    if path.suffix == ".json":
        return json.loads(path.read_bytes())
    if path.suffix == ".npz":
        return {name: array.tolist() for name, array in read_arrays(path).items()}
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))


@pytest.mark.parametrize("name", ["solution.json", "solution.npz", "solution.csv"])
def test_stored_solution_is_read_with_its_names_and_intercepts(name, capsys):
    reversed_features = ["--feature", "b", "--feature", "a"]
    assert main(["judge", DATA, str(STORED / name), *OPTIONS, *reversed_features, "--json"]) == 0
    # Each task has residuals of +-1/2 on two rows, and the penalty is 2 * (1.5 + 2.5).
    assert json.loads(capsys.readouterr().out)["objective"] == pytest.approx(9)


@pytest.mark.parametrize("name", ["solution.json", "solution.npz", "solution.csv"])
def test_saved_solution_has_the_version_1_fields(name, tmp_path):
    assert main(["solve", DATA, *OPTIONS, "--save", str(tmp_path / name)]) == 0
    assert_has_fields(read_record(tmp_path / name), read_record(STORED / name))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("comparison", ["compare", DATA, *OPTIONS, "--backend", "native", "--backend", "scs"]),
        ("verdict", ["judge", DATA, str(DIRECTORY / "zero_answer.json"), *OPTIONS]),
        ("checks", ["check", "--family", "lasso", "--only", "tall"]),
    ],
)
def test_printed_json_has_the_version_1_fields(name, arguments, capsys):
    main([*arguments, "--json"])
    assert_has_fields(json.loads(capsys.readouterr().out), read_record(STORED / f"{name}.json"))


def test_check_report_has_the_version_1_fields():
    def solve_at_half_lam(X, y, lam):
        return fq.solve(fq.lasso(X, y, lam / 2)).coef

    case = fq.Case("identity", fq.lasso(np.eye(2), [3.0, 1.0], 2.0))
    report = fq.check(solve_at_half_lam, "lasso", cases=[case], only="identity")
    assert_has_fields(json.loads(json.dumps(report.to_dict())), read_record(STORED / "check.json"))


def test_problem_file_is_unchanged(tmp_path):
    code = (
        "import shutil, sys; shutil.copy(sys.argv[2], sys.argv[1]); "
        "open(sys.argv[3], 'w').write('0 0\\n' * 3)"
    )
    solver = fq.Command(shlex.join([sys.executable, "-c", code, str(tmp_path / "problem.txt")]))
    solver(
        [np.array([[1, 0.1], [3, 4]]), np.array([[5.0, 6]])],
        [np.array([1.0, 2]), np.array([3.0])],
        0.5,
        intercept=True,
        sample_weight=[np.array([1.0, 2]), np.array([4.0])],
        weights=np.array([1.0, 3]),
    )
    assert (tmp_path / "problem.txt").read_text() == (STORED / "problem.txt").read_text()


def test_stored_checkpoint_is_read(tmp_path, monkeypatch):
    def square(value):
        pytest.fail("the stored job was run again")

    # A checkpoint is keyed by the function's name and the package's version.
    square.__module__, square.__qualname__ = "__main__", "square"
    monkeypatch.setattr(runner, "version", lambda package: "0.1.0")
    checkpoint = shutil.copytree(STORED / "checkpoint", tmp_path / "checkpoint")
    assert runner.run_jobs(square, [{"value": 3}], checkpoint, progress=False) == [9]


def test_marks_have_the_version_1_fields(tmp_path):
    for student in "correct", "missing":
        (tmp_path / student).mkdir()
    shutil.copy(PROBLEMS / "solutions/ex03_lam_max.py", tmp_path / "correct")
    exercise, marks = PROBLEMS / "exercises/ex03_lam_max.py", tmp_path / "marks.csv"
    main(["grade", str(tmp_path), "--exercises", str(exercise), "--seed", "0", "--csv", str(marks)])
    assert_has_fields(read_record(marks), read_record(STORED / "marks.csv"))
