"""Running kernels: interpreted while that is faster than waiting for Numba, compiled afterwards.

Numba's disk cache misses edits in other files, so kernels that call each other share a file.
"""

import inspect
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from cvxfqi.compilation import compile_kernel

MAX_INTERPRETED_SIZE = 5_000  # entries of data that the interpreter handles in milliseconds
CALL_SECONDS = 1e-3  # added to each interpreted call, which may be too short for the clock
OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}

_compiled_kernels: set[object] = set()
_registered_modules: set[str] = set()
_can_interpret = ContextVar("can_interpret", default=True)
_interpreter_seconds_left = 0.5  # about the time to load Numba and a cached kernel


@contextmanager
def disable_interpreter() -> Iterator[None]:
    """Run only compiled code, so that a result's last digits do not depend on earlier calls."""
    token = _can_interpret.set(False)
    try:
        yield
    finally:
        _can_interpret.reset(token)


def run_kernel[T](kernel: Callable[..., T], size: int, *arguments: object) -> T:
    """Call a kernel on data of `size` entries."""
    global _interpreter_seconds_left
    if kernel not in _compiled_kernels:
        if size <= MAX_INTERPRETED_SIZE and _interpreter_seconds_left > 0 and _can_interpret.get():
            start_time = time.process_time()
            with np.errstate(all="ignore"):
                result = kernel(*arguments)
            _interpreter_seconds_left -= time.process_time() - start_time + CALL_SECONDS
            return result
        _register_module(kernel.__module__)
        _compiled_kernels.add(kernel)
    return compile_kernel(kernel, nogil=True, **OPTIONS)(*arguments)


def _register_module(name: str) -> None:
    """Let compiled code call the module's functions."""
    from numba.extending import register_jitable

    if name not in _registered_modules:
        for _, function in inspect.getmembers(sys.modules[name], inspect.isfunction):
            register_jitable(**OPTIONS)(function)
        _registered_modules.add(name)  # last, so that no other thread compiles too early
