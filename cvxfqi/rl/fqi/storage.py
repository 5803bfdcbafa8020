"""The arrays of a Q-function file, and their validation.

Version 1 has the fitted weights and the history. Version 2 adds gamma, the advice on a divergence
and, unless min_samples is 0, the sample counts that decide which actions are eligible.
"""

import os
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import Array
from cvxfqi.errors import InputError
from cvxfqi.files import write_atomically
from cvxfqi.tables import read_arrays

FILE_VERSION = 2
HISTORY_DTYPE = [(name, float) for name in ("gap", "change", "weight_change", "truncated")]
_STATUSES = ("converged", "not converged", "diverged")

# For each array: the allowed dtype kinds, and a letter for the length of each axis.
_VERSION_1_LAYOUT = {
    "coef": ("f", "AdT"),
    "intercept": ("f", "AT"),
    "actions": ("ifU", "A"),
    "tasks": ("U", "T"),
    "q_max": ("f", "T"),
    "feature_names": ("U", "d"),
    "history": ("V", "i"),
    "status": ("U", ""),
    "columns": ("fU", "c"),  # an empty list is stored as floats
    "needs": ("fU", "n"),
}
_VERSION_2_LAYOUT = {"gamma": ("f", "T"), "advice": ("U", ""), "min_samples": ("i", "")}
_SUPPORT_LAYOUT = {
    "pools_tasks": ("b", ""),
    "baselines": ("f", "d"),
    "is_indicator": ("b", "d"),
    "indicator_totals": ("i", "k"),
    "sample_counts": ("i", "AT"),
    "active_counts": ("i", "AdT"),
    "total_counts": ("i", "AkT"),
    "coverage": ("f", "3"),
}


def write_q_arrays(path: str | os.PathLike[str], arrays: Mapping[str, ArrayLike]) -> None:
    """Write a Q-function file of the current version."""
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, q_function_version=FILE_VERSION, **arrays)


def read_q_arrays(path: str | os.PathLike[str]) -> dict[str, Array]:
    """The validated arrays of a Q-function file of any version, in the current version's form."""
    message = f"{path} is not a saved Q-function, or is damaged"
    try:
        arrays = read_arrays(path)
    except InputError as error:
        raise InputError(message) from error
    if not _matches_layout(arrays, {"q_function_version": ("i", "")}):
        raise InputError(message)
    version = arrays["q_function_version"].item()
    if not 1 <= version <= FILE_VERSION:
        raise InputError(f"{path} has format {version}; this cvxfqi reads 1 to {FILE_VERSION}")
    if version == 1 and "q_max" in arrays:  # every action that a task has a sample of is eligible
        gamma = np.full(arrays["q_max"].shape, np.nan)
        arrays |= {"gamma": gamma, "advice": np.array(""), "min_samples": np.array(0)}
    layout = _VERSION_1_LAYOUT | _VERSION_2_LAYOUT
    if _matches_layout(arrays, layout) and arrays["min_samples"]:
        layout |= _SUPPORT_LAYOUT
    if not (_matches_layout(arrays, layout) and _has_valid_values(arrays)):
        raise InputError(message)
    return arrays


def _matches_layout(arrays: dict[str, Array], layout: dict[str, tuple[str, str]]) -> bool:
    """Whether each array of `layout` exists, and axes with one letter have one length."""
    lengths = {"3": 3}
    for name, (kinds, axes) in layout.items():
        array = arrays.get(name)
        if array is None or array.dtype.kind not in kinds or array.ndim != len(axes):
            return False
        if array.shape != tuple(map(lengths.setdefault, axes, array.shape, strict=True)):
            return False
    return True


def _has_valid_values(arrays: dict[str, Array]) -> bool:
    return bool(
        arrays["coef"].size
        and arrays["history"].size
        and arrays["history"].dtype == HISTORY_DTYPE
        and arrays["status"].item() in _STATUSES
        and arrays["min_samples"] >= 0
        and np.isfinite(arrays["coef"]).all()
        and (arrays["intercept"] < np.inf).all()
    )
