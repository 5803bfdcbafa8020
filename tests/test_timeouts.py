"""Time limits in this process and on child processes."""

import multiprocessing
import signal
import subprocess
import sys
import time

import pytest

from cvxfqi.timeouts import TimeLimitExceeded, time_limit, wait_for_process

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def test_time_limit_interrupts_and_restores_the_signal_handler():
    expected = signal.getsignal(signal.SIGALRM)
    with pytest.raises(TimeLimitExceeded), time_limit(0.01):
        time.sleep(60)
    assert signal.getsignal(signal.SIGALRM) == expected


def test_enclosing_time_limit_resumes():
    with time_limit(1000):
        with time_limit(60):
            pass
        assert 900 < signal.getitimer(signal.ITIMER_REAL)[0] <= 1000


def test_timeout_kills_the_descendants_of_a_command():
    command = ["sh", "-c", "sleep 60 & echo started; wait"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        assert not wait_for_process(process, 0.01)
        process.communicate(timeout=30)  # The pipe closes only when `sleep` is dead too.
    assert process.returncode == -signal.SIGKILL


@pytest.mark.parametrize(("seconds", "timeout", "exit_code"), [(0, 60, 0), (60, 0.01, -9)])
def test_multiprocessing_child_exits_or_is_killed(seconds, timeout, exit_code):
    process = multiprocessing.get_context("spawn").Process(target=time.sleep, args=(seconds,))
    process.start()
    assert wait_for_process(process, timeout) == (exit_code == 0)
    process.join()
    assert process.exitcode == exit_code
