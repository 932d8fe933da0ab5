"""Figures, pages and text, drawn from cubes and analysis results.

`curve_data`, `gap_data` and `map_data` compute what a chart shows, as labeled Datasets. `static` draws them with
Matplotlib, and `interactive` draws them for a browser. `text` formats what the commands print. Nothing here opens a
cube: `sweeps.api` does, and passes the `DataTree`.
"""
