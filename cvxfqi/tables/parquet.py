"""A Parquet file as a Table."""

import os

import numpy as np

from cvxfqi.errors import InputError
from cvxfqi.extras import require_extra
from cvxfqi.tables.cells import format_stored_value
from cvxfqi.tables.headers import is_row_index
from cvxfqi.tables.table import Table


def read_parquet_table(path: str | os.PathLike[str]) -> Table:
    """Read the file, with the row index and the categorical columns that its schema declares."""
    with require_extra("files", f"reading {path}"):
        import pyarrow as pa
        from pyarrow import parquet
    with open(path, "rb") as file:
        try:
            data = parquet.ParquetFile(file).read()
            columns = [list(map(format_stored_value, c.to_pylist())) for c in data.columns]
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(f"{path} is not a readable Parquet file: {error}") from None
    if not data.num_rows:
        raise InputError(f"{path} has a header but no rows")
    names, metadata = data.column_names, data.schema.pandas_metadata or {}
    index_columns = [
        j
        for j, name in enumerate(names)
        if name in metadata.get("index_columns", []) or is_row_index(names, j, columns[j])
    ]
    data_columns = [j for j in range(len(names)) if j not in index_columns]
    # Parquet stores a categorical column of integers as plain integers; only the metadata differs.
    categorical_names = [
        column["field_name"]
        for column in metadata.get("columns", [])
        if column["pandas_type"] == "categorical"
    ]
    categorical_names += [field.name for field in data.schema if pa.types.is_dictionary(field.type)]
    return Table(
        source=str(path),
        names=[names[j] for j in data_columns],
        cells=np.array([columns[j] for j in data_columns + index_columns], dtype=object).T,
        lines=np.arange(1, data.num_rows + 1),
        separator=None,
        index_names=[names[j] for j in index_columns],
        categorical_names=categorical_names,
    )
