"""Python code that reproduces one failing case."""

import numpy as np
import scipy.sparse

from cvxfqi.losses.base import CustomLoss, Loss
from cvxfqi.verify.cases.case import Case
from cvxfqi.verify.cases.layouts import format_array
from cvxfqi.verify.cases.spec import MatrixOracle, ProblemSpec, count_entries
from cvxfqi.verify.cases.suite import Suite
from cvxfqi.verify.external import Command
from cvxfqi.verify.runner import SolverRunner

# The most entries of X to print: for a built-in case, which can be named instead, and for others.
MAX_BUILT_IN_ENTRY_COUNT, MAX_ENTRY_COUNT = 100, 5000


def format_snippet(runner: SolverRunner, suite: Suite, case: Case, spec: ProblemSpec | None) -> str:
    """Return code that expects the solver under its own name, or as `solver`.

    It also expects the family as `penalty` if that is an object, and a custom loss as `loss`.
    """
    lines = ["import cvxfqi as fq"]
    solver = runner.name if runner.name.isidentifier() else "solver"
    if isinstance(runner.solver, str):
        solver = repr(runner.solver)
    elif isinstance(runner.solver, Command):
        lines.append(f"solver = fq.Command({runner.solver.line!r}, {runner.solver.timeout!r})")
        solver = "solver"
    keywords = f", tol={runner.tol!r}" if runner.tol != 1e-6 else ""
    is_named = isinstance(suite.family, str)
    entry_count = count_entries(case.problem)
    is_built_in = suite.is_builtin_case(case)
    if is_built_in and (not spec or case.after or entry_count > MAX_BUILT_IN_ENTRY_COUNT):
        keywords += suite.format_keywords()
        family = repr(suite.family) if is_named else "penalty"
        call = f"fq.check({solver}, {family}{keywords}, only={case.name!r})"
        return "\n".join([*lines, f"print({call})"])
    keywords = runner.format_keywords()
    if spec is None or entry_count > MAX_ENTRY_COUNT:
        return "\n".join([*lines, f"print(fq.judge(case, {solver}{keywords}))  # {case.name!r}"])

    positional, options = spec.get_arguments()
    lines.insert(0, "import numpy as np, scipy.sparse" if spec.sparse else "import numpy as np")
    lines += [f"{name} = {_format_literal(value)}" for name, value in positional.items()]
    names = list(positional) if is_named else ["X", "y", "penalty", "lam"]
    names += [f"{key}={_format_literal(value)}" for key, value in options.items()]
    case_keywords = "" if spec.start is None else f", start={_format_literal(spec.start)}"
    if case.options:
        items = (f"{key!r}: {_format_literal(value)}" for key, value in case.options.items())
        lines.insert(2, "from cvxfqi.verify.cases.penalties import build_penalty")
        lines.append(f"options = {{{', '.join(items)}}}")
        names[2] = 'build_penalty(penalty, options.get("weights"), options.get("groups"))'
        case_keywords += ", options=options"
    problem = f"fq.{suite.family if is_named else 'Regression'}({', '.join(names)})"
    if case_keywords:
        problem = f'fq.Case("smallest", {problem}{case_keywords})'
    return "\n".join([*lines, f"print(fq.judge({problem}, {solver}{keywords}))"])


def _format_literal(value: object) -> str:
    """Return a Python expression that evaluates to `value`."""
    if isinstance(value, MatrixOracle):
        rows = _format_literal(value.rows)
        return f"lambda direction, rows={rows}: rows[np.argmax(rows @ direction)]"
    if isinstance(value, np.ndarray) or scipy.sparse.issparse(value):
        return format_array(value)
    if isinstance(value, Loss):
        return "loss" if isinstance(value, CustomLoss) else f"fq.{value!r}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_literal, value))}]"
    return repr(value.item() if isinstance(value, np.generic) else value)
