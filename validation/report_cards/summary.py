"""Write held_out.md from the records that `scoring.py` printed.

python -m validation.report_cards.summary FAULTY_RECORDS CORRECT_RECORDS
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import median

from cvxfqi.files import write_atomically

from .held_out_solvers import FAULTY

HEADER = """# The checker on held-out solvers

Written by `python -m validation.report_cards.summary`. [Report cards](README.md) has the method.
""".strip()


def read_records(path):
    """Return the records in a file of JSON lines, grouped by the solver's name."""
    records_by_name = defaultdict(list)
    for record in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        records_by_name[record["name"]].append(record)
    return records_by_name


def format_table(title, column_names, rows):
    lines = [column_names, ["---"] * len(column_names), *rows]
    cells = ([str(cell).replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join([f"## {title}\n", *(f"| {' | '.join(line)} |" for line in cells)])


def format_faulty_table(records_by_name):
    rows = []
    for entry in FAULTY:
        record = records_by_name[entry.name][-1]
        kinds = [diagnosis["kind"] for diagnosis in record["diagnoses"] if diagnosis["confirmed"]]
        level = record["level"] if record["status"] == "fail" else "**not rejected**"
        case_name = next(iter(record["rejected_cases"]), "")
        rows.append([f"`{entry.name}`", entry.fault, level, case_name, ", ".join(kinds)])
    column_names = ["solver", "true fault", "rejected at", "first failed case", "confirmed causes"]
    return format_table("Faulty solvers", column_names, rows)


def format_correct_table(records_by_name):
    rows = []
    for name, records in records_by_name.items():
        seconds = [record["checker_seconds"] for record in records]
        rows.append(
            [
                f"`{name}`",
                records[0]["loss"],
                f"{sum(record['status'] == 'pass' for record in records)} of {len(records)}",
                sum(record["case_count"] for record in records),
                sum(len(record["skipped_cases"]) for record in records),
                f"{median(seconds):.1f}",
                f"{max(seconds):.1f}",
            ]
        )
    column_names = ["solver", "loss", "seeds passed", "cases", "not counted"]
    column_names += ["checker's CPU s, median", "largest"]
    return format_table("Correct solvers", column_names, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faulty_records", type=Path)
    parser.add_argument("correct_records", type=Path)
    options = parser.parse_args()
    sections = [
        HEADER,
        format_faulty_table(read_records(options.faulty_records)),
        format_correct_table(read_records(options.correct_records)),
    ]
    with write_atomically(Path(__file__).with_name("held_out.md")) as temporary_path:
        temporary_path.write_text("\n\n".join(sections) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
