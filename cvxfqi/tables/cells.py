"""Parsing the text of one cell."""

import math
import re
import unicodedata
from decimal import Decimal

_MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "."}
_BOOLEANS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_NUMBER_PATTERNS = {
    decimal: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}([{thousands} '\u2019]\d{{3}})+)(\{decimal}\d*)?(e[+-]?\d+)?"
    )
    for decimal, thousands in (".,", ",.")
}
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|NAME\?|[A-Z]+!)")


class StoredNumber(str):
    """The text of a cell that its file stores as a number, so that no decimal mark is in doubt."""

    __slots__ = ()


def format_stored_value(value: object) -> str:
    """Return the cell for a typed value of a workbook or Parquet file. Floats keep every digit."""
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return StoredNumber(value)
    return "" if value is None else str(value)


def normalize_text(text: str) -> str:
    """Return `text` case-folded, in Unicode form NFKC and with single spaces, for comparison."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_missing(text: str) -> bool:
    """Return whether a cell's text is a usual spelling of a missing value."""
    return normalize_text(text) in _MISSING_VALUES


def is_missing_category(text: str) -> bool:
    """Return whether a cell of a text column is missing. "none" is a usual category."""
    return is_missing(text) and normalize_text(text) != "none"


def looks_numeric(text: str) -> bool:
    """Whether `text` is a boolean, a formula's error, or starts like a number ($3, 12 kg, -1.5)."""
    return (
        isinstance(text, StoredNumber)
        or bool(re.match(r"\W*\d", text) or _SPREADSHEET_ERROR.match(text))
        or normalize_text(text) in _BOOLEANS
    )


def parse_number(text: str, decimal: str) -> float:
    """Return the value of `text` under the decimal mark `decimal`, or NaN if it is invalid."""
    if isinstance(text, StoredNumber):
        return float(text)
    text = normalize_text(text).replace("\u2212", "-")
    if not _NUMBER_PATTERNS[decimal].fullmatch(text):
        return _BOOLEANS.get(text, math.nan)
    try:
        return float(re.sub(rf"[^\de+\-{decimal}]", "", text).replace(",", "."))
    except ValueError:
        return math.nan


def infer_decimal_mark(text: str) -> str | None:
    """Return the only valid decimal mark: "," for 1,5 or 1.234,5; None for 1,234, 12 or text."""
    marks = [mark for mark in ".," if not math.isnan(parse_number(text, mark))]
    return marks[0] if len(marks) == 1 else None
