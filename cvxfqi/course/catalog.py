"""The exercises that come with the package, and writing them out for students."""

import ast
import re
from pathlib import Path

from cvxfqi.course.cells import split_script
from cvxfqi.course.exercise import has_grading_part, load_exercise
from cvxfqi.extras import require_extra

# The build copies problems/exercises into the package. A checkout has only the original.
_PACKAGED_DIRECTORY = Path(__file__).with_name("exercises")
EXERCISE_DIRECTORY = (
    _PACKAGED_DIRECTORY
    if _PACKAGED_DIRECTORY.is_dir()
    else Path(__file__).parents[2] / "problems" / "exercises"
)
_GRADING_INSTRUCTIONS = (
    "Write your answer in the cell above and run it. The next cell grades it on new random cases. "
    "Until the answer passes, the result offers hints: click one to open it."
)


def list_builtin_exercises() -> dict[str, Path]:
    """Return the file of each built-in exercise by its name, such as "ex06_fista"."""
    return {path.stem: path for path in sorted(EXERCISE_DIRECTORY.glob("ex*.py"))}


def find_exercise_file(path: Path) -> Path | None:
    """Return the file whose grading part grades `path`, or None if there is none.

    That is `path` itself, the script of the same name beside it, or the built-in exercise of that
    name. A notebook, and a script that was exported from one, have no grading part of their own.
    """
    for candidate in path, path.with_name(f"{path.stem}.py"):
        if candidate.is_file() and has_grading_part(candidate):
            return candidate
    return list_builtin_exercises().get(path.stem.lower())


def write_exercises(directory: Path, as_notebooks: bool = False) -> dict[str, bool]:
    """Write the exercises and their index. Return for each file name whether it was written.

    A file that exists is never changed.
    """
    suffix = ".ipynb" if as_notebooks else ".py"
    index = (EXERCISE_DIRECTORY / "README.md").read_text(encoding="utf-8")
    contents = {"README.md": re.sub(r"(ex\d\d\w+)\.py", rf"\1{suffix}", index)}
    for name, path in list_builtin_exercises().items():
        text = _format_notebook(path) if as_notebooks else path.read_text(encoding="utf-8")
        contents[name + suffix] = text
    directory.mkdir(parents=True, exist_ok=True)
    return {name: _create_file(directory / name, text) for name, text in contents.items()}


def _create_file(path: Path, text: str) -> bool:
    try:
        file = path.open("x", encoding="utf-8")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(text)
    except BaseException:  # The next run would keep a partial file as the student's work.
        path.unlink()
        raise
    return True


def _format_notebook(path: Path) -> str:
    """Return the notebook of a built-in exercise: its task, its stub and a cell that grades it."""
    with require_extra("notebooks", "writing notebooks"):
        from nbformat import v4, writes

    source = split_script(path)[0]
    module = ast.parse(source)
    stub = "\n".join(source.splitlines()[module.body[0].end_lineno :]).strip()
    with load_exercise(path) as exercise:
        call = f'import cvxfqi as fq\n\nfq.grade({exercise.function}, "{path.stem}")'
    cells = [
        v4.new_markdown_cell(_format_markdown(ast.get_docstring(module) or "")),
        v4.new_code_cell(stub),
        v4.new_markdown_cell(_GRADING_INSTRUCTIONS),
        v4.new_code_cell(call),
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return writes(v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})) + "\n"


def _format_markdown(task: str) -> str:
    """Return a task as Markdown, without its shell commands. Formulas stay indented code blocks."""
    title, *paragraphs = task.split("\n\n")
    blocks = [f"# {title.removesuffix('.')}"]
    for paragraph in paragraphs:
        if not paragraph.startswith("    "):
            # In prose, * and _ belong to formulas such as F* and ||w||_1, not to emphasis.
            blocks.append(re.sub(r"(`[^`]*`)|[*_]", lambda m: m[1] or rf"\{m[0]}", paragraph))
        elif not paragraph.startswith("    cvxfqi grade"):
            blocks.append(paragraph)
    return "\n\n".join(blocks)
