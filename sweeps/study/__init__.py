"""Turn a study file into a validated grid of labeled parameters.

A study passes through these steps, in order:

1. `sources` and `overrides` read the TOML document and apply `--set`.
2. `assets` reads the files that the document names, and inlines them.
3. `parser` makes one pass over the document. It looks each key up in the tables of `keys`, parses its value into one
   of the forms of `forms`, and returns a `Setting` for it.
4. `axes` makes an axis of each setting that is a list or a range, and evaluates any setting over those axes.
5. `signals`, `filters` and `mixtures` add defaults and the checks that involve several keys, and `grid` joins them.

`document.Study` runs all five.
"""
