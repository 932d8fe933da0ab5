"""A live page: a map to click, and the curves of the cell that was clicked."""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import panel as pn
import xarray as xr
from bokeh.events import DoubleTap, Tap

from sweeps.analysis.maps import build_stability_map
from sweeps.analysis.measures import Measures
from sweeps.analysis.selection import find_default_groups, get_cell_axes, select_groups
from sweeps.common.errors import SweepsError
from sweeps.schema.cube_info import CubeInfo
from sweeps.schema.labels import format_cell_labels, format_label, get_typical_label, is_numeric
from sweeps.views.captions import format_headline
from sweeps.views.interactive.curves import build_curve_chart
from sweeps.views.interactive.maps import build_map_chart, format_map_notes
from sweeps.views.map_data import build_map_data

_POLL_INTERVAL_MILLISECONDS = 1000
_MAP_VARIABLES = (
    "erle_final",
    "p_diverged",
    "divergence_rate",
    "emse_final_db",
    "gain_db",
    "steps_to_converge",
    "gap_db",
    "mu_ratio",
    "settled",
    "trials",
)


class CubeLoader(Protocol):
    """The explorer's source of cubes, which a running study may replace at any time."""

    @property
    def names(self) -> Sequence[str]:
        """The names of the cubes, as the menu shows them."""

    def read_version(self, name: str) -> Hashable:
        """Identify the present version of a cube. This is called every second, so it must be cheap.

        Args:
            name: One of `names`.

        Returns:
            A value that changes when the cube should be loaded again.
        """

    def load(self, name: str) -> xr.DataTree:
        """Load the present version of a cube.

        Args:
            name: One of `names`.

        Returns:
            The whole cube.

        Raises:
            SweepsError: There is no cube yet. The explorer shows the message.
        """


