"""A solver in another language, called through a command and two text files."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from cvxfqi.arrays import Array, validate_nonnegative_number
from cvxfqi.errors import CvxfqiError, InputError, UnsupportedError
from cvxfqi.timeouts import wait_for_process

HEADER = "cvxfqi-problem 1"


class CommandError(CvxfqiError):
    """The command crashed, or left no answer that can be read."""


def validate_timeout(timeout: float | None) -> float | None:
    """Return `timeout` in seconds, or None for no limit, which 0 also means."""
    return None if timeout is None else validate_nonnegative_number(timeout, "timeout") or None


class Command:
    """A solver function that runs `line PROBLEM_FILE ANSWER_FILE`, without a shell.

    `{input}` and `{output}` in the line put the two paths elsewhere than at its end. A run that
    lasts over `timeout` seconds is killed, with its children, and raises TimeoutError.
    """

    def __init__(self, line: str, timeout: float | None = 30.0) -> None:
        self.line = self.__name__ = line
        self.timeout = validate_timeout(timeout)
        try:
            self.argv = shlex.split(line, posix=os.name == "posix")
        except ValueError as error:
            raise InputError(f"the command {line!r} cannot be parsed: {error}") from None
        if not self.argv or shutil.which(self.argv[0]) is None:
            raise InputError(f"the command {line!r} does not start with a program that can be run")
        self.argv += [path for path in ("{input}", "{output}") if path not in line]

    def __call__(
        self,
        X: Array | list[Array],
        y: Array | list[Array],
        lam_or_features: float | Array,
        bound: float | None = None,
        **options: Any,
    ) -> Array | tuple[Array, Array]:
        """Write the problem file, run the command, and return the contents of its answer file."""
        if bound is None:
            options = {"lam": lam_or_features, **options}
        else:
            options = {"features": lam_or_features, "bound": bound, **options}
        with tempfile.TemporaryDirectory(prefix="cvxfqi-") as directory:
            problem, answer, log = (Path(directory, name) for name in ("problem", "answer", "log"))
            _write_problem_file(problem, X, y, **options)
            argv = [argument.replace("{input}", str(problem)) for argument in self.argv]
            self._run_process([argument.replace("{output}", str(answer)) for argument in argv], log)
            values = _load_answer_table(answer)
        is_multitask = isinstance(X, list) or np.ndim(y) == 2
        if not is_multitask and 1 in values.shape:
            values = values.ravel()
        if not options.get("intercept"):
            return values
        if len(values) == (X[0] if isinstance(X, list) else X).shape[1]:
            raise CommandError("the answer file lacks its last line, the intercept")
        return values[:-1], values[-1]

    def _run_process(self, argv: list[str], log: Path) -> None:
        """Run `argv` with its output in `log`; raise TimeoutError or CommandError if it fails."""
        with log.open("wb") as output:
            process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        try:
            if not wait_for_process(process, self.timeout):
                raise TimeoutError(f"no answer within {self.timeout:g} s")
        finally:
            status = process.wait()
        if status:
            cause = f"killed by {signal.strsignal(-status)}" if status < 0 else f"exit {status}"
            with log.open("rb") as output:
                output.seek(max(0, log.stat().st_size - 1000))
                last_line = output.read().decode(errors="replace").strip().splitlines()[-1:]
            raise CommandError(": ".join([cause, *last_line]))


def _write_problem_file(
    path: Path, X: Array | list[Array], y: Array | list[Array], **options: Any
) -> None:
    """Write every argument as a named matrix; X, y and sample_weight repeat for each task."""
    task_data = {"X": X, "y": y, "sample_weight": options.pop("sample_weight", None)}
    designs = X if isinstance(X, list) else [X]
    blocks = [
        (name, value[task] if isinstance(X, list) else value)
        for task in range(len(designs))
        for name, value in task_data.items()
        if value is not None
    ]
    if "groups" in options:
        membership = np.zeros((designs[0].shape[1], len(options["groups"])))
        for label, group in enumerate(options["groups"]):
            membership[group, label] = 1
        if membership.sum(axis=1).max() > 1:  # Overlapping groups give a feature no single label.
            del options["groups"]
            options["membership"] = membership
        else:
            options["groups"] = membership.argmax(axis=1)
    with path.open("w", encoding="ascii") as file:
        print(HEADER, file=file)
        for name, value in [*blocks, *options.items()]:
            if callable(value):
                raise UnsupportedError("a command cannot be given an oracle")
            matrix = np.asarray(value.toarray() if scipy.sparse.issparse(value) else value, float)
            matrix = matrix.reshape(-1, 1) if matrix.ndim < 2 else matrix
            print(name, *matrix.shape, file=file)
            np.savetxt(file, matrix, fmt="%.17g")


def _load_answer_table(path: Path) -> Array:
    """Return the numbers in the answer file as a matrix."""
    if not path.exists() or not path.stat().st_size:
        raise CommandError("the command wrote nothing to the answer file")
    try:
        return np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
    except ValueError as error:
        raise CommandError(f"the answer file is not a table of numbers: {error}") from None
