"""The colors that figures and pages share."""

import matplotlib
import numpy as np
from matplotlib.colors import to_hex

DIVERGENCE_COLOR = "#882255"
MISSING_COLOR = "#FFFFFF"
NO_DIVERGENCE_COLOR = "#DCE9F2"
HIGHLIGHT_COLOR = "#D55E00"
MARK_COLORS = ("black", "#0072B2")
"""The colors of a map's first and second kind of mark."""

# Okabe and Ito's palette, which is distinguishable with color-blindness.
_SERIES_COLORS = ("#56B4E9", "#009E73", "#D55E00", "#0072B2", "#CC79A7", "#E69F00", "#777777", "#882255")


def get_series_colors(count: int) -> list[str]:
    """Return a color for each line of a chart.

    Args:
        count: The number of lines.

    Returns:
        Hexadecimal colors: distinct hues for up to 8 lines, and an ordered gradient for more.
    """
    if count <= len(_SERIES_COLORS):
        return list(_SERIES_COLORS[:count])
    return [to_hex(color) for color in matplotlib.colormaps["viridis"](np.linspace(0, 0.92, count))]
