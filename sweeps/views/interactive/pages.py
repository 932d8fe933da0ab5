"""Self-contained HTML pages."""

from collections.abc import Sequence
from html import escape
from typing import Any

from bokeh.embed import components
from bokeh.resources import Resources


def embed_layouts(layouts: Sequence[Any]) -> str:
    """Convert Bokeh layouts to HTML.

    Args:
        layouts: All layouts of one page, because the result includes the Bokeh library.

    Returns:
        An element for each layout, followed by the inline scripts that draw them.
    """
    script, elements = components(list(layouts))
    # `Resources.render_js` would also link the scripts of every Bokeh extension that is imported, such as Panel's.
    libraries = Resources("inline", components=["bokeh", "bokeh-widgets"]).js_raw
    return "".join([*elements, *(f"<script>\n{library}\n</script>" for library in libraries), script])


def render_page(title: str, body: str, css: str = "") -> str:
    """Wrap HTML in a document.

    Args:
        title: The page's title, as plain text.
        body: The HTML of its body.
        css: Its style sheet.

    Returns:
        The document. Its icon is empty, so that a browser requests none.
    """
    head = f'<meta charset="utf-8"><title>{escape(title)}</title><link rel="icon" href="data:,"><style>{css}</style>'
    return f'<!DOCTYPE html><html lang="en"><head>{head}</head><body>{body}</body></html>'
