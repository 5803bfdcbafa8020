"""Pairing submitted files with exercises, and writing the marks."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from cvxfqi.course.catalog import find_exercise_file
from cvxfqi.course.cells import GRADING_LINE
from cvxfqi.course.exercise import load_exercise
from cvxfqi.course.result import Grade
from cvxfqi.errors import InputError
from cvxfqi.tables import escape_control_characters, write_csv

FORMAT = "cvxfqi-marks/1"


class Submission(NamedTuple):
    """`files` are the candidates for a student's answer: a script, a notebook or both."""

    student: str
    exercise: Path
    files: list[Path]
    similar_names: Sequence[str] = ()  # of files that may be a misnamed answer


def find_submissions(path: Path, exercises: Path | None) -> list[Submission]:
    """Return the submissions under `path`. Without `exercises`, each file is its own exercise.

    With them, `path` is a file, one student's directory, or a directory with a subdirectory per
    student; for a single exercise, also with a file per student.
    """
    path = path.resolve()
    if exercises is None:
        student = (path if path.is_dir() else path.parent).name
        return [Submission(student, *item) for item in _find_exercises(path).items()]
    exercise_files = list(_find_exercises(exercises.resolve()))
    for file in exercise_files:  # so that an exercise that fails to load fails no student
        with load_exercise(file) as exercise:
            definition = f"def {exercise.function}(".encode()
    names = {file.stem.lower(): file for file in exercise_files}

    def match_file(file: Path) -> Submission:
        if file.stem.lower() in names:
            return Submission(file.parent.name, names[file.stem.lower()], [file])
        if len(exercise_files) > 1:
            raise InputError(f"{file} is not named like any exercise in {exercises}")
        return Submission(file.stem, exercise_files[0], [file])

    def match_directory(directory: Path, files: list[Path]) -> list[Submission]:
        unmatched = [file.name for file in files if file.stem.lower() not in names]
        matches = {name: [file for file in files if file.stem.lower() == name] for name in names}
        similar = {
            n: [] if matches[n] else get_close_matches(f"{n}.py", unmatched, 1) for n in names
        }
        return [Submission(directory.name, names[n], matches[n], similar[n]) for n in names]

    if path.is_file():
        return [match_file(path)]
    direct_files, submissions = _glob_code_files(path, "*"), []
    is_student = any(file.stem.lower() in names for file in direct_files)
    for directory in filter(Path.is_dir, _glob_visible(path, "*")):
        matches = match_directory(directory, _glob_code_files(directory, "**/*"))
        if not is_student or any(submission.files for submission in matches):
            submissions += matches
    if is_student:
        submissions += match_directory(path, direct_files)
        # Beside a file with the exercise's name, others may still be students' answers to it.
        others = [file for file in direct_files if file.stem.lower() not in names]
        direct_files = [
            file for file in others if len(exercise_files) == 1 and definition in file.read_bytes()
        ]
    for stem in dict.fromkeys(file.stem for file in direct_files):
        files = [file for file in direct_files if file.stem == stem]
        submissions.append(match_file(files[0])._replace(files=files))
    if not any(submission.files or submission.similar_names for submission in submissions):
        raise InputError(f"{path} holds no file named like an exercise in {exercises}")
    return submissions


def write_marks(path: str, submissions: Sequence[Submission], grades: Sequence[Grade]) -> None:
    """Write a CSV file with a row per student and exercise."""
    rows = []
    for (student, *_), grade in zip(submissions, grades, strict=True):
        feedback = "\n".join(map(escape_control_characters, grade.feedback.split("\n")))
        score = "" if grade.status == "exercise error" else int(grade.passed)
        cells = [score, grade.status, feedback, grade.seed, FORMAT]
        rows.append(
            [escape_control_characters(student), escape_control_characters(grade.name), *cells]
        )
    write_csv(path, ["student", "exercise", "score", "status", "feedback", "seed", "format"], rows)


def _find_exercises(path: Path) -> dict[Path, list[Path]]:
    """Return each exercise file with the files at `path` that it grades."""
    exercises: dict[Path, list[Path]] = {}
    for file in [path] if path.is_file() else _glob_code_files(path, "*"):
        if exercise := find_exercise_file(file):
            exercises.setdefault(exercise, []).append(file)
    if not exercises:
        raise InputError(
            f"{path} holds no exercise, which is a Python file with a line {GRADING_LINE!r}, or a "
            "file named like a built-in exercise. To grade submissions, name the exercises with "
            "--exercises"
        )
    return exercises


def _glob_code_files(directory: Path, pattern: str) -> list[Path]:
    paths = _glob_visible(directory, pattern)
    return [path for path in paths if path.suffix.lower() in (".py", ".ipynb") and path.is_file()]


def _glob_visible(directory: Path, pattern: str) -> list[Path]:
    """Return the sorted matches, without hidden paths such as .ipynb_checkpoints and __MACOSX."""
    return [
        path
        for path in sorted(directory.glob(pattern))
        if not any(part.startswith((".", "__")) for part in path.relative_to(directory).parts)
    ]
