"""Answers from solvers, callers and files. `read_answer` validates all of them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxfqi.arrays import Array, check_label_order, real_array
from cvxfqi.backends.function import read_answer
from cvxfqi.data.labels import get_labels
from cvxfqi.errors import InputError
from cvxfqi.problem.regression import Regression
from cvxfqi.tables import read_arrays, read_table
from cvxfqi.tables.datasets import Dataset
from cvxfqi.tables.matlab import read_matlab_variables


def reshape_answer(
    problem: Regression, coef: Array, intercept: Array | None
) -> tuple[Array, Array | float | None]:
    """Return (d,) and a number if y is one vector, or else (d, T) and (T,).

    Raise InputError if the sizes do not fit `problem`. An intercept of None stays None. NaN and
    infinity are kept, since they are a failure of the solver and not invalid input.
    """
    task_count = problem.shape[1]
    intercepts = np.zeros(task_count) if intercept is None else intercept
    finite = np.nan_to_num(coef)
    read_answer(problem, (finite, np.nan_to_num(intercepts)) if problem.intercept else finite)
    if intercepts.size != task_count:
        raise InputError(f"intercept has {intercepts.size} values for {task_count} task(s)")
    if problem.tasks.layout == "single":
        return coef.ravel(), None if intercept is None else intercept.item()
    return coef.reshape(problem.shape), None if intercept is None else intercept.ravel()


def split_result(problem: Regression, returned: object) -> tuple[object, object]:
    """Return a solver's result as (coef, intercept); it is that pair only with an intercept."""
    coef, intercept = returned, None
    if problem.intercept:
        if not (isinstance(returned, tuple) and len(returned) == 2 and returned[1] is not None):
            raise InputError("with intercept=True the solver must return (coef, intercept)")
        coef, intercept = returned
    elif isinstance(returned, tuple) and not all(map(np.isscalar, returned)):
        raise InputError(f"the solver returned {len(returned)} values; return coef alone")
    check_answer_labels(problem, coef, intercept)
    return coef, intercept


def check_answer_labels(problem: Regression, coef: object, intercept: object) -> None:
    """Raise InputError if pandas labels name the problem's features or tasks in another order."""
    check_label_order(get_labels(coef, 0), "coef", problem.feature_labels, "X")
    check_label_order(get_labels(coef, 1), "coef", problem.task_labels, "y")
    check_label_order(get_labels(intercept, 0), "intercept", problem.task_labels, "y")


def read_answer_file(path: str, problem: Regression, data: Dataset) -> tuple[Array, Array | None]:
    """Return (coef, intercept) from an .npz, a .mat, a .json or a table.

    Rows and columns that carry exactly the names in `data` are matched by name.
    """
    record = _read_record(path, problem)
    coef, stored_intercept = real_array(record["coef"], "coef"), record.get("intercept")
    intercept = real_array(0.0 if stored_intercept is None else stored_intercept, "intercept")
    if intercept.any() and not problem.intercept:
        raise InputError(f"{path} has an intercept; add --intercept")
    if problem.shape[1] == 1 and coef.size == problem.shape[0]:
        coef = coef.ravel()
    try:
        reshape_answer(problem, coef, intercept if problem.intercept else None)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    rows = _match_labels(record.get("features", []), data.features, path)
    columns = _match_labels(record.get("tasks", []), data.tasks or [], path)
    coef = coef.reshape(problem.shape)[rows][:, columns]
    return coef, intercept.ravel()[columns] if problem.intercept else None


def _read_record(path: str, problem: Regression) -> Mapping[str, ArrayLike]:
    """Return the file's "coef", and its "intercept", "features" and "tasks" where present."""
    record: Mapping[str, Any]
    match Path(path).suffix.lower():
        case ".npz":
            record = read_arrays(path)
        case ".mat":
            record = read_matlab_variables(path, ["coef"], ["intercept"])
        case ".json":
            try:
                record = json.loads(Path(path).read_bytes())
            except (json.JSONDecodeError, UnicodeDecodeError) as error:
                raise InputError(f"{path} is not JSON: {error}") from None
        case _:
            return _read_table_record(path, problem)
    required_keys = ["coef", "intercept"] if problem.intercept else ["coef"]
    if not (isinstance(record, dict) and all(key in record for key in required_keys)):
        raise InputError(f"{path} must hold {' and '.join(required_keys)}")
    return record


def _read_table_record(path: str, problem: Regression) -> Mapping[str, ArrayLike]:
    """Read a table with a row per feature, a column per task and at most one label column."""
    table = read_table(path)
    d, T = problem.shape
    value_columns = [name for name in table.names if table.is_numeric(name)][-T:]
    label_columns = [name for name in table.names if name not in value_columns]
    label_columns = label_columns or list(table.index_names[-1:])
    has_valid_length = len(table) in (d + problem.intercept, d + 1)
    if len(value_columns) < T or len(label_columns) > 1 or not has_valid_length:
        rows = f"{d} features{' and the intercept' * problem.intercept}"
        raise InputError(f"{path} needs a row for each of {rows}, and {T} column(s) of numbers")
    values = table.read_matrix(value_columns)
    labels = table.read_labels(label_columns[0]) if label_columns else []
    # R and glmnet put the intercept first; without a label it comes last.
    labelled = [row for row, label in enumerate(labels) if label.strip("()").lower() == "intercept"]
    intercept_rows = (labelled[:1] or [d]) if len(table) > d else []
    return {
        "coef": np.delete(values, intercept_rows, axis=0),
        "intercept": values[intercept_rows].ravel(),
        "features": np.delete(np.array(labels, str), intercept_rows) if labels else [],
        "tasks": value_columns,
    }


def _match_labels(labels: ArrayLike, expected: Sequence[str], path: str) -> list[int] | slice:
    """Return the index that puts `labels` in the order of `expected`, ignoring case.

    Other labels are paired by position. That raises InputError where they show another order: a
    label of `expected` at another index, or row numbers that are not ascending.
    """
    actual = [str(label).strip().lower() for label in np.ravel(labels)]
    expected = [label.strip().lower() for label in expected]
    if actual and len(set(actual)) == len(actual) and sorted(actual) == sorted(expected):
        return [actual.index(label) for label in expected]
    check_label_order(actual, path, expected, "the data")
    numbers = [int(label) for label in actual if label.isdecimal()]
    if expected and len(numbers) == len(actual) and numbers != sorted(numbers):
        raise InputError(f"{path} has the labels {numbers!s:.60}; put them in ascending order")
    return slice(None)
