"""The manual's code runs, its links resolve, and its site documents every public name."""

import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import cvxfqi as fq

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if extract_code_blocks(p, "python")], ids=lambda p: p.name
)
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "manual"}
    for block in extract_code_blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    plt.close("all")


def test_links_resolve():
    pages = [*PAGES, *(ROOT / "validation").rglob("*.md"), *(ROOT / "problems").rglob("*.md")]
    for page in pages:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text(), re.MULTILINE)
    assert sorted(listed) == [page.name for page in PAGES[1:]]


def test_api_page_shows_every_public_docstring_verbatim(tmp_path):
    from sphinx.application import Sphinx

    overrides = {"root_doc": "api", "include_patterns": ["api.md"]}
    docs = ROOT / "docs"
    app = Sphinx(docs, docs, tmp_path, tmp_path, "dummy", overrides, status=None, warning=None)
    app.build()
    documented = app.env.domains["py"].objects
    text = app.env.get_doctree("api").astext()
    for module in (fq, fq.rl):
        for name in module.__all__:
            value = getattr(module, name)
            assert f"{module.__name__}.{name}" in documented
            assert inspect.cleandoc(value.__doc__) in text, name
