"""`cvxfqi judge`: pass or fail one answer that is stored in a file."""

import json
from typing import Any

import click

from cvxfqi.cli.problem_options import EXISTING_FILE, add_problem_options, read_problem


@click.command()
@click.argument("file", type=EXISTING_FILE)
@click.argument("answer", type=EXISTING_FILE)
@add_problem_options
@click.option("--tol", default=1e-6, show_default=True, help="Largest excess / objective.")
@click.option("--json", "as_json", is_flag=True, help="Print the verdict as JSON.")
def command(file: str, answer: str, tol: float, as_json: bool, **options: Any) -> int:
    """Judge the coefficients in ANSWER on the regression that FILE and the options state.

    ANSWER is what `cvxfqi solve --save` writes, an .npz, .mat or .json file with `coef` (and
    `intercept`), or a table with a row per feature and a column per task, whose last row is the
    intercept if there is one.

    Exit status: 0 for a pass, 1 otherwise, 2 for bad input.
    """
    from cvxfqi.verify import judge
    from cvxfqi.verify.answers import read_answer_file
    from cvxfqi.verify.report import VERSION

    problem, data = read_problem(file, **options)
    verdict = judge(problem, *read_answer_file(answer, problem, data), tol=tol)
    record = {"format": "cvxfqi-verdict", "version": VERSION, **verdict.to_dict()}
    click.echo(json.dumps(record) if as_json else repr(verdict))
    return 0 if verdict.passed else 1
