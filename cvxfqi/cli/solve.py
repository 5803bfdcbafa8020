"""`cvxfqi solve`: one certified regression from a file."""

import json
from typing import TYPE_CHECKING, Unpack

import click

from cvxfqi.cli.problem_options import (
    EXISTING_FILE,
    ProblemOptions,
    add_problem_options,
    check_output,
    read_problem,
)
from cvxfqi.files import write_atomically
from cvxfqi.tables import format_table

if TYPE_CHECKING:
    from cvxfqi.selection import CrossValidation
    from cvxfqi.solution import Solution
    from cvxfqi.tables.datasets import Dataset

_MAX_TASK_COLUMNS = 6  # more would not fit in a terminal


@click.command()
@click.argument("file", type=EXISTING_FILE)
@add_problem_options
@click.option(
    "--cv",
    type=click.IntRange(min=2),
    is_flag=False,
    flag_value=5,
    metavar="[FOLDS]",
    help="Choose lam by cross-validation within each task, over 5 folds by default.",
)
@click.option(
    "--n-lams",
    type=click.IntRange(min=2),
    default=50,
    show_default=True,
    help="Values of lam in the initial grid of --cv.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed of the fold assignment.")
@click.option("--jobs", default=1, show_default=True, help="Folds at once; -1 for all cores.")
@click.option("--backend", default="auto", show_default=True)
@click.option("--tol", default=1e-8, show_default=True, help="Largest gap / objective.")
@click.option("--json", "as_json", is_flag=True, help="Print the solution as JSON.")
@click.option("--save", metavar="FILE", help="Write the solution as .json, .npz or .csv.")
@click.option("--plot", metavar="FILE", help="Draw the solution as .png, .svg or .pdf.")
def command(
    file: str,
    cv: int | None,
    n_lams: int,
    seed: int,
    jobs: int,
    backend: str,
    tol: float,
    as_json: bool,
    save: str | None,
    plot: str | None,
    **options: Unpack[ProblemOptions],
) -> None:
    """Solve a regression from a table, an .npz or a .mat file, and certify the answer."""
    from cvxfqi.selection import cross_validate
    from cvxfqi.solving import solve
    from cvxfqi.tables.solutions import make_solution_record, save_record

    input_paths = [file, options["bound_features"]]
    check_output("--save", save, (".json", ".npz", ".csv"), input_paths)
    check_output("--plot", plot, (".png", ".svg", ".pdf"), input_paths)
    problem, data = read_problem(file, cross_validates=bool(cv), **options)
    cv_result = None
    if cv:
        cv_result = cross_validate(
            problem, folds=cv, n_lams=n_lams, backend=backend, tol=tol, rng=seed, n_jobs=jobs
        )
    solution = cv_result.solution if cv_result else solve(problem, backend, tol)
    record = make_solution_record(solution, data)
    if cv_result:
        record |= {"cv_lams": cv_result.lams.tolist(), "cv_errors": cv_result.errors.tolist()}
    click.echo(json.dumps(record) if as_json else _format_solution(solution, data, cv_result))
    if as_json and cv_result and cv_result.lam in cv_result.lams[[0, -1]]:
        click.echo(cv_result, err=True)
    if save:
        save_record(save, record)
    if plot:
        _save_plot(plot, solution, data, cv_result)


def _format_solution(solution: Solution, data: Dataset, cv_result: CrossValidation | None) -> str:
    import numpy as np

    W = solution.coef.reshape(solution.problem.shape)
    selected = np.flatnonzero(W.any(axis=1))
    names, values = [data.features[j] for j in selected], W[selected]
    if solution.problem.intercept:
        names, values = [*names, "(intercept)"], np.vstack([values, solution.intercept])
    header = data.tasks or ["coef"]
    if len(header) > _MAX_TASK_COLUMNS:
        header = ["nonzero in tasks", "min", "median", "max"]
        values = np.column_stack([(values != 0).sum(1), *np.quantile(values, [0, 0.5, 1], axis=1)])
    rows = [[name, *(f"{v + 0:.6g}" for v in row)] for name, row in zip(names, values, strict=True)]
    lines = [
        *data.notes,
        str(solution.problem),
        f"chosen      {cv_result}" if cv_result else "",
        f"\n{solution}",
        "\n" + format_table(["feature", *header], rows) if rows else "",
    ]
    return "\n".join(filter(None, lines))


def _save_plot(
    file: str, solution: Solution, data: Dataset, cv_result: CrossValidation | None
) -> None:
    from matplotlib.figure import Figure

    from cvxfqi import plots

    is_trace_norm = solution.problem.family == "trace_norm"
    panel_count = 1 + is_trace_norm + bool(cv_result)
    figure = Figure(figsize=(6 * panel_count, 5), layout="constrained")
    axes = list(figure.subplots(1, panel_count, squeeze=False)[0])
    plots.sparsity(solution, axes.pop(0), data.features, data.tasks)
    if is_trace_norm:
        plots.spectrum(solution, axes.pop(0))
    if cv_result:
        plots.cross_validation(cv_result, axes.pop(0))
    with write_atomically(file) as temporary:
        figure.savefig(temporary)
