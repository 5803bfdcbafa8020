"""Handing out the exercises, and grading notebooks and the scripts exported from them."""

import base64
import csv
import runpy
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import cvxfqi as fq
from cvxfqi.cli import main

ROOT = Path(__file__).parents[2]
EXERCISES = sorted(ROOT.glob("problems/exercises/*.py"))
CORRECT = "def lam_max(X, y):\n    return max(abs(2 * y @ X))\n"
WRONG = CORRECT.replace("2 *", "3 *")
GRADE_CALL = 'import cvxfqi as fq\nassert fq.grade(lam_max, "ex03_lam_max.py")\n'
EXPORT = """#!/usr/bin/env python
# In[1]:
get_ipython().run_line_magic('matplotlib', 'inline')
get_ipython().system('touch marker')
# In[2]:
get_ipython().run_cell_magic('time', '', {answer!r})
# In[ ]:
display(undefined_name)
"""


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_notebook(path, *sources):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    cells = [new_markdown_cell("My answer"), *map(new_code_cell, sources)]
    nbformat.write(new_notebook(cells=cells), path)
    return path


def test_scripts_are_the_source_files_and_existing_work_is_kept(capsys):
    assert main(["exercises", "course/week"]) == 0
    files = sorted(Path("course/week").iterdir())
    assert [file.name for file in files] == ["README.md", *(path.name for path in EXERCISES)]
    files[1].write_text("my work")
    files[2].unlink()
    assert main(["exercises", "course/week"]) == 0
    assert [f.read_text() for f in files[1:]] == ["my work", *map(Path.read_text, EXERCISES[1:])]
    assert "Wrote 1 file(s)" in capsys.readouterr().out


def test_notebooks_hold_the_stub_without_the_grading_part():
    assert main(["exercises", ".", "--notebooks"]) == 0
    for path in EXERCISES:
        notebook = nbformat.read(f"{path.stem}.ipynb", as_version=4)
        nbformat.validate(notebook)
        task, stub, _, call = (cell.source for cell in notebook.cells)
        assert task.startswith(f"# {int(path.stem[2:4])}. ") and "--hint" not in task
        assert stub in path.read_text() and "EXERCISE" not in stub and path.stem in call
        assert f"({path.stem}.ipynb)" in Path("README.md").read_text()
    assert fq.grade("ex03_lam_max.ipynb").status == "not started"


@pytest.mark.parametrize(("answer", "expected"), [(CORRECT, "pass"), (WRONG, "fail")])
def test_notebook_and_its_exports_get_the_grade_of_their_answer(answer, expected):
    magics = "%matplotlib inline\n!touch marker\nfiles = !ls\n%time a = 1\nb = %time a + 1"
    cells = [magics, f"%%time\nassert b == 2\n{answer}", GRADE_CALL, "1 / 0", "def (", "print?"]
    assert fq.grade(write_notebook("ex03_lam_max.ipynb", *cells)).status == expected
    for script in EXPORT.format(answer=answer), f"!touch marker\n{answer}{GRADE_CALL}":
        Path("ex03_lam_max.py").write_text(script)
        assert fq.grade("ex03_lam_max.py").status == expected
    assert not Path("marker").exists()


@pytest.mark.parametrize(("answer", "expected"), [(CORRECT, "pass"), (WRONG, "fail")])
@pytest.mark.parametrize("position", ["above", "below"])
def test_grade_call_left_in_a_script_does_not_affect_its_grade(answer, expected, position):
    call = 'import cvxfqi as fq\nresult = fq.grade(lam_max, "ex03_lam_max.py")\nresult.plot()\n'
    above, line, below = EXERCISES[2].read_text().partition("# ==== Grading")
    parts = [call, line, below] if position == "above" else [line, below, call]
    Path("ex03_lam_max.py").write_text("".join([above, answer, *parts]))
    assert fq.grade("ex03_lam_max.py").status == expected
    assert runpy.run_path("ex03_lam_max.py")["result"].status == expected


def test_notebook_can_run_an_earlier_notebook():
    write_notebook("work/earlier.ipynb", CORRECT, GRADE_CALL)
    assert fq.grade(write_notebook("work/ex03_lam_max.ipynb", "%run earlier.ipynb"))


def test_errors_are_reported_with_their_cell():
    result = fq.grade(write_notebook("a.ipynb", "\n1 / 0\n" + CORRECT, "pass"), "ex03_lam_max")
    assert result.status == "crash"
    assert (
        "defines no function" in result.feedback and "(a.ipynb, cell 2, line 2)" in result.feedback
    )
    for content in "{", "[]", '{"nbformat": 4}', '{"nbformat": 99}':
        Path("a.ipynb").write_text(content)
        assert "not a readable notebook" in fq.grade("a.ipynb", "ex03_lam_max").feedback


def test_missing_library_is_not_the_students_fault(monkeypatch, capsys):
    write_notebook("ex03_lam_max.ipynb", CORRECT)
    monkeypatch.setitem(sys.modules, "nbformat", None)
    result = fq.grade("ex03_lam_max.ipynb")
    assert result.status == "exercise error" and "cvxfqi[notebooks]" in result.feedback
    assert main(["exercises", "new", "--notebooks"]) == 2
    assert "cvxfqi[notebooks]" in capsys.readouterr().err and not Path("new").exists()


def test_class_may_hand_in_notebooks_scripts_or_both():
    write_notebook("class/both/ex03_lam_max.ipynb", CORRECT, GRADE_CALL)
    Path("class/both/ex03_lam_max.py").write_text(EXERCISES[2].read_text())
    write_notebook("class/wrong/ex03_lam_max.ipynb", WRONG, GRADE_CALL)
    write_notebook("class/twice/ex03_lam_max.ipynb", CORRECT)
    write_notebook("class/twice/old/ex03_lam_max.ipynb", WRONG)
    write_notebook("class/renamed.ipynb", CORRECT)
    assert main(["grade", "class", "--exercises", str(EXERCISES[2]), "--csv", "marks.csv"]) == 1
    rows = csv.DictReader(Path("marks.csv").read_text().splitlines())
    statuses = {row["student"]: row["status"] for row in rows}
    assert statuses == {"both": "pass", "wrong": "fail", "twice": "missing", "renamed": "pass"}


def test_hints_are_printed_on_request_and_collapsed_in_html():
    result = fq.grade(lambda X, y: 0.0, "ex03_lam_max", hint=1)
    assert result.hints[0] in repr(result) and result.hints[1] not in repr(result)
    page = result._repr_html_()
    assert (page.count("<details open>"), page.count("<details>")) == (1, 2)


def test_jupyter_shows_each_plot_once(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    setup = (
        "import cvxfqi as fq\nfrom cvxfqi.course import Grade\n"
        "result = Grade('a', 'pass', '', 0, {'steps': [1, 2], 'yours': [2, 1]})"
    )
    solution_plot = "fq.plots.spectrum(fq.solve(fq.lasso([[1.0]], [1.0], 0.0), 'clarabel'))"
    # The second result.plot() runs after pyplot has activated the inline backend.
    sources = [setup, "result.plot()", solution_plot, "result.plot()"]
    notebook = NotebookClient(new_notebook(cells=list(map(new_code_cell, sources)))).execute()
    for cell in notebook.cells[1:]:
        (image,) = [out.data["image/png"] for out in cell.outputs if "image/png" in out.data]
        assert base64.b64decode(image).startswith(b"\x89PNG")
