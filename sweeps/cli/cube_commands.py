"""The commands that read a cube.

Each docstring is its command's help text. `sweeps` loads a public function on first use, so `--help` stays fast.
"""

import contextlib
import sys
from typing import Annotated, Any

import typer

import sweeps
from sweeps.cli.options import (
    AtOption,
    CubeArgument,
    FormatOption,
    GroupOption,
    OutputFormat,
    OverOption,
    SingleGroupOption,
    TheoryOption,
    parse_at_options,
    parse_step_range,
)
from sweeps.common.errors import InputError, format_suggestion


def info(cube: CubeArgument) -> None:
    """Show what a cube holds."""
    from sweeps.views.text.contents import format_contents

    print(format_contents(sweeps.open(cube)))


def plot(
    cube: CubeArgument,
    out: Annotated[str, typer.Option("--out", "-o", metavar="FILE", help="A .png, .svg or .pdf file.")],
    at: AtOption = None,
    show: Annotated[str | None, typer.Option(metavar="WHAT", help="emse, mse, msd, weight or erle.")] = None,
    group: GroupOption = None,
    theory: TheoryOption = None,
) -> None:
    """Draw learning curves or weights, with theory beside simulation."""
    from sweeps.views.static import style

    style.check_figure_suffix(out)
    style.save_figure(sweeps.plot(cube, parse_at_options(at), show=show, group=group, theory=theory), out)
    print(f"Figure: {out}")


def compare(
    cube: CubeArgument,
    at: AtOption = None,
    group: GroupOption = None,
    theory: TheoryOption = None,
    on: Annotated[str, typer.Option(metavar="WHAT", help="emse, or mse for the paper's own view.")] = "emse",
    tolerance: Annotated[float, typer.Option(metavar="DB", help="The largest gap that counts as agreement.")] = 0.5,
    start: Annotated[int, typer.Option(metavar="STEP", min=0, help="Exclude the windows before this step.")] = 0,
    top: Annotated[int, typer.Option(metavar="N", min=0, help="How many of the worst cells to list.")] = 5,
    output_format: FormatOption = OutputFormat.table,
    out: Annotated[str | None, typer.Option("--out", "-o", metavar="FILE", help="Draw the gap over time.")] = None,
    x: Annotated[
        str | None, typer.Option("--x", metavar="AXIS", help="With --y and -o, draw it over two axes.")
    ] = None,
    y: Annotated[str | None, typer.Option("--y", metavar="AXIS")] = None,
) -> None:
    """Report where the gap between theory and simulation exceeds the tolerance, and why."""
    if (x is None) != (y is None) or (x is not None and out is None):
        raise InputError("To draw the gap over two axes, give --x, --y and -o together.")

    from sweeps.views.text import tables, verdicts

    tree = sweeps.open(cube)
    selection = parse_at_options(at)
    options: dict[str, Any] = {"group": group, "theory": theory, "on": on, "tolerance": tolerance}
    comparison = sweeps.compare(tree, selection, start=start, **options)
    if out is not None:
        from sweeps.views.static.style import save_figure

        if x and y:
            save_figure(sweeps.plot_gap_map(comparison, x, y), out)
        else:
            save_figure(sweeps.plot_gap_over_time(tree, selection, **options), out)
        print(f"Figure: {out}", file=sys.stderr)
    if output_format == OutputFormat.table:
        print(verdicts.format_comparison(comparison, top))
    else:
        print(tables.FORMATTERS[output_format](verdicts.build_comparison_frame(comparison)))


