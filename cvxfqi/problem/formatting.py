"""The formula of a Regression, in plain text and in LaTeX."""

import re

from cvxfqi.data.tasks import Tasks
from cvxfqi.losses.base import AnalysedLoss
from cvxfqi.losses.squared import SquaredLoss
from cvxfqi.penalties.base import Sum
from cvxfqi.penalties.sums import Terms

SCALE_FACTORS = {  # c_t as text and as LaTeX
    "sum": ("", ""),
    "mean": ("1/n_t ", r"\frac{1}{n_t}"),
    "half_sum": ("1/2 ", r"\frac{1}{2}"),
    "half_mean": ("1/(2 n_t) ", r"\frac{1}{2 n_t}"),
}


def format_text(
    tasks: Tasks, function: AnalysedLoss, scale: str, intercept: bool, lam: float, terms: Terms
) -> str:
    """The objective, the constraints and the sizes, a line each."""
    penalty, constraints = _format_penalty(lam, terms, "formula", " * ")
    norm = "^2" if tasks.sample_weight is None else "^2_weighted"
    loss = f"{SCALE_FACTORS[scale][0]}||y_t - X_t w_t{' - b_t' * intercept}||{norm}"
    if not isinstance(function, SquaredLoss):
        arguments = f"X_t w_t{' + b_t' * intercept}, y_t"
        loss = f"{SCALE_FACTORS[scale][0]}loss({arguments}){norm.removeprefix('^2')}"
    if tasks.layout == "single":
        objective = loss.replace("_t", "") + penalty.replace("||W||", "||w||")
    else:
        objective = f"sum_t {loss}{penalty}"
    low, high = min(map(len, tasks.y)), max(map(len, tasks.y))
    n = low if low == high else f"{low} to {high}"
    sizes = f"n = {n}, d = {tasks.X[0].shape[1]}, T = {len(tasks.X)}"
    sizes += "" if isinstance(function, SquaredLoss) else f", loss = {function!r}"
    shared = ", one design for all tasks" * (tasks.layout == "shared")
    lines = [f"minimise    {objective}", *(f"subject to  {each}" for each in constraints)]
    return "\n".join([*lines, f"with        {sizes}{shared}"])


def format_latex(
    tasks: Tasks, function: AnalysedLoss, scale: str, intercept: bool, lam: float, terms: Terms
) -> str:
    """One displayed formula."""
    penalty, constraints = _format_penalty(lam, terms, "latex", r"\,")
    d, task_count = tasks.X[0].shape[1], len(tasks.X)
    weighted = "_{s_t}" * (tasks.sample_weight is not None)
    residual = "y_t - X_t w_t" + " - b_t" * intercept
    loss = rf"{SCALE_FACTORS[scale][1]} \lVert {residual} \rVert^2{weighted}"
    if not isinstance(function, SquaredLoss):
        name, prediction = function.name.replace("_", " "), "X_t w_t" + " + b_t" * intercept
        loss = rf"{SCALE_FACTORS[scale][1]} \text{{{name}}}{weighted}({prediction}, y_t)"
    if tasks.layout == "single":
        variables, loss = rf"w \in \mathbb{{R}}^{{{d}}}", loss.replace("_t", "")
        penalty = re.sub(r"(?<![A-Za-z\\])W(?![A-Za-z])", "w", penalty)
    else:
        variables = rf"W \in \mathbb{{R}}^{{{d} \times {task_count}}}"
        loss = rf"\sum_{{t=1}}^{{{task_count}}} {loss}"
    variables += r",\, b" * intercept
    subject_to = "".join(rf" \quad \text{{subject to}} \; {each}" for each in constraints)
    formula = rf"$$\min_{{{variables}}} \; {loss}{penalty}{subject_to}$$"
    return re.sub(r"(?<=\d)e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", formula)


def _format_penalty(lam: float, terms: Terms, attribute: str, times: str) -> tuple[str, list[str]]:
    """The penalty's part of the objective, and the constraints, from each term's `attribute`."""
    costs = [term for term in terms if term.penalty.has_cost]
    constraints = [getattr(p, attribute).strip("[]") for _, p in terms if not p.has_cost]
    text = getattr(Sum(costs), attribute)
    text = f"({text})" if len(costs) > 1 else text
    return (f" + {lam:g}{times}{text}" if costs else ""), constraints
