"""Telling a trace from its content."""

from runglass.backend.files import Place
from runglass.backend.source import Source


def open_trace_at(place: Place, forced: bool) -> Source | None:
    return None