def query(
    cube: CubeArgument,
    at: AtOption = None,
    group: GroupOption = None,
    show: Annotated[list[str] | None, typer.Option(metavar="VAR,VAR", help="The columns, or all.")] = None,
    where: Annotated[
        str | None, typer.Option(metavar="EXPR", help="Keep cells: 'p_diverged == 0 and settled'.")
    ] = None,
    over: OverOption = None,
    minimize: Annotated[
        str | None, typer.Option("--min", metavar="VAR", help="Pick the cell with the minimum.")
    ] = None,
    maximize: Annotated[
        str | None, typer.Option("--max", metavar="VAR", help="Pick the cell with the maximum.")
    ] = None,
    front: Annotated[bool, typer.Option("--front", help="Pick the trade-off of speed against final error.")] = False,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="AXIS", help="Pick for each value of these, or none. [default: the signal's]"),
    ] = None,
    output_format: FormatOption = OutputFormat.table,
    out: Annotated[
        str | None, typer.Option("--out", "-o", metavar="FILE", help="A .nc, .mat, .csv or .json file.")
    ] = None,
) -> None:
    """Select, filter and pick cells; print or export them."""
    from sweeps.analysis.queries import ALL_VARIABLES, infer_query_groups
    from sweeps.storage.paths import get_suffix
    from sweeps.views.text import exports, tables

    tree = sweeps.open(cube)
    selection = parse_at_options(at)
    if not show and out is not None and get_suffix(out) in exports.ARRAY_SUFFIXES:
        show = [ALL_VARIABLES]
    variable_names = [minimize, maximize, *(show or []), *(by or [])]
    group_names = group or infer_query_groups(tree, selection, where, variable_names)
    if out is not None and len(group_names) > 1:
        raise InputError(f"A file holds one group. Choose it with --group: {', '.join(group_names)}.")
    options: dict[str, Any] = {"show": show, "where": where, "over": parse_step_range(over)}
    options |= {"minimize": minimize, "maximize": maximize, "front": front, "by": by}
    results = [sweeps.query(tree, selection, group=name, **options) for name in group_names]
    for result in results:
        if result.attrs["note"]:
            print(f"{result.attrs['group']}: {result.attrs['note']}", file=sys.stderr)
    if out is None:
        frame = tables.build_frame({result.attrs["group"]: result for result in results})
        print(tables.FORMATTERS[output_format](frame))
    else:
        sweeps.export(results[0], out)
        print(f"Wrote {out}")


def stability_map(
    cube: CubeArgument,
    x: Annotated[str, typer.Option("--x", metavar="AXIS")],
    y: Annotated[str, typer.Option("--y", metavar="AXIS")],
    out: Annotated[str, typer.Option("--out", "-o", metavar="FILE", help="A .png, .svg, .pdf, .html or .csv file.")],
    at: AtOption = None,
    group: SingleGroupOption = None,
    show: Annotated[str | None, typer.Option(metavar="VAR", help="What the color shows. [default: p_diverged]")] = None,
    over: OverOption = None,
) -> None:
    """Map divergence, or any other variable, over two axes."""
    from sweeps.storage.paths import get_suffix, write_output_file
    from sweeps.views.static import style
    from sweeps.views.text import exports

    suffix = get_suffix(out)
    allowed_suffixes = (*style.FIGURE_SUFFIXES, ".html", *exports.TABLE_SUFFIXES, *exports.ARRAY_SUFFIXES)
    if suffix not in allowed_suffixes:
        raise InputError(f"{out}: a map's name must end in its format. {format_suggestion(suffix, allowed_suffixes)}")
    result = sweeps.stability_map(cube, x, y, parse_at_options(at), group=group, show=show, over=parse_step_range(over))
    if suffix in style.FIGURE_SUFFIXES:
        style.save_figure(sweeps.plot_map(result), out)
    elif suffix == ".html":
        from sweeps.views.interactive.maps import render_map_page

        write_output_file(out, render_map_page(result).encode())
    else:
        sweeps.export(result, out)
    print(f"Map: {out}")


def report(
    cube: CubeArgument, out: Annotated[str, typer.Option("--out", "-o", metavar="FILE.html")], at: AtOption = None
) -> None:
    """Write one page with the study, curves, maps and comparison."""
    sweeps.report(cube, out, parse_at_options(at))
    print(f"Report: {out}")


def serve(
    cubes: Annotated[
        list[str], typer.Argument(metavar="CUBE...", help="Output directories, finished or still running.")
    ],
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535)] = 5006,
) -> None:
    """Explore cubes in a browser, on this machine only."""
    from sweeps.api.serve import PathCubeLoader
    from sweeps.views.interactive.server import HOST, create_server

    with contextlib.suppress(KeyboardInterrupt):
        server = create_server(PathCubeLoader(cubes), port, threaded=False)
        print(f"Open http://{HOST}:{server.port}/ ; Ctrl-C stops it.", flush=True)
        server.run_until_shutdown()
