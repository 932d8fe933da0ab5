"""`sweeps.report`."""

from sweeps.analysis.selection import Selection
from sweeps.api.open import CubeSource, resolve_cube
from sweeps.common.errors import InputError
from sweeps.storage.paths import Location, get_suffix, write_output_file
from sweeps.views.interactive.report import render_report


def report(cube: CubeSource, path: Location, at: Selection | None = None) -> None:
    """Write one HTML file, which works offline, with a cube's study, curves, weights, maps and comparison.

    A figure that cannot show every axis names the labels that it fixes.

    Args:
        cube: An open cube, or anything that `sweeps.open` takes.
        path: The file to write: a local path or an s3:// URL that ends in .html.
        at: For each axis, a label, a list of labels, or a slice of the least and the greatest to keep.

    Raises:
        InputError: `path` has another suffix, or an axis or label of `at` is unknown.

    Example:
        >>> sweeps.report("results/fig2", "fig2.html")
    """
    if get_suffix(path) not in (".html", ".htm"):
        raise InputError(f"{path}: a report's name must end in .html.")
    write_output_file(path, render_report(resolve_cube(cube), at).encode())
