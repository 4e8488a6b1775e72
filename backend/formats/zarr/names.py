"""Telling Zarr's groups, arrays and chunks from their names, without reading them."""

import re

from runglass.backend.data.node import join
from runglass.backend.files import Tree

#: A folder that holds one of these is a Zarr group or array.
METADATA_FILES = ("zarr.json", ".zgroup", ".zarray")
#: Those, and the documents that may lie beside them.
NODE_FILES = (*METADATA_FILES, ".zattrs", ".zmetadata")
#: A file or a folder on the way to a chunk.
CHUNK_KEY_PART = re.compile(r"(c|\d+)(\.\d+)*")


def has_metadata(tree: Tree, folder: str = "") -> bool:
    """Whether a folder is a Zarr group or array."""
    return any(tree.is_file(join(folder, name)) for name in METADATA_FILES)
