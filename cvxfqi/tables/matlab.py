"""MATLAB .mat files of any version."""

import warnings
from collections.abc import Sequence

import numpy as np

from cvxfqi.data.matrices import Matrix
from cvxfqi.errors import InputError
from cvxfqi.extras import require_extra


def read_matlab_variables(
    path: str, required: Sequence[str], optional: Sequence[str] = ()
) -> dict[str, Matrix | list[Matrix]]:
    """Return the named variables, without their axes of length 1. A cell array becomes a list."""
    with require_extra("files", f"reading {path}"):
        from pymatreader import read_mat, whosmat
    # The library warns of a string, table or other object, and returns its handle as the data.
    with warnings.catch_warnings(action="error", category=UserWarning):
        try:
            variables = read_mat(path, variable_names=[*required, *optional])
            missing = [name for name in required if name not in variables]
            available = [name for name, *_ in whosmat(path)] if missing else []
        except UserWarning:
            raise InputError(
                f"{path} holds a MATLAB object, such as a string, table or categorical array; "
                "convert it with cellstr or table2array"
            ) from None
        except Exception as error:  # SciPy's and HDF5's readers share no narrower type
            raise InputError(f"{path} is not a readable .mat file: {error}") from None
    if missing:
        raise InputError(
            f"{path} has no array {missing[0]!r}; it has {available} (see --feature and --target)"
        )
    variables = {name: variables[name] for name in (*required, *optional) if name in variables}
    for name, value in variables.items():
        if isinstance(value, dict):
            raise InputError(f"{path}: {name} is a struct; write its fields with save -struct")
        if isinstance(value, np.ndarray) and value.ndim > 2:  # the axis of the tasks is unknown
            raise InputError(
                f"{path}: {name} has shape {value.shape}; use a cell array with a matrix per task"
            )
    return variables
