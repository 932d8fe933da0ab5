"""Pages for a browser. None fetches anything from the network.

Curves are drawn with hvPlot. Maps are drawn with Bokeh directly, because hvPlot's `quadmesh` rejects an axis of
strings and puts the cell edges of a logarithmic axis at linear midpoints.
"""
