"""The `cvxfqi` command: one module per subcommand, each exposing `command`."""

import importlib
import sys
from collections.abc import Sequence

import click

from cvxfqi.errors import CvxfqiError

COMMANDS = ["check", "judge", "solve", "compare", "fit", "experiment", "exercises", "grade"]


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"cvxfqi.cli.{cmd_name}").command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cvxfqi")
def cli() -> None:
    """Certified convex regression, a solver checker, and fitted Q-iteration."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status; bad input prints one line and gives 2."""
    try:
        return cli.main(arguments, prog_name="cvxfqi", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.Abort:
        return 130
    except click.ClickException as error:
        message = error.format_message()
    except (CvxfqiError, OSError) as error:
        message = str(error)
    print("cvxfqi: error:", " ".join(message.split()), file=sys.stderr)
    return 2
