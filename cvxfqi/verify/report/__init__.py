"""The result of a check, as text, JSON and HTML."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from cvxfqi.files import write_atomically
from cvxfqi.verify.coverage import Coverage
from cvxfqi.verify.diagnosis import Diagnosis
from cvxfqi.verify.report.page import render_html
from cvxfqi.verify.report.text import format_diagnoses, format_verdicts, get_case_sizes
from cvxfqi.verify.verdict import FAIL, INCONCLUSIVE, PASS, Verdict

FORMAT, VERSION = "cvxfqi-check", 1


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A verdict for each case, and a diagnosis for each cause of failure. True if all passed."""

    solver: str
    family: str
    scale: str
    tol: float
    verdicts: list[Verdict]
    diagnoses: list[Diagnosis]
    coverage: Coverage | None = None

    @property
    def passed(self) -> bool:
        return bool(self.verdicts) and all(verdict.passed for verdict in self.verdicts)

    @property
    def proved(self) -> bool:
        """False where the penalty has no dual, so that the reference's bound is an estimate."""
        return all(verdict.proved for verdict in self.verdicts)

    @property
    def failures(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.status == FAIL]

    @property
    def inconclusive(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.status == INCONCLUSIVE]

    @property
    def status(self) -> str:
        return PASS if self.passed else FAIL if self.failures else INCONCLUSIVE

    @property
    def headline(self) -> str:
        counts = Counter(verdict.status for verdict in self.verdicts)
        case_count = self.coverage.case_count if self.coverage else len(self.verdicts)
        total = f"{case_count:,} case{'s' * (case_count != 1)}"
        if self.passed:
            claim = "is proved optimal" if self.proved else "agrees with the reference"
            outcome = f"{claim} on {total}"
            outcome += f" of {self.coverage.describe_sizes()}" if self.coverage else ""
            if self.coverage and (skipped_count := self.coverage.skipped_count):
                outcome += f", but does not pass {skipped_count:,} more, which are not counted"
        else:
            parts = {"fails": counts[FAIL], "is inconclusive on": counts[INCONCLUSIVE]}
            outcome = " and ".join(f"{verb} {n}" for verb, n in parts.items() if n) + f" of {total}"
        setting = f'{self.family}, scale="{self.scale}", tol={self.tol:g}'
        return f"{self.status.upper()}: {self.solver} {outcome} ({setting})"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        notes = self.coverage.notes if self.coverage else []
        sections = ["\n".join([self.headline, *notes]), *format_diagnoses(self.diagnoses)]
        undiagnosed = [] if self.diagnoses else self.failures
        if undiagnosed or self.inconclusive:
            sections.append(format_verdicts(undiagnosed + self.inconclusive))
        return "\n\n".join(sections)

    def to_dict(self) -> dict[str, object]:
        """Return the report as JSON values."""
        keys = ("solver", "family", "scale", "tol", "status", "passed", "proved")
        return {
            "format": FORMAT,
            "version": VERSION,
            **{key: getattr(self, key) for key in keys},
            "coverage": self.coverage and self.coverage.to_dict(),
            "diagnoses": [diagnosis.to_dict() for diagnosis in self.diagnoses],
            "cases": [verdict.to_dict() | get_case_sizes(verdict) for verdict in self.verdicts],
        }

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Write one page, with plots, that needs no other file and no network."""
        write_html([self], path)

    def _repr_html_(self) -> str:
        return render_html([self], is_page=False)


def write_html(reports: Sequence[Report], path: str | os.PathLike[str]) -> None:
    """Write the reports to `path` as one self-contained page."""
    text = render_html(reports, is_page=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
