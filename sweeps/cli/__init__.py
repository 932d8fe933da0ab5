"""The `sweeps` command. It only parses and prints.

Each command imports what it needs when it runs, so that `--help` is fast. A command's docstring is its help text.
"""

import io
import sys
from typing import Annotated

import typer

from sweeps.cli import cube_commands, management_commands, study_commands
from sweeps.common.errors import InputError, SweepsError
from sweeps.common.formats import escape_controls

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from sweeps.common.build_id import get_build_id

        print(f"mixture-sweeps {get_build_id()}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Sweep adaptive filters and their mixtures, and see where theory deviates from simulation."""


app.command()(study_commands.new)
app.command()(study_commands.run)
app.command()(study_commands.apply)
app.command()(management_commands.plan)
app.command()(management_commands.submit)
app.command()(management_commands.status)
app.command()(management_commands.cancel)
app.command()(management_commands.prune)
app.command()(management_commands.certificates)
app.command(hidden=True)(management_commands.drive)
app.command()(study_commands.boundary)
app.command()(cube_commands.info)
app.command()(cube_commands.plot)
app.command()(cube_commands.compare)
app.command()(cube_commands.query)
app.command("map")(cube_commands.stability_map)
app.command()(cube_commands.report)
app.command()(cube_commands.serve)


def main() -> None:
    """Run the command line. An expected error prints one message, and exits with 2 for invalid input or else 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A legacy code page has no Greek letters.
    try:
        app()
    except (SweepsError, OSError) as error:
        message = "\n".join(escape_controls(line) for line in str(error).split("\n"))
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
