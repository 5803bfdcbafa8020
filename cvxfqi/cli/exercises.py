"""`cvxfqi exercises`: write out the course's exercises."""

from pathlib import Path

import click


@click.command()
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
@click.option("--notebooks", is_flag=True, help="Write Jupyter notebooks instead of scripts.")
def command(directory: Path, notebooks: bool) -> None:
    """Write the course's exercises to DIRECTORY. Files that exist are never changed."""
    from cvxfqi.course.catalog import write_exercises

    is_written = write_exercises(directory, notebooks)
    click.echo(f"Wrote {sum(is_written.values())} file(s) to {directory}. Start with README.md.")
    if kept_names := [name for name in is_written if not is_written[name]]:
        click.echo(f"Kept these existing files unchanged: {', '.join(kept_names)}")
