import io
import sys

import pytest

from cvxfqi import progress
from cvxfqi.progress import show_progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def capture_stderr(monkeypatch, stream, delay_seconds):
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay_seconds)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    return stream


@pytest.mark.parametrize(("stream_type", "delay_seconds"), [(Terminal, 1e9), (io.StringIO, 0)])
def test_short_or_redirected_loop_prints_nothing(monkeypatch, stream_type, delay_seconds):
    stream = capture_stderr(monkeypatch, stream_type(), delay_seconds)
    assert list(show_progress(range(4), "work")) == [0, 1, 2, 3]
    assert stream.getvalue() == ""


@pytest.mark.parametrize("is_notebook", [False, True])
def test_long_loop_shows_bar(monkeypatch, is_notebook):
    stream = capture_stderr(monkeypatch, io.StringIO() if is_notebook else Terminal(), 0)
    if is_notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    assert list(show_progress(iter("abcd"), "work", total=4)) == list("abcd")
    assert "work" in stream.getvalue() and "1/4" in stream.getvalue()


def test_inner_loop_has_no_bar_once_outer_bar_is_shown(monkeypatch):
    stream = capture_stderr(monkeypatch, Terminal(), 0)
    for index in show_progress(range(2), "outer"):
        assert list(show_progress(range(3), f"inner {index}")) == [0, 1, 2]
    assert "inner 0" in stream.getvalue() and "outer" in stream.getvalue()
    assert "inner 1" not in stream.getvalue()


def test_bar_is_released_after_break(monkeypatch):
    stream = capture_stderr(monkeypatch, Terminal(), 0)
    for index in show_progress(range(5), "first"):
        if index == 2:
            break
    list(show_progress(range(3), "second"))
    assert "second" in stream.getvalue()
