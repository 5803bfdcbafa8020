"""What a check has covered: the number of cases, their largest sizes, and what was left out."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from cvxfqi.verify.verdict import Verdict

# Relative to the largest one, a smaller coefficient or singular value counts as 0.
ZERO_THRESHOLD = 1e-6


@dataclass
class Coverage:
    """The extent of a check.

    case_count       the cases that have a verdict, including all those of the search
    skipped_cases    the names of random cases that the solver did not pass, but that do not count
    skipped_reasons  how many of them have each `Verdict.reason`, or are "inconclusive"
    skipped_gap      the largest relative gap of those that are "suboptimal"
    sizes            the most "rows", "columns", "tasks", "nonzeros" and "rank" of a passed case
    notes            where the check did less than its level provides, and why
    """

    case_count: int = 0
    skipped_cases: list[str] = field(default_factory=list)
    skipped_reasons: Counter[str] = field(default_factory=Counter)
    skipped_gap: float = 0.0
    sizes: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def add_verdict(self, verdict: Verdict) -> None:
        """Count the verdict's case and, if it passed, its sizes and those of its answer."""
        self.case_count += 1
        if not verdict.passed:
            return
        problem = verdict.case.problem
        (d, T), W = problem.shape, verdict.coef.reshape(problem.shape)
        sizes = Counter(rows=max(problem.loss.sample_counts), columns=d, tasks=T)
        if problem.family == "trace_norm":
            sizes["rank"] = int(np.linalg.matrix_rank(W, rtol=ZERO_THRESHOLD))
        else:
            sizes["nonzeros"] = int(np.sum(np.abs(W) > ZERO_THRESHOLD * np.abs(W).max()))
        self.sizes |= sizes

    def add_skipped(self, verdict: Verdict, relative_gap: float) -> None:
        """Record a verdict that is no pass, and does not count as a failure."""
        self.skipped_cases.append(verdict.name)
        self.skipped_reasons[verdict.reason or verdict.status] += 1
        self.skipped_gap = max(self.skipped_gap, relative_gap)

    @property
    def skipped_count(self) -> int:
        return len(self.skipped_cases)

    def merge(self, other: Coverage) -> None:
        """Add what `other` has covered."""
        self.case_count += other.case_count
        self.skipped_cases += other.skipped_cases
        self.skipped_reasons += other.skipped_reasons
        self.skipped_gap = max(self.skipped_gap, other.skipped_gap)
        self.sizes |= other.sizes
        self.notes += [note for note in other.notes if note not in self.notes]

    def describe_sizes(self) -> str:
        """Return the largest sizes, as in "up to 1,031 rows, 56 columns, 56 nonzeros"."""
        parts = [
            f"rank {size}" if name == "rank" else f"{size:,} {name if size > 1 else name[:-1]}"
            for name, size in self.sizes.items()
            if (name, size) != ("tasks", 1)
        ]
        return f"up to {', '.join(parts)}"

    def describe_skipped(self) -> str:
        """Return how the solver did on the cases that do not count; there must be at least one."""
        reasons = ", ".join(f"{count} {reason}" for reason, count in self.skipped_reasons.items())
        text = (
            f"Not counted: {self.skipped_count} random case(s) that the solver did not pass "
            f"({reasons}), on which a correct solver may stall too."
        )
        if self.skipped_reasons["suboptimal"]:
            text += (
                " The suboptimal answers are provably wrong, with a relative gap of up to "
                f"{self.skipped_gap:.1e}."
            )
        return f"{text} To see one, give only={self.skipped_cases[0]!r}."

    def to_dict(self) -> dict[str, object]:
        """Return the fields as JSON values."""
        return vars(self) | {key: dict(getattr(self, key)) for key in ("sizes", "skipped_reasons")}
