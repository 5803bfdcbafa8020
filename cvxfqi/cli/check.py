"""`cvxfqi check`: check a solver, or with no argument the package's own."""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cvxfqi.cli.choices import LOSS_CHOICES, PENALTY_CHOICES
from cvxfqi.cli.problem_options import make_dashed_choice
from cvxfqi.errors import InputError
from cvxfqi.tables import escape_control_characters
from cvxfqi.user_code import load_object, locate_module

if TYPE_CHECKING:
    from cvxfqi.losses.base import Loss
    from cvxfqi.verify.cases.spec import Family
    from cvxfqi.verify.runner import Solver

FAMILIES = ("lasso", "group_lasso", "trace_norm", "bounded_least_squares")
FAMILY_CHOICES = "bounded-least-squares, " + PENALTY_CHOICES.replace(":FIRST,LAST", "")
BUILT_IN_BACKENDS = ("native", "proximal")
CLAIMS = {
    "intercept": "Every case has an intercept.",
    "single_task": "X is (n, d) and y is (n,), whatever the penalty.",
    "shared": "Every case has one design for all tasks.",
    "equal_sizes": "Every case has tasks of equal size.",
    "oracle": "The bound's features come as an oracle.",
    "path": "The solver gets a decreasing vector of lams, and answers each.",
    "reports_gap": "The solver returns (coef, gap); the gap must not be too small.",
    "exact_zeros": "Coefficients that are 0 at the optimum must be exactly 0.",
    "weights": "Add cases with penalty weights.",
    "sample_weight": "Add cases with sample weights.",
    "groups": "Add cases with given groups.",
    "offset": "Add cases with an offset in the bound.",
    "sparse": "Add cases with a sparse X.",
    "warm_start": "Add cases with a starting point.",
}


def _add_claim_flags(command: Callable[..., int]) -> Callable[..., int]:
    """Decorate a command with one flag for each entry of CLAIMS."""
    for name, text in reversed(CLAIMS.items()):
        command = click.option(f"--{name.replace('_', '-')}", is_flag=True, help=text)(command)
    return command


@click.command()
@click.argument("solver", required=False, metavar="[FILE.py:NAME | MODULE:NAME | BACKEND]")
@click.option(
    "--command", "command_line", metavar="LINE", help="A program, run as LINE PROBLEM ANSWER."
)
@click.option("--family", metavar="NAME", help=f"{FAMILY_CHOICES}.")
@click.option("--loss", default="squared", metavar="NAME", help=f"{LOSS_CHOICES}.")
@click.option(
    "--scale", type=make_dashed_choice("sum", "mean", "half_sum", "half_mean"), default="sum"
)
@click.option("--tol", default=1e-6, show_default=True, help="Largest excess / objective.")
@click.option("--level", type=click.Choice(["quick", "thorough"]), default="quick")
@_add_claim_flags
@click.option("--dtype", "dtypes", multiple=True, metavar="NAME", help="Add cases of this dtype.")
@click.option(
    "--sparse-format", "sparse_formats", multiple=True, metavar="NAME", help="Such as csr or coo."
)
@click.option("--shape", type=(int, int), metavar="D T", help="For a penalty that fits one size.")
@click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave out this kind of case.")
@click.option("--only", metavar="PATTERN", help="Run the cases whose names match.")
@click.option("--seed", "rng", type=click.IntRange(min=0), default=0, help="Of the cases.")
@click.option("--timeout", default=30.0, show_default=True, help="Seconds per case; 0 for none.")
@click.option("--search-seconds", type=float, help="Search this much longer; 0 for no search.")
@click.option("--isolate/--no-isolate", default=True, help="Run the solver in a worker process.")
@click.option("--jobs", "n_jobs", type=int, help="Worker processes; -1 for one per core.")
@click.option("--explain/--no-explain", default=True, help="Diagnose and shrink failures.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--html", metavar="FILE.html", help="Write the report as one page, with plots.")
def command(
    solver: str | None,
    command_line: str | None,
    family: str | None,
    loss: str,
    shape: tuple[int, int] | None,
    as_json: bool,
    html: str | None,
    **options: Any,
) -> int:
    """Check a solver against the certified reference, and name the cause of each failure.

    With no solver, check the package's own on the named cases. This runs the code that it is given.
    Exit status: 0 if every case passes, 1 if not, 2 for bad input.
    """
    from cvxfqi.cli.terms import parse_loss
    from cvxfqi.verify import Command, check
    from cvxfqi.verify.monitoring import STDOUT_TO_STDERR
    from cvxfqi.verify.report import FORMAT, VERSION, write_html

    if html and not (html.lower().endswith((".html", ".htm")) and Path(html).parent.is_dir()):
        raise InputError(f"--html {html}: give a name ending in .html, in a directory that exists")
    if solver and command_line is not None:
        raise InputError("give either a solver or --command")
    is_self_check = solver is None and command_line is None
    if not (is_self_check or family):
        raise InputError(f"give --family, one of {FAMILY_CHOICES}")
    families = [_parse_family(family, options)] if family else list(FAMILIES)
    options |= {"loss": parse_loss(loss)} | ({"shape": shape} if shape else {})

    reports = []
    with contextlib.ExitStack() as stack:
        solvers: list[Solver]
        if is_self_check:
            solvers = list(BUILT_IN_BACKENDS)
            options |= {"timeout": None, "isolate": False}  # The first call compiles.
            options["search_seconds"] = options["search_seconds"] or 0.0  # There are eight checks.
            if not as_json:
                click.echo("The package's own solvers against the CVXPY reference:")
        elif solver:
            with STDOUT_TO_STDERR:  # What the solver prints must not corrupt --json.
                loaded_solver, is_class = stack.enter_context(_load_solver(solver))
            solvers = [loaded_solver]
        else:
            solvers = [Command(command_line or "", options["timeout"])]
        for checked_solver, checked_family in product(solvers, families):
            with STDOUT_TO_STDERR:
                report = check(checked_solver, checked_family, **options)
            definitions = _format_term_definitions(family, loss, options["loss"])
            if solver and ":" in solver:
                definitions = _format_loading_code(solver, report.solver, is_class) + definitions
            report.diagnoses[:] = [
                replace(diagnosis, snippet=definitions + diagnosis.snippet)
                for diagnosis in report.diagnoses
            ]
            reports.append(report)
            if not as_json:
                click.echo("\n".join(map(escape_control_characters, str(report).split("\n"))))

    passed = all(reports)
    if as_json:
        records = [report.to_dict() for report in reports]
        summary = {"format": f"{FORMAT}s", "version": VERSION, "passed": passed, "reports": records}
        click.echo(json.dumps(summary if is_self_check else records[0]))
    if html:
        write_html(reports, html)
    return 0 if passed else 1


