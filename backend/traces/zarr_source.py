"""A trace stored as Zarr, which a sampler may still be writing."""

from collections.abc import Iterator
from pathlib import Path

from runglass.backend.core.errors import DamagedError
from runglass.backend.core.progress import Progress
from runglass.backend.data.source import path_on_disk
from runglass.backend.files import Location, Tree, local_paths
from runglass.backend.files.bundle import verify_files
from runglass.backend.formats.zarr.names import NODE_FILES
from runglass.backend.formats.zarr.nodes import node_at
from runglass.backend.traces.layout import TraceLayout
from runglass.backend.traces.names import GROUPS, POSTERIOR, STATS, WARMUP
from runglass.backend.traces.source import Trace


class ZarrStoreTrace(Trace):
    """The trace in the Zarr group `tree`, in a folder or a zip.

    `location` is what the user opened, which may be a folder above the trace. `is_wrapped` says
    that this is a Zarr group too, and so is data that outputs must keep out of.
    """

    def __init__(
        self, location: Location, tree: Tree, opened_at: str = "", *, is_wrapped: bool = False
    ) -> None:
        super().__init__(location, tree, node_at(tree), opened_at)
        self.root_location = tree.location
        self.may_grow = tree.may_grow
        self._protected = location if is_wrapped else tree.location
        self._metadata_stamps: dict[str, str] = {}

    def protected_from(self, output: Path) -> list[Path]:
        return [path_on_disk(path) for path in local_paths([self._protected])]

    def verify(self, progress: Progress) -> None:
        verify_files(self.tree, self.problems, progress)
        super().verify(progress)

    def bundled_tree(self) -> Tree:
        return self.tree

    def _arrays_changed(self, layout: TraceLayout | None) -> bool:
        if not self.tree.is_dir():
            raise DamagedError(self.root_location, "the folder is not there any more")
        names = list(self._metadata_files())
        if layout is None:
            self.tree.prefetch(self._read_for_layout(names))
        stamps = dict(zip(names, self.tree.stamps(names), strict=True))
        changed = {name for name, _ in stamps.items() ^ self._metadata_stamps.items()}
        self._metadata_stamps = stamps
        if layout is None:
            return True
        # Finishing rewrites the events' metadata with another shape, which we do not go by.
        for group, phase in ((STATS, layout.sampling), (WARMUP + STATS, layout.warmup)):
            changed -= {f"{group}/{name}/zarr.json" for name in phase.events}
        return bool(changed)

    def _read_layout(self) -> TraceLayout:
        self.root = node_at(self.tree)
        return super()._read_layout()

    def _laid_out_at(self) -> float | None:
        return self.tree.written_at(POSTERIOR)

    def _read_for_layout(self, metadata_files: list[str]) -> Iterator[str]:
        is_version_3 = self.tree.is_file("zarr.json")
        names = ("zarr.json",) if is_version_3 else ("zarr.json", ".zarray", ".zgroup", ".zattrs")
        yield from (f"{group}/{name}" for group in GROUPS for name in names)
        yield from metadata_files
        if not is_version_3:
            yield from (name.replace(".zarray", ".zattrs") for name in metadata_files)

    def _metadata_files(self) -> Iterator[str]:
        yield from NODE_FILES
        listings = self.tree.side_by_side(lambda group: self.tree.child(group).entries(), GROUPS)
        for group, entries in zip(GROUPS, listings, strict=True):
            for entry in entries:
                if entry.is_dir:
                    yield from (f"{group}/{entry.name}/{name}" for name in ("zarr.json", ".zarray"))
