"""`cvxfqi grade`, for a student and for a class."""

import csv
import shutil
from multiprocessing import forkserver
from pathlib import Path

import pytest

from cvxfqi.cli import main

PROBLEMS = Path(__file__).parents[2] / "problems"
GRADING = """
# ==== Grading
from cvxfqi.course import Exercise, agrees
EXERCISE = Exercise("double", agrees(lambda x: x + x, lambda rng, size: (rng.normal(),)))
"""
CORRECT, WRONG = "def double(x):\n    return 2 * x\n", "def double(x):\n    return 3 * x\n"


def run_grade(*arguments):
    return main(["grade", "--seed", "0", *map(str, arguments)])


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def grade_class(tmp_path, *options):
    """Grade tmp_path/class by the instructor's double.py."""
    exercise = write_file(tmp_path / "exercises/double.py", GRADING)
    table = tmp_path / "marks.csv"
    status = run_grade(tmp_path / "class", "--exercises", exercise.parent, "--csv", table, *options)
    with table.open(encoding="utf-8", newline="") as file:
        return status, {row["student"]: row for row in csv.DictReader(file)}


def test_an_exercise_needs_only_its_file_and_the_package(tmp_path, capsys):
    file = Path(shutil.copy(PROBLEMS / "exercises/ex03_lam_max.py", tmp_path))
    assert run_grade(file) == 1
    assert "NOT STARTED" in capsys.readouterr().out
    answer = file.read_text().replace("raise NotImplementedError", "return max(abs(2 * y @ X))")
    file.write_bytes(answer.replace("\n", "\r\n").encode("utf-8-sig"))  # as Notepad saves it
    assert run_grade(tmp_path) == 0
    assert "1 of 1 passed" in capsys.readouterr().out


def test_an_answer_may_import_an_earlier_one(tmp_path):
    write_file(tmp_path / "earlier.py", CORRECT)
    code = "def double(x):\n    import earlier\n    return earlier.double(x)\n"
    assert run_grade(write_file(tmp_path / "double.py", code + GRADING)) == 0


def test_forkserver_preload_list_is_restored(tmp_path, monkeypatch):
    monkeypatch.setattr(forkserver._forkserver, "_preload_modules", ["json"])
    assert run_grade(write_file(tmp_path / "double.py", CORRECT + GRADING)) == 0
    assert forkserver._forkserver._preload_modules == ["json"]


def test_hint_option_limits_the_hint_count(capsys):
    assert run_grade(PROBLEMS / "exercises/ex05_ista.py", "--hint", 2) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line[:11] for line in lines] == ["Hint 1 of 3", "Hint 2 of 3"]


def test_a_plot_is_written(tmp_path):
    assert run_grade(PROBLEMS / "solutions/ex06_fista.py", "--plots", tmp_path / "plots") == 0
    assert (tmp_path / "plots/ex06_fista.png").read_bytes().startswith(b"\x89PNG")


def test_crash_or_timeout_affects_only_that_student(tmp_path):
    answers = {
        "raises": ("def double(x):\n    return 1 / 0\n", "crash"),
        "exits": ("import sys\nsys.exit(0)\n", "crash"),
        "exits-hard": ("import os\nos._exit(0)\n", "crash"),
        "syntax": ("def double(x)\n", "crash"),
        "asks": ("input()\n" + CORRECT, "crash"),
        "loops": ("def double(x):\n    while True:\n        pass\n", "timeout"),
        "wrong": (WRONG, "fail"),
        "zipped/work": ("print('noise')\n" + CORRECT, "pass"),
    }
    for student, (code, _) in answers.items():
        write_file(tmp_path / "class" / student / "double.py", code)
    write_file(tmp_path / "class/absent/notes.txt", "")
    write_file(tmp_path / "class/wrong/.ipynb_checkpoints/double.py", CORRECT)
    status, rows = grade_class(tmp_path, "--timeout", 4)
    expected = {student.split("/")[0]: outcome for student, (_, outcome) in answers.items()}
    assert {name: row["status"] for name, row in rows.items()} == expected | {"absent": "missing"}
    assert [name for name, row in rows.items() if row["score"] == "1"] == ["zipped"]
    assert "double.py, line 2" in rows["raises"]["feedback"]
    assert status == 1


