"""An MCMC trace as a source, in any format that gives a tree of nodes."""

import threading
import time
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from runglass.backend.core.cache import ByteCache
from runglass.backend.core.errors import RequestError, UnsupportedError
from runglass.backend.core.progress import Progress
from runglass.backend.core.waiting import one_look
from runglass.backend.data.array import ArrayData
from runglass.backend.data.indexing import Subscript
from runglass.backend.data.node import Node, item_path
from runglass.backend.data.node_source import NodeSource
from runglass.backend.files import Location, Tree
from runglass.backend.files.tree import require_inside
from runglass.backend.traces.groups import StoredTrace
from runglass.backend.traces.health import chain_health
from runglass.backend.traces.layout import TraceLayout, read_layout
from runglass.backend.traces.lengths import LengthCounter
from runglass.backend.traces.names import POSTERIOR, STATS
from runglass.backend.traces.pace import SamplerPace, sampler_pace
from runglass.backend.traces.snapshot import TraceSnapshot, WrittenPhase
from runglass.backend.traces.variable import ElementBand


class Trace(NodeSource):
    """The trace whose groups are the children of `root`. `refresh` reads what it holds."""

    noun = "trace"
    #: Whether a sampler can add draws while it is open.
    may_grow = False

    def __init__(self, location: Location, tree: Tree, root: Node, opened_at: str = "") -> None:
        super().__init__("trace", location, tree, root)
        #: Where `root` lies, which may be below what the user opened.
        self.root_location = location
        #: The group or array that the user pointed at, such as `posterior/theta`.
        self.opened_at = opened_at
        self._bands: ByteCache[Hashable, ElementBand] = ByteCache()
        self._lock = threading.Lock()
        self._layout: TraceLayout | None = None
        self._counters: list[LengthCounter] = []
        self._was_unfinished = False

    def refresh(self, progress: Progress) -> TraceSnapshot:
        """The trace as it is now. It equals the last snapshot if no draws were added."""
        with self._lock, one_look():
            layout = self._current_layout()
            progress.begin("Counting draws", 2 * layout.sampling.chains, "chains")
            # Sampling is counted first: a chain found there has all its warm-up stored by then.
            draws, warmup_draws = (counter.count(progress) for counter in self._counters)
        finished = bool(draws) and min(draws) >= layout.complete_length
        self._was_unfinished |= not finished
        is_settled = not self._was_unfinished
        return TraceSnapshot(
            self.root_location,
            layout,
            WrittenPhase(layout.warmup, warmup_draws, finished, is_settled),
            WrittenPhase(layout.sampling, draws, finished, is_settled),
        )

    def info(self, progress: Progress) -> dict[str, Any]:
        snapshot = self.refresh(progress)
        layout, health = snapshot.layout, chain_health(snapshot, progress)
        for variable in snapshot.variables.values():
            with self.problems.recording():
                snapshot.sampling.report_missing(variable, progress)
        return {
            **layout.sampler,
            "chains": snapshot.chains,
            "chain_labels": list(layout.chain_labels),
            "finished": snapshot.finished,
            **_pace_facts(sampler_pace(snapshot, progress)),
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
        """Being unfinished is no damage, and neither is an event axis that was cut short."""
        snapshot = self.refresh(progress)
        super().verify(progress)
        for written in (snapshot.warmup, snapshot.sampling):
            for variable in written.phase.variables_and_stats():
                with self.problems.recording():
                    written.report_missing(variable, progress)

    def extract(
        self,
        item: str | None,
        selection: Subscript,
        output: Path,
        progress: Progress,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write a variable, a statistic or the array at a path, as it is stored."""
        snapshot = self.refresh(progress)
        super().extract(item, selection, output, progress, overwrite=overwrite)
        self._warn_of_extracted(self.require_array(item or "").location, snapshot, progress)

    def require_array(self, path: str) -> ArrayData:
        """The array at a path, or the variable or the statistic of that name."""
        item = item_path(path or self.opened_at)
        require_inside(self.tree, item)
        for candidate in (f"{POSTERIOR}/{item}", f"{STATS}/{item}", item) if item else ():
            node = self.node(candidate)
            if node and (node.array or node.fault):
                return super().require_array(candidate)
        known = ", ".join(list(self.refresh(Progress()).variables)[:20]) or "none"
        fault = f"has no array {item!r}" if item else "needs the name of what to extract"
        raise RequestError(self.root_location, f"{fault} (its variables: {known})")

    def bundled_tree(self) -> Tree:
        raise UnsupportedError(self.location, "is one file already, so it needs no bundle")

    def close(self) -> None:
        self._bands.clear()
        super().close()

    def _arrays_changed(self, layout: TraceLayout | None) -> bool:
        """Whether arrays came, went or changed since the last call, which gave rise to `layout`."""
        return layout is None

    def _laid_out_at(self) -> float | None:
        """When the last array was added, in seconds since 1970, if the files tell."""
        return None

    def _read_layout(self) -> TraceLayout:
        stored = StoredTrace(self.root, self.root_location, self.problems)
        return read_layout(stored, self._laid_out_at(), self._bands, self.problems)

    def _current_layout(self) -> TraceLayout:
        """Read anew while arrays appear, and when another run takes the folder's place."""
        layout = self._layout
        has_changed = self._arrays_changed(layout)
        if layout is not None:
            inline = layout.inline_warmup
            if not has_changed and (not inline or inline.measure(self.problems) == inline.length):
                return layout
            self._layout = None
            self.problems.forget()
            self._bands.clear()
        layout = self._layout = self._read_layout()
        self._counters = [
            LengthCounter(phase, layout.chain_labels, self.problems)
            for phase in (layout.sampling, layout.warmup)
        ]
        return layout

    def _warn_of_extracted(
        self, location: Location, snapshot: TraceSnapshot, progress: Progress
    ) -> None:
        """List whatever in a stored array is not a draw of the trace."""
        for written in (snapshot.sampling, snapshot.warmup):
            for variable in written.phase.variables_and_stats():
                array = variable.array
                if array.location != location:
                    continue
                written.report_missing(variable, progress)
                if min(written.lengths, default=0) < array.planned:
                    lengths = ", ".join(map(str, written.lengths))
                    cause = f"the chains have {lengths} of {array.planned} draws"
                    fill = f"the rest is the fill value, {array.fill_value}"
                    self.problems.add(location, f"{cause}; {fill}")
                if not array.is_as_stored:
                    used = array.describe_use()
                    self.problems.add(location, f"is written as stored; the views {used}")
                return


def _pace_facts(pace: SamplerPace | None) -> dict[str, Any]:
    if pace is None:
        return {}
    now = time.time()
    return {
        "last_write": pace.last_write_time.isoformat(timespec="seconds"),
        "stalled": pace.has_stalled(now),
        "draws_per_second": pace.draws_per_second,
        "seconds_left": pace.seconds_left(now),
    }
