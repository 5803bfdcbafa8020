"""Converting users' values to validated float64 arrays, with errors that give the index."""

import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvxfqi.errors import InputError

Array = NDArray[Any]
EPS = float(np.finfo(float).eps)
TINY = 1e-300  # added to a divisor that may be 0; far below any ratio of valid data
# Beyond these, squares and products of the data leave the range of float64.
LARGEST, SMALLEST = 1e70, 1e-70


def real_array(values: Any, name: str) -> Array:
    """`values` as float64, not copied if it already is; text and complex values are refused."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if np.ma.is_masked(values):
        raise InputError(f"{name}{_format_index(np.argwhere(values.mask)[0])} is masked")
    if hasattr(values, "iloc") and hasattr(values, "columns"):
        for column, dtype in values.dtypes.items():
            if dtype.kind not in "biuf":
                real_array(values[column], f"{name}[{column!r}]")
        return values.to_numpy(dtype=np.float64, na_value=np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{name} is not rectangular: its rows differ in length") from None
    if array.dtype.kind not in "biuf":
        for index, item in np.ndenumerate(np.asarray(values, dtype=object)):
            if array.dtype.kind in "mM" or not isinstance(item, numbers.Real | np.bool_):
                raise InputError(f"{name}{_format_index(index)} is {item!r:.60}, not a real number")
    return array.real.astype(np.float64)


def validate_finite_array(values: object, name: str) -> Array:
    """Like `real_array`, and NaN and infinity are refused too."""
    array = real_array(values, name)
    validate_norm(array, name, largest=math.inf)
    return array


def validate_norm(array: Array, name: str, largest: float = LARGEST) -> float:
    """The Frobenius norm; computing it is also the fastest search for NaN and infinity."""
    flat = array.ravel(order="K")
    norm = math.sqrt(np.vdot(flat, flat))
    if not norm < largest:
        invalid = ~(np.abs(array) < largest)
        if invalid.any():
            index = tuple(np.argwhere(invalid)[0])
            value = array[index]
            reason = f"must be below {largest:g}" if np.isfinite(value) else "must be finite"
            text = "NaN" if np.isnan(value) else f"{value:g}"
            raise InputError(f"{name}{_format_index(index)} is {text}; values {reason}")
    if norm < SMALLEST and largest < math.inf and flat.any():
        raise InputError(f"{name} has no value above {SMALLEST:g}; give it in larger units")
    return norm


def validate_nonnegative_array(values: object, name: str) -> Array:
    """A private copy of finite values that are all at least 0."""
    array = validate_finite_array(values, name)
    if (array < 0).any():
        index = tuple(np.argwhere(array < 0)[0])
        raise InputError(f"{name}{_format_index(index)} is {array[index]:g}; it cannot be negative")
    return array.copy()


def validate_nonnegative_number(value: object, name: str) -> float:
    """One finite number that is at least 0."""
    if isinstance(value, float) and 0 <= value < math.inf:
        return float(value)
    array = validate_nonnegative_array(value, name)
    if array.ndim:
        raise InputError(f"{name} must be one number, not an array of shape {array.shape}")
    return float(array)


def validate_integer(value: object, name: str, least: int = 1) -> int:
    """A whole number that is at least `least`."""
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r:.60}")
    return int(value)


def validate_n_jobs(n_jobs: object) -> None:
    """Raise InputError unless `n_jobs` is None or a nonzero integer, as joblib requires."""
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise InputError(f"n_jobs is {n_jobs!r:.60}; give a number of workers, or -1 for all cores")


def make_generator(rng: Any) -> np.random.Generator:
    """The Generator for a seed, a list of seeds, a Generator or None."""
    try:
        return np.random.default_rng(rng)
    except TypeError, ValueError:
        raise InputError(
            f"rng is {rng!r:.60}; give a seed of 0 or more, or a NumPy Generator"
        ) from None


def draw_seed(rng: Any) -> int:
    """A seed that a report can print: `rng` itself if it is one, or else drawn from it."""
    generator = make_generator(rng)
    return int(rng if isinstance(rng, int | np.integer) else generator.integers(10**9))


def check_label_order(
    names: Iterable[object] | None, name: str, expected: Iterable[object] | None, other: str
) -> None:
    """Values are paired by position, so a label that both sides use must have the same index."""
    if names is None or expected is None:
        return
    expected_names = [str(each) for each in expected]
    known = set(expected_names)
    for actual, expected_name in zip(map(str, names), expected_names, strict=False):
        if actual != expected_name and actual in known:
            raise InputError(
                f"{name} has {actual!r} where {other} has {expected_name!r}; use one order"
            )


def _format_index(index: Sequence[int] | Array) -> str:
    return f"[{', '.join(str(i) for i in index)}]" if len(index) else ""
