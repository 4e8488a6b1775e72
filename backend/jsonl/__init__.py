"""JSON Lines of any size. The names in `__all__` are the documented API."""

from runglass.backend.jsonl.chunks import Chunks
from runglass.backend.jsonl.detect import open_jsonl
from runglass.backend.jsonl.file import JsonlFile

__all__ = ["Chunks", "JsonlFile", "open_jsonl"]
