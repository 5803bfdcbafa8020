"""The data of a regression from the named arrays of an .npz or .mat file."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from cvxfqi.arrays import Array, validate_finite_array
from cvxfqi.data.matrices import Matrix
from cvxfqi.errors import InputError
from cvxfqi.tables.archives import read_arrays
from cvxfqi.tables.dataset import Dataset
from cvxfqi.tables.matlab import read_matlab_variables

_LABEL_ARRAYS = ("task", "feature_names", "groups")
_OPTIONAL_ARRAYS = (*_LABEL_ARRAYS, "sample_weight", "features", "offset")


def read_array_dataset(
    path: str, design: str, target: str, task: str | None, sample_weight: str | None
) -> Dataset:
    """Read the file. The arguments name its arrays; the last two have default names."""
    required = list(filter(None, (design, target, task, sample_weight)))
    task, sample_weight = task or "task", sample_weight or "sample_weight"
    arrays: dict[str, Matrix]
    if path.lower().endswith(".mat"):
        arrays = read_matlab_variables(path, required, _OPTIONAL_ARRAYS)
        _restore_matlab_shapes(path, arrays, design, target, (task, *_LABEL_ARRAYS))
    else:
        arrays = read_arrays(path)
    for name in required:
        if name not in arrays:
            raise InputError(f"{path} has no array {name!r}; it has {list(arrays)}")
    X, y, weight = arrays[design], arrays[target], arrays.get(sample_weight)
    if isinstance(X, list):  # a cell array of tasks, which Regression validates
        feature_count, task_count = X[0].shape[-1], len(X)
    else:
        X = X if sp.issparse(X) else validate_finite_array(X, design)
        y = validate_finite_array(y, target)
        if X.ndim not in (2, 3) or y.ndim not in (1, 2) or 0 in X.shape:
            raise InputError(
                f"{path}: {design} has shape {X.shape} and {target} has shape {y.shape}"
            )
        feature_count = X.shape[-1]
        task_count = 0 if y.ndim == 1 else len(X) if X.ndim == 3 else y.shape[1]
    names = arrays.get("feature_names", np.array([f"x{j}" for j in range(feature_count)]))
    if names.shape != (feature_count,):
        raise InputError(f"{path}: feature_names needs one name for each column of {design}")
    tasks = [str(t) for t in range(task_count)] or None
    other_arrays = {name: arrays[name] for name in arrays if name not in (design, target, task)}
    data = Dataset(X, y, weight, _decode_names(names).tolist(), tasks, arrays=other_arrays)
    if (labels := arrays.get(task)) is None:
        return data
    if tasks is not None:
        raise InputError(f"{path}: task labels need a {target} of shape (n,), for a single matrix")
    row_count = np.shape(X)[0]
    weight = None if weight is None else validate_finite_array(weight, sample_weight)
    for name, values in (target, y), (task, labels), (sample_weight, weight):
        if values is not None and np.shape(values) != (row_count,):
            raise InputError(
                f"{path}: {name} has shape {np.shape(values)}, but {design} has {row_count} rows"
            )
    if labels.dtype.kind == "f":
        validate_finite_array(labels, task)
    labels = _decode_names(labels)
    return replace(data, sample_weight=weight).split_tasks(
        {t: np.flatnonzero(labels == t) for t in dict.fromkeys(labels.tolist())}
    )


def _restore_matlab_shapes(
    path: str, arrays: dict[str, Matrix], design: str, target: str, label_names: tuple[str, ...]
) -> None:
    """In place: make each design a matrix again, and each array of labels a vector."""
    X, y = arrays[design], arrays[target]
    if isinstance(X, list) or isinstance(y, list):
        if not (isinstance(X, list) and isinstance(y, list) and len(X) == len(y) > 0):
            raise InputError(
                f"{path}: {design} and {target} must both be matrices, or both be cell arrays "
                "with one cell per task"
            )
        pairs = [_restore_task(*pair, design, target) for pair in zip(X, y, strict=True)]
        arrays[design], arrays[target] = map(list, zip(*pairs, strict=True))
    else:
        arrays[design], arrays[target] = _restore_task(X, y, design, target)
    for name in set(label_names) & set(arrays):
        try:
            labels = np.atleast_1d(arrays[name])
        except ValueError:
            labels = np.array([None])
        if labels.dtype == object:
            raise InputError(f"{path}: each entry of {name} must be one number or one text")
        # MATLAB pads the rows of a character matrix with spaces.
        arrays[name] = np.strings.rstrip(labels) if labels.dtype.kind == "U" else labels


def _restore_task(X: Matrix, y: Matrix, design: str, target: str) -> tuple[Matrix, Array]:
    y = np.atleast_1d(validate_finite_array(y.toarray().squeeze() if sp.issparse(y) else y, target))
    if sp.issparse(X):
        return sp.csr_array(X), y
    X = validate_finite_array(X, design)
    if X.ndim < 2:  # one sample or one feature
        X = X.reshape((1, -1) if len(y) == 1 else (-1, 1))
    return X, y


def _decode_names(names: Array) -> Array:
    return (
        np.char.decode(names, "utf-8", "replace") if names.dtype.kind == "S" else names.astype(str)
    )
