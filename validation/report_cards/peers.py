"""Report cards for other libraries: python -m validation.report_cards.peers [LIBRARY ...]

Needs the `peers` extra. With --adelie PYTHON, it writes adelie's card instead; PYTHON is the
interpreter of a separate environment that has adelie.
"""

import argparse
import subprocess
from importlib.metadata import version
from pathlib import Path

import cvxfqi as fq
from cvxfqi.files import write_atomically
from cvxfqi.verify import Command

from .libraries import ROW_GENERATORS, generate_adelie_rows

HEADER = """# {library} {release}

Written by `python -m validation.report_cards.peers`, with the settings in `libraries.py`.
Quick level, seed 0, tol = 1e-6. A default setting need not promise that accuracy.

| solver | settings | result | failed cases | largest excess | confirmed causes |
|---|---|---|---|---|---|"""


def format_row(row, report):
    """Return the table row that summarises `report`."""
    excesses = [verdict.excess for verdict in report.verdicts if verdict.excess >= 0]
    causes = [f"{each.kind} ({len(each.cases)})" for each in report.diagnoses if each.confirmed]
    cells = (
        row.name,
        row.settings,
        report.status,
        f"{len(report.failures)} of {report.coverage.case_count}",
        f"{max(excesses):.0e}" if excesses else "no answer",
        ", ".join(causes) if row.options.get("explain", True) else "not diagnosed",
    )
    return f"| {' | '.join(cells)} |"


def write_card(library, release, rows):
    """Check each row, and write LIBRARY.md with a summary table and every report."""
    lines, details = [HEADER.format(library=library, release=release)], []
    for row in rows:
        report = fq.check(row.solver, row.family, **row.options)
        lines.append(format_row(row, report))
        print(library, lines[-1], flush=True)
        text = str(report)
        if isinstance(row.solver, Command):
            text = text.replace(row.solver.line, f"python adelie_command.py {row.settings}")
        details += ["", f"## {row.name}, {row.settings}", "", "```text", text, "```"]
    with write_atomically(Path(__file__).with_name(f"{library}.md")) as temporary_path:
        temporary_path.write_text("\n".join(lines + details) + "\n", encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", choices=list(ROW_GENERATORS))
    parser.add_argument("--adelie", metavar="PYTHON")
    options = parser.parse_args()
    if python := options.adelie:
        version_code = "from importlib.metadata import version; print(version('adelie'))"
        release = subprocess.check_output([python, "-c", version_code], text=True).strip()
        write_card("adelie", release, generate_adelie_rows(python))
    for library in options.libraries or ([] if python else ROW_GENERATORS):
        write_card(library, version(library), ROW_GENERATORS[library]())


if __name__ == "__main__":
    main()
