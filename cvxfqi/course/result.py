"""A grade with its feedback, for terminals and notebooks."""

import base64
import html
import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cvxfqi.files import write_atomically

if TYPE_CHECKING:
    from cvxfqi.course.figure import NotebookFigure


@dataclass(frozen=True, repr=False)
class Grade:
    """The result of one exercise. True if it passed.

    status  "pass", "fail", "not started", "crash", "timeout", "missing" or "exercise error"
    seed    gives the same cases again
    curve   what `plot` draws, where a rate was graded
    hints   all of the exercise's hints; the first `shown_hint_count` are printed with the feedback
    """

    name: str
    status: str
    feedback: str
    seed: int
    curve: dict[str, list[float]] | None = None
    hints: Sequence[str] = ()
    shown_hint_count: int = 0

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    @property
    def headline(self) -> str:
        return f"{self.status.upper()}: {self.name}"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [self.feedback, *format_hints(self.hints, self.shown_hint_count)]
        return f"{self.headline}\n{textwrap.indent('\n'.join(lines), '    ')}"

    def plot(self) -> NotebookFigure | None:
        """The convergence plot as a Matplotlib figure, or None if no rate was graded."""
        from cvxfqi.course.figure import plot_convergence

        return plot_convergence(self.curve, self.headline) if self.curve else None

    def write_plot(self, path: str | os.PathLike[str]) -> None:
        """Save the convergence plot, if there is one."""
        if figure := self.plot():
            with write_atomically(path) as temporary:
                figure.savefig(temporary)

    def _repr_html_(self) -> str:
        rows = {"exercise": self.name, "result": self.status, "seed": str(self.seed)}
        cells = "".join(f"<tr><th>{a}</th><td>{html.escape(b)}</td></tr>" for a, b in rows.items())
        page = f"<table>{cells}</table><pre>{html.escape(self.feedback)}</pre>"
        hints = self.hints[: self.shown_hint_count] if self.passed else self.hints
        for number, text in enumerate(hints, 1):
            state = " open" if number <= self.shown_hint_count else ""
            summary = f"<summary>Hint {number} of {len(self.hints)}</summary>"
            page += f"<details{state}>{summary}{html.escape(text)}</details>"
        if figure := self.plot():
            data = base64.b64encode(figure._repr_png_()).decode()
            page += f'<img alt="convergence plot" src="data:image/png;base64,{data}">'
        return page


class SkippedGrade(Grade):
    """What `grade` returns to a file that is being graded. An assertion on it must not fail."""

    @property
    def passed(self) -> bool:
        return True


def format_hints(hints: Sequence[str], count: int) -> list[str]:
    """Return a numbered line for each of the first `count` hints."""
    return [f"Hint {n} of {len(hints)}: {text}" for n, text in enumerate(hints[:count], 1)]
