"""Running a submission cell by cell, without Jupyter: a notebook, its export, or a plain script."""

import ast
import contextlib
import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from cvxfqi.errors import InputError
from cvxfqi.extras import require_extra
from cvxfqi.user_code import read_source

GRADING_LINE = "# ==== Grading"
# The comments with which nbconvert, and Jupytext and VS Code, start a cell of an exported script.
_CELL_MARKER = re.compile(r"^(?=# In\[[ \d*]*\]:|# %%)", re.MULTILINE)
_MAGIC_LINE = re.compile(r"^\s*[%!?]|\?$|= *[%!]", re.MULTILINE)
# These magics run their Python code in the notebook's namespace, so they can define the answer.
_CODE_MAGICS = ("time", "capture", "prun")


class Cell(NamedTuple):
    """Python code, and the file name that tracebacks show for it."""

    source: str
    filename: str


def is_notebook(path: Path) -> bool:
    """Return whether `path` has the suffix of a Jupyter notebook."""
    return path.suffix.lower() == ".ipynb"


def split_script(path: Path) -> tuple[str, str]:
    """Return the code above and below the grading line, each with its line numbers kept."""
    return _split_at_grading_line(read_source(path))


def read_answer_cells(path: Path) -> list[Cell]:
    """Return the student's code in a file. A script without cell markers is one cell."""
    if is_notebook(path):
        return [
            Cell(_translate_magics(_split_at_grading_line(source)[0]), f"{path}, cell {number}")
            for number, source in _read_code_cells(path).items()
        ]
    cells, line_count = [], 0
    for source in _CELL_MARKER.split(split_script(path)[0]):
        cells.append(Cell("\n" * line_count + _translate_magics(source), str(path)))
        line_count += source.count("\n")
    return cells


def run_cell(cell: Cell, namespace: dict[str, Any]) -> None:
    """Execute the cell in `namespace`, to which it adds the names that IPython predefines."""
    shell = _MagicRunner(cell.filename, namespace)
    namespace["get_ipython"] = lambda: shell
    namespace.setdefault("display", lambda *objects, **options: None)
    exec(compile(cell.source, cell.filename, "exec"), namespace)


class _MagicRunner:
    """Replaces IPython's shell. It runs Python code, and skips other magics and shell commands."""

    def __init__(self, filename: str, namespace: dict[str, Any]) -> None:
        self.filename, self.namespace = filename, namespace

    def run_line_magic(self, name: str, line: str) -> object:
        if name == "run":  # reuses an earlier answer
            *_, file = shlex.split(line)
            for cell in read_answer_cells(Path(self.filename).parent / file):
                run_cell(cell, self.namespace)
        elif name == "time":
            with contextlib.suppress(SyntaxError):  # `w = %time f(x)` needs the expression's value
                return eval(line, self.namespace)
            run_cell(Cell(line, self.filename), self.namespace)
        return None

    def run_cell_magic(self, name: str, line: str, source: str) -> None:
        if name in _CODE_MAGICS:
            run_cell(Cell("\n" + _translate_magics(source), self.filename), self.namespace)

    def system(self, command: str) -> list[str]:
        return []

    getoutput = system


def _split_at_grading_line(source: str) -> tuple[str, str]:
    above, line, below = ("\n" + source).partition("\n" + GRADING_LINE)
    return above[1:], ("\n" * above.count("\n") + line + below)[1:]


def _read_code_cells(path: Path) -> dict[int, str]:
    """Return the source of each code cell by its position among all cells, counted from 1."""
    with require_extra("notebooks", f"reading {path.name}"):
        import nbformat
    try:
        cells = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4).cells
        return {n: cell.source for n, cell in enumerate(cells, 1) if cell.cell_type == "code"}
    except (ValueError, AttributeError, TypeError, nbformat.ValidationError) as error:
        raise InputError(f"{path.name} is not a readable notebook: {error!s:.200}") from None


def _translate_magics(source: str) -> str:
    """Return `source` with IPython's syntax, such as %time or !pip, as calls of get_ipython()."""
    with contextlib.suppress(SyntaxError, ValueError):
        ast.parse(source)
        return source
    if not _MAGIC_LINE.search(source):
        return source  # a plain syntax error, which is reported when the cell runs
    with require_extra("notebooks", "running IPython's magics"):
        from IPython.core.inputtransformer2 import TransformerManager
    return TransformerManager().transform_cell(source)
