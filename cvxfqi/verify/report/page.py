"""Reports as HTML: a page with plots, or the tables alone for a notebook."""

import base64
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cvxfqi.verify.report.text import format_answers, format_names, get_case_parameters
from cvxfqi.verify.verdict import FAIL, INCONCLUSIVE, PASS, Verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = {PASS: "#1a7f5a", FAIL: "#c0392b", INCONCLUSIVE: "#a66a00"}
# Where the logarithmic axis shows an excess of 0, and a case with no feasible answer.
MIN_EXCESS, NO_ANSWER_EXCESS = 1e-16, 30
# A search has thousands of cases, so the plot and the table show the worst of them.
MAX_PLOTTED_CASES, MAX_LISTED_CASES = 50, 200


def render_html(reports: Sequence[object], is_page: bool) -> str:
    """Render Reports, which only the template reads: a page with plots, or else the tables."""
    import jinja2

    loader = jinja2.PackageLoader("cvxfqi.verify.report", ".")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html.j2")
    return template.render(
        reports=reports,
        is_page=is_page,
        colours=COLOURS,
        format_answers=format_answers,
        format_names=format_names,
        get_case_parameters=get_case_parameters,
        select_listed=lambda verdicts: _select_worst(verdicts, MAX_LISTED_CASES),
        find_worst_answer=_find_worst_answer,
        plot_excess=_plot_excess,
        plot_answer=_plot_answer,
    )


def _get_height(verdict: Verdict) -> float:
    return NO_ANSWER_EXCESS if np.isnan(verdict.excess) else max(verdict.excess, MIN_EXCESS)


def _select_worst(verdicts: list[Verdict], count: int) -> list[Verdict]:
    """Return `count` verdicts in their order, preferring non-passes and then a large excess."""
    worst = set(sorted(verdicts, key=lambda each: (each.passed, -_get_height(each)))[:count])
    return [verdict for verdict in verdicts if verdict in worst]


def _find_worst_answer(verdicts: list[Verdict], names: Sequence[str] | None) -> Verdict | None:
    """Return the worst failure that has an answer and an optimum, among `names` if given."""
    candidates = [
        verdict
        for verdict in verdicts
        if verdict.reason in ("suboptimal", "infeasible")
        and not (verdict.coef is None or verdict.better is None)
        and (names is None or verdict.name in names)
    ]
    return max(candidates, key=_get_height, default=None)


def _create_figure(height: float) -> Figure:
    from matplotlib.figure import Figure

    return Figure(figsize=(9.5, height), layout="constrained")


def _encode_data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _plot_excess(verdicts: list[Verdict], tol: float) -> str:
    """Plot the excess objective of the worst cases against `tol`, and return the data URL."""
    shown = _select_worst(verdicts, MAX_PLOTTED_CASES)
    figure = _create_figure(height=4.2)
    axes = figure.subplots()
    for position, verdict in enumerate(shown):
        colour, height = COLOURS[verdict.status], _get_height(verdict)
        axes.vlines(position, MIN_EXCESS, height, color=colour, alpha=0.3)
        axes.plot(position, height, "x" if np.isnan(verdict.excess) else "o", color=colour)
    axes.axhline(tol, color="0.3", linestyle="--", linewidth=1)
    axes.set(yscale="log", ylim=(MIN_EXCESS / 5, 300), xlim=(-1, len(shown)))
    axes.set_ylabel("excess objective, relative")
    worst = f"the {len(shown)} worst cases; " * (len(shown) < len(verdicts))
    axes.set_title(f"{worst}dashed: tol; cross: no feasible answer", fontsize=9, loc="right")
    names = [verdict.name[:32] for verdict in shown]
    axes.set_xticks(range(len(shown)), names, rotation=60, ha="right", fontsize=7, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    return _encode_data_url(figure)


def _plot_answer(verdict: Verdict) -> str:
    """Plot the solver's coefficients beside the optimal ones, and return the data URL."""
    coef, optimum = verdict.coef, np.asarray(verdict.better)
    figure = _create_figure(height=2.4)
    axes = figure.subplots()
    axes.axhline(0, color="0.7", linewidth=0.8)
    axes.plot(optimum.ravel(), "o", color=COLOURS[PASS], fillstyle="none", ms=9, label="optimum")
    axes.plot(coef.ravel(), "x", color=COLOURS[FAIL], label="returned")
    axes.set(xlabel="coefficient", xlim=(-0.5, coef.size - 0.5))
    axes.locator_params("x", integer=True, min_n_ticks=1)
    parameters = ", ".join(f"{key} = {text}" for key, text in get_case_parameters(verdict).items())
    title = f"worst case: {verdict.name[:60]} ({parameters})"
    axes.set_title(title, fontsize=9, loc="left", parse_math=False)
    axes.margins(y=0.15)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    return _encode_data_url(figure)
