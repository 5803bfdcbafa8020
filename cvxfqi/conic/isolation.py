"""Containing the process-wide effects of solvers that are written in C.

SCS, ECOS and OSQP replace the SIGINT handler while they run, and SCS prints warnings even when it
is not verbose.
"""

import contextlib
import ctypes
import sys
import threading
from collections.abc import Iterator
from typing import TextIO, cast

SIGNAL_HANDLING_SOLVERS = frozenset({"SCS", "ECOS", "OSQP"})
# Each saves and restores the handler, so overlapping calls would restore the wrong one.
_SOLVER_LOCK = threading.Lock()


class _FilteredOutput:
    """A stream that discards what the creating thread writes, and forwards everything else."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.muted_thread: int | None = threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self.muted_thread else self.stream.write(text)

    def __getattr__(self, name: str) -> object:
        return getattr(self.stream, name)


@contextlib.contextmanager
def isolate_solver(solver: str) -> Iterator[None]:
    """Run one signal-handling solver at a time, and discard its output but no other thread's."""
    if solver not in SIGNAL_HANDLING_SOLVERS:
        yield
        return
    with _SOLVER_LOCK:
        output = _FilteredOutput(sys.stdout)
        try:
            sys.stdout = cast(TextIO, output)
            yield
        finally:
            output.muted_thread = None
            if sys.stdout is output:
                sys.stdout = output.stream


def was_scs_interrupted() -> bool:
    """Whether SCS's handler received SIGINT during its last call.

    SCS's set-up records the signal and reports nothing, and its solve then clears the record.
    That record is the first integer of a versioned struct, which SCS publishes in a capsule.
    """
    name = "scs_interrupt_state_v1"
    capsule = getattr(sys.modules.get("_scs_interrupt_registry"), name, None)
    if capsule is None:
        return False
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name.encode())
    return ctypes.c_int.from_address(address).value != 0
