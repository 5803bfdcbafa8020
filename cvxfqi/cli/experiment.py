"""`cvxfqi experiment`: reproduce the figures of the multi-task paper and the exploration talk."""

import importlib
from pathlib import Path

import click


@click.command("experiment")
@click.argument("name", type=click.Choice(["chain-walk", "blackjack", "exploration"]))
@click.option(
    "--size",
    type=click.Choice(["quick", "paper"]),
    default="quick",
    show_default=True,
    help="quick takes about a minute; paper uses the published sizes.",
)
@click.option("--seeds", type=click.IntRange(min=2), help="Runs per reported value.")
@click.option("--jobs", "n_jobs", default=1, show_default=True, help="Processes; -1 for all cores.")
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Directory for figures, results and the checkpoint.  [default: NAME-SIZE]",
)
def command(
    name: str, size: str, seeds: int | None, n_jobs: int, output_directory: Path | None
) -> None:
    """Run an experiment and draw its figures. Run it again to resume after an interrupt."""
    output_directory = output_directory or Path(f"{name}-{size}")
    output_directory.mkdir(parents=True, exist_ok=True)
    experiment = importlib.import_module(f"cvxfqi.experiments.{name.replace('-', '_')}")
    click.echo(experiment.run(output_directory, size=size, seeds=seeds, n_jobs=n_jobs))
    click.echo(f"Figures and results are in {output_directory}")
