"""What becomes of the source groups' attributes."""

from collections.abc import Iterable
from typing import Any

from runglass.backend.stores.layout import LISTS

#: These describe a source group, and would be untrue of the merged one.
DROPPED = ("repack_verified", "occ_derived_verified", "mo_gbw_root", "merged_from")


def shared_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Those that must be equal across sources."""
    special = (*LISTS, *DROPPED, "n_calc")
    return {name: value for name, value in attributes.items() if name not in special}


def merged_attributes(sources: Iterable[tuple[str, dict[str, Any]]]) -> dict[str, Any]:
    """From each source's name and attributes. A plain group has no lists and no `n_calc`."""
    merged: dict[str, Any] = {}
    names: list[str] = []
    for name, attributes in sources:
        if not names:
            merged = shared_attributes(attributes)
        names.append(name)
        for key in filter(attributes.__contains__, LISTS):
            merged.setdefault(key, []).extend(attributes[key])
        if "n_calc" in attributes:
            merged["n_calc"] = merged.get("n_calc", 0) + attributes["n_calc"]
    return merged | {"merged_from": names}
