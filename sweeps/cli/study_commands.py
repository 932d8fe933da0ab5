"""The commands that create a study, or run one in this process."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sweeps
from sweeps.cli.options import (
    ClusterOption,
    DeviceOption,
    FormatOption,
    OutOption,
    OutputFormat,
    SetOption,
    SingleGroupOption,
    StudyArgument,
    TlsOption,
    TrustRulesOption,
    WorkersOption,
)
from sweeps.common.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

    from sweeps.output.directory import OutputDirectory

_INTERRUPTED_EXIT_CODE = 130


def new(name: Annotated[str, typer.Argument(help="The file to write; .toml is added.")] = "study") -> None:
    """Write a commented study to start from, or a copy of the bundled study of that name."""
    from sweeps.study import sources

    path = Path(f"{name.removesuffix('.toml')}.toml")
    bundled_name = path.stem if path.stem in sources.list_bundled_studies() else sources.TEMPLATE
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(sources.read_bundled_study(bundled_name))
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}. Choose another name.") from None
    print(f"Wrote {path}. Edit it, then: sweeps run {shlex.quote(str(path))}")


def run(
    study: StudyArgument,
    out: OutOption = None,
    overrides: SetOption = None,
    workers: WorkersOption = None,
    cluster: ClusterOption = None,
    tls: TlsOption = None,
    device: DeviceOption = "cpu",
    trust_rules: TrustRulesOption = False,
) -> None:
    """Run or continue a study, print a summary and save a figure."""

    # An invalid study is reported before the slower imports.
    loaded_study = sweeps.Study.load(study, overrides or [], trust_rules=trust_rules)

    from sweeps.engine.preflight import resolve_output_directory
    from sweeps.engine.runner import StudyRunner
    from sweeps.execution.connection import Resources

    output_directory = resolve_output_directory(loaded_study.name, out)
    with _exit_on_interrupt(cluster):
        # Unlike `sweeps.run`, this does not load the variables that the summary and the figure do not use.
        resources = Resources(cluster, workers, tls, device)
        StudyRunner(loaded_study, output_directory, resources, progress=True).run_to_completion()
        _report_results(sweeps.open(str(output_directory)), output_directory)


def apply(
    study: StudyArgument,
    input_source: Annotated[
        str, typer.Option("--input", metavar="X", help='A file, or { file = "x.wav", channel = 0 }.')
    ],
    desired_source: Annotated[
        str, typer.Option("--desired", metavar="D", help="The signal to predict from it, in the same form.")
    ],
    out: Annotated[
        str | None, typer.Option("--out", "-o", metavar="OUT", help="The output directory. [default: results/NAME-D]")
    ] = None,
    overrides: SetOption = None,
    rate: Annotated[float | None, typer.Option(metavar="HZ", help="The sample rate, if the files give none.")] = None,
    workers: WorkersOption = None,
    trust_rules: TrustRulesOption = False,
) -> None:
    """Run a study's filters and mixtures on a recording."""
    from sweeps.engine.error_signals import list_error_signals
    from sweeps.engine.recorded_run import resolve_recorded_output_directory

    try:
        cube = sweeps.apply(
            study,
            input_source,
            desired_source,
            out,
            rate=rate,
            settings=overrides or [],
            workers=workers,
            progress=True,
            trust_rules=trust_rules,
        )
    except KeyboardInterrupt:
        os._exit(_INTERRUPTED_EXIT_CODE)  # A normal exit would wait for the running tasks.
    output_directory = resolve_recorded_output_directory(cube.attrs["name"], cube.attrs["recording"]["desired"], out)
    _report_results(cube, output_directory)
    for file_name in list_error_signals(output_directory):
        print(f"Signal: {output_directory.root / file_name}")


