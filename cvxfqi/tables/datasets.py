"""Reading the data of a regression from a file: which columns are features, and their encoding."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from cvxfqi.arrays import Array
from cvxfqi.data.matrices import Matrix
from cvxfqi.errors import InputError
from cvxfqi.tables.array_datasets import read_array_dataset
from cvxfqi.tables.dataset import Dataset
from cvxfqi.tables.reading import ARRAY_SUFFIXES, read_table
from cvxfqi.tables.table import Table

__all__ = ["Dataset", "read_bound_features", "read_dataset"]

# A text column with more values, or with under two rows per value, probably identifies the rows or
# their subjects. Its indicators would let the fit memorise the targets.
MAX_CATEGORY_COUNT, MIN_ROWS_PER_CATEGORY = 50, 2


def read_dataset(
    path: str,
    target: Sequence[str] = (),
    task: str | None = None,
    feature: Sequence[str] = (),
    ignore: Sequence[str] = (),
    sample_weight: str | None = None,
    drop_incomplete: bool = False,
    one_hot: Sequence[str] = (),
    sheet: str | None = None,
) -> Dataset:
    """Read a table, an .npz or a .mat file. The arguments name its columns or its arrays.

    Text columns, and those in `one_hot`, become one indicator feature "column=value" per value.
    """
    if path.lower().endswith(ARRAY_SUFFIXES):
        if feature[1:] or target[1:] or ignore or drop_incomplete or one_hot or sheet:
            raise InputError(
                "--ignore, --one-hot, --sheet, --drop-incomplete, and several --feature or "
                "--target need a table"
            )
        return read_array_dataset(path, (*feature, "X")[0], (*target, "y")[0], task, sample_weight)
    if not target:
        raise InputError("give --target, the column to predict")
    table = read_table(path, sheet)
    targets, columns, encoded, ignored = (
        list(map(table.find_name, names)) for names in (target, feature, one_hot, ignore)
    )
    labels, weights = ([table.find_name(name)] if name else [] for name in (task, sample_weight))
    other_roles = [*targets, *labels, *weights, *ignored]
    assigned = [*other_roles, *columns, *(name for name in encoded if name not in columns)]
    for name in assigned:
        if assigned.count(name) > 1:
            raise InputError(f"column {name!r} is given more than one role")
    notes: list[str] = []
    if not columns:
        columns, notes = _list_default_features(table, other_roles, encoded)
    columns += [name for name in encoded if name not in columns]
    if not columns:
        raise InputError(f"{path} has no other column to use as a feature")
    texts = [name for name in columns if name not in encoded and not table.is_numeric(name)]
    for name in texts:  # before --drop-incomplete can discard most rows for a column of comments
        if len(table.drop_incomplete_rows([], [], [name])) < len(table) / 2:
            raise InputError(
                f"{path}, column {name!r} is mostly empty, so it looks like comments and not like "
                "categories (see --ignore and --one-hot)"
            )
    if drop_incomplete:
        row_count = len(table)
        numbers = [name for name in columns if name not in texts + encoded] + targets + weights
        table = table.drop_incomplete_rows(numbers, labels + encoded, texts)
        notes.append(f"Left out {row_count - len(table)} of {row_count} rows as incomplete")
    y = table.read_matrix(targets) if targets[1:] else table.read_numbers(*targets)
    weight = table.read_numbers(*weights) if weights else None
    try:
        for name in texts:
            _check_categories(table, name)
        X, features, indicators = _encode_features(table, columns, texts + encoded)
    except InputError as error:
        raise InputError(f"{error} (see --ignore, --one-hot and --drop-incomplete)") from None
    if indicators:
        counts = ", ".join(f"{name!r} ({len(rows)} values)" for name, rows in indicators.items())
        notes.append(f"Columns one-hot encoded: {counts}")
    tasks = targets if targets[1:] else None
    data = Dataset(X, y, weight, features, tasks, notes, indicators=indicators)
    return data.split_tasks(table.group_rows(task)) if task else data


def _list_default_features(
    table: Table, other_roles: list[str], encoded: list[str]
) -> tuple[list[str], list[str]]:
    """Return the columns that are features if none is named, and notes on those left out."""
    names = [name for name in table.names if name not in other_roles]
    # The indicator of a constant text would add a penalised intercept that nobody asked for.
    constant_names = [
        name for name in names if name not in encoded and table.is_constant_text(name)
    ]
    index_names = [name for name in table.index_names if name not in other_roles + encoded]
    reasons = {"are empty or hold one text": constant_names, "are row labels": index_names}
    notes = [
        f"Columns left out, as they {reason}: {', '.join(map(repr, left_out))}"
        for reason, left_out in reasons.items()
        if left_out
    ]
    return [name for name in names if name not in constant_names], notes


def _check_categories(table: Table, name: str) -> None:
    """Raise InputError unless the text column `name` is safe to encode without a request."""
    count = len(set(table.read_categories(name)))
    if count > min(MAX_CATEGORY_COUNT, len(table) / MIN_ROWS_PER_CATEGORY):
        raise InputError(
            f"{table.source}, column {name!r} has {count} different texts in {len(table)} rows, "
            "so it looks like an identifier and not like categories"
        )


def _encode_features(
    table: Table, columns: list[str], categorical: list[str]
) -> tuple[Array, list[str], dict[str, list[int]]]:
    """Return X, its feature names, and the feature indices of each categorical column."""
    blocks, features, indicators = [], list[str](), {}
    for name in columns:
        if name in categorical:
            values, codes = np.unique(table.read_labels(name), return_inverse=True)
            indicators[name] = list(range(len(features), len(features) + len(values)))
            features += [f"{name}={value}" for value in values]
            blocks.append(codes[:, None] == np.arange(len(values)))
        else:
            features.append(name)
            blocks.append(table.read_matrix([name]))
    return np.hstack(blocks, dtype=float), features, indicators


def read_bound_features(data: Dataset, path: str | None) -> tuple[Matrix, Array | float]:
    """Return F and c of |F w + c| <= bound: from `path`, the data's arrays, or the rows of X."""
    if path:
        return read_table(path).read_matrix(data.features), 0.0
    offset = data.arrays.get("offset", 0.0)
    if "features" in data.arrays:
        F = data.arrays["features"]
        if np.ndim(F) == 1:  # a .mat file's single row or single column
            F = np.reshape(F, (-1, 1) if len(data.features) == 1 else (1, -1))
        return F, offset
    designs = [data.X] if sp.issparse(data.X) else list(data.X)
    return sp.vstack(designs) if any(map(sp.issparse, designs)) else np.vstack(designs), offset
