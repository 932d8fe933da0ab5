"""What a map shows, computed once for the static and the interactive renderer."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from sweeps.common.errors import InputError
from sweeps.views import geometry
from sweeps.views.color_scales import DIVERGENCE_PROBABILITIES, choose_color_scale

BOUNDARY_LABEL = "predicted mean-square boundary"

_CELL_DIMS = ("panel", "row", "column")


def build_map_data(stability_map: xr.Dataset) -> xr.Dataset:
    """Compute the colors, marks and predicted boundary of a map.

    Args:
        stability_map: A result of `sweeps.stability_map`.

    Returns:
        A Dataset whose `panel` coordinate holds the panels' titles, and whose `mark` coordinate holds the legend
        labels of one or two kinds of mark. Its variables are:

        - `value`, `p_diverged` and `trials` [panel, row, column]; `value` is the variable that the map shows.
        - `color` uint8 [panel, row, column, channel]: red, green, blue and alpha.
        - `is_marked` bool [panel, mark, row, column].
        - `boundary` [panel, point, xy]: the lines of the predicted boundary, separated and padded by NaN.

        Its attributes are `title`, `show`, `x`, `y`, `criterion` and `settings`, as in `stability_map`; `x_scale` and
        `y_scale`, the `Scale` of the columns and of the rows; and `color_scale`, a `ColorScale`.

    Raises:
        InputError: `stability_map` is some other Dataset.
    """
    if "show" not in stability_map.attrs:
        raise InputError("plot_map draws a result of `sweeps.stability_map`; this Dataset has no attribute 'show'.")
    show = stability_map.attrs["show"]
    titles, panels = zip(*geometry.split_map_panels(stability_map), strict=True)
    x_scale, y_scale = geometry.get_map_scales(stability_map)
    color_scale = choose_color_scale(stability_map)
    shape = (len(panels), len(y_scale.labels), len(x_scale.labels))

    values = stability_map[show].values.reshape(shape)
    marks = _find_marked_cells(stability_map)
    variables = {
        "value": (_CELL_DIMS, values),
        "p_diverged": (_CELL_DIMS, stability_map["p_diverged"].values.reshape(shape)),
        "trials": (_CELL_DIMS, stability_map["trials"].values.reshape(shape)),
        "color": ((*_CELL_DIMS, "channel"), color_scale.to_rgba(values)),
        "is_marked": (
            ("panel", "mark", "row", "column"),
            np.stack([mask.reshape(shape) for mask in marks.values()], 1),
        ),
        "boundary": (("panel", "point", "xy"), _stack_boundaries(panels)),
    }
    coordinates = {"panel": list(titles), "mark": list(marks), "row": y_scale.labels, "column": x_scale.labels}
    attributes = {key: stability_map.attrs[key] for key in ("title", "show", "x", "y", "criterion", "settings")}
    attributes |= {"x_scale": x_scale, "y_scale": y_scale, "color_scale": color_scale}
    return xr.Dataset(variables, coordinates, attributes)


def locate_marks(panel_data: xr.Dataset) -> list[tuple[int, str, geometry.Polyline]]:
    """List the marks that occur in a panel.

    Args:
        panel_data: One panel of `build_map_data`.

    Returns:
        For each kind of mark that occurs: its index along `mark`, its legend label, and the centers of its cells.
    """
    marks = []
    for index, label in enumerate(panel_data["mark"].values.tolist()):
        rows, columns = np.nonzero(panel_data["is_marked"].values[index])
        if len(rows):
            centers = (panel_data.attrs["x_scale"].centers[columns], panel_data.attrs["y_scale"].centers[rows])
            marks.append((index, label, centers))
    return marks


def _find_marked_cells(stability_map: xr.Dataset) -> dict[str, NDArray[np.bool_]]:
    """Return the mask of each kind of mark, by its legend label."""
    show = stability_map.attrs["show"]
    has_diverged = stability_map["p_diverged"].values > 0
    if show in DIVERGENCE_PROBABILITIES or show == "mu_ratio":
        disagrees = stability_map["disagrees"].values
        return {
            "diverged, though predicted stable": disagrees & has_diverged,
            "stable, though predicted unstable": disagrees & ~has_diverged,
        }
    marks = {"trials diverged; the color is of the others": has_diverged}
    is_stable = ~has_diverged & (stability_map["trials"].values > 0)
    if show in ("emse_se", "emse_final_se"):
        marks["standard error not trusted"] = is_stable & ~stability_map["se_trusted"].values
    if show == "steps_to_converge":
        marks["not settled: it converges later than this"] = is_stable & ~stability_map["settled"].values
    return marks


def _stack_boundaries(panels: tuple[xr.Dataset, ...]) -> NDArray[np.float64]:
    """Return the predicted boundaries as [panel, point, xy]. Both renderers break a line at NaN."""
    boundaries = []
    for panel in panels:
        points: list[tuple[float, float]] = []
        for x, y in geometry.compute_predicted_boundary(panel):
            points.extend(zip(x, y, strict=True))
            points.append((np.nan, np.nan))
        boundaries.append(np.reshape(points, (-1, 2)))
    stacked = np.full((len(panels), max(map(len, boundaries)), 2), np.nan)
    for index, boundary in enumerate(boundaries):
        stacked[index, : len(boundary)] = boundary
    return stacked
