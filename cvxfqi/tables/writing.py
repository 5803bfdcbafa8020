"""Writing tables, with users' text escaped for spreadsheets and terminals."""

import csv
import os
import re
from collections.abc import Iterable, Sequence

from cvxfqi.files import write_atomically

_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)\s*[=+\-@\t\r]")


def write_csv(
    path: str | os.PathLike[str], header: Iterable[object], rows: Iterable[Iterable[object]]
) -> None:
    """Write UTF-8 CSV; text that a spreadsheet would run as a formula gets a leading '."""
    with (
        write_atomically(path) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        # Quoted, or a spreadsheet that splits at semicolons would start a cell inside the text.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for row in (header, *rows):
            writer.writerow(f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in row)


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters escaped, so that a terminal cannot interpret them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Format an escaped text table: the first column is left-aligned, the others right-aligned."""
    lines = [[escape_control_characters(cell) for cell in row] for row in (header, *rows)]
    label_width, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([label.ljust(label_width), *map(str.rjust, cells, widths, strict=True)])
        for label, *cells in lines
    )
