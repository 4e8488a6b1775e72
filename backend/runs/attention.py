"""A set of attention: `[step, layer, head, query, key]`, read head by head without its padding."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core.budget import budget
from runglass.backend.core.cache import ByteCache
from runglass.backend.core.errors import DamagedError, RequestError
from runglass.backend.core.parallel import map_in_threads
from runglass.backend.core.problems import Problems
from runglass.backend.core.progress import Progress
from runglass.backend.core.units import format_count
from runglass.backend.data.array import ChunkIndex
from runglass.backend.files import Stamps
from runglass.backend.runs.description import SetDescription
from runglass.backend.runs.extents import StepExtents
from runglass.backend.runs.precision import Matrix, as_float32
from runglass.backend.runs.soundness import are_full, is_empty, lost_region, weight_fault
from runglass.backend.runs.stored_heads import HeadPlace, StoredHeads, StoredRows, wrong_shape

T = TypeVar("T")
#: A stored layer, and a stored head within it.
Head = tuple[int, int]
Summary = Literal["mean", "max"]

# Handing a task to a thread costs a good part of reading one head, and a server's files are
# best asked for together. So a task has up to this many heads, and about this many bytes.
_HEADS_PER_TASK = 32
_TASK_BYTES = 32_000_000


class LayerSummary(NamedTuple):
    """The mean or the maximum over a layer's heads."""

    values: NDArray[np.float32]
    #: Corrupt and lost heads, which `values` leaves out.
    left_out: tuple[int, ...]


class HeadReader(Protocol):
    """What a pass over heads needs of `Attention`."""

    reading_bytes: int
    heads_ahead: int

    def prefetch(self, step: int, heads: Iterable[Head]) -> None: ...

    def shape(self, step: int) -> tuple[int, int]: ...

    def padded_heads(self, step: int, heads: Sequence[Head]) -> Iterator[Matrix | DamagedError]: ...


