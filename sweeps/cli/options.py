"""The arguments and options that several commands share, and their parsers."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from sweeps.common.errors import InputError

CubeArgument = Annotated[
    str, typer.Argument(metavar="CUBE", help="A run's output directory or s3:// prefix, or a cube in it.")
]
AtOption = Annotated[
    list[str] | None,
    typer.Option("--at", metavar="AXIS=VALUE", help="Fix an axis, or keep some values: snr_db=0,10 or snr_db=0:10."),
]
GroupOption = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this filter or mixture. Repeatable.")]
TheoryOption = Annotated[list[str] | None, typer.Option(metavar="NAME", help="paper, trace, lag or model. Repeatable.")]

SingleGroupOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The filter or mixture, if several could be meant.")
]
OverOption = Annotated[
    str | None, typer.Option(metavar="FROM:TO", help="Average what varies in time over these steps.")
]
StudyArgument = Annotated[
    str, typer.Argument(metavar="STUDY", help="A study file, or a bundled name such as fig2, grid or echo.")
]
OutOption = Annotated[
    str | None,
    typer.Option("--out", "-o", metavar="OUT", help="The output directory or s3:// prefix. [default: results/NAME]"),
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key: filters.fast.mu=[0.1,0.2].")
]
WorkersOption = Annotated[int | None, typer.Option(metavar="N", help="Cores to use. [default: every core]")]
ClusterOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="local, slurm, a Dask scheduler's address, or its file.")
]
DeviceOption = Annotated[
    str, typer.Option(metavar="NAME", help="The device that simulates: cpu, or gpu with the package's gpu extra.")
]
TlsOption = Annotated[str | None, typer.Option(metavar="DIRECTORY", help="The certificates for a tls:// cluster.")]
TrustRulesOption = Annotated[
    bool, typer.Option("--trust-rules", help="Allow Python source that is embedded in a stored study to run.")
]


class OutputFormat(StrEnum):
    """The values of `--format`."""

    table = "table"
    csv = "csv"
    json = "json"


FormatOption = Annotated[OutputFormat, typer.Option("--format", help="csv and json give every row.")]


def parse_at_options(options: list[str] | None) -> dict[str, Any]:
    """Parse the values of `--at`.

    Args:
        options: Strings such as "snr_db=10", "snr_db=0,10" or "snr_db=[0, 10]".

    Returns:
        By axis name, one label or a list of labels, as strings.

    Raises:
        InputError: An option has no "=", or an axis is repeated.
    """
    selection: dict[str, Any] = {}
    for option in options or []:
        axis, separator, text = (part.strip() for part in option.partition("="))
        if not separator or axis in selection:
            raise InputError(f"--at {option}: give each axis once, as AXIS=VALUE or AXIS=VALUE,VALUE.")
        if text.startswith("["):
            text = text[1:-1]
        labels = [label.strip(" \"'") for label in text.split(",")]
        selection[axis] = labels if len(labels) > 1 else labels[0]
    return selection


def parse_step_range(text: str | None) -> tuple[float | None, float | None] | None:
    """Parse the value of `--over`.

    Args:
        text: "FROM:TO" in steps, where either end may be empty; or None if the option is absent.

    Returns:
        The two ends, with None for an empty one; or None if `text` is None.

    Raises:
        InputError: `text` has another form.
    """
    if text is None:
        return None
    try:
        first, last = (float(end) if end.strip() else None for end in text.split(":"))
    except ValueError:
        raise InputError(f"--over {text}: write FROM:TO in steps, such as 500:1000, :500 or 2000:.") from None
    return first, last
