"""Reading users' tables and array files, and writing CSV."""

from cvxfqi.tables.archives import read_arrays, write_arrays
from cvxfqi.tables.reading import read_table
from cvxfqi.tables.table import Table
from cvxfqi.tables.writing import escape_control_characters, format_table, write_csv

__all__ = [
    "Table",
    "escape_control_characters",
    "format_table",
    "read_arrays",
    "read_table",
    "write_arrays",
    "write_csv",
]
