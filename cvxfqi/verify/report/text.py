"""Diagnoses and verdicts as plain text."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from cvxfqi.arrays import Array
from cvxfqi.penalties.functional_bound import FunctionalBound
from cvxfqi.verify.diagnosis import Diagnosis
from cvxfqi.verify.verdict import Verdict

MAX_PRINTED_COEFFICIENTS, MAX_PRINTED_NAMES, MAX_PRINTED_VERDICTS = 16, 6, 60


def format_diagnoses(diagnoses: list[Diagnosis]) -> Iterator[str]:
    """Yield the paragraphs of a report. Diagnoses that share their smallest case show it once."""
    for index, (smallest, group) in enumerate(groupby(diagnoses, lambda each: each.smallest)):
        if index == 1:
            yield "Fix that first: what follows may be a side effect of it."
        *leading, last = group
        yield from (_wrap_text(str(diagnosis), "") for diagnosis in leading)
        lines = [
            _wrap_text(str(last), ""),
            _wrap_text(f"Cases: {format_names(last.cases)}", "  "),
            _wrap_text(f"Smallest: {smallest.message}", "  "),
            *(f"    {label:9}{text}" for label, text in format_answers(smallest)),
        ]
        yield "\n".join(lines)
        yield textwrap.indent(last.snippet, "    ")


def format_verdicts(verdicts: list[Verdict]) -> str:
    """Return a line for each distinct message, with the names of the cases that have it."""
    names_by_text = defaultdict(list)
    for verdict in verdicts:
        names_by_text[repr(verdict)].append(verdict.name)
    lines = [f"{format_names(names)}: {text}" for text, names in names_by_text.items()]
    omitted = lines[MAX_PRINTED_VERDICTS:]
    return "\n".join(lines[:MAX_PRINTED_VERDICTS] + [f"and {len(omitted)} more"] * bool(omitted))


def get_case_sizes(verdict: Verdict) -> dict[str, float]:
    """Return the case's n (of its largest task), d, T, and lam or else its bound."""
    problem = verdict.case.problem
    sizes = {"n": max(map(len, problem.tasks.y)), "d": problem.shape[0], "T": problem.shape[1]}
    if isinstance(penalty := problem.single_penalty, FunctionalBound):
        return sizes | {"bound": penalty.bound}
    return sizes | {"lam": problem.lam}


def get_case_parameters(verdict: Verdict) -> dict[str, str]:
    """Return `get_case_sizes` as text."""
    values = get_case_sizes(verdict).items()
    return {key: f"{v:,}" if isinstance(v, int) else f"{v:.3g}" for key, v in values}


def format_answers(verdict: Verdict) -> list[tuple[str, str]]:
    """Return (label, text) for the solver's answer and the better one, if they are small."""
    answers = {
        "returned": (verdict.coef, verdict.intercept),
        "optimum": (verdict.better, verdict.better_intercept),
    }
    return [
        (label, _format_numbers(coef) + ("" if b is None else f", intercept {_format_numbers(b)}"))
        for label, (coef, b) in answers.items()
        if coef is not None and coef.size <= MAX_PRINTED_COEFFICIENTS
    ]


def _format_numbers(value: Array | float) -> str:
    if isinstance(value, np.ndarray) and value.ndim:
        return f"[{', '.join(map(_format_numbers, value))}]"
    return f"{value + 0.0:.6g}"


def format_names(names: Sequence[str]) -> str:
    """Return the first names, and the number of the others."""
    omitted = names[MAX_PRINTED_NAMES:]
    return ", ".join(names[:MAX_PRINTED_NAMES]) + (f" and {len(omitted)} more" if omitted else "")


def _wrap_text(text: str, indent: str) -> str:
    return textwrap.fill(
        text, 100, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False
    )