class Explorer:
    """The page of one browser session. Every change of a widget goes through `refresh`.

    Args:
        loader: The source of the cubes.

    Attributes:
        page: The Panel layout to serve.
    """

    def __init__(self, loader: CubeLoader) -> None:
        self._loader = loader
        self._cube: xr.DataTree | None = None
        self._loaded_version: tuple[str, Hashable] | None = None
        self._group = xr.Dataset()
        self._selected_cell: dict[str, Any] = {}
        self._axis_widget_labels: dict[str, list[Any]] | None = None
        self._is_refreshing = False

        self._cube_menu = pn.widgets.Select(label="cube", options=list(loader.names))
        self._group_menu = pn.widgets.Select(label="group")
        self._x_menu = pn.widgets.Select(label="x")
        self._y_menu = pn.widgets.Select(label="y")
        self._color_menu = pn.widgets.Select(label="color")
        menus = [self._cube_menu, self._group_menu, self._x_menu, self._y_menu, self._color_menu]
        for menu in menus:
            menu.param.watch(lambda _: self.refresh(), "value")
        self._axis_widgets = pn.Column()

        self._status_pane = pn.pane.Str()
        self._map_pane = pn.pane.Bokeh()
        self._curve_pane = pn.pane.Bokeh()
        self._notes_pane = pn.pane.Str(styles={"white-space": "pre-wrap"})
        charts = pn.FlexBox(self._map_pane, self._curve_pane)
        content = pn.Column(self._status_pane, charts, self._notes_pane, sizing_mode="stretch_width")
        self.page = pn.Row(pn.Column(*menus, self._axis_widgets), content, sizing_mode="stretch_width")
        self.refresh()

    def start_polling(self) -> None:
        """Redraw whenever the cube changes, until the browser session ends."""
        pn.state.add_periodic_callback(self.poll, _POLL_INTERVAL_MILLISECONDS)

    def poll(self) -> None:
        """Redraw if the loader has a new version of the selected cube."""
        if self._read_version() != self._loaded_version:
            self.refresh()

    def refresh(self) -> None:
        """Update the widgets and the charts, or show why there is nothing to draw."""
        if self._is_refreshing:  # Updating a menu triggers its callback.
            return
        self._is_refreshing = True
        try:
            with pn.io.hold():
                self._redraw()
        except SweepsError as error:
            self._status_pane.object = str(error)
            self._map_pane.object = None
            self._curve_pane.object = None
        finally:
            self._is_refreshing = False

    def _read_version(self) -> tuple[str, Hashable]:
        name = self._cube_menu.value
        return name, self._loader.read_version(name)

    def _load_cube(self) -> xr.DataTree:
        """Return the selected cube, which is loaded again only if its version has changed."""
        version = self._read_version()
        if self._cube is None or version != self._loaded_version:
            self._cube = None  # If loading fails, the previous cube must not be shown.
            self._loaded_version = version
            self._cube = self._loader.load(self._cube_menu.value)
        return self._cube

    def _redraw(self) -> None:
        cube = self._load_cube()
        self._update_menus(cube)
        self._update_selected_cell()
        other_axes = [axis for axis in self._selected_cell if axis not in (self._x_menu.value, self._y_menu.value)]
        self._update_axis_widgets(other_axes)
        if self._x_menu.value is None:
            self._status_pane.object = format_headline(cube)
            self._map_pane.object = None
            self._notes_pane.object = ""
        else:
            self._status_pane.object = f"{format_headline(cube)}. Click a cell of the map to see its curves."
            self._draw_map(cube, {axis: self._selected_cell[axis] for axis in other_axes})
        self._draw_curves()

    def _update_menus(self, cube: xr.DataTree) -> None:
        """List the cube's groups, and the selected group's axes and variables. A map needs two axes."""
        groups = select_groups(cube)
        _set_options(self._group_menu, list(groups), find_default_groups(groups)[0])
        self._group = groups[self._group_menu.value]
        sizes = get_cell_axes(self._group)
        map_axes = []
        map_variables = []
        if len(sizes) > 1:
            map_axes = sorted(sizes, key=lambda axis: -sizes[axis])
            available_variables = Measures(cube, None, self._group_menu.value, None).list_names()
            map_variables = [name for name in _MAP_VARIABLES if name in available_variables]
        _set_options(self._x_menu, map_axes)
        _set_options(self._y_menu, [axis for axis in map_axes if axis != self._x_menu.value])
        _set_options(self._color_menu, map_variables, None if CubeInfo(cube).has_trials else "mu_ratio")

    def _update_selected_cell(self) -> None:
        """Select a label on each axis of the group: the previous one if the axis still has it."""
        previous_cell = self._selected_cell
        self._selected_cell = {}
        for axis in get_cell_axes(self._group):
            label = previous_cell.get(axis)
            if label not in self._group[axis].values.tolist():
                label = get_typical_label(self._group[axis])
            self._selected_cell[axis] = label

    def _update_axis_widgets(self, axes: list[str]) -> None:
        """Show a widget for each axis. Unchanged widgets are kept, so that dragging a slider is not interrupted."""
        labels_by_axis = {axis: self._group[axis].values.tolist() for axis in axes}
        if labels_by_axis != self._axis_widget_labels:
            self._axis_widget_labels = labels_by_axis
            self._axis_widgets.objects = [self._make_axis_widget(axis, labels_by_axis[axis]) for axis in axes]

    def _make_axis_widget(self, axis: str, labels: list[Any]) -> Any:
        def select_label(event: Any) -> None:
            self._selected_cell[axis] = event.new
            self.refresh()

        # A slider shows its label as HTML, so strings, which come from the study, go in a menu.
        use_slider = is_numeric(self._group[axis]) and len(labels) > 2
        widget_class = pn.widgets.DiscreteSlider if use_slider else pn.widgets.Select
        options = {format_label(label): label for label in labels}
        widget = widget_class(label=axis, options=options, value=self._selected_cell[axis])
        widget.param.watch(select_label, "value")
        return widget

    def _draw_map(self, cube: xr.DataTree, at: dict[str, Any]) -> None:
        """Draw the map with a ring on the selected cell, which a click moves."""
        x = self._x_menu.value
        y = self._y_menu.value
        data = build_map_data(
            build_stability_map(cube, x, y, at, group=self._group_menu.value, show=self._color_menu.value)
        )
        x_scale = data.attrs["x_scale"]
        y_scale = data.attrs["y_scale"]

        def locate_ring() -> dict[str, list[float]]:
            cell = self._selected_cell
            return {"x": [x_scale.find_center(cell[x])], "y": [y_scale.find_center(cell[y])]}

        def select_cell(event: Any) -> None:
            self._selected_cell[x] = x_scale.find_label(event.x)
            self._selected_cell[y] = y_scale.find_label(event.y)
            ring.data_source.data = locate_ring()
            try:
                self._draw_curves()
            except SweepsError:  # A run replaced the cube since the map was drawn.
                self.refresh()

        chart = build_map_chart(data.isel(panel=0))
        ring = chart.scatter(
            "x", "y", source=locate_ring(), size=14, fill_color=None, line_color="#CC79A7", line_width=3
        )
        chart.on_event(Tap, select_cell)
        chart.on_event(DoubleTap, select_cell)  # Bokeh reports a quick second click as this, wherever it falls.
        self._map_pane.object = chart
        self._notes_pane.object = format_map_notes(data)

    def _draw_curves(self) -> None:
        cell = self._group.sel(self._selected_cell)
        title = format_cell_labels(cell, self._selected_cell)
        self._curve_pane.object = build_curve_chart(self._group_menu.value, cell, title)


def _set_options(menu: Any, options: list[str], default: str | None = None) -> None:
    """Replace a menu's options. Select its previous value, or else `default`, or else the first option."""
    candidates = [menu.value, default, *options]
    value = next((candidate for candidate in candidates if candidate in options), None)
    menu.param.update(options=options, value=value, visible=bool(options))
