"""`cvxfqi grade`: grade a student's exercises, or a whole class."""

import secrets
from pathlib import Path

import click

from cvxfqi.cli.problem_options import check_output
from cvxfqi.errors import InputError
from cvxfqi.tables import escape_control_characters

EXISTING_PATH = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("path", metavar="FILE_OR_DIRECTORY", type=EXISTING_PATH)
@click.option("--exercises", type=EXISTING_PATH, help="Grade by these, not by the submitted files.")
@click.option("--csv", metavar="FILE.csv", help="Write a row per student and exercise.")
@click.option("--plots", metavar="DIR", type=Path, help="Write the convergence plots here.")
@click.option("--hint", type=click.IntRange(min=1), metavar="N", help="Show N hints, and stop.")
@click.option("--seed", type=click.IntRange(min=0), help="Of the cases.  [default: random]")
@click.option("--timeout", default=120.0, show_default=True, help="Seconds per file.")
@click.option("--jobs", type=click.IntRange(min=1), help="Files at once.  [default: all cores]")
def command(
    path: Path,
    exercises: Path | None,
    csv: str | None,
    plots: Path | None,
    hint: int | None,
    seed: int | None,
    timeout: float,
    jobs: int | None,
) -> int:
    """Grade exercises, as scripts or notebooks, on new random cases.

    This runs the submitted code, with your permissions: it is not a sandbox.
    Exit status: 0 if every exercise passes, 1 if not, 2 for bad input.
    """
    from cvxfqi.course.exercise import load_exercise
    from cvxfqi.course.isolation import grade_in_subprocesses
    from cvxfqi.course.result import format_hints
    from cvxfqi.course.submissions import find_submissions, write_marks

    def echo_escaped(text: str) -> None:
        click.echo("\n".join(map(escape_control_characters, text.split("\n"))))

    if csv and not exercises:
        raise InputError("--csv needs --exercises, your own copy: students can edit theirs")
    check_output("--csv", csv, (".csv",), [])
    if hint and path.is_dir():
        raise InputError("--hint takes one file, not a directory")
    submissions = find_submissions(path, exercises)
    if hint:
        with load_exercise(submissions[0].exercise) as exercise:
            hints = exercise.hints
        echo_escaped("\n".join(format_hints(hints, hint)) or "This exercise has no hints.")
        return 0
    if plots:
        plots.mkdir(parents=True, exist_ok=True)
    seed = secrets.randbelow(10**9) if seed is None else seed
    has_several_students = len({submission.student for submission in submissions}) > 1
    grades = []
    results = grade_in_subprocesses(submissions, seed, timeout, jobs)
    for submission, grade in zip(submissions, results, strict=True):
        grades.append(grade)
        prefix = (
            f"{escape_control_characters(submission.student)}: " if has_several_students else ""
        )
        echo_escaped(prefix + (grade.headline if csv else str(grade)))
        if grade.curve and plots:
            file_prefix = f"{submission.student}-" if has_several_students else ""
            grade.write_plot(plots / f"{file_prefix}{grade.name}.png")
    if csv:
        write_marks(csv, submissions, grades)
    click.echo(f"{sum(map(bool, grades))} of {len(grades)} passed (--seed {seed}).")
    if not plots and any(grade.curve for grade in grades):
        click.echo("For convergence plots, add --plots DIR.")
    if not exercises:
        click.echo(
            "Graded by each file's own grading part, or by the exercise of its name.\n"
            "For a hint: cvxfqi grade FILE --hint 1"
        )
    if reasons := [grade.feedback for grade in grades if grade.status == "exercise error"]:
        raise InputError(f"{len(reasons)} answer(s) have no score: {reasons[0]}")
    return 0 if all(grades) else 1
