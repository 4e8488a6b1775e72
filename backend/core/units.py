"""Numbers as people read them."""

import math


def format_bytes(size: float) -> str:
    """Decimal units, as file managers and the formats' own docs use: `93.1 MB`."""
    for unit in ("B", "kB", "MB", "GB", "TB", "PB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        # Damaged metadata can claim more than a float holds.
        size = min(size, 1e300) / 1000
    return f"{size:.3g} EB"


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


def format_number(value: float | None, digits: int = 4) -> str:
    """A number to `digits` significant digits, or a dash for none. Integers stay whole."""
    if value is None:
        return "–"
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "NaN"
    if 10**digits <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def format_count(count: int, noun: str) -> str:
    """`1 head`, `1,024 heads`."""
    return f"{count:,} {noun if count == 1 else noun + 's'}"
