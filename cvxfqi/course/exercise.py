"""An exercise file: the student's part, the grading line, and the grading part below it.

The two parts never run together, so a submission can be graded by another copy's grading part.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from numpy.random import Generator

from cvxfqi.course.cells import (
    GRADING_LINE,
    Cell,
    is_notebook,
    read_answer_cells,
    run_cell,
    split_script,
)
from cvxfqi.errors import InputError
from cvxfqi.extras import MissingExtraError
from cvxfqi.user_code import add_import_directory, format_error_location, load_module

# True while a file's top-level code runs, in which a call of `grade` must not start a new grading.
is_loading_file = ContextVar("is_loading_file", default=False)
type Function = Callable[..., Any]  # a student's code can return anything


class ExerciseError(InputError):
    """An error in the exercise's grading part, as opposed to the student's answer."""


class Finding(NamedTuple):
    """The result of one test. `curve` holds "steps" and, under any other label, values to plot."""

    passed: bool
    message: str
    curve: dict[str, list[float]] | None = None


type Test = Callable[[Function, Generator], Finding]


class Exercise:
    """`EXERCISE = Exercise("name_of_the_function", test, ..., hints=[...])`.

    A test is `test(function, rng) -> Finding`. They run in order until one fails. `hints` are
    ordered from least to most specific.
    """

    def __init__(self, function: str, *tests: Test, hints: Sequence[str] = ()) -> None:
        if not (isinstance(function, str) and tests and all(map(callable, tests))):
            raise InputError(
                'an Exercise takes a name and tests: Exercise("mine", solves("lasso"))'
            )
        self.function, self.tests = function, tests
        self.hints = [hints] if isinstance(hints, str) else list(hints)


def has_grading_part(path: Path) -> bool:
    """Return whether the file is a script in which a line starts with GRADING_LINE."""
    return not is_notebook(path) and b"\n" + GRADING_LINE.encode() in b"\n" + path.read_bytes()


@contextmanager
def load_exercise(path: Path, follow: bool = True) -> Iterator[Exercise]:
    """Yield the EXERCISE of the file's grading part; if `follow`, it can be a relative path."""
    if not has_grading_part(path):
        raise InputError(f"{path} is not an exercise: no line starts with {GRADING_LINE!r}")
    with ExitStack() as stack:
        module = stack.enter_context(load_module(path, "", "_grading"))
        try:
            _run_grading_part(path, vars(module))
        except (Exception, SystemExit) as error:
            message = f"the grading part of {path} fails: {format_error(error, path)}"
            raise InputError(message) from None
        exercise = getattr(module, "EXERCISE", None)
        if isinstance(exercise, str) and follow:
            exercise = stack.enter_context(load_exercise(path.parent / exercise, follow=False))
        if not isinstance(exercise, Exercise):
            raise InputError(f"the grading part of {path} must set EXERCISE = Exercise(...)")
        yield exercise


@contextmanager
def load_answer(path: Path, name: str, cell_errors: list[str] | None = None) -> Iterator[Function]:
    """Run the student's part of the file and yield its function. It can import adjacent files.

    As in Jupyter, an error ends only its own cell; its message is appended to `cell_errors`. In a
    file that is a single cell, as a plain script is, the error propagates.
    """
    cells = read_answer_cells(path)
    with (
        add_import_directory(path.parent, prepend=False),
        load_module(path, "", "_answer") as module,
    ):
        for cell in cells:
            try:
                with is_loading_file.set(True):
                    run_cell(cell, vars(module))
            except (Exception, SystemExit) as error:
                if len(cells) == 1 or isinstance(error, MissingExtraError):
                    raise
                if cell_errors is not None:
                    cell_errors.append(format_error(error, Path(cell.filename)))
        if not callable(function := getattr(module, name, None)):
            location = " above the grading line" if has_grading_part(path) else ""
            raise InputError(f"{path.name} defines no function {name}{location}")
        yield function


def format_error(error: BaseException, source: Path | None = None) -> str:
    """Return the error with its last line in `source`, by default the user's file."""
    location = format_error_location(error, Path(__file__).parent, source)
    if isinstance(error, InputError):
        return f"{error!s:.500}{location}"
    if not (location or isinstance(error, SyntaxError)):
        location = " (in the grader: check the function's arguments and what it returns)"
    return f"{type(error).__name__}: {error!s:.500}{location}"


def _run_grading_part(path: Path, namespace: dict[str, Any]) -> None:
    try:
        with is_loading_file.set(True):
            run_cell(Cell(split_script(path)[1], str(path)), namespace)
    except NameError:
        # Code that a student appended, such as fq.grade(answer, ...), uses names from above.
        if "EXERCISE" not in namespace:
            raise
