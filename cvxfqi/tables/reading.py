"""Reading a file into a Table. For text, that means its encoding, its separator and its rows."""

import csv
import gzip
import io
import os
import re
import zlib
from itertools import takewhile
from pathlib import Path

import chardet
import numpy as np

from cvxfqi.errors import InputError
from cvxfqi.tables.cells import normalize_text
from cvxfqi.tables.headers import SAMPLE_LINE_COUNT, Rows, is_row_index, is_unnamed, split_header
from cvxfqi.tables.parquet import read_parquet_table
from cvxfqi.tables.table import Table
from cvxfqi.tables.workbooks import read_sheet_rows

ARRAY_SUFFIXES = (".npz", ".mat")
_SUMMARY_LABEL = re.compile(r"(grand )?(totals?|sum|mean|average):?")
# A label that starts with "#" and is followed by a number, as in "#12,0.5", starts a data row.
_COMMENT = re.compile(r"\s*#(?![\w/]+[,;|\s]+[-+.]?\d)")


def read_table(path: str | os.PathLike[str], sheet: str | None = None) -> Table:
    """Read an .xlsx workbook, a Parquet file, or delimited text, which may be gzipped.

    The suffix gives the format. `sheet` is needed for a workbook with several sheets. If there is
    no header, the columns are named 1, 2, ...
    """
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        rows = read_sheet_rows(path, sheet)
        return _build_table(path, *split_header(path, rows, (), "\t"), separator=None)
    if sheet is not None:
        raise InputError(f"{path} is not an .xlsx workbook, so it has no sheet {sheet!r}")
    if suffix in ARRAY_SUFFIXES:
        raise InputError(f"{path} holds arrays, but a table is needed here: CSV, .xlsx or Parquet")
    return read_parquet_table(path) if suffix in (".parquet", ".pq") else _read_text_table(path)


def _read_text_table(path: str | os.PathLike[str]) -> Table:
    comments, lines = _split_comments(_read_lines(path))
    try:
        separator = _infer_separator([line for line in lines if line.strip()][:SAMPLE_LINE_COUNT])
        rows = _parse_rows(path, lines, separator)
        if not rows:
            raise InputError(f"{path} is empty" + ", except for comments" * bool(comments))
        header, rows = split_header(path, rows, comments, separator)
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table: {error}") from None
    if _has_unnamed_row_numbers(header, rows, lines, separator):
        header = ["", *header]
    if separator == " " and all(len(row) == 1 for row in rows.values()):
        header = [" ".join(header)]  # a single column, whose name can contain spaces
    _check_row_lengths(path, header, rows, separator)
    return _build_table(path, header, rows, separator)


def _build_table(
    path: str | os.PathLike[str], header: list[str], rows: Rows, separator: str | None
) -> Table:
    """Return the Table for rows that may be short, without its empty unnamed columns."""
    if not rows:
        raise InputError(f"{path} has a header but no rows")
    for line, row in rows.items():
        if len(row) > len(header):  # only in a workbook; in text, the row is refused earlier
            raise InputError(
                f"{path}, row {line}: {row[-1]!r:.60} is in a column without a name; name the "
                "column or delete the cell"
            )
    cells = np.array([row + [""] * (len(header) - len(row)) for row in rows.values()], dtype=object)
    for j, cell in enumerate(cells[-1]):
        if _SUMMARY_LABEL.fullmatch(normalize_text(cell)) and cell not in cells[:-1, j]:
            raise InputError(
                f"{path}, {'line' if separator else 'row'} {max(rows)}: {cell!r} looks like a "
                "summary row; delete it, or rename it if it is data"
            )
    columns = [j for j, name in enumerate(header) if not is_unnamed(name) or any(cells[:, j])]
    index_columns = [j for j in columns if is_row_index(header, j, cells[:, j].tolist())]
    data_columns = [j for j in columns if j not in index_columns]
    names = [name or f"column {j + 1}" for j, name in enumerate(header)]
    return Table(
        source=str(path),
        names=[names[j] for j in data_columns],
        cells=cells[:, data_columns + index_columns],
        lines=np.array(list(rows)),
        separator=separator,
        index_names=[names[j] for j in index_columns],
    )


