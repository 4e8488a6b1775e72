"""Matrices are worked on in blocks: these fit the CPU's cache, and leave room to cancel."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from numpy.typing import NDArray

from runglass.backend.parallel import map_in_threads
from runglass.backend.progress import Progress

R = TypeVar("R")

BLOCK_ELEMENTS = 2**18


def runs_of(count: int, elements_each: int = 1, at_least: int = 1) -> list[slice]:
    """Split `count` rows of `elements_each` into runs that each make about a block."""
    step = max(at_least, BLOCK_ELEMENTS // max(1, elements_each))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def flat_blocks(values: NDArray[Any]) -> Iterator[NDArray[Any]]:
    flat = values.reshape(-1)
    return (flat[run] for run in runs_of(flat.size))


def map_runs(work: Callable[[slice], R], runs: list[slice], progress: Progress) -> Iterator[R]:
    """The results in order. A few runs are not worth starting threads for."""
    for result in map_in_threads(work, runs) if len(runs) > 2 else map(work, runs):
        progress.check()
        yield result


def for_each_run(work: Callable[[slice], None], runs: list[slice], progress: Progress) -> None:
    for _ in map_runs(work, runs, progress):
        pass
