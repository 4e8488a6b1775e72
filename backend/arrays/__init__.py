"""Zarr v2 and v3 arrays in any `Tree`: a fast route for common codecs, zarr-python for the rest."""

from runglass.backend.arrays.array import Array, open_array
from runglass.backend.arrays.metadata import ArrayMetadata, Node, read_node
from runglass.backend.arrays.selection import Selection

__all__ = ["Array", "ArrayMetadata", "Node", "Selection", "open_array", "read_node"]