def _split_comments(lines: list[str]) -> tuple[list[str], list[str]]:
    """Return the leading # lines, and `lines` with those blanked so that line numbers are kept."""
    leading = list(takewhile(lambda line: _COMMENT.match(line) or not line.strip(), lines))
    return [line for line in leading if line.strip()], ["\n"] * len(leading) + lines[len(leading) :]


def _has_unnamed_row_numbers(
    header: list[str], rows: Rows, lines: list[str], separator: str
) -> bool:
    """Whether the rows start with a number that has no header cell, as R and pandas can write."""
    if any(len(row) != len(header) + 1 for row in rows.values()):
        return False
    if separator == " " and all(row[0] == str(i) for i, row in enumerate(rows.values())):
        return True
    return all(lines[line - 1].startswith(f'"{i}"') for i, line in enumerate(rows, 1))


def _check_row_lengths(
    path: str | os.PathLike[str], header: list[str], rows: Rows, separator: str
) -> None:
    """Refuse long rows; between spaces also short ones, where any cell could be the absent one."""
    for line, row in rows.items():
        if len(row) > len(header) or (len(row) < len(header) and separator == " "):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells, but the header has {len(header)} names; "
                f"give each column a name and a value, and quote text that contains {separator!r}"
            )


def _read_lines(path: str | os.PathLike[str]) -> list[str]:
    data = Path(path).read_bytes()
    if Path(path).suffix.lower() == ".gz":
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path} is not a readable gzip file: {error}") from None
    encodings = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
    detected = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=encodings)
    if detected["encoding"] is None:
        raise InputError(f"{path} is not a text table; save it as CSV, .xlsx or Parquet")
    text = data.decode(detected["encoding"], "replace").replace("\0", "")
    return io.StringIO(text, newline=None).readlines()


def _parse_rows(path: str | os.PathLike[str], lines: list[str], separator: str) -> Rows:
    """Return the non-empty rows, without their trailing empty cells."""
    if separator == " ":
        lines = [line.lstrip() for line in lines]
    # The NUL is a row of its own, unless a quote is left open.
    reader = csv.reader([*lines, "\0"], delimiter=separator, skipinitialspace=True)
    rows, line = {}, 0
    for row in reader:
        start_line, line = line + 1, reader.line_num
        if line > start_line and _has_unclosed_quote(row, separator):
            raise InputError(
                f'{path}, line {start_line}: a " opens a cell that includes the rows below; '
                "close the quote or remove it"
            )
        while row and not row[-1].strip():
            row.pop()
        if row and not row[0].startswith(("\0", "```")):  # or a Markdown fence
            rows[start_line] = row
    return rows


def _has_unclosed_quote(row: list[str], separator: str) -> bool:
    """Whether a cell extends to the end of the file, or spans lines that are as wide as rows."""
    widths = ((cell.count("\n"), cell.count(separator)) for cell in row if "\n" in cell)
    return row[-1].endswith("\0") or any(
        separator_count == line_break_count * (len(row) - 1) > 0
        for line_break_count, separator_count in widths
    )


def _infer_separator(lines: list[str]) -> str:
    """Return the separator that gives the most lines one width. A comma loses ties, as in 1,5."""
    equal_width_counts = {}
    for separator in "\t;|,":
        rows = (next(csv.reader([line], delimiter=separator)) for line in lines)
        widths = [len(row) for row in rows if len(row) > 1]
        if len(widths) > len(lines) / 2:
            equal_width_counts[separator] = max(map(widths.count, widths))
    return max(equal_width_counts, key=equal_width_counts.__getitem__, default=" ")
