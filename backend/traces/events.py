"""Divergences, with what the sampler noted about each."""

import itertools
from typing import Any, NamedTuple

from runglass.backend.arrays import Array
from runglass.backend.problems import Problems
from runglass.backend.progress import Progress
from runglass.backend.traces.health import divergent_draws
from runglass.backend.traces.names import event_counter
from runglass.backend.traces.snapshot import Snapshot


class Divergence(NamedTuple):
    chain: int
    #: Counted from the end of warm-up, so negative within it.
    draw: int
    #: None where the event was not stored, as when a killed sampler still held it.
    message: str | None


def divergences(snapshot: Snapshot, problems: Problems, progress: Progress) -> list[Divergence]:
    """Every divergent draw, those after warm-up first."""
    found = []
    tune = snapshot.warmup_planned
    for stretch, offset in ((snapshot.sampling, 0), (snapshot.warmup, -tune)):
        events = stretch.phase.events
        for chain, draws in enumerate(divergent_draws(stretch, progress)):
            numbers, messages = (
                _event_values(events.get(name), chain, len(draws), problems, progress)
                for name in (event_counter("divergence"), "divergence_message")
            )
            # An event's number counts from 1 at the start of warm-up.
            places = {number: place for place, number in numbers.items()}
            for draw in (draws + offset).tolist():
                message = messages.get(places.get(tune + draw + 1, -1))
                found.append(Divergence(chain, draw, str(message) if message else None))
    return found


def _event_values(
    array: Array | None, chain: int, count: int, problems: Problems, progress: Progress
) -> dict[int, Any]:
    """The values of a chain's first `count` events, by their place on the axis.

    The shape is ignored: nuts-rs often cuts the axis to nothing, and leaves the chunks behind.
    """
    values: dict[int, Any] = {}
    if array is None or len(array.shape) != 2:
        return values
    row_chunk, row = divmod(chain, array.chunks[0])
    for number, start in enumerate(range(0, count, array.chunks[1])):
        progress.check()
        with problems.recording():
            if (chunk := array.chunk((row_chunk, number))) is not None:
                values.update(zip(itertools.count(start), chunk[row, : count - start].tolist()))
    return values
