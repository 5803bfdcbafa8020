"""Context managers around a solver call. Each is safe to use from several threads at once."""

import contextlib
import ctypes
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager


class SharedContext:
    """Reference-counts a context manager that changes process-wide state.

    The first thread to enter applies the change, and the last thread to exit reverts it.
    """

    def __init__(self, create_context: Callable[[], AbstractContextManager[None]]) -> None:
        self._create_context = create_context
        self._lock = threading.Lock()
        self._exit_stack = contextlib.ExitStack()
        self._user_count = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._user_count == 0:
                self._exit_stack.enter_context(self._create_context())
            self._user_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._user_count -= 1
            if self._user_count == 0:
                self._exit_stack.close()


@contextlib.contextmanager
def _redirect_stdout_to_stderr() -> Iterator[None]:
    """Send what Python code, C code and child processes print to standard error."""
    stdout, saved_descriptor = sys.stdout, os.dup(1)
    stdout.flush()
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        ctypes.CDLL(None if os.name == "posix" else "ucrtbase").fflush(None)
        os.dup2(saved_descriptor, 1)
        os.close(saved_descriptor)


STDOUT_TO_STDERR = SharedContext(_redirect_stdout_to_stderr)


class _WarningRecorder:
    """The message pattern of a warnings filter: it matches, and stores, one thread's warnings."""

    pattern = ""  # scikit-learn reads this when it copies the filters to its workers.

    def __init__(self) -> None:
        self.thread_id = threading.get_ident()
        self.messages: dict[str, None] = {}

    def match(self, message: str) -> bool:
        if threading.get_ident() != self.thread_id:
            return False
        self.messages[message] = None
        return True


@contextlib.contextmanager
def record_warnings() -> Iterator[dict[str, None]]:
    """Suppress the current thread's warnings, and yield their messages as an ordered set.

    `warnings.catch_warnings` restores a saved copy of the filters, which corrupts them when threads
    overlap. This inserts one filter and removes that same filter.
    """
    recorder = _WarningRecorder()
    warning_filter = ("ignore", recorder, Warning, None, 0)
    namespace = vars(warnings)
    filters = namespace["_get_filters"]()
    filters.insert(0, warning_filter)
    namespace["_filters_mutated"]()  # Otherwise a warning that was shown once is skipped.
    try:
        yield recorder.messages
    finally:
        with contextlib.suppress(ValueError):  # The solver may have reset the filters.
            filters.remove(warning_filter)
