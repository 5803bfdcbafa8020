"""`cvxfqi compare`: one regression from a file, on every backend."""

import json
from typing import Unpack

import click

from cvxfqi.cli.problem_options import (
    EXISTING_FILE,
    ProblemOptions,
    add_problem_options,
    read_problem,
)


@click.command()
@click.argument("file", type=EXISTING_FILE)
@add_problem_options
@click.option("--backend", "backends", multiple=True, help="Repeatable.  [default: all]")
@click.option("--tol", default=1e-6, show_default=True, help="Largest gap / objective.")
@click.option("--plain", is_flag=True, help="No scaling, reductions, working sets or polish.")
@click.option("--json", "as_json", is_flag=True, help="Print the outcomes as JSON.")
def command(
    file: str,
    backends: tuple[str, ...],
    tol: float,
    plain: bool,
    as_json: bool,
    **options: Unpack[ProblemOptions],
) -> int:
    """Solve one regression on every backend, side by side. Exits 1 if none is certified."""
    from cvxfqi.selection import compare
    from cvxfqi.tables.solutions import make_solution_record

    problem, data = read_problem(file, **options)
    outcomes = compare(problem, backends, tol, plain)
    if as_json:
        entries = [
            {"backend": row.backend, "status": row.status, "seconds": row.seconds}
            | (make_solution_record(row.solution, data) if row.solution else {"reason": row.reason})
            for row in outcomes
        ]
        click.echo(json.dumps({"format": "cvxfqi-comparison", "version": 1, "backends": entries}))
    else:
        click.echo("\n".join([*data.notes, str(problem), "", str(outcomes)]))
    return 0 if any(outcome.solution for outcome in outcomes) else 1
