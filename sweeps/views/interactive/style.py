"""The style that all Bokeh charts share."""

from typing import Any

from bokeh import models

CHART_WIDTH = 600
CHART_HEIGHT = 560
TOOLS = ("pan", "wheel_zoom", "reset", "save")


def apply_style(chart: Any, title: str) -> None:
    """Set a chart's title, and put its legend below the frame.

    Args:
        chart: A Bokeh figure whose glyphs are all drawn.
        title: Text that is shown as it is.
    """
    # Bokeh would read text between dollar signs as TeX, and fetch a typesetter for it.
    chart.title = models.Title(text=models.PlainText(text=title), text_font_style="normal", text_font_size="12px")
    chart.toolbar.logo = None
    for legend in list(chart.legend):
        chart.center.remove(legend)
        legend.update(
            ncols=2,
            location="center",
            label_standoff=4,
            spacing=6,
            glyph_height=14,
            label_height=14,
            label_width=170,
            label_text_font_size="11px",
            border_line_color=None,
            click_policy="hide",
        )
        chart.add_layout(legend, "below")
