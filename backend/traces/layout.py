"""What a trace's metadata says: its sampler, and the arrays of warm-up and of sampling."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from runglass.backend import limits
from runglass.backend.arrays import Array, read_node
from runglass.backend.cache import ByteCache
from runglass.backend.errors import DamagedError, LimitError, UnsupportedError
from runglass.backend.files import Tree
from runglass.backend.problems import Problems
from runglass.backend.traces.coordinates import read_labels
from runglass.backend.traces.names import POSTERIOR, STATS, WARMUP
from runglass.backend.traces.variable import Band, Variable


@dataclass(frozen=True, eq=False)
class Phase:
    """Warm-up or sampling. All its variables and statistics have `chains` × `planned` draws."""

    chains: int
    planned: int
    variables: dict[str, Variable]
    stats: dict[str, Variable]
    #: Statistics on an event axis, such as `divergence_message`.
    events: dict[str, Array]

    def stat(self, names: Iterable[str]) -> Variable | None:
        """The first of the names that is a number for each draw."""
        found = (self.stats[name] for name in names if name in self.stats)
        return next((stat for stat in found if stat.is_numeric and not stat.shape), None)


@dataclass(frozen=True, eq=False)
class Layout:
    #: `sampler`, `sampler_version`, `sampler_kind` and `adaptation_kind`, as far as known.
    sampler: dict[str, str]
    settings: dict[str, Any]
    warmup: Phase
    sampling: Phase

    def setting(self, name: str) -> int | None:
        value = self.settings.get(name)
        return value if type(value) is int and 0 <= value <= limits.TRACE_DRAWS else None


def read_layout(tree: Tree, cache: ByteCache[Hashable, Band], problems: Problems) -> Layout:
    """Arrays that cannot be used are left out, and listed in `problems`."""
    reader = _Reader(tree, cache, problems)
    sampling = reader.phase("")
    warmup = reader.phase(WARMUP)
    if warmup.chains != sampling.chains:
        if warmup.chains:
            cause = f"has {warmup.chains} chains, where sampling has {sampling.chains}"
            problems.add(tree.label(WARMUP + POSTERIOR), cause)
        warmup = Phase(sampling.chains, 0, {}, {}, {})
    reader.add_coordinates(sampling.variables.values())
    layout = Layout(*reader.sampler(), warmup, sampling)
    for name, stored in (("num_chains", sampling.chains), ("num_draws", sampling.planned)):
        if sampling.chains and layout.setting(name) not in (None, stored):
            cause = f"the settings give {name} as {layout.setting(name)}, the arrays as {stored}"
            problems.add(tree.path, cause)
    return layout


@dataclass
class _Reader:
    tree: Tree
    cache: ByteCache[Hashable, Band]
    problems: Problems

    def __post_init__(self) -> None:
        self._coordinates: dict[str, Array] = {}

    def sampler(self) -> tuple[dict[str, str], dict[str, Any]]:
        root = self._attributes(self.tree)
        names = ("sampler", "sampler_version", "sampler_kind", "adaptation_kind")
        sampler = {name: str(root[name]) for name in names if name in root}
        posterior = self._attributes(self.tree.child(POSTERIOR))
        # ArviZ describes the sampler on each group.
        for ours, theirs in zip(names, ("", "_version"), strict=False):
            if value := posterior.get("inference_library" + theirs):
                sampler.setdefault(ours, str(value))
        settings = root.get("sampler_settings", {**root, **posterior})
        if not isinstance(settings, dict):
            self.problems.add(self.tree.path, "`sampler_settings` is not a JSON object")
            settings = {}
        return sampler, settings

    def phase(self, prefix: str) -> Phase:
        variables = self._arrays(prefix + POSTERIOR)
        stats = self._arrays(prefix + STATS)
        if not prefix:
            self._coordinates = {n: a for n, a in variables.items() if len(a.shape) == 1}
        events = {name: array for name, array in stats.items() if _is_on_event_axis(array)}
        variables = self._with_draws(variables)
        stats = self._with_draws({n: array for n, array in stats.items() if n not in events})
        shapes = Counter(array.shape[:2] for array in (*variables.values(), *stats.values()))
        chains, planned = shapes.most_common(1)[0][0] if shapes else (0, 0)
        return Phase(
            chains,
            planned,
            self._variables(variables, (chains, planned)),
            self._variables(stats, (chains, planned)),
            events,
        )

    def add_coordinates(self, variables: Iterable[Variable]) -> None:
        known: dict[tuple[str | None, int], list[str] | None] = {}
        for variable in variables:
            dimensions = list(zip(variable.dims, variable.shape, strict=True))
            for name, length in dimensions:
                if (name, length) not in known:
                    known[name, length] = None
                    if name in self._coordinates and variable.size:
                        with self.problems.recording():
                            known[name, length] = read_labels(self._coordinates[name], length)
            variable.coordinates = [known[dimension] for dimension in dimensions]

    def _attributes(self, tree: Tree) -> dict[str, Any]:
        with self.problems.recording():
            if tree.is_dir() and (node := read_node(tree)):
                return node.attributes
        return {}

    def _arrays(self, name: str) -> dict[str, Array]:
        group = self.tree.child(name)
        arrays = {}
        with self.problems.recording():
            for entry in group.entries():
                if entry.is_dir and not entry.name.startswith("."):
                    with self.problems.recording():
                        node = read_node(group.child(entry.name))
                        if node is None:
                            raise DamagedError(group.label(entry.name), "has no Zarr metadata")
                        if node.is_array:
                            arrays[entry.name] = Array(node)
        self._attributes(group)  # names the group's metadata if that is damaged
        return arrays

    def _with_draws(self, arrays: dict[str, Array]) -> dict[str, Array]:
        usable = {}
        for name, array in arrays.items():
            dims = array.metadata.dimension_names
            if len(dims) >= 2 and ("chain" in dims or "draw" in dims or not any(dims)):
                with self.problems.recording():
                    _require_usable(array)
                    usable[name] = array
        return usable

    def _variables(self, arrays: dict[str, Array], shape: tuple[int, int]) -> dict[str, Variable]:
        variables = {}
        for name, array in arrays.items():
            if array.shape[:2] == shape:
                variables[name] = Variable(array, self.cache, self.problems)
            else:
                found, usual = ("{} chains of {} draws".format(*s) for s in (array.shape, shape))
                self.problems.add(array.node.tree.path, f"has {found}, the other arrays {usual}")
        return variables


def _is_on_event_axis(array: Array) -> bool:
    dims = array.metadata.dimension_names
    return len(dims) >= 2 and dims[0] == "chain" and dims[1] is not None and "draw" not in dims


def _require_usable(array: Array) -> None:
    where, dims = array.node.tree.path, array.metadata.dimension_names
    if dims[:2] not in (("chain", "draw"), (None, None)):
        raise UnsupportedError(where, f"has the axes {list(dims)}; chain and draw must come first")
    for what, count, limit in (
        ("chains", array.shape[0], limits.TRACE_CHAINS),
        ("draws", array.shape[0] * array.shape[1], limits.TRACE_DRAWS),
        ("elements", math.prod(array.shape[2:]), limits.TRACE_ELEMENTS),
    ):
        if count > limit:
            raise LimitError(where, f"has {count:,} {what}, over the limit of {limit:,}")
