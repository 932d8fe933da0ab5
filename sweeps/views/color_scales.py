"""The mapping from a map's values to colors, for figures and pages alike."""

from dataclasses import dataclass

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.colors import CenteredNorm, Colormap, LogNorm, Normalize
from numpy.typing import ArrayLike, NDArray

from sweeps.schema.variables import POWER_UNITS
from sweeps.views.palette import DIVERGENCE_COLOR, MISSING_COLOR, NO_DIVERGENCE_COLOR

DIVERGENCE_PROBABILITIES = frozenset({"p_diverged", "p_diverged_low", "p_diverged_high"})


@dataclass(frozen=True)
class ColorScale:
    """A color map with its range, and fixed colors for the values that have no position in that range.

    Attributes:
        label: The title of the color bar.
        colormap: Maps [0, 1] to colors.
        norm: Maps values to [0, 1].
        has_zero_color: Whether exactly 0 means that no trial diverged, and has its own color below a logarithmic range.
    """

    label: str
    colormap: Colormap
    norm: Normalize
    has_zero_color: bool = False

    def to_rgba(self, values: ArrayLike) -> NDArray[np.uint8]:
        """Convert values to colors.

        Args:
            values: [...]. Finite values beyond the range take the color of its nearest end.

        Returns:
            uint8 [..., 4]: red, green, blue and alpha.
        """
        values = np.asarray(values, float)
        clipped = np.clip(values, self.norm.vmin, self.norm.vmax).ravel()  # LogNorm rejects three dimensions.
        image: NDArray[np.uint8] = self.colormap(self.norm(clipped), bytes=True).reshape(*values.shape, 4)
        for _, color, mask in self._classify_special_values(values):
            image[mask] = [*bytes.fromhex(color[1:]), 255]
        return image

    def find_special_colors(self, values: ArrayLike) -> dict[str, str]:
        """List the fixed colors that some values take.

        Args:
            values: [...].

        Returns:
            Each hexadecimal color, by its legend label.
        """
        special_values = self._classify_special_values(np.asarray(values, float))
        return {label: color for label, color, mask in special_values if mask.any()}

    def find_overflow(self, values: ArrayLike) -> str:
        """Find which ends of the range some finite values exceed.

        Args:
            values: [...].

        Returns:
            "neither", "min", "max" or "both", as Matplotlib's `colorbar(extend=)` takes it.
        """
        values = np.asarray(values, float)
        finite_values = values[np.isfinite(values)]
        is_under = (finite_values < self.norm.vmin).any() and not self.has_zero_color
        is_over = (finite_values > self.norm.vmax).any()
        if is_under:
            return "both" if is_over else "min"
        return "max" if is_over else "neither"

    def _classify_special_values(self, values: NDArray[np.float64]) -> list[tuple[str, str, NDArray[np.bool_]]]:
        """Return the legend label, the color and the mask of each kind of value that has a fixed color."""
        return [
            ("no trial diverged", NO_DIVERGENCE_COLOR, (values == 0) & self.has_zero_color),
            ("divergence", DIVERGENCE_COLOR, values == np.inf),
            ("not computed, or no value", MISSING_COLOR, np.isnan(values)),
        ]


def choose_color_scale(stability_map: xr.Dataset) -> ColorScale:
    """Choose the color scale for the variable that a map shows. All are readable with color-blindness.

    Args:
        stability_map: A result of `sweeps.stability_map`.

    Returns:
        One scale for all of the map's panels.
    """
    show = stability_map.attrs["show"]
    variable = stability_map[show]
    units = variable.attrs.get("units", "1")
    label = variable.attrs.get("long_name", show)
    if units == "dB":
        label += " (dB)"

    colormaps = matplotlib.colormaps
    if show in DIVERGENCE_PROBABILITIES:
        min_probability = min(0.1, 1 / max(1, int(stability_map["trials"].max())))
        return ColorScale(label, colormaps["cividis_r"], LogNorm(min_probability, 1), has_zero_color=True)
    if variable.dtype == bool:
        return ColorScale(label, colormaps["Wistia_r"], Normalize(0, 1))

    values = _select_range_values(variable.values, stability_map["p_diverged"].values)
    if show == "gain_db":
        half_range = np.percentile(abs(values), 90) if len(values) else 0
        return ColorScale(label, colormaps["coolwarm_r"], CenteredNorm(0, max(half_range, 0.1)))

    minimum = values.min() if len(values) else 0.1
    maximum = values.max() if len(values) else 1.0
    is_positive_quantity = units == POWER_UNITS or show in ("mu_ratio", "msd")
    if is_positive_quantity and 0 < 10 * minimum < maximum:
        return ColorScale(label, colormaps["viridis"], LogNorm(minimum, maximum))
    return ColorScale(label, colormaps["viridis"], Normalize(minimum, maximum if maximum > minimum else minimum + 1))


def _select_range_values(values: NDArray[np.generic], p_diverged: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the finite values that the range must span: those of the cells without divergence, if there are any.

    The huge errors of a few trials that nearly diverged would leave no range for the stable cells.
    """
    is_finite = np.isfinite(values)
    is_stable = is_finite & ~(p_diverged > 0)
    selected: NDArray[np.float64] = values[is_stable if is_stable.any() else is_finite].astype(float)
    return selected
