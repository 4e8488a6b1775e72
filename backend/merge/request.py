"""What the user asks of a merge."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from runglass.backend.core.shell import as_command
from runglass.backend.files import Location

GROUP_BYTES = 32e9
CHUNKS_PER_SHARD = 64


def usable_cores() -> int:
    """A batch system may allow fewer cores than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass(frozen=True)
class MergeRequest:
    #: Both are absolute, since workers have working folders of their own. A path will do here too.
    source: Location
    destination: Path
    group_bytes: float = GROUP_BYTES
    chunks_per_shard: int = CHUNKS_PER_SHARD
    #: Empty for all.
    datasets: tuple[str, ...] = ()
    #: Replace outputs of an earlier merge even where that could lose something.
    overwrite: bool = False
    workers: int = field(default_factory=usable_cores)
    #: A Dask scheduler's address, or empty for local processes.
    scheduler: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", Location.of(self.source))

    def as_command(self) -> str:
        words = ["runglass", "merge", "--src", str(self.source), "--dst", str(self.destination)]
        words += self.layout_flags()
        words += ["--datasets", ",".join(self.datasets)] if self.datasets else []
        words += ["--overwrite"] if self.overwrite else []
        words += ["--scheduler", self.scheduler] if self.scheduler else []
        words += [] if self.scheduler else ["--workers", str(self.workers)]
        return as_command(words)

    def layout_flags(self) -> list[str]:
        """The options that decide what the merged groups look like."""
        size, chunks = f"{self.group_bytes:.15g}", str(self.chunks_per_shard)
        return ["--group-bytes", size, "--chunks-per-shard", chunks]


def parse_datasets(text: str) -> tuple[str, ...]:
    """From a comma list."""
    names = (name.strip().strip("/") for name in text.split(","))
    return tuple(filter(None, names))
