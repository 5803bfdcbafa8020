"""Calling a solver in a worker process, where a hang or crash in compiled code ends one case."""

import pickle
import queue
import re
import time
from collections.abc import Callable

import cloudpickle
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from cvxfqi.errors import InputError
from cvxfqi.verify.calls import TIMEOUT_RESULT, Call, CallResult, LocalExecutor

# A worker interrupts Python code itself. It is killed if it has not replied this much later.
GRACE_SECONDS = 1.0
PROCESS_DIED = "ProcessDied"

_executor: LocalExecutor | None = None  # set in a worker process only


class IsolatedExecutor:
    """Calls a solver function in persistent worker processes, one for each concurrent call.

    A worker is replaced only when it dies or hangs, so the solver keeps its compiled code and its
    state between calls. `startup_timeout` is the least timeout of a worker's first call.
    """

    def __init__(self, function: Callable[..., object], startup_timeout: float | None) -> None:
        try:
            self._pickled_function = cloudpickle.dumps(function)
        except Exception as error:
            raise InputError(
                f"the solver cannot be sent to a worker process ({error}); define it in a module "
                "that can be imported, or leave out isolate and n_jobs"
            ) from None
        self._startup_timeout = startup_timeout
        self._idle_workers: queue.LifoQueue[ProcessPoolExecutor] = queue.LifoQueue()
        self._workers: set[ProcessPoolExecutor] = set()

    def execute_call(self, call: Call, timeout: float | None) -> CallResult:
        """Return the worker's result, or a timeout or a crash if the worker gives none."""
        start_time = time.perf_counter()
        try:
            worker = self._idle_workers.get_nowait()
        except queue.Empty:
            worker = self._start_worker()
            timeout = timeout and self._startup_timeout and max(timeout, self._startup_timeout)
        call_count = 1 if call.previous is None else 2
        future = worker.submit(_execute_in_worker, call, timeout)
        try:
            result: CallResult = future.result(timeout and call_count * timeout + GRACE_SECONDS)
        except TimeoutError:
            result = TIMEOUT_RESULT
        except BrokenProcessPool as error:
            result = CallResult(None, "crash", _describe_exit(error))
        except pickle.PicklingError as error:
            result = CallResult(None, "crash", f"PicklingError: {error}")
        else:
            self._idle_workers.put(worker)
            return result
        self._stop_worker(worker)
        return result._replace(seconds=time.perf_counter() - start_time)

    def close(self) -> None:
        """Kill all workers. A later call starts a new one."""
        self._idle_workers = queue.LifoQueue()
        for worker in list(self._workers):
            self._stop_worker(worker)

    def _start_worker(self) -> ProcessPoolExecutor:
        worker = ProcessPoolExecutor(max_workers=1)
        self._workers.add(worker)
        try:
            worker.submit(_load_in_worker, self._pickled_function).result()
        except Exception as error:
            self._stop_worker(worker)
            raise InputError(f"a worker process cannot load the solver: {error!r:.300}") from None
        return worker

    def _stop_worker(self, worker: ProcessPoolExecutor) -> None:
        self._workers.discard(worker)
        worker.shutdown(kill_workers=True)


def _load_in_worker(pickled_function: bytes) -> None:
    global _executor
    _executor = LocalExecutor(pickle.loads(pickled_function))


def _execute_in_worker(call: Call, timeout: float | None) -> CallResult:
    assert _executor is not None
    return _executor.execute_call(call, timeout)


def _describe_exit(error: BrokenProcessPool) -> str:
    """Return a message with the signal or exit code, which loky gives as "{SIGSEGV(-11)}"."""
    exit_code = re.search(r"\{(.+?)\}", str(error))
    detail = f" with {exit_code[1]}" if exit_code else ""
    return f"{PROCESS_DIED}: the solver's process ended{detail}"
