"""One call of a solver, in whichever process it runs: its arguments, time, warnings and errors."""

import copy
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from cvxfqi.data.formats import ArrayFormat, restore_format
from cvxfqi.timeouts import TimeLimitExceeded, time_limit
from cvxfqi.user_code import format_error_location
from cvxfqi.verify.monitoring import record_warnings

# Recent small arguments are kept alive, so that a cache keyed on id() does not fail at random.
RETAINED_CALL_COUNT = 500


@dataclass(frozen=True, eq=False)
class Call:
    """The arguments of one call, each under its documented name. The solver gets copies.

    `formats` has the formats of X and y, which are applied last since pickling loses strides.
    `previous` is a call to make first, in the same array objects.
    """

    positional: dict[str, Any]
    keywords: dict[str, Any]
    formats: dict[str, tuple[ArrayFormat, ...]] = field(default_factory=dict)
    previous: Call | None = None
    is_small: bool = True


class CallResult(NamedTuple):
    """What a call returned, or else the `reason` ("crash" or "timeout") and its `message`."""

    returned: object = None
    reason: str = ""
    message: str = ""
    seconds: float = 0.0
    warnings: tuple[str, ...] = ()
    modified: str = ""  # the name of an argument that the solver changed


TIMEOUT_RESULT = CallResult(None, "timeout", "no answer within the time limit")


class LocalExecutor:
    """Calls a solver function in the current process."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        self._retained_calls: deque[Call] = deque(maxlen=RETAINED_CALL_COUNT)

    def execute_call(self, call: Call, timeout: float | None) -> CallResult:
        """Call the function on copies of the arguments, and compare them afterwards."""
        actual = _copy_arguments(call)
        if call.previous is not None:
            previous = _copy_arguments(call.previous)
            self._call_function(previous, timeout)
            for name, value in actual.positional.items():
                actual.positional[name] = _overwrite_arrays(previous.positional[name], value)
        if call.is_small:
            self._retained_calls.append(actual)
        result = self._call_function(actual, timeout)
        return result._replace(modified=_find_modified_argument(actual, call))

    def close(self) -> None:
        """Release the retained arguments."""
        self._retained_calls.clear()

    def _call_function(self, call: Call, timeout: float | None) -> CallResult:
        start_time = time.perf_counter()
        with record_warnings() as messages:
            try:
                with time_limit(timeout):
                    result = CallResult(self.function(*call.positional.values(), **call.keywords))
            except TimeLimitExceeded, TimeoutError:
                result = TIMEOUT_RESULT
            except (Exception, SystemExit) as error:
                location = format_error_location(error, Path(__file__).parent)
                text = " ".join(str(error).split())
                result = CallResult(None, "crash", f"{type(error).__name__}: {text:.300}{location}")
        warnings = tuple(dict.fromkeys(text[:200] for text in messages))[:5]
        return result._replace(seconds=time.perf_counter() - start_time, warnings=warnings)


def _copy_arguments(call: Call) -> Call:
    """Return the call with writable copies of its arrays, X and y in their recorded formats."""
    positional = {}
    for name, value in call.positional.items():
        if not (formats := call.formats.get(name)):
            positional[name] = _copy_value(value)
        elif isinstance(value, list):
            positional[name] = [restore_format(v, f) for v, f in zip(value, formats, strict=True)]
        else:
            positional[name] = restore_format(value, formats[0])
    keywords = {name: _copy_value(value) for name, value in call.keywords.items()}
    return replace(call, positional=positional, keywords=keywords)


def _copy_value(value: object) -> object:
    is_data = isinstance(value, list | np.ndarray | scipy.sparse.sparray)
    return copy.deepcopy(value) if is_data else value


def _overwrite_arrays(old: object, new: object) -> object:
    """Return the values of `new`, stored in the dense arrays of `old` where the shapes agree."""
    if isinstance(old, list) and isinstance(new, list):
        return [_overwrite_arrays(*pair) for pair in zip(old, new, strict=True)]
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and old.shape == new.shape:
        old[...] = new
        return old
    return new


def _find_modified_argument(actual: Call, expected: Call) -> str:
    """Return the name of the first argument that differs, or "". `start` may be updated."""
    after, before = actual.positional | actual.keywords, expected.positional | expected.keywords
    names = (name for name in before if name != "start")
    return next((name for name in names if not _is_equal(after[name], before[name])), "")


def _is_equal(actual: Any, expected: Any) -> bool:
    """Compare the values of two arrays, sparse arrays, numbers or lists of them."""
    if actual is expected:
        return True
    if isinstance(expected, list):
        is_same_length = isinstance(actual, list) and len(actual) == len(expected)
        return is_same_length and all(map(_is_equal, actual, expected, strict=True))
    if scipy.sparse.issparse(expected):
        first = scipy.sparse.csc_array(actual, dtype=float)
        return first.shape == expected.shape and (first != expected).nnz == 0
    return np.array_equal(actual, expected)
