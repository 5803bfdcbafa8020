"""Deciding which row of a table holds the column names, and which columns are a row index."""

import csv
import math
import os
import re
from collections.abc import Sequence
from statistics import median_high

from cvxfqi.errors import InputError
from cvxfqi.tables.cells import looks_numeric, parse_number

type Rows = dict[int, list[str]]  # the cells of each non-empty row, by line number

SAMPLE_LINE_COUNT = 60  # several times the length of a title block
_PLAIN_NUMBER = re.compile(r"[-+\d.,]+(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_YEAR = re.compile(r"(18|19|20|21)\d\d")
_PANDAS_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)*")
_PANDAS_PLACEHOLDER_NAME = re.compile(r"Unnamed: \d+(\.\d+)*")


def split_header(
    path: str | os.PathLike[str], rows: Rows, comments: Sequence[str], separator: str
) -> tuple[list[str], Rows]:
    """Return the column names and the data rows. `comments` are the # lines above `rows`."""
    first_line = _skip_titles(rows)
    rows = {line: row for line, row in rows.items() if line >= first_line}
    remaining_rows = {line: row for line, row in rows.items() if line > first_line}
    first_row = [" ".join(cell.split()) for cell in rows[first_line]]
    is_number = [bool(_PLAIN_NUMBER.fullmatch(cell)) for cell in first_row if cell]
    if not any(is_number):
        return first_row, remaining_rows

    column_count = max(map(len, rows.values()))
    # numpy.savetxt writes its header as given, so its separator can differ from that of the rows.
    separators = separator.strip(" ") + ", " if all(is_number) else separator
    if header := _find_commented_header(comments, separators, column_count):
        return header, rows
    if not all(is_number) or _is_numeric_header(path, first_line, first_row, remaining_rows):
        return first_row, remaining_rows
    return [str(j + 1) for j in range(column_count)], rows


def _skip_titles(rows: Rows) -> int:
    """Return the first line that, unlike a title, has over half of the median number of cells."""
    cell_counts = {line: sum(map(bool, rows[line])) for line in list(rows)[:SAMPLE_LINE_COUNT]}
    median_count = median_high(cell_counts.values())
    first_line, *later_lines = [line for line, n in cell_counts.items() if n > median_count / 2]
    for line in later_lines:  # a title with separators has fewer cells than the header below it
        if cell_counts[line] <= cell_counts[first_line] or any(map(looks_numeric, rows[line])):
            break
        first_line = line
    # The header of a pandas MultiIndex can be mostly empty cells, but spans the first data row.
    previous_line = max((line for line in cell_counts if line < first_line), default=first_line)
    spans_row = not rows[previous_line][0] and len(rows[previous_line]) == len(rows[first_line])
    if spans_row and any(map(_PLAIN_NUMBER.fullmatch, rows[first_line])):
        return previous_line
    return first_line


def _find_commented_header(
    comments: Sequence[str], separators: str, column_count: int
) -> list[str] | None:
    """Return the cells of the last comment that has a name for each column, if there is one."""
    for comment in reversed(comments):
        for separator in separators:
            for text in comment.strip().lstrip("#").strip(), comment.strip():  # "#" can be a name
                cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
                # Only a visible separator can delimit trailing columns that are empty.
                extra_count = len(cells) - column_count
                if (extra_count == 0 or (extra_count > 0 and separator != " ")) and cells[0]:
                    return [" ".join(cell.split()) for cell in cells]
    return None


def _is_numeric_header(
    path: str | os.PathLike[str], line: int, row: list[str], remaining_rows: Rows
) -> bool:
    """Whether a row of numbers holds years or column numbers. Raise if it could also be data."""
    names = list(filter(None, row))
    cells = (cell.strip() for other_row in remaining_rows.values() for cell in other_row)
    if names == [str(j) for j in range(len(names))]:  # the default names of pandas
        return True
    if names == [str(j + 1) for j in range(len(names))]:
        kind, resembles_data = "column numbers", all(map(str.isdigit, cells))
    elif len(set(names)) == len(names) > 1 and all(map(_YEAR.fullmatch, names)):
        kind, resembles_data = "years", any(map(_YEAR.fullmatch, cells))
    else:
        return False
    if resembles_data and row[0]:  # an empty first cell is the header of a row index
        raise InputError(
            f"{path}, line {line} is ambiguous: {', '.join(names):.60} could be a header of {kind} "
            "or a data row. Start the line with '# ' if it is the header, or else add a header"
        )
    return True


def is_unnamed(name: str) -> bool:
    """Whether a header cell is empty, or holds the name that pandas gives to an empty one."""
    return not name or bool(_PANDAS_PLACEHOLDER_NAME.fullmatch(name))


def is_row_index(header: Sequence[str], index: int, cells: Sequence[str]) -> bool:
    """Whether column `index`, which holds `cells`, is the row labels that pandas and R write."""
    if not (
        _PANDAS_INDEX_NAME.fullmatch(header[index]) or all(map(is_unnamed, header[: index + 1]))
    ):
        return False
    values = (parse_number(cell, mark) for cell in cells for mark in ".,")
    return not any(math.isfinite(value) and not value.is_integer() for value in values)
