"""The figure that a run saves in its output directory."""

import sys
from typing import Any

import xarray as xr

from sweeps.analysis.selection import select_groups
from sweeps.output.directory import FIGURE_FILE, OutputDirectory
from sweeps.output.ownership import is_generated_figure
from sweeps.schema.cube_info import CubeInfo
from sweeps.views.panels import choose_fixed_labels

MAX_OVERVIEW_PANELS = 4


def save_overview(cube: xr.DataTree, output_directory: OutputDirectory) -> dict[str, Any] | None:
    """Draw a cube's learning curves in figure.png, unless that file is current or is the user's.

    Args:
        cube: The current cube of `output_directory`.
        output_directory: Where to save the figure. If the cube has no curves, an earlier figure is removed.

    Returns:
        The label of each axis that the figure fixes, or None if there is no figure of this cube.
    """
    groups = select_groups(cube)
    cube_path = output_directory.get_current_cube()
    variable = CubeInfo(cube).default_variable
    if cube_path is None or not all(variable in group for group in groups.values()):
        output_directory.remove_figure()
        return None
    existing_image = output_directory.root.read(FIGURE_FILE) or b""
    if existing_image and not is_generated_figure(existing_image):
        figure_path = output_directory.root / FIGURE_FILE
        print(f"{figure_path} is not a run's figure, so it is kept. Rename it to get one.", file=sys.stderr)
        return None
    at = choose_fixed_labels(groups, MAX_OVERVIEW_PANELS)
    # The image's metadata names its cube, so rerunning a finished study need not import Matplotlib.
    if cube_path.name.encode() not in existing_image:
        from sweeps.views.static.curves import plot_curves
        from sweeps.views.static.style import render_figure

        output_directory.root.write(FIGURE_FILE, render_figure(plot_curves(cube, at), "png", Source=cube_path.name))
    return at
