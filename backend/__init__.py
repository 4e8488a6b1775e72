"""Formats and numerics. Nothing here imports Qt."""
