"""Time limits on users' code, whether it runs in this process or in a child process."""

import contextlib
import multiprocessing.connection
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from multiprocessing.process import BaseProcess
from types import FrameType

type ChildProcess = subprocess.Popen[bytes] | BaseProcess

# A delay of 0 would cancel an interval timer, so an overdue one is restarted with this delay.
MIN_TIMER_SECONDS = 1e-3


class TimeLimitExceeded(BaseException):
    """The block of `time_limit` timed out. Users' `except Exception` clauses do not catch it."""


@contextlib.contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Raise TimeLimitExceeded inside the block after `seconds`; None or 0 sets no limit.

    It needs SIGALRM, so it has no effect on Windows or outside the main thread, and it cannot
    interrupt compiled code. The previous signal handler and timer are restored on exit.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    if sys.platform == "win32" or not seconds or not is_main_thread:
        yield
        return
    is_active = True

    def raise_timeout(signal_number: int, frame: FrameType | None) -> None:
        if is_active:
            raise TimeLimitExceeded

    start_time = time.monotonic()
    outer_delay, outer_interval = signal.setitimer(signal.ITIMER_REAL, 0)
    outer_handler = signal.signal(signal.SIGALRM, raise_timeout)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        is_active = False  # A late signal must not interrupt the restoration.
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, outer_handler or signal.SIG_DFL)
        if outer_delay:  # An enclosing timer, such as pytest-timeout's.
            remaining = max(outer_delay - (time.monotonic() - start_time), MIN_TIMER_SECONDS)
            signal.setitimer(signal.ITIMER_REAL, remaining, outer_interval)


def wait_for_process(process: ChildProcess, timeout: float | None) -> bool:
    """Return whether `process` exited within `timeout` seconds.

    On a timeout or an exception such as KeyboardInterrupt, its process group is killed. The caller
    still reaps it, with `wait()` or `join()`.
    """
    has_exited = False
    try:
        if isinstance(process, BaseProcess):
            has_exited = bool(multiprocessing.connection.wait([process.sentinel], timeout))
        else:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout)
                has_exited = True
    finally:
        if not has_exited:
            kill_process_group(process)
    return has_exited


def kill_process_group(process: ChildProcess) -> None:
    """Kill `process` and, on POSIX, its descendants if it has started a session of its own."""
    if sys.platform != "win32" and process.pid is not None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    if isinstance(process, subprocess.Popen) or process.is_alive():
        process.kill()
