"""Draws and sampler statistics along the draw axis, for the timeline."""

from collections.abc import Sequence

import numpy as np

from runglass.backend.progress import Progress
from runglass.backend.series.series import Series
from runglass.backend.series.tracks import Band, Line, Track, Tracks
from runglass.backend.traces import names
from runglass.backend.traces.shown import Shown
from runglass.backend.traces.snapshot import Element
from runglass.backend.traces.variable import Floats, Variable

#: The statistics that tell most come first. The rest follow by name.
_TELLING = (*names.LOGP, *names.STEP_SIZE, *names.DEPTH, "mean_tree_accept", *names.ENERGY)


def element_tracks(shown: Shown, element: Element, progress: Progress) -> Tracks:
    snapshot = shown.snapshot
    draws = snapshot.series(element, progress)
    warmup = snapshot.warmup_series(element, progress) if shown.has_warmup else None
    tracks = [Track(snapshot.label(element), _lines(shown, draws, warmup))]
    if diverging := snapshot.layout.sampling.stat(names.DIVERGING):
        # One strip for all chains, whose marks are then high enough to catch the eye.
        marks = [line.series.x for line in _stat_track(shown, diverging, progress).lines]
        line = Line(Series.of(np.concatenate(marks)), color="bad")
        tracks.append(Track("divergent", [line], is_lane=True))
    gaps = sum(np.count_nonzero(~np.isfinite(draws[chain])) for chain in shown.chains)
    note = f"{gaps:,} draws are not finite, or cannot be read" if gaps else ""
    return _tracks(shown, tracks, "Trace", note)


def sampler_tracks(shown: Shown, query: str, progress: Progress) -> Tracks:
    """Each statistic that is one number a draw, and whose name has any of the words of `query`."""
    sampling, words = shown.snapshot.layout.sampling, query.casefold().replace(",", " ").split()
    ordered = sorted(sampling.stats, key=lambda n: _TELLING.index(n) if n in _TELLING else 99)
    wanted = [n for n in ordered if not words or any(word in n.casefold() for word in words)]
    # The shaded band says which draws are tuning.
    stats = [stat for name in wanted if name != "tuning" and (stat := sampling.stat([name]))]
    return _tracks(shown, [_stat_track(shown, stat, progress) for stat in stats], "", "")


def _stat_track(shown: Shown, stat: Variable, progress: Progress) -> Track:
    draws = shown.snapshot.sampling.series(stat, 0, progress)
    warmup = shown.snapshot.warmup.stat((stat.name,), progress) if shown.has_warmup else None
    is_flag = stat.array.dtype.kind == "b" or stat.name in names.DIVERGING
    return Track(stat.name, _lines(shown, draws, warmup, marks=is_flag), is_lane=is_flag)


def _lines(
    shown: Shown, draws: Sequence[Floats], warmup: Sequence[Floats] | None, *, marks: bool = False
) -> list[Line]:
    lines = []
    for chain in shown.chains:
        before = warmup[chain] if warmup else np.empty(0)
        start = -shown.snapshot.warmup_planned
        x = np.concatenate([start + np.arange(len(before)), np.arange(len(draws[chain]))])
        y = np.concatenate([before, draws[chain]])
        lines.append(
            Line(Series.of(x[y > 0]) if marks else Series.of(x, y), f"chain {chain}", chain)
        )
    return lines


def _tracks(shown: Shown, tracks: list[Track], title: str, note: str) -> Tracks:
    bands = [Band(-shown.snapshot.warmup_planned, -0.5, "warm-up")] if shown.has_warmup else []
    notes = "\n".join(filter(None, (note, shown.note)))
    return Tracks(tracks, "draw", title, notes, bands, whole_x=True)
