"""The totals of a sharded or merged store, by dataset."""

import itertools
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core.priority import give_way
from runglass.backend.core.progress import Progress
from runglass.backend.data.node import join
from runglass.backend.files import Tree
from runglass.backend.stores.calculations import Calculations
from runglass.backend.stores.layout import StoreLayout


class DiskUsage(NamedTuple):
    """How many files there are, and their size."""

    files: int = 0
    nbytes: int = 0


class DatasetCounts(NamedTuple):
    """A dataset's row in the overview."""

    name: str
    groups: int
    calculations: int


def count_datasets(layout: StoreLayout, calculations: Calculations) -> list[DatasetCounts]:
    """A group on both sides counts once."""
    rows: Counter[str] = Counter()
    for group in calculations.groups:
        rows[group.dataset] += len(group)
    return [DatasetCounts(name, len(layout.names(name)), rows[name]) for name in layout.datasets]


def disk_usage(tree: Tree, progress: Progress) -> DiskUsage:
    """In a zip, the sizes are those of the unpacked files."""
    return usage_by_dataset(tree, StoreLayout({}), progress)[None]


def usage_by_dataset(
    tree: Tree, layout: StoreLayout, progress: Progress
) -> dict[str | None, DiskUsage]:
    """Both sides together. Under None is the whole store, with the files that travel with it."""
    dataset_of = {
        join(side, dataset, name): dataset
        for side, datasets in layout.groups.items()
        for dataset, names in datasets.items()
        for name in names
    }
    files: Counter[str | None] = Counter()
    nbytes: Counter[str | None] = Counter()
    progress.begin("Measuring", unit="files")
    for path, size in tree.walk():
        while path and dataset_of and path not in dataset_of:
            path = path.rpartition("/")[0]
        for key in {None, dataset_of.get(path)}:
            files[key] += 1
            nbytes[key] += size
        progress.advance()
        give_way()
    return {key: DiskUsage(files[key], nbytes[key]) for key in [None, *layout.datasets]}


class DatasetBars(NamedTuple):
    """A dataset's bars in the overview's chart. `x` has their middles, or else their edges."""

    dataset: str
    x: NDArray[Any]
    heights: NDArray[np.float64]


def group_bars(
    table: Calculations, most_bars: int, most_datasets: int
) -> tuple[int, list[DatasetBars]]:
    """How many groups a bar stands for, and the mean number of calculations in them."""
    groups = table.groups
    counts, run = np.array([len(group) for group in groups]), -(-len(groups) // most_bars)
    datasets = [(name, len(list(g))) for name, g in itertools.groupby(g.dataset for g in groups)]
    bars, start = [], 0
    for name, length in datasets if len(datasets) <= most_datasets else [("", len(groups))]:
        edges = np.append(np.arange(start, start + length, run), start + length)
        means = np.add.reduceat(counts[: edges[-1]], edges[:-1]) / np.diff(edges)
        bars.append(DatasetBars(name, edges[:-1] if run == 1 else edges - 0.5, means))
        start += length
    return run, bars
