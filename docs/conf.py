"""Sphinx settings. From the repository's root: sphinx-build -W -c docs . build/site

The source directory is the root, so that the links between the README, docs/ and validation/
are the same on the site as on a repository host.
"""

import re
import shutil
from pathlib import Path

from sphinx import addnodes

ROOT = Path(__file__).parent.parent
MANUAL_TEXT = "\n".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))

project = html_title = "cvxfqi"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "validation/**.md", "problems/**.md"]
exclude_patterns = [".*", "build"]
suppress_warnings = ["toc.not_included"]  # pages outside docs/ are reached by their links
highlight_language = "text"
smartquotes = False  # it would turn the "--" of an option into a dash
myst_heading_anchors = 3

html_theme = "furo"
html_static_path, html_css_files = ["_static"], ["manual.css"]
html_show_copyright = html_copy_source = False

autodoc_default_options = {"members": True}
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
toc_object_entries_show_parents = "hide"


def append_navigation(app, document_name, source):
    """Build the sidebar from the README: a group for each ### heading, with its table's pages."""
    if document_name != root_doc:
        return
    for section in source[0].split("\n### ")[1:]:
        caption = section.partition("\n")[0]
        links = re.findall(r"^\| \[(.*?)\]\((.*?)\.md\)", section, re.MULTILINE)
        pages = "\n".join(f"{title} <{page}>" for title, page in links)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


def preformat_docstring(app, kind, name, value, options, lines):
    """Show a docstring as `help` does, since markup would alter formulas such as |w| * lam."""
    if any(lines):
        body = [f"   {line}" for line in lines]
        lines[:] = [".. code-block:: text", "   :class: docstring", "", *body, ""]


def skip_internal_member(app, kind, name, value, is_skipped, options):
    """Omit a class's fields, which its signature shows, and the methods that no page names."""
    is_named = re.search(rf"[.`]{name}\b|def {name}\(", MANUAL_TEXT)
    is_field = (value.__doc__ or "").startswith("Alias for field")  # of a NamedTuple
    return True if kind != "module" and (is_field or not is_named) else None


def unlink_directories(app, document):
    """Show each link to a directory as plain text, since the site has no page for it."""
    for link in list(document.findall(addnodes.pending_xref)):
        if (Path(document["source"]).parent / link["reftarget"]).is_dir():
            link.replace_self(link.children)


def write_index_page(app, error):
    if error is None and app.builder.format == "html":
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", append_navigation)
    app.connect("autodoc-process-docstring", preformat_docstring)
    app.connect("autodoc-skip-member", skip_internal_member)
    app.connect("doctree-read", unlink_directories)
    app.connect("build-finished", write_index_page)
