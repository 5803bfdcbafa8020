"""The rows of one sheet of an Excel workbook."""

import os
import re
import warnings
from typing import TYPE_CHECKING

from cvxfqi.errors import InputError
from cvxfqi.extras import require_extra
from cvxfqi.tables.cells import format_stored_value, normalize_text
from cvxfqi.tables.headers import Rows

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.cell import Cell
    from openpyxl.worksheet.worksheet import Worksheet

_SUMMARY_FORMULA = re.compile(r"=(SUM|AVERAGE|SUBTOTAL)\(", re.IGNORECASE)


def read_sheet_rows(path: str | os.PathLike[str], sheet_name: str | None) -> Rows:
    """Return the non-empty rows of a sheet by row number, without their trailing empty cells.

    A formula gives its stored result. A cell that is merged over several rows counts for each.
    """
    sheet = _select_sheet(path, _load_workbook(path, data_only=False), sheet_name)
    if formulas := [cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"]:
        _check_summary_formulas(path, sheet, formulas)
        sheet = _load_workbook(path, data_only=True)[sheet.title]
        _check_stored_results(path, [sheet[cell.coordinate] for cell in formulas])
    rows = {
        number: list(map(format_stored_value, values))
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1)
    }
    for merged in sheet.merged_cells.ranges:
        for number in range(merged.min_row + 1, merged.max_row + 1):
            rows[number][merged.min_col - 1] = rows[merged.min_row][merged.min_col - 1]
    for row in rows.values():
        while row and not row[-1].strip():
            row.pop()
    rows = {number: row for number, row in rows.items() if row}
    if not rows:
        raise InputError(f"{path} is empty")
    # Empty columns left of the table are a margin, not the unnamed columns of a row index.
    margin = min(next(j for j, c in enumerate(row) if c) for row in rows.values())
    return {number: row[margin:] for number, row in rows.items()}


def _load_workbook(path: str | os.PathLike[str], data_only: bool) -> Workbook:
    with require_extra("files", f"reading {path}"):
        from openpyxl import load_workbook
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):  # about styles
        try:
            return load_workbook(file, data_only=data_only, keep_links=False)
        except Exception as error:  # zipfile and the XML parsers share no narrower type
            raise InputError(f"{path} is not a readable .xlsx workbook: {error}") from None


def _select_sheet(path: str | os.PathLike[str], workbook: Workbook, name: str | None) -> Worksheet:
    """Return the sheet `name`, or else the only one that is visible and not empty."""
    sheets = [sheet for sheet in workbook.worksheets if any(map(any, sheet.values))]
    if not sheets:
        raise InputError(f"{path} is empty")
    if name is None:
        matches = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    else:
        matches = [sheet for sheet in sheets if normalize_text(sheet.title) == normalize_text(name)]
    if len(matches) == 1:
        return matches[0]
    titles = ", ".join(repr(sheet.title) for sheet in sheets)
    if name is not None:
        raise InputError(f"{path} has no data in a sheet {name!r}; its sheets are {titles}")
    raise InputError(
        f"{path} has the sheets {titles}; name the data's sheet with --sheet, or save the sheet "
        "as a workbook of its own"
    )


def _check_summary_formulas(
    path: str | os.PathLike[str], sheet: Worksheet, formulas: list[Cell]
) -> None:
    """Refuse a total directly below plain numbers, which would be read as one more sample."""
    for cell in formulas:
        if cell.row > 1 and _SUMMARY_FORMULA.match(str(cell.value)):
            above = sheet.cell(cell.row - 1, cell.column)
            is_own_column = re.search(rf"\b{cell.column_letter}\$?\d+:", cell.value)
            if is_own_column and above.data_type == "n":
                raise InputError(
                    f"{path}, cell {cell.coordinate}: {cell.value!r:.60} looks like a summary row; "
                    "delete it, or replace it by its value if it is data"
                )


def _check_stored_results(path: str | os.PathLike[str], results: list[Cell]) -> None:
    """Refuse formulas that were never computed: libraries store no result for them, or 0."""
    uncomputed = [cell for cell in results if cell.value is None and cell.data_type == "n"]
    if all(cell.value == 0 for cell in results):
        uncomputed = results
    if uncomputed:
        raise InputError(
            f"{path}, cell {uncomputed[0].coordinate}: the formula has no computed result in the "
            "file; recalculate and save the workbook in a spreadsheet program, or paste the values"
        )
