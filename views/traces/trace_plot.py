"""The selected element's draws, chain by chain."""

from functools import partial

from runglass.backend.traces.shown import Shown
from runglass.backend.traces.snapshot import Element
from runglass.backend.traces.tracks import element_tracks
from runglass.views.timeline.timeline import Timeline

NO_VARIABLES = "This trace has no variable to plot."


class TracePlot(Timeline):
    def __init__(self) -> None:
        super().__init__("Trace")
        self.show_message("Reading the trace…")

    def show_element(self, shown: Shown, element: Element | None) -> None:
        snapshot = shown.snapshot
        if element is None:
            self.clear(NO_VARIABLES)
        elif not any(snapshot.sampling.lengths + snapshot.warmup.lengths):
            self.clear("No draws yet. They show here as soon as the sampler writes them.")
        else:
            self.load(partial(element_tracks, shown, element))