class Attention:
    """One set of attention weights, in an array of any format. It is safe in several threads."""

    def __init__(
        self, stored: StoredHeads, problems: Problems, description: SetDescription | None = None
    ) -> None:
        self.description = description = description or SetDescription()
        self.name, self.has_sinks = description.name, description.has_sinks
        self.query_axis, self.key_axis = description.query, description.key
        #: Whether the queries and the keys are the same positions.
        self.is_self_attention = self.query_axis.name == self.key_axis.name
        if self.is_self_attention and stored.queries != stored.keys:
            raise wrong_shape(stored.array, " with as many keys as queries")
        self.array, self.where = stored.array, str(stored.array.location)
        self.stored_steps, self.layers, self.heads = stored.steps, stored.layers, stored.heads
        #: The numbers of queries and of keys, with their padding.
        self.size, self.key_size = stored.queries, stored.keys
        self.reading_bytes, self.heads_ahead = stored.reading_bytes, stored.heads_ahead
        #: Whether `rows` can read less than a whole head.
        self.is_in_blocks = stored.block_rows < stored.queries
        #: More than `stored_steps` where earlier steps are taken from the only stored one.
        self.steps = self.stored_steps
        #: The model's own number for each stored layer, and for each stored head.
        self.blocks = description.blocks or tuple(range(self.layers))
        self.head_numbers = description.heads or tuple(range(self.heads))
        #: Gives each ablated head by the model's numbers. It is asked when a head has no weights.
        self.find_ablated: Callable[[], Collection[Head]] = tuple
        self._ablated: Collection[Head] | None = None
        self._ablation_lock = threading.Lock()
        self._stored, self._problems = stored, problems
        self._extents = StepExtents(stored, description, problems)
        #: The length of step 0, where it is a corner of the only stored step.
        self._first_length: int | None = None
        # A head is quick to read again, so heads get only a share of the memory.
        self._heads: ByteCache[HeadPlace, Matrix] = ByteCache(budget.memory_bytes // 4)

    def reopened(self) -> "Attention":
        """The same attention as its files are now, with nothing cached."""
        fresh = type(self)(self._open_again(), self._problems, self.description)
        fresh.find_ablated = self.find_ablated
        if self._first_length is not None and fresh.stored_steps == 1:
            fresh.unfold(self._first_length)
        return fresh

    def unfold(self, first_length: int) -> None:
        """Take the one stored step as the last, and the others from `first_length` as corners."""
        steps = self._extents[0].length - first_length + 1
        if steps >= 1:
            self._first_length, self.steps = first_length, steps

    @property
    def causal(self) -> bool:
        return self.stored_steps > 0 and self._extents[0].causal

    def length(self, step: int) -> int:
        """The number of valid queries. The first call for a step may read from a few heads."""
        self.require(step)
        if self._first_length is not None:
            return self._first_length + step
        return self._extents[step].length

    def shape(self, step: int) -> tuple[int, int]:
        """The numbers of valid queries and keys."""
        return self._shape_of(self.length(step))

    def in_model(self, layer: int, head: int) -> Head:
        """A stored head's block and number in the model."""
        return self.blocks[layer], self.head_numbers[head]

    def head_name(self, layer: int, head: int) -> str:
        """Such as `4.11`, by the model's own numbers."""
        return "{}.{}".format(*self.in_model(layer, head))

    def key_value_group(self, head: int) -> int | None:
        """The keys and values that a stored head shares with others. None if each has its own."""
        size = self.description.group_size
        return self.head_numbers[head] // size if size > 1 else None

    def facts(self) -> dict[str, Any]:
        """What `runglass info` says of the set. Its lengths are those of the last step."""
        queries, keys = self.shape(self.steps - 1)
        return {
            "steps": self.steps,
            "layers": self.layers,
            "heads": self.heads,
            "queries": queries,
            "keys": keys,
            "query_axis": self.query_axis.name,
            "key_axis": self.key_axis.name,
            "grid": self.key_axis.grid and [self.key_axis.grid.rows, self.key_axis.grid.columns],
            "causal": self.causal,
            "blocks": list(self.blocks),
            "head_numbers": list(self.head_numbers),
            "key_value_group_size": self.description.group_size,
        }

    def head(self, step: int, layer: int, head: int) -> Matrix:
        """One head's weights, not to be written to, in the stored precision.

        A head that is corrupt, or has lost some or all of its weights, raises `DamagedError` and
        is listed as a problem. Only an ablated head can be all zeros. It stays in the cache,
        so a pass over many heads uses `map_heads`.
        """
        self.require(step, layer, head)
        queries, keys = self.shape(step)
        place = (self._stored_step(step), layer, head)
        values = self._heads.get(place)
        if values is None:
            found = self._checked(place, next(self._stored.read_heads([place], in_threads=True)))
            if isinstance(found, DamagedError):
                raise found
            self._heads.put(place, values := found)
        return values[:queries, :keys]

    def rows(self, step: int, layer: int, head: int, queries: range) -> Matrix:
        """Neighbouring rows of a head, from only the blocks that hold them. It raises as `head`."""
        self.require(step, layer, head)
        length, keys = self.shape(step)
        if not 0 <= queries.start < queries.stop <= length:
            raise RequestError(self.where, f"step {step} has no position {queries.stop - 1}")
        place = (self._stored_step(step), layer, head)
        if self._heads.get(place) is None and self.is_in_blocks:
            stored = self._stored.read_rows(place, queries)
            if isinstance(stored, DamagedError):
                self._problems.record(stored)
                raise stored
            if stored.values is not None and self._suffices(stored.values[:, :keys], stored.absent):
                return stored.values[:, :keys]
        # Only the whole head tells a loss from an ablation, or from zeros that were left out.
        return self.head(step, layer, head)[queries.start : queries.stop]

    def padded_heads(self, step: int, heads: Sequence[Head]) -> Iterator[Matrix | DamagedError]:
        """Heads with their padding, fetched together and not kept. Each fault is also listed."""
        places = [(self._stored_step(step), *head) for head in heads]
        cached = {place: self._heads.get(place) for place in places}
        unread = self._stored.read_heads([place for place in places if cached[place] is None])
        for place in places:
            values = cached[place]
            yield self._checked(place, next(unread)) if values is None else values

    def prefetch(self, step: int, heads: Iterable[Head] = ()) -> None:
        """Where reading is slow, begin to fetch heads, and what tells their step's length."""
        stored_step = self._stored_step(step)
        self._extents.prefetch(stored_step)
        places = ((stored_step, *head) for head in heads)
        self._stored.prefetch(place for place in places if self._heads.get(place) is None)

    def prefetch_around(self, step: int, layer: int, head: int) -> None:
        """As `prefetch`, for the heads that are one key press away."""
        number, count = layer * self.heads + head, self.layers * self.heads
        near = (number + move for move in (1, -1, self.heads, -self.heads))
        self.prefetch(step, (divmod(each % count, self.heads) for each in near))
        for other in (step + 1, step - 1):
            if 0 <= other < self.steps:
                self.prefetch(other, [(layer, head)])

    def has_own_file(self, stored_step: int, layer: int, head: int) -> bool:
        """Whether a file holds this head and no other, so that no part of it can be absent."""
        return False

    def layer(
        self, step: int, layer: int, how: Summary, progress: Progress | None = None
    ) -> LayerSummary:
        """The mean or the maximum over a layer's heads. `progress` is only asked to cancel."""
        self.require(step, layer)
        combine = np.add if how == "mean" else np.maximum
        total = np.full(self.shape(step), 0 if how == "mean" else -np.inf, np.float32)
        left_out = []

        def convert(head: Head, stored: Matrix) -> NDArray[np.float32]:
            weights = as_float32(stored)
            self.check_weights(step, *head, weights)
            return weights

        heads = [(layer, head) for head in range(self.heads)]
        results = map_heads(convert, heads, [(self, step)], progress or Progress(), total.nbytes)
        for head in range(self.heads):
            if (values := next(results)) is None:
                left_out.append(head)
            else:
                with np.errstate(invalid="ignore", over="ignore"):
                    combine(total, values, out=total)
            del values  # or it would be held while the next head is read
        if len(left_out) == self.heads:
            raise DamagedError(
                self.where, f"every head of layer {self.blocks[layer]} is corrupt or lost"
            )
        if how == "mean":
            total /= self.heads - len(left_out)
        return LayerSummary(total, tuple(left_out))

    def check_weights(self, step: int, layer: int, head: int, weights: Matrix) -> str | None:
        """List and return the reason, if there is one, why a head's values are no weights."""
        if cause := weight_fault(weights):
            self.note_fault(step, layer, head, cause)
        return cause

    def note_fault(self, step: int, layer: int, head: int, cause: str) -> None:
        """List something that is wrong with a head's values."""
        self._problems.record(self._fault(self._stored_step(step), layer, head, cause))

    def all_heads(self) -> Iterator[Head]:
        """Each layer and head, in order."""
        return itertools.product(range(self.layers), range(self.heads))

    def stamp(self, step: int) -> str | None:
        """A cache key that changes when the step's values do, if the format can give one."""
        return None

    def changes_noticed(self) -> int:
        """As `Tree.changes_noticed`, for the files that `stamp` goes by."""
        return 0

    def add_stamps(
        self, stamps: Stamps, step: int, layers: int | slice, heads: int | slice
    ) -> None:
        """Take the stamps of the files that hold those heads, for an output made from them."""
        self.require(step)
        selection = (self._stored_step(step), layers, heads)
        self.array.add_stamps(stamps, selection[5 - len(self.array.shape) :])

    def require(self, step: int, layer: int = 0, head: int = 0) -> None:
        """Raise `RequestError` for a step, layer or head that does not exist."""
        asked = (
            ("step", step, self.steps),
            ("layer", layer, self.layers),
            ("head", head, self.heads),
        )
        for noun, index, count in asked:
            if not 0 <= index < count:
                known = f"{format_count(count, noun)}, counted from 0"
                raise RequestError(self.where, f"there is no {noun} {index}: the run has {known}")

    def forget(self) -> None:
        """Free the cached heads."""
        self._heads.clear()
        self._stored.forget()

    def _open_again(self) -> StoredHeads:
        return StoredHeads(self.array)

    def _chunk_name(self, index: ChunkIndex) -> str:
        return str(index)

    def _stored_step(self, step: int) -> int:
        return step if self._first_length is None else 0

    def _shape_of(self, length: int) -> tuple[int, int]:
        return length, length if self.is_self_attention else self.key_size

    def _fault(self, stored_step: int, layer: int, head: int, cause: str) -> DamagedError:
        name = self.head_name(layer, head)
        return DamagedError(self.where, f"head {name} of step {stored_step} {cause}")

    def _is_ablated(self, layer: int, head: int) -> bool:
        with self._ablation_lock:
            if self._ablated is None:
                self._ablated = self.find_ablated()
            return self.in_model(layer, head) in self._ablated

    def _suffices(self, rows: Matrix, absent: list[ChunkIndex]) -> bool:
        """Whether rows show by themselves that they have lost nothing."""
        regions = (self.array.region(index)[-2:] for index in absent)
        if all(self.causal and keys.start >= queries.stop for queries, keys in regions):
            return not is_empty(rows)
        return are_full(rows)

    def _checked(self, place: HeadPlace, found: StoredRows | DamagedError) -> Matrix | DamagedError:
        """A head's values, or else its fault, which is listed."""
        result = found if isinstance(found, DamagedError) else self._whole(place, found)
        if isinstance(result, DamagedError):
            self._problems.record(result)
        return result

    def _whole(self, place: HeadPlace, stored: StoredRows) -> Matrix | DamagedError:
        """A head's values, or a fault if any of its weights are lost."""
        values, absent = stored
        length, causal = self._extents[place[0]]
        used = np.s_[:length, : self._shape_of(length)[1]]
        if values is None or is_empty(values[used]):
            if self._is_ablated(*place[1:]):
                return np.zeros((self.size, self.key_size), "f4") if values is None else values
            found = "it is all zeros"
            if values is None:
                found = f"chunk {self._chunk_name(absent[0])} is missing"
            return self._fault(*place, f"has no weights ({found}), and no ablation explains that")
        regions = [self.array.region(index)[-2:] for index in absent]
        if regions and (lost := lost_region(values[used], regions, causal=causal)):
            queries = f"{lost[0].start:,} to {min(lost[0].stop, length) - 1:,}"
            cause = f"has lost weights (a chunk of the queries {queries} is missing)"
            return self._fault(*place, cause)
        return values


def map_heads(
    measure: Callable[..., T],
    heads: Sequence[Head],
    steps: Sequence[tuple[HeadReader, int]],
    progress: Progress,
    result_bytes: int = 0,
) -> Iterator[T | None]:
    """`measure(head, *weights)` for each head, in order, on several threads.

    `weights` are the head's in each of `steps`. A head that is corrupt or lost in any of them is
    listed as a problem, and gives None. `progress` is only asked to cancel.
    """
    shapes = [attention.shape(step) for attention, step in steps]
    head_bytes = sum(attention.reading_bytes for attention, _ in steps) + result_bytes
    share = -(-len(heads) // (2 * budget.workers))
    count = max(1, min(_HEADS_PER_TASK, _TASK_BYTES // head_bytes, share))

    def measure_next(head: Head, readers: list[Iterator[Matrix | DamagedError]]) -> T | None:
        progress.check()
        found = zip(map(next, readers), shapes, strict=True)
        weights = [one[:m, :n] for one, (m, n) in found if not isinstance(one, DamagedError)]
        return measure(head, *weights) if len(weights) == len(steps) else None

    def measure_task(task: Sequence[Head]) -> deque[T | None]:
        readers = [attention.padded_heads(step, task) for attention, step in steps]
        return deque(measure_next(head, readers) for head in task)

    def tasks() -> Iterator[Sequence[Head]]:
        for at in range(0, len(heads), count):
            for attention, step in steps:
                stop = at + attention.heads_ahead
                attention.prefetch(step, heads[max(at, stop - count) if at else 0 : stop])
            yield heads[at : at + count]

    for results in map_in_threads(measure_task, tasks(), item_bytes=count * head_bytes):
        while results:
            yield results.popleft()  # so that nothing here holds a result that was handed over
