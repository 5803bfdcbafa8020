"""A solver's process, so that a crash or a timeout loses one measurement and not the run."""

import contextlib
import importlib
import os
import pickle
import resource
import select
import signal
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

PICKLE_PROTOCOL = 4  # protocol 5 refers to private NumPy modules that adelie's NumPy 1 lacks
POLL_SECONDS = 0.05
GRACE_SECONDS = 0.5  # between the interrupt, which native code ignores, and the kill
MAX_WALL_CLOCK_FACTOR = 30  # times the CPU timeout, for a worker that is blocked
ROOT = Path(__file__).parents[2]


@dataclass
class WorkerError(Exception):
    """A request raised an exception, crashed, or used more CPU time than `timeout`."""

    message: str
    timeout: float | None = None


class Worker:
    """Calls the methods of one object in another process, which starts on first use."""

    def __init__(self, class_path, python=sys.executable):
        self.command = [python, "-m", "validation.speed.worker", class_path]
        self.process = None

    def call(self, method, *arguments, timeout):
        if self.process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.process = subprocess.Popen(
                self.command, cwd=ROOT, stderr=subprocess.DEVNULL, start_new_session=True, **pipes
            )
        timeout_error = WorkerError(f"timed out after {timeout:.2g} s", timeout)
        try:
            pickle.dump((method, arguments), self.process.stdin, PICKLE_PROTOCOL)
            self.process.stdin.flush()
            if not self._wait_for_reply(timeout):
                self.process.send_signal(signal.SIGUSR1)  # a kill would lose its compiled code
                if not self._wait_for_reply(GRACE_SECONDS):
                    self.close()
                    raise timeout_error
            status, value = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError) as error:
            self.close()
            raise WorkerError("crashed") from error
        if status != "ok":
            raise timeout_error if status == "interrupted" else WorkerError(value)
        return value

    def _wait_for_reply(self, cpu_seconds):
        import psutil

        process = psutil.Process(self.process.pid)
        cpu_deadline = sum(process.cpu_times()[:4]) + cpu_seconds
        deadline = time.monotonic() + MAX_WALL_CLOCK_FACTOR * cpu_seconds
        while not select.select([self.process.stdout], [], [], POLL_SECONDS)[0]:
            if sum(process.cpu_times()[:4]) > cpu_deadline or time.monotonic() > deadline:
                return False
        return True

    def close(self):
        if self.process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None


def get_cpu_time():
    """CPU seconds of this process and of its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure_cpu_time(function):
    start_time = get_cpu_time()
    function()
    return get_cpu_time() - start_time


def measure_min_time(function, budget_seconds):
    """The least CPU time of as many calls as start within the budget."""
    times = [measure_cpu_time(function)]
    while sum(times) < budget_seconds:
        times.append(measure_cpu_time(function))
    return min(times)


def serve_requests(class_path):
    warnings.simplefilter("ignore")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a solver prints must not reach the pipe
    module_name, class_name = class_path.split(":")
    service = getattr(importlib.import_module(module_name), class_name)()
    while sys.stdin.buffer.peek(1):
        method, arguments = pickle.load(sys.stdin.buffer)
        try:
            signal.signal(signal.SIGUSR1, signal.default_int_handler)
            reply = "ok", getattr(service, method)(*arguments)
        except KeyboardInterrupt:
            reply = "interrupted", None
        except Exception as error:
            reply = "error", f"{type(error).__name__}: {' '.join(str(error).split())}"[:200]
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        pickle.dump(reply, replies, PICKLE_PROTOCOL)
        replies.flush()


if __name__ == "__main__":
    serve_requests(sys.argv[1])
