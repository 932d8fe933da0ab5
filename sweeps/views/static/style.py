"""The style that all figures share, and saving them."""

import io
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FormatStrFormatter, NullFormatter

from sweeps.common.errors import InputError, format_suggestion
from sweeps.storage.paths import Location, get_suffix, write_output_file
from sweeps.views.geometry import Scale, compute_log_ticks

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
THEORY_LINE_STYLES: dict[str, Any] = {
    "paper": (0, (5, 2)),
    "trace": (0, (6, 2, 1, 2)),
    "lag": (0, (1, 1.5)),
    "model": (0, (3, 3)),
}

_MAX_X_CATEGORY_TICKS = 12
_MAX_Y_CATEGORY_TICKS = 30
_RC_PARAMS: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "0.9",
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # Labels come from users' studies.
}

_Function = TypeVar("_Function", bound=Callable[..., Any])


def apply_style(function: _Function) -> _Function:
    """Decorate a function to run with the project's Matplotlib settings.

    Args:
        function: A function that creates or renders a figure.

    Returns:
        A wrapper that restores the caller's settings afterwards.
    """
    return matplotlib.rc_context(_RC_PARAMS)(function)


def create_figure(panel_count: int, title: str, extra_height: float = 0.0) -> tuple[Figure, list[Axes]]:
    """Create a figure with a grid of up to three columns of panels.

    Args:
        panel_count: The number of panels.
        title: The title of the whole figure.
        extra_height: Inches to add to each row.

    Returns:
        The figure, and its panels in row-major order.
    """
    column_count = 2 if panel_count == 4 else min(panel_count, 3)
    row_count = math.ceil(panel_count / column_count)
    width = 6.8 if panel_count == 1 else 5.2
    height = 4.0 if panel_count == 1 else 3.3
    figure = Figure(figsize=(width * column_count, (height + extra_height) * row_count + 0.3), layout="constrained")
    figure.suptitle(textwrap.fill(title, int(14 * width * column_count)), fontsize=9)
    return figure, [figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]


def check_figure_suffix(path: Location) -> None:
    """Check that a figure can be saved under a name.

    Args:
        path: The file to write.

    Raises:
        InputError: Its suffix is not one of `FIGURE_SUFFIXES`.
    """
    suffix = get_suffix(path)
    if suffix not in FIGURE_SUFFIXES:
        suggestion = format_suggestion(suffix, FIGURE_SUFFIXES)
        raise InputError(f"{path}: a figure's name must end in its format. {suggestion}")


@apply_style
def render_figure(figure: Figure, image_format: str, **metadata: str) -> bytes:
    """Render a figure in memory.

    Args:
        figure: The figure.
        image_format: "png", "svg" or "pdf".
        **metadata: Entries for the file's metadata.

    Returns:
        The contents of the file.
    """
    buffer = io.BytesIO()
    figure.savefig(buffer, format=image_format, dpi=150, metadata=metadata or None)
    return buffer.getvalue()


def save_figure(figure: Figure, path: Location) -> None:
    """Write a figure to a file.

    Args:
        figure: The figure.
        path: A local path or an s3:// URL, whose suffix gives the format.

    Raises:
        InputError: The suffix is not one of `FIGURE_SUFFIXES`.
    """
    check_figure_suffix(path)
    write_output_file(path, render_figure(figure, get_suffix(path)[1:]))


def set_scale_ticks(axis: Axis, scale: Scale) -> None:
    """Set the ticks of an axis that shows cells.

    Args:
        axis: An axis whose type is already `scale.axis_type`.
        scale: The positions of the cells.
    """
    if scale.is_categorical:
        set_category_ticks(axis, scale.tick_labels)
    else:
        set_log_ticks(axis, scale.limits)


def set_category_ticks(axis: Axis, labels: Sequence[str]) -> None:
    """Label the positions 0, 1, … of an axis, skipping some if they are too many.

    Args:
        axis: The axis.
        labels: The text for each position.
    """
    max_tick_count = _MAX_X_CATEGORY_TICKS if isinstance(axis, XAxis) else _MAX_Y_CATEGORY_TICKS
    stride = math.ceil(len(labels) / max_tick_count)
    axis.set_ticks(range(0, len(labels), stride), labels[::stride])


def set_log_ticks(axis: Axis, limits: tuple[float, float]) -> None:
    """Label a logarithmic axis with decimal numbers in place of powers of ten. A linear axis is left unchanged.

    Args:
        axis: The axis.
        limits: Its lower and upper limit.
    """
    if axis.get_scale() == "log":
        axis.set_major_locator(FixedLocator(compute_log_ticks(*limits)))
        axis.set(major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter())
