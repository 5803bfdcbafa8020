"""The checker leaves process-wide state unchanged, also when calls overlap in threads."""

import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cvxfqi as fq

PROBLEM, OPTIMUM = fq.lasso(np.eye(3), [3.0, -2.0, 0.5], 2.0), np.array([2.0, -1.0, 0.0])


def get_process_state():
    alarm_handler = signal.getsignal(signal.SIGALRM) if hasattr(signal, "SIGALRM") else None
    return sys.stdout, list(warnings.filters), warnings.showwarning, alarm_handler


def test_overlapping_calls_restore_state_and_keep_their_own_warnings():
    first_started, second_started, first_returned = (threading.Event() for _ in range(3))

    def first_solver(X, y, lam):
        first_started.set()
        assert second_started.wait(60)
        warnings.warn("first", stacklevel=1)
        return OPTIMUM

    def second_solver(X, y, lam):
        second_started.set()
        assert first_returned.wait(60)
        warnings.warn("second", stacklevel=1)
        return OPTIMUM

    fq.judge(PROBLEM, OPTIMUM)  # Lazy imports add filters of their own.
    expected = get_process_state()
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(fq.judge, PROBLEM, first_solver)
        assert first_started.wait(60)
        second = pool.submit(fq.judge, PROBLEM, second_solver)
        assert first.result().passed
        first_returned.set()
    assert (first.result().warnings, second.result().warnings) == (("first",), ("second",))
    assert get_process_state() == expected


def test_check_restores_state_after_a_crash():
    fq.check(lambda X, y, lam: 1 / 0, only="tall")
    expected = get_process_state()
    assert fq.check(lambda X, y, lam: 1 / 0, only="tall").failures
    assert get_process_state() == expected


def test_warning_that_was_already_shown_is_recorded():
    def solver(X, y, lam):
        warnings.warn("repeated", stacklevel=1)
        return OPTIMUM

    with warnings.catch_warnings(record=True, action="default") as shown:
        solver(None, None, None)
        assert fq.judge(PROBLEM, solver).warnings == ("repeated",)
    assert len(shown) == 1


def test_solver_can_use_scikit_learn_workers():
    from sklearn.utils.parallel import Parallel, delayed

    assert fq.judge(PROBLEM, lambda X, y, lam: Parallel()([delayed(np.copy)(OPTIMUM)])[0]).passed


def test_deferred_annotations_are_not_evaluated():
    def solver(X: OnlyForTyping, y, lam, max_iter: OnlyForTyping = 1):  # noqa: F821
        return fq.solve(fq.lasso(X, y, lam), "reference").coef * (1 - 1 / max_iter**2)

    assert fq.judge(PROBLEM, solver).reason == "suboptimal"
    assert fq.check(solver, only="tall").diagnoses
    with pytest.raises(fq.InputError, match="cannot be called"):
        fq.check(solver, intercept=True)