def _parse_family(text: str, options: dict[str, Any]) -> Family:
    """Return the family. If its penalty needs weights or groups, claim them in `options`."""
    from cvxfqi.cli.terms import parse_penalty

    name = _normalize_family_name(text)
    if name in FAMILIES:
        return name
    options["weights"] |= name == "sorted_l1"
    options["groups"] |= name == "overlapping_group_lasso"
    try:
        return parse_penalty(*_get_penalty_arguments(text))
    except InputError as error:
        message = str(error).replace("--penalty", "--family")
        raise InputError(message.replace(PENALTY_CHOICES, FAMILY_CHOICES)) from None


def _normalize_family_name(text: str) -> str:
    return text.lower().replace("-", "_")


def _get_penalty_arguments(family: str) -> tuple[str, int]:
    """Return the arguments of `parse_penalty`. Every case draws its own weights and groups."""
    feature_count = 1
    is_sorted_l1 = _normalize_family_name(family) == "sorted_l1"
    return "sorted-l1:1,1" if is_sorted_l1 else family, feature_count


def _format_term_definitions(family: str | None, loss_text: str, loss: Loss) -> str:
    """Return the lines that define `penalty` and `loss`, where a snippet uses those names."""
    from cvxfqi.losses.builtin import BUILTIN_LOSSES

    code = ""
    if family and _normalize_family_name(family) not in FAMILIES:
        code += "from cvxfqi.cli.terms import parse_penalty\n"
        code += f"penalty = parse_penalty{_get_penalty_arguments(family)!r}\n"
    if type(loss) not in BUILTIN_LOSSES.values():
        code += f"from cvxfqi.cli.terms import parse_loss\nloss = parse_loss({loss_text!r})\n"
    return code


def _format_loading_code(solver: str, name: str, is_class: bool) -> str:
    """Return the lines with which a snippet loads the solver under the name `name`."""
    location, _, attribute = solver.rpartition(":")
    directory, module = locate_module(location)
    value = f"runpy.run_path({location!r})[{attribute!r}]"
    if module is not None:
        value = f"importlib.import_module({module!r}).{attribute}"
    return (
        f"import {'importlib' if module else 'runpy'}, sys\n"
        f"sys.path.insert(0, {str(directory)!r})\n"
        f"{name if name.isidentifier() else 'solver'} = {value}{'()' if is_class else ''}\n"
    )


@contextlib.contextmanager
def _load_solver(solver: str) -> Iterator[tuple[Solver, bool]]:
    """Yield the function, estimator or backend name, and whether `solver` names a class.

    An estimator class is instantiated with its default parameters.
    """
    from cvxfqi.verify.adapters import Estimator, ImportedSolver

    if ":" not in solver:
        if not solver.isidentifier():
            raise InputError(f"{solver}: name the solver as FILE.py:FUNCTION or MODULE:FUNCTION")
        yield solver, False
        return
    with load_object(solver) as value:
        if isinstance(value, type) and issubclass(value, Estimator):
            try:
                estimator = value()
            except Exception as error:
                raise InputError(
                    f"{solver}() fails with {type(error).__name__}: {error}; name an instance"
                ) from None
            yield estimator, True
        elif isinstance(value, Estimator):
            yield value, False
        elif callable(value):
            yield ImportedSolver(value, solver), False
        else:
            raise InputError(f"{solver} is neither a function nor an estimator")
