"""The layout of the accumulated statistics, and the estimators that read them."""
