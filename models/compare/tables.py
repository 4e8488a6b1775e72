"""The comparison's tables."""

from collections.abc import Callable, Sequence

import numpy as np

from runglass.backend.columns import Column, format_cell
from runglass.backend.compare.attention import Changes
from runglass.backend.compare.metadata import Field

#: The column of `ranking_columns` that ranks.
MOVED = 2


def ranking_columns(changes: Changes) -> list[Column]:
    """Item `layer * heads + head` is that head."""
    layers, heads = np.indices(changes.moved.shape)
    moved = "The share of the head's attention that went elsewhere: half of |B − A|, per row"
    largest = "The B − A of the largest size"
    return [
        Column("Layer", layers.ravel()),
        Column("Head", heads.ravel()),
        Column("Attention moved", changes.moved.ravel(), _formatter(".3f"), help=moved),
        Column("Largest", changes.largest.ravel(), _formatter("+.3f"), help=largest),
    ]


def metadata_columns(fields: Sequence[Field]) -> list[Column]:
    def differs(item: int) -> bool:
        return fields[item].differs

    return [
        Column("Field", [field.name for field in fields], is_text=True),
        Column("Same", [not field.differs for field in fields], alert=differs, is_text=True),
        Column("A", [field.first for field in fields], is_text=True),
        Column("B", [field.second for field in fields], is_text=True),
    ]


def _formatter(spec: str) -> Callable[[float], str]:
    return lambda value: format_cell(value) if np.isnan(value) else format(value, spec)
