"""Grading each file in a subprocess, so that a crash or a timeout affects only that file."""

import contextlib
import dataclasses
import faulthandler
import json
import multiprocessing
import os
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import forkserver
from multiprocessing.process import BaseProcess
from pathlib import Path

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from cvxfqi.course.grading import grade
from cvxfqi.course.result import Grade
from cvxfqi.course.submissions import Submission
from cvxfqi.errors import InputError
from cvxfqi.timeouts import kill_process_group, wait_for_process

if sys.platform == "win32":
    context = multiprocessing.get_context("spawn")
else:
    context = multiprocessing.get_context("forkserver")
MAX_TIMEOUT_SECONDS = 86400  # much larger values overflow the system's timers
_STATUS_PREFERENCE = ("pass", "exercise error", "fail", "timeout", "crash", "not started")


def grade_in_subprocesses(
    submissions: Sequence[Submission], seed: int, timeout: float, jobs: int | None = None
) -> Iterator[Grade]:
    """Yield the grades in order. Every file gets the same cases and `timeout` seconds."""
    if not 0 < timeout <= MAX_TIMEOUT_SECONDS:
        raise InputError(f"timeout is {timeout:g}; give seconds, up to {MAX_TIMEOUT_SECONDS}")
    _start_fork_server()
    running: set[BaseProcess] = set()
    lock = threading.Lock()  # Starting one process polls the others, which is not thread-safe.

    def grade_submission(submission: Submission) -> Grade:
        name, files = submission.exercise.stem, submission.files
        # A notebook and a script side by side are one submission; other duplicates are ambiguous.
        if len({file.with_suffix("") for file in files}) != 1:
            hint = "".join(f" The nearest name is {other!r}." for other in submission.similar_names)
            feedback = f"Found {len(files)} files named {name}.py or {name}.ipynb.{hint}"
            return Grade(name, "missing", feedback, seed)
        grades = {file: grade_file(file, submission.exercise) for file in files}
        file = min(files, key=lambda file: _STATUS_PREFERENCE.index(grades[file].status))
        note = f"\nThis is the grade of {file.name}, the better of the two files." * (
            len(files) > 1
        )
        return dataclasses.replace(grades[file], feedback=grades[file].feedback + note)

    def grade_file(file: Path, exercise: Path) -> Grade:
        name = exercise.stem
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            result_path = Path(directory, "grade.json")
            process = context.Process(
                target=_run_worker, args=(file, exercise, seed, timeout, result_path)
            )
            with lock:
                process.start()
                running.add(process)
            has_exited = wait_for_process(process, timeout)
            with lock:
                kill_process_group(process)  # with any processes that the answer left running
                running.remove(process)
                process.join()
            with contextlib.suppress(OSError, ValueError, TypeError):
                return Grade(**json.loads(result_path.read_bytes()))
        if not has_exited:
            return Grade(name, "timeout", f"No result in {timeout:g} s: an infinite loop?", seed)
        return Grade(name, "crash", f"Python ended with status {process.exitcode}.", seed)

    with ThreadPoolExecutor(jobs or cpu_count()) as pool:
        try:
            yield from pool.map(grade_submission, submissions)
        finally:  # After Ctrl-C, which does not reach another process group.
            with lock:
                for process in running:
                    kill_process_group(process)


def _start_fork_server() -> None:
    """Start the server with the grader imported, and restore the process-wide preload list."""
    if sys.platform == "win32":
        return
    # multiprocessing has a setter for this list, but no getter.
    previous_modules = getattr(forkserver._forkserver, "_preload_modules", ["__main__"])
    forkserver.set_forkserver_preload([__name__, "cvxpy"])
    try:
        forkserver.ensure_running()
    finally:
        forkserver.set_forkserver_preload(previous_modules)


def _run_worker(file: Path, exercise: Path, seed: int, timeout: float, result_path: Path) -> None:
    """In the subprocess: grade one file without output, write the Grade as JSON, and exit."""
    if sys.platform != "win32":
        os.setsid()
    with open(os.devnull, "w") as null_file:
        os.dup2(null_file.fileno(), 1)
        os.dup2(null_file.fileno(), 2)
    # Ends an infinite loop even if the parent has exited.
    faulthandler.dump_traceback_later(timeout + 5, exit=True, file=2)
    os.chdir(result_path.parent)
    os.environ["MPLBACKEND"] = "agg"  # plt.show() must not wait for a window to close
    sys.dont_write_bytecode = True
    try:
        with threadpool_limits(1):
            result = grade(file, exercise, seed)
    except InputError as error:
        result = Grade(exercise.stem, "crash", str(error), seed)
    result_path.write_text(json.dumps(dataclasses.asdict(result), default=float))
    os._exit(0)  # without waiting for threads that the answer left running
