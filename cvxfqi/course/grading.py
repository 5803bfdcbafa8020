"""Grading one answer in this process."""

import os
import re
import textwrap
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from cvxfqi.arrays import draw_seed
from cvxfqi.course.catalog import find_exercise_file, list_builtin_exercises
from cvxfqi.course.cells import GRADING_LINE
from cvxfqi.course.exercise import (
    Exercise,
    ExerciseError,
    Finding,
    Function,
    format_error,
    is_loading_file,
    load_answer,
    load_exercise,
)
from cvxfqi.course.result import Grade, SkippedGrade
from cvxfqi.errors import InputError
from cvxfqi.extras import MissingExtraError

# Errors that can occur in any exercise: a pattern in the feedback, and the cause to put above it.
_COMMON_ERRORS = {
    r"is None, not a real": "returns None. Is a `return` missing?",
    r"is Variable\(.*not a real": "returns a CVXPY variable. Return its `.value` after `solve`.",
    r"truth value of an array": "uses an array as a condition. Use np.where or np.maximum.",
    r"returned shape \(\)": "returns one number. Return an array, with a value for each entry.",
    r"\) is \[.*\bnan\b": "returns nan. Does it divide 0 by 0?",
}


def grade(
    answer: Function | str | os.PathLike[str],
    exercise: Exercise | str | os.PathLike[str] | None = None,
    rng: int | np.random.Generator | None = None,
    hint: int = 0,
) -> Grade:
    """Grade a function, or the one in a script or notebook, on new random cases. This runs it.

    exercise  an exercise file, the name of a built-in one such as "ex06_fista", or an Exercise; by
              default, the answer file's own grading part or the exercise of the same name
    rng       `result.seed` gives the same cases again
    hint      how many of the exercise's hints the result shows
    """
    if is_loading_file.get():
        return SkippedGrade("fq.grade", "skipped", "The file is already being graded.", 0)
    if not isinstance(hint, int) or hint < 0:
        raise InputError(f"hint is {hint!r:.60}; give the number of hints to show")
    if isinstance(answer, str | os.PathLike) and Path(answer).is_file():
        answer = Path(answer)
        exercise = answer if exercise is None else exercise
    elif not callable(answer):
        raise InputError(f"answer is {answer!r:.200}; give a function or a file that exists")
    with ExitStack() as stack:
        if isinstance(exercise, Exercise):
            name = exercise.function
        else:
            path = _resolve_exercise_path(exercise)
            name, exercise = path.stem, stack.enter_context(load_exercise(path))
        result = _run_tests(answer, exercise, name, draw_seed(rng))
    return replace(result, hints=exercise.hints, shown_hint_count=hint)


def _resolve_exercise_path(exercise: object) -> Path:
    """Return the file to load for a path that exists, or for a bare name."""
    if isinstance(exercise, str | os.PathLike):
        path = Path(exercise)
        if path.is_file():
            return find_exercise_file(path) or path
        if len(path.parts) == 1 and (file := find_exercise_file(path)):
            return file
    raise InputError(
        f"exercise is {exercise!r:.200}; give the path of the exercise's file, or one of the names "
        + ", ".join(list_builtin_exercises())
    )


def _run_tests(answer: Function | Path, exercise: Exercise, name: str, seed: int) -> Grade:
    """Run the exercise's tests on `answer` until one fails. Its exceptions become a Grade."""
    findings: list[Finding] = []
    cell_errors: list[str] = []

    def make_grade(status: str, feedback: str) -> Grade:
        for symptom, cause in _COMMON_ERRORS.items():
            if re.search(symptom, feedback):
                feedback = f"{exercise.function} {cause}\n{feedback}"
        content = b"" if callable(answer) else answer.read_bytes()
        grading_part = content.partition(GRADING_LINE.encode())[2]
        if status != "pass" and f"\ndef {exercise.function}(".encode() in grading_part:
            feedback += f"\nAn answer below the line {GRADING_LINE!r} is not graded. Move it above."
        feedback += "".join(f"\nA cell stopped with {error}" for error in cell_errors)
        curve = next((finding.curve for finding in findings if finding.curve), None)
        return Grade(name, status, feedback, seed, curve)

    source = Path() if callable(answer) else answer
    loader = (
        nullcontext(answer)
        if callable(answer)
        else load_answer(answer, exercise.function, cell_errors)
    )
    try:
        with loader as function:
            if code := getattr(function, "__code__", None):
                source = Path(code.co_filename)
                if code.co_names == ("NotImplementedError",):
                    return make_grade("not started", f"{exercise.function} is still the stub.")
            rng = np.random.default_rng(seed)
            for test in exercise.tests:
                findings.append(finding := test(function, rng))
                if not isinstance(finding, Finding):
                    raise ExerciseError(f"an exercise's test returned {finding!r:.60}, no Finding")
                if not finding.passed:
                    break
    except (ExerciseError, MissingExtraError) as error:
        return Grade(name, "exercise error", str(error), seed)
    except (Exception, SystemExit) as error:
        return make_grade("crash", format_error(error, source))
    messages = [finding.message for finding in findings]
    if not findings[-1].passed:  # The failure comes first, so that it does not read as a pass.
        messages = [messages[-1], *(f"Passed: {message}" for message in messages[:-1])]
    feedback = "\n".join(map(_wrap_message, messages))
    return make_grade("pass" if findings[-1].passed else "fail", feedback)


def _wrap_message(message: str) -> str:
    """Wrap each line of `message`, except the indented ones, which are code or numbers."""
    lines = message.split("\n")
    return "\n".join(line if line[:1] == " " else textwrap.fill(line, 100) for line in lines)
