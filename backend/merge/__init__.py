"""Merging a sharded store's many small groups into a few large ones.

`survey` reads the sources, `checks` refuses what cannot be merged, `plan` lays out the result,
and `job` has an `executor` write it. Worker processes import this package, so it stays empty.
"""
