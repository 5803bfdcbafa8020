"""A table's columns, read on request as numbers or as labels."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.errors import InputError
from cvxfqi.tables.cells import (
    StoredNumber,
    infer_decimal_mark,
    is_missing,
    is_missing_category,
    looks_numeric,
    normalize_text,
    parse_number,
)

_DECIMAL_COMMA = str.maketrans(",.", ".?")


@dataclass(eq=False)
class Table:
    """Cells as text. A column is validated when it is read; errors name the line and column.

    `index_names` are the columns of row labels. They follow `names` in `cells`, and are read only
    by name. `separator` is None for a file that is not text, whose `lines` are row numbers.
    `categorical_names` are columns that the file declares as categories, even if they hold numbers.
    """

    source: str
    names: list[str]
    cells: Array
    lines: Array
    separator: str | None
    index_names: Sequence[str] = ()
    categorical_names: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, name: str) -> bool:
        return _normalize_name(name) in self._indices_by_name

    def find_name(self, name: str) -> str:
        """The column's name in the file that matches `name`, ignoring case and spacing."""
        return self._all_names[self._get_index(name)]

    def is_numeric(self, name: str) -> bool:
        """Whether any cell of the column is a number, valid or not."""
        is_categorical = self.find_name(name) in self.categorical_names
        return not is_categorical and any(map(looks_numeric, self._get_cells(name)))

    def is_constant_text(self, name: str) -> bool:
        """Whether the column has no number, and is either all missing or one text throughout."""
        if self.is_numeric(name):
            return False
        texts = set(self._get_cells(name))
        return len(texts) == 1 or all(map(is_missing, texts))

    def read_numbers(self, name: str) -> Array:
        """One column as finite floats."""
        column = self._get_cells(name)
        mark = self._resolve_decimal_mark(name) if self._may_use_decimal_commas else "."
        try:  # the fast path for plain numbers: a thousands separator makes float() fail
            texts = column if mark == "." else list(map(_replace_decimal_comma, column))
            values = np.asarray(texts, dtype=float)
        except ValueError:
            values = np.array([parse_number(cell, mark) for cell in column])
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            if is_missing(column[row]):
                raise self._make_error(row, name, "is a missing value; fill it in or drop the row")
            raise self._make_error(row, name, "is not a finite number")
        return values

    def read_matrix(self, names: Sequence[str]) -> Array:
        """These columns as an (n, len(names)) array of finite floats."""
        return np.array([self.read_numbers(name) for name in names]).reshape(-1, len(self)).T

    def read_labels(self, name: str) -> list[str]:
        """One column as text labels: 3 and 3.0 are one label, and spacing is normalised."""
        column = self._get_cells(name).tolist()
        labels_by_cell: dict[str, str] = {}
        first_labels: dict[str, str] = {}
        for cell in dict.fromkeys(column):
            label = " ".join(unicodedata.normalize("NFC", cell).split())
            label = labels_by_cell[cell] = re.sub(r"^(-?\d+)[.,]0$", r"\1", label)
            if not label:
                reason = "is empty; fill it in or drop the row"
                raise self._make_error(column.index(cell), name, reason)
            other = first_labels.setdefault(normalize_text(label).rstrip("."), label)
            if other != label:
                reason = f"is ambiguous beside {other!r}; make them identical or clearly distinct"
                raise self._make_error(column.index(cell), name, reason)
        return [labels_by_cell[cell] for cell in column]

    def read_categories(self, name: str) -> list[str]:
        """As `read_labels`, but a spelling of a missing value, such as NA, is refused."""
        for row, cell in enumerate(self._get_cells(name)):
            if cell.strip() and is_missing_category(cell):
                raise self._make_error(row, name, "could be a missing value or a category")
        return self.read_labels(name)

    def group_rows(self, name: str) -> dict[str, Array]:
        """The row indices of each label, in order of first appearance."""
        rows: dict[str, list[int]] = {}
        for row, label in enumerate(self.read_labels(name)):
            rows.setdefault(label, []).append(row)
        return {label: np.array(indices) for label, indices in rows.items()}

    def drop_incomplete_rows(
        self, numbers: Sequence[str], labels: Sequence[str] = (), categories: Sequence[str] = ()
    ) -> Table:
        """Return the rows with a value in each of these columns. NA is valid in `labels` only."""
        is_complete = np.ones(len(self), dtype=bool)
        for name in numbers:
            is_complete &= [not is_missing(cell) for cell in self._get_cells(name)]
        for name in categories:
            is_complete &= [not is_missing_category(cell) for cell in self._get_cells(name)]
        for name in labels:
            is_complete &= [bool(cell.strip()) for cell in self._get_cells(name)]
        if not is_complete.any():
            raise InputError(f"{self.source}: every row has a missing value")
        return replace(self, cells=self.cells[is_complete], lines=self.lines[is_complete])

    @cached_property
    def _all_names(self) -> list[str]:
        return [*self.names, *self.index_names]

    @cached_property
    def _indices_by_name(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for j, name in enumerate(self._all_names):
            indices.setdefault(_normalize_name(name), []).append(j)
        return indices

    def _get_index(self, name: str) -> int:
        matches = self._indices_by_name.get(_normalize_name(name))
        if not matches:
            suggestions = self.names
            if len(suggestions) > 12:
                suggestions = difflib.get_close_matches(name, suggestions, n=6, cutoff=0)
            raise InputError(
                f"{self.source} has no column {name!r}; its {len(self.names)} columns include "
                + ", ".join(f"{other!r:.40}" for other in suggestions)
            )
        if len(matches) > 1:  # x and X can both be there, and the exact spelling then decides
            matches = [j for j in matches if self._all_names[j] == name]
        if len(matches) != 1:
            raise InputError(f"{self.source} has several columns named {name!r}; rename one")
        return matches[0]

    def _get_cells(self, name: str) -> Array:
        return self.cells[:, self._get_index(name)]

    @cached_property
    def _may_use_decimal_commas(self) -> bool:
        """Whether 1.234 could be an integer with a thousands separator."""
        return self.separator == ";" or any(
            re.search(r"\d,\d", text) for text in map("\n".join, self.cells.tolist()) if "," in text
        )

    @cached_property
    def _column_marks(self) -> list[str | None]:
        """For each column, the decimal mark of its first cell that is unambiguous."""
        candidates = ((c for c in column if "," in c or "." in c) for column in self.cells.T)
        return [next(filter(None, map(infer_decimal_mark, cells)), None) for cells in candidates]

    @cached_property
    def _numeric_column_marks(self) -> set[str]:
        """The decimal marks of the columns that hold only numbers; free text is no evidence."""
        return {
            mark
            for mark, cells in zip(self._column_marks, self.cells.T, strict=True)
            if mark and all(is_missing(c) or np.isfinite(parse_number(c, mark)) for c in set(cells))
        }

    def _resolve_decimal_mark(self, name: str) -> str:
        """Return the column's decimal mark, or else the one common to the other columns."""
        column_mark = self._column_marks[self._get_index(name)]
        if not (column_mark or re.search("[.,]", "".join(self._get_cells(name)))):
            return "."
        marks = {column_mark} if column_mark else set(self._numeric_column_marks)
        # In a comma-separated file, a quoted "1,2" elsewhere does not make 1.125 mean 1125.
        if len(marks) == 1 and (column_mark or self.separator != "," or marks == {"."}):
            return marks.pop()
        for row, cell in enumerate(self._get_cells(name)):
            low, high = sorted(parse_number(cell, mark) for mark in ".,")
            if low < high:
                remedy = f"remove the thousands separators, or write {cell.strip()}0 for a decimal"
                raise self._make_error(row, name, f"could be {low:g} or {high:g}; {remedy}")
        return "."

    def _make_error(self, row: int | np.integer, name: str, reason: str) -> InputError:
        position = f"{'line' if self.separator else 'row'} {self.lines[row]}"
        location = f"{self.source}, {position}, column {self.find_name(name)!r}"
        return InputError(f"{location}: {self._get_cells(name)[row]!r:.60} {reason}")


def _replace_decimal_comma(cell: str) -> str:
    return cell if isinstance(cell, StoredNumber) else cell.translate(_DECIMAL_COMMA)


def _normalize_name(name: str) -> str:
    """The lookup key of a column. It ignores a leading #, which is stripped from a header."""
    return normalize_text(name.lstrip(" #"))