def boundary(
    study: StudyArgument,
    axis: Annotated[str, typer.Option("--axis", metavar="AXIS", help="Searched between its minimum and its maximum.")],
    level: Annotated[
        float, typer.Option(metavar="FRACTION", help="The fraction of diverged trials that defines the boundary.")
    ] = 0.01,
    group: SingleGroupOption = None,
    resolution: Annotated[int, typer.Option(metavar="N", help="Intervals between the two ends of the axis.")] = 256,
    output_format: FormatOption = OutputFormat.table,
    out: OutOption = None,
    overrides: SetOption = None,
    workers: WorkersOption = None,
    cluster: ClusterOption = None,
    tls: TlsOption = None,
    device: DeviceOption = "cpu",
    trust_rules: TrustRulesOption = False,
) -> None:
    """Search an axis for where trials begin to diverge."""
    from sweeps.engine.preflight import resolve_output_directory
    from sweeps.views.static.style import save_figure

    loaded_study = sweeps.Study.load(study, overrides or [], trust_rules=trust_rules)
    with _exit_on_interrupt(cluster):
        result = sweeps.boundary(
            loaded_study,
            axis,
            level=level,
            group=group,
            resolution=resolution,
            out=out,
            client=cluster,
            workers=workers,
            progress=True,
            tls=tls,
            device=device,
        )
    path_stem = resolve_output_directory(loaded_study.name, out).root / f"boundary-{result.attrs['group']}-{axis}"
    sweeps.export(result, f"{path_stem}.csv")
    save_figure(sweeps.plot_boundary(result), f"{path_stem}.png")
    _print_boundary(result, output_format)
    trial_ratio = result.attrs["dense_trials"] / int(result["trials_spent"].sum())
    print(f"\nA dense grid would take {trial_ratio:.0f} times the trials.", file=sys.stderr)
    print(f"Saved: {path_stem}.csv and .png", file=sys.stderr)


@contextmanager
def _exit_on_interrupt(cluster: str | None) -> Iterator[None]:
    """On Ctrl-C, tell the user how to resume, and exit without a traceback."""
    try:
        yield
    except KeyboardInterrupt:
        message = "Stopped. Completed trials are stored: run the same command again to continue."
        print(message, file=sys.stderr, flush=True)
        if cluster is None:
            os._exit(_INTERRUPTED_EXIT_CODE)  # A normal exit would wait for the running tasks.
        raise typer.Exit(_INTERRUPTED_EXIT_CODE) from None


def _report_results(cube: "xr.DataTree", output_directory: "OutputDirectory") -> None:
    """Print the summary, save the figure, and print the paths of the cube and the figure."""
    from sweeps.output.cubes import CUBE_LINK
    from sweeps.output.directory import FIGURE_FILE
    from sweeps.schema.labels import format_at_options
    from sweeps.storage.local import LocalPath
    from sweeps.views.overview import save_overview
    from sweeps.views.text.summary import format_summary

    print(format_summary(cube), end="\n\n")
    fixed_axes = save_overview(cube, output_directory)
    root = output_directory.root
    print(f"Cube:   {root / CUBE_LINK if isinstance(root, LocalPath) else output_directory.get_current_cube()}")
    if fixed_axes is not None:
        print(f"Figure: {root / FIGURE_FILE}")
    if fixed_axes:
        plot_command = f"sweeps plot {shlex.quote(str(output_directory))} {format_at_options(fixed_axes)} -o FILE.png"
        print(f"It shows part of the grid, as does: {plot_command}")


def _print_boundary(result: "xr.Dataset", output_format: OutputFormat) -> None:
    """Print one row for each crossing, or for a setting that has none."""
    from sweeps.views.text import tables

    frame = tables.build_frame({result.attrs["group"]: result})
    frame = frame[(frame["crossing"] == 1) | frame["boundary"].notna()]
    if output_format == OutputFormat.table:
        print(result.attrs["title"], end="\n\n")
        frame = frame.drop(columns=["group", "crossing", "trials_spent"])
    print(tables.FORMATTERS[output_format](frame))
