"""An MCMC trace, finished or not."""

import threading
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

from runglass.backend.arrays import Array, Selection, extract_array, read_node
from runglass.backend.bundle import verify_manifest, write_bundle
from runglass.backend.cache import ByteCache
from runglass.backend.errors import DamagedError, RequestError
from runglass.backend.files import Tree
from runglass.backend.progress import Progress
from runglass.backend.source import Source
from runglass.backend.traces.health import chain_health
from runglass.backend.traces.layout import Layout, read_layout
from runglass.backend.traces.lengths import LengthCounter
from runglass.backend.traces.names import GROUPS, METADATA_FILES, POSTERIOR, STATS, WARMUP
from runglass.backend.traces.snapshot import Snapshot, Stretch
from runglass.backend.traces.variable import Band
from runglass.backend.traces.verify import verify_arrays


class Trace(Source):
    """Opening reads nothing. `refresh` reads the metadata and counts the draws."""

    kind = "trace"

    def __init__(self, tree: Tree, path: Path, opened_at: str = "") -> None:
        super().__init__(path.name, path)
        self.tree = tree
        #: The group or array that the user pointed at, such as `posterior/theta`.
        self.opened_at = opened_at
        self._cache: ByteCache[Hashable, Band] = ByteCache()
        self._lock = threading.Lock()
        self._layout: Layout | None = None
        self._layout_stamps: dict[str, str] = {}
        self._counters: list[LengthCounter] = []

    def refresh(self, progress: Progress) -> Snapshot:
        """The trace as it is now. It equals the last snapshot if no draws were added."""
        with self._lock:
            layout = self._current_layout()
            progress.begin("Counting draws", 2 * layout.sampling.chains, "chains")
            # Sampling is counted first: a chain found there has all its warm-up stored by then.
            draws, warmup_draws = (counter.count(progress) for counter in self._counters)
        finished = bool(draws) and min(draws) == layout.sampling.planned
        return Snapshot(
            self.tree.label(),
            layout,
            Stretch(layout.warmup, warmup_draws, finished),
            Stretch(layout.sampling, draws, finished),
        )

    def info(self, progress: Progress) -> dict[str, Any]:
        snapshot = self.refresh(progress)
        layout, health = snapshot.layout, chain_health(snapshot, progress)
        return {
            **layout.sampler,
            "chains": snapshot.chains,
            "finished": snapshot.finished,
            "draws_planned": layout.sampling.planned,
            "draws_per_chain": list(snapshot.sampling.lengths),
            "warmup_planned": snapshot.warmup_planned,
            "warmup_draws_per_chain": list(snapshot.warmup.lengths),
            "divergences_per_chain": [chain.divergences for chain in health],
            "ebfmi_per_chain": [chain.energy_fraction for chain in health],
            "variables": {name: list(v.shape) for name, v in snapshot.variables.items()},
            "statistics": list(layout.sampling.stats),
            "settings": layout.settings,
        }

    def verify(self, progress: Progress) -> None:
        verify_manifest(self.tree, self.problems, progress)
        verify_arrays(self.tree, self.refresh(progress), self.problems, progress)

    def extract(
        self,
        item: str | None,
        selection: Selection,
        output: Path,
        progress: Progress,
        *,
        overwrite: bool = False,
    ) -> None:
        snapshot = self.refresh(progress)
        array = self._array_named(item or self.opened_at, snapshot)
        sources = [self.tree.path]
        extract_array(array, selection, output, progress, overwrite=overwrite, sources=sources)
        place = array.node.tree.path
        stretch = snapshot.warmup if place.parent.name.startswith(WARMUP) else snapshot.sampling
        shape = (len(stretch.lengths), stretch.phase.planned)
        if array.shape[:2] == shape and min(stretch.lengths, default=0) < shape[1]:
            lengths = ", ".join(map(str, stretch.lengths))
            cause = f"the chains have {lengths} of {shape[1]} draws; the rest is the fill value"
            self.problems.add(place, f"{cause}, {array.fill_value}")

    def bundle(self, output: Path, progress: Progress, *, overwrite: bool = False) -> None:
        write_bundle(self.tree, output, progress, overwrite=overwrite)

    def close(self) -> None:
        self._cache.clear()
        self.tree.close()

    def _current_layout(self) -> Layout:
        """Read anew while arrays appear, and when another run takes the folder's place."""
        if not self.tree.is_dir():
            raise DamagedError(self.tree.path, "the folder is not there any more")
        stamps = {name: self.tree.stamp(name) for name in self._metadata_files()}
        changed = {name for name, _ in stamps.items() ^ self._layout_stamps.items()}
        if self._layout is None or changed - _event_files(self._layout):
            if self._layout is not None:
                self.problems.forget()
                self._cache.clear()
            self._layout = read_layout(self.tree, self._cache, self.problems)
            self._layout_stamps = stamps
            phases = (self._layout.sampling, self._layout.warmup)
            self._counters = [LengthCounter(phase, self.problems) for phase in phases]
        return self._layout

    def _metadata_files(self) -> Iterator[str]:
        yield from METADATA_FILES
        for group in GROUPS:
            for entry in self.tree.child(group).entries():
                if entry.is_dir:
                    yield from (f"{group}/{entry.name}/{name}" for name in ("zarr.json", ".zarray"))

    def _array_named(self, item: str, snapshot: Snapshot) -> Array:
        item = item.strip("/")
        for name in (f"{POSTERIOR}/{item}", f"{STATS}/{item}", item) if item else ():
            node = read_node(self.tree.child(name)) if self.tree.is_dir(name) else None
            if node and node.is_array:
                return Array(node)
        known = ", ".join(list(snapshot.variables)[:20]) or "none"
        fault = f"has no array {item!r}" if item else "needs the name of what to extract"
        raise RequestError(self.path, f"{fault} (its variables: {known})")


def _event_files(layout: Layout) -> set[str]:
    """Finishing rewrites them with another shape, which we do not go by."""
    phases = {STATS: layout.sampling, WARMUP + STATS: layout.warmup}
    return {f"{group}/{name}/zarr.json" for group in phases for name in phases[group].events}
