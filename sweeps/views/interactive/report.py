"""One page with a cube's study, curves, maps and comparison."""

import base64
from html import escape

import xarray as xr
from matplotlib.figure import Figure

from sweeps.analysis.comparison import COMPARISON_VARIABLES, compare_with_theory
from sweeps.analysis.maps import build_stability_map
from sweeps.analysis.selection import Selection, find_default_groups, get_cell_axes, select_groups
from sweeps.schema.cube_info import CubeInfo
from sweeps.schema.labels import get_typical_label
from sweeps.views.captions import format_headline
from sweeps.views.interactive.maps import build_map_layout
from sweeps.views.interactive.pages import embed_layouts, render_page
from sweeps.views.overview import MAX_OVERVIEW_PANELS
from sweeps.views.panels import choose_fixed_labels
from sweeps.views.static.curves import plot_curves
from sweeps.views.static.style import render_figure
from sweeps.views.text.contents import format_contents
from sweeps.views.text.summary import format_summary
from sweeps.views.text.verdicts import format_comparison

_CSS = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 1240px; margin: 2em auto; padding: 0 1em }
nav a { margin-right: 1.2em; color: #0072B2 } h2 { margin-top: 1.8em; border-bottom: 1px solid #ddd }
pre { background: #f6f7f8; padding: 1em; overflow-x: auto; font-size: 13px } summary { cursor: pointer }
img { max-width: 100%; zoom: 0.75 }
"""


def render_report(cube: xr.DataTree, at: Selection | None = None) -> str:
    """Render a cube's report as a page that works offline; see `sweeps.report`.

    Args:
        cube: A whole cube.
        at: The labels to keep on each axis.

    Returns:
        An HTML document, without the sections for which the cube has no data.
    """
    sections = _render_sections(cube, dict(at or {}))
    title = format_headline(cube)
    links = "".join(f'<a href="#{name}">{name}</a>' for name in sections)
    content = "".join(f'<h2 id="{name}">{name}</h2>{html}' for name, html in sections.items())
    return render_page(title, f"<h1>{escape(title)}</h1><nav>{links}</nav>{content}", _CSS)


def _render_sections(cube: xr.DataTree, at: Selection) -> dict[str, str]:
    """Return the HTML of each section, by its heading."""
    info = CubeInfo(cube)
    groups = select_groups(cube, at)
    variables = {str(name) for group in groups.values() for name in group.data_vars}
    study = _render_details("The study file", cube.attrs["study"])
    contents = _render_details("What the cube holds", format_contents(cube))
    sections = {"Summary": _render_text(format_summary(cube)), "Study": study + contents}

    if info.default_variable in variables:
        fixed_labels = choose_fixed_labels(groups, MAX_OVERVIEW_PANELS)
        sections["Curves"] = _render_image(plot_curves(cube, {**at, **fixed_labels}), "Learning curves")

    mixtures = {name: group for name, group in groups.items() if "weight" in group}
    if mixtures:
        fixed_labels = choose_fixed_labels(mixtures, max(1, MAX_OVERVIEW_PANELS // len(mixtures)), max_curves=1)
        sections["Weights"] = _render_image(plot_curves(cube, {**at, **fixed_labels}, show="weight"), "Mixture weights")

    stability_maps = []
    for name in find_default_groups(groups):
        stability_maps += _build_maps(cube, at, name, groups[name])
    if stability_maps:
        sections["Maps"] = embed_layouts([build_map_layout(stability_map) for stability_map in stability_maps])

    if info.has_trials and variables.issuperset(COMPARISON_VARIABLES):
        sections["Comparison"] = _render_text(format_comparison(compare_with_theory(cube, at), top=5))
    return sections


def _build_maps(cube: xr.DataTree, at: Selection, name: str, group: xr.Dataset) -> list[xr.Dataset]:
    """Map a group over its two longest axes, with the others at typical labels."""
    sizes = get_cell_axes(group)
    if len(sizes) < 2:
        return []
    x, y, *other_axes = sorted(sizes, key=lambda axis: -sizes[axis])
    fixed_labels = {axis: get_typical_label(group[axis]) for axis in other_axes}
    shown_variables: list[str | None] = [None]  # The map's default.
    if CubeInfo(cube).default_variable == "emse":
        shown_variables.append("emse_final_db")
    return [build_stability_map(cube, x, y, {**at, **fixed_labels}, group=name, show=show) for show in shown_variables]


def _render_text(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def _render_details(title: str, text: str) -> str:
    return f"<details><summary>{title}</summary>{_render_text(text)}</details>"


def _render_image(figure: Figure, description: str) -> str:
    data = base64.b64encode(render_figure(figure, "png")).decode()
    return f'<img alt="{description}" src="data:image/png;base64,{data}">'
