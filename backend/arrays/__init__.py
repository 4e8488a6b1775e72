"""Zarr v2 and v3 arrays in any `Tree`: a fast route for common codecs, zarr-python for the rest."""

from runglass.backend.arrays.array import Array, open_array
from runglass.backend.arrays.metadata import ArrayMetadata, Node, read_node
from runglass.backend.arrays.selection import Selection
from runglass.backend.arrays.whole import extract_array, verify_array

__all__ = [
    "Array",
    "ArrayMetadata",
    "Node",
    "Selection",
    "extract_array",
    "open_array",
    "read_node",
    "verify_array",
]
