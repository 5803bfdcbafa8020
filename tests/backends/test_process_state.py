"""Solvers leave the process as they found it, and work in a restricted one."""

import os
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cvxfqi as fq
from cvxfqi.conic.isolation import isolate_solver
from tests.hard_problems import hard_problem


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("backend", ["clarabel", "scs", "osqp"])
def test_threads_leave_stdout_and_warning_filters_unchanged(backend):
    problems = [hard_problem("lasso", seed) for seed in range(12)]
    fq.solve(problems[0], backend)  # imports may add filters
    expected = sys.stdout, list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda problem: fq.solve(problem, backend), problems))
    assert (sys.stdout, list(warnings.filters)) == expected


def test_only_the_solvers_output_is_discarded(capsys):
    with isolate_solver("SCS"):
        print("from the solver")
        thread = threading.Thread(target=print, args=["from another thread"])
        thread.start()
        thread.join()
    assert capsys.readouterr().out == "from another thread\n"


# A thread sends SIGINT to its own process as soon as the solver has replaced Python's handler.
INTERRUPT_PROGRAM = """
import ctypes, os, signal, sys, threading, time
import numpy as np, cvxfqi as fq

get_handler = ctypes.pythonapi.PyOS_getsig
get_handler.restype = ctypes.c_void_p
signal.signal(signal.SIGINT, signal.default_int_handler)
python_handler = get_handler(signal.SIGINT)

def interrupt():
    while get_handler(signal.SIGINT) == python_handler:
        time.sleep(1e-4)
    os.kill(os.getpid(), signal.SIGINT)

rng = np.random.default_rng(0)
problem = fq.lasso(rng.normal(size=(200, 300)), rng.normal(size=200), 0.01)
threading.Thread(target=interrupt, daemon=True).start()
try:
    fq.solve(problem, sys.argv[1], plain=True)
except KeyboardInterrupt:
    print("interrupted", get_handler(signal.SIGINT) == python_handler)
"""


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("backend", ["scs", "osqp"])
def test_ctrl_c_raises_keyboard_interrupt(backend):
    command = [sys.executable, "-c", INTERRUPT_PROGRAM, backend]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "interrupted True\n", result.stderr


def test_kernels_compile_without_a_cache_directory():
    """With only the locator for zip archives, Numba finds no directory for any kernel."""
    code = (
        "import numpy as np, cvxfqi as fq;"
        "assert (fq.FusedLasso().prox(np.array([[0.0], [4.0]]), 1.0) == [[1], [3]]).all()"
    )
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "ZipCacheLocator"}
    subprocess.run([sys.executable, "-c", code], check=True, env=environment)


def test_solver_annotations_are_not_evaluated():
    def solve_lasso(X: ImportedOnlyForTyping, y, lam):  # noqa: F821
        return y - lam / 2

    np.testing.assert_allclose(
        fq.solve(fq.lasso(np.eye(2), [3, 1], 1), solve_lasso).coef, [2.5, 0.5]
    )