def test_submitted_grading_part_is_ignored(tmp_path):
    lenient = write_file(tmp_path / "class/lenient.py", WRONG + GRADING.replace("x + x", "3 * x"))
    write_file(tmp_path / "class/damaged.py", CORRECT + GRADING + "raise SystemExit(((")
    write_file(tmp_path / "class/unmarked.py", WRONG + lenient.read_text().replace("# ====", "#"))
    assert run_grade(lenient) == 0
    scores = {name: row["score"] for name, row in grade_class(tmp_path)[1].items()}
    assert scores == {"lenient": "0", "damaged": "1", "unmarked": "0"}


def test_renamed_files_are_graded_beside_one_with_the_exercise_name(tmp_path):
    write_file(tmp_path / "class/double.py", WRONG)
    write_file(tmp_path / "class/renamed.py", CORRECT)
    write_file(tmp_path / "class/notes.py", "")
    scores = {name: row["score"] for name, row in grade_class(tmp_path)[1].items()}
    assert scores == {"class": "0", "renamed": "1"}


def test_names_and_messages_are_escaped(tmp_path, capsys):
    code = "import cvxfqi\nraise cvxfqi.InputError('=2+2 \\x1b[2J')\n"
    file = write_file(tmp_path / "class/=1+1/double.py", code)
    assert grade_class(tmp_path)[1]["'=1+1"]["feedback"].startswith("'=2+2 \\x1b[2J")
    run_grade(file, "--exercises", tmp_path / "exercises")
    assert "=2+2 \\x1b[2J" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["empty"], "holds no exercise"),
        (["double.py", "--csv", "marks.csv"], "needs --exercises"),
        (["double.py", "--exercises", "double.py", "--csv", "double.py"], "must end in .csv"),
        (["double.py", "--exercises", "broken.py"], "ZeroDivisionError"),
        (["empty", "--exercises", "double.py"], "no file named like"),
        (["double.py", "--timeout", "0"], "timeout"),
    ],
)
def test_bad_input_is_refused(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("empty").mkdir()
    write_file(Path("double.py"), CORRECT + GRADING)
    write_file(Path("broken.py"), GRADING + "1 / 0")
    assert run_grade(*arguments) == 2
    assert cause in capsys.readouterr().err


def test_similar_file_name_is_reported(tmp_path):
    write_file(tmp_path / "class/renamed/double (1).py", CORRECT)
    write_file(tmp_path / "class/absent/notes.py", "")
    rows = grade_class(tmp_path)[1]
    assert rows["renamed"]["status"] == "missing"
    assert "'double (1).py'" in rows["renamed"]["feedback"]
    assert "notes" not in rows["absent"]["feedback"]


def test_error_in_the_reference_gives_no_score(tmp_path):
    exercise = write_file(tmp_path / "double.py", GRADING.replace("x + x", "x + typo"))
    write_file(tmp_path / "class/right/double.py", CORRECT)
    assert (
        run_grade(tmp_path / "class", "--exercises", exercise, "--csv", tmp_path / "marks.csv") == 2
    )
    (row,) = csv.DictReader((tmp_path / "marks.csv").read_text(encoding="utf-8").splitlines())
    assert (row["score"], row["status"]) == ("", "exercise error")


def test_the_footer_says_that_a_hint_takes_a_file(tmp_path, capsys):
    assert run_grade(write_file(tmp_path / "double.py", CORRECT + GRADING).parent) == 0
    assert "cvxfqi grade FILE --hint 1" in capsys.readouterr().out
