"""The head scores, in one pass over a step's heads, cached on disk."""

import contextlib
import zlib
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from runglass.backend.analysis.sweep import HeadTable, dot, row_blocks, sweep
from runglass.backend.core.atomic import atomic_file
from runglass.backend.core.disk_cache import cache_path, trim_cache
from runglass.backend.core.errors import OutputError
from runglass.backend.core.progress import Progress
from runglass.backend.core.waiting import one_look
from runglass.backend.data.float16 import float16_table
from runglass.backend.runs.attention import Attention, Head
from runglass.backend.runs.axes import PatchGrid
from runglass.backend.runs.precision import Matrix, as_float32
from runglass.backend.runs.soundness import excess_fault, weight_fault

#: Each score's name, and what it means. `applicable_scores` gives those that a set has.
SCORES = {
    "entropy": "How widely the head spreads its attention, in nats",
    "mean_distance": "How far the head looks, in tokens",
    "first_token": "The share of attention on the first token",
    "previous_token": "The share of attention on the token before",
    "duplicate_token": "The share of attention on earlier copies of the same token",
    "induction": "The share of attention on what followed earlier copies of the same token",
    "induction_on_repeats": "Induction, over only the tokens that have an earlier copy",
    "patch_distance": "How far the head looks across the picture, in patches",
}
#: A further score, in a run whose model has attention sinks.
SINK_SCORE = {"sink": "The share of attention that went to the sink, and so to no token"}
NEED_TOKEN_IDS = ("duplicate_token", "induction", "induction_on_repeats")

_NEED_ONE_TEXT = ("mean_distance", "previous_token", *NEED_TOKEN_IDS)
_CACHE_VERSION = 3


def inapplicable_scores(attention: Attention) -> dict[str, str]:
    """The scores of a text that make no sense on a set, each with the reason."""
    reasons, grid = {}, attention.key_axis.grid
    if not attention.is_self_attention:
        reasons = dict.fromkeys(_NEED_ONE_TEXT, "the queries and the keys are different positions")
    elif grid:
        reasons = dict.fromkeys(_NEED_ONE_TEXT, "the positions are patches, not a text")
    if grid and not grid.leading:
        reasons["first_token"] = "no token comes before the patches"
    return reasons


def applicable_scores(attention: Attention) -> list[str]:
    """The names of the scores that a set has. The first is the entropy, which all have."""
    left_out = set(inapplicable_scores(attention))
    if not (attention.is_self_attention and attention.key_axis.grid):
        left_out.add("patch_distance")
    names = [name for name in SCORES if name not in left_out]
    return [*names, *SINK_SCORE] if attention.has_sinks else names


@one_look()
def head_scores(
    attention: Attention, step: int, token_ids: NDArray[np.int64] | None, progress: Progress
) -> dict[str, HeadTable | None]:
    """Each applicable score of every head, by name.

    `token_ids` are those of the step's queries. Without them, the scores that need them are None.
    A score that a head's values do not allow is NaN, and unless the head is ablated the reason
    is listed as a problem. In a text without a repeat, `induction_on_repeats` is NaN too.
    """
    offered = applicable_scores(attention)
    if "induction" not in offered:
        token_ids = None
    names = [name for name in offered if token_ids is not None or name not in NEED_TOKEN_IDS]
    shape = (attention.layers, attention.heads, len(names))
    # A server tells each file's stamp with its content. So where no scores can be cached yet,
    # the key is taken afterwards, and costs no request.
    is_new, changes = _is_new_at_server(attention, step), attention.changes_noticed()
    entry = None if is_new else _cache_entry(attention, step, names, token_ids)
    cached = _load(entry, shape) if entry else None
    table = np.full(shape, np.nan) if cached is None else cached
    # Damage has to be met again to be reported again, and a failed read may now succeed.
    if np.isnan(table[..., 0]).any():
        scorer = _HeadScorer(attention, step, token_ids)

        def score(head: Head, weights: Matrix) -> list[float]:
            scores, fault = scorer.score(weights)
            if fault:
                attention.note_fault(step, *head, fault)
            return [scores.get(name, np.nan) for name in names]

        sweep(score, table, [(attention, step)], "Scoring heads", progress)
    if is_new:
        entry = _cache_entry(attention, step, names, token_ids)
        entry = entry if attention.changes_noticed() == changes else None
    if entry and cached is None:
        _save(entry, table)
    return {name: table[..., names.index(name)] if name in names else None for name in offered}


class _HeadScorer:
    """Scores the heads of one step, and holds the patterns that they are weighed against."""

    def __init__(
        self, attention: Attention, step: int, token_ids: NDArray[np.int64] | None
    ) -> None:
        length, keys = attention.shape(step)
        self._has_sinks = attention.has_sinks
        self._ones = np.ones(keys, np.float32)
        self._grid = attention.key_axis.grid if attention.is_self_attention else None
        self._distances: NDArray[np.float32] | None = None
        if attention.is_self_attention:
            self._distances = _patch_distances(self._grid) if self._grid else _distances(length)
        #: Whether each key is an earlier copy of each query, and whether a query has any.
        self._copies: NDArray[np.bool] | None = None
        self._is_repeat = np.zeros(length, bool)
        if token_ids is not None:
            self._copies = np.tril(token_ids[:, None] == token_ids, -1)
            self._is_repeat[:] = self._copies.any(axis=1)

    def score(self, matrix: Matrix) -> tuple[dict[str, float], str | None]:
        """The scores that a head's values allow, and what is wrong with those values."""
        sums, row_sums = self._weigh(matrix)
        total = row_sums.sum(dtype=np.float64)
        # A negative weight has no logarithm, so it shows in the entropy.
        if total == 0 or not np.isfinite(total + sums["entropy"]):
            return {}, weight_fault(matrix)
        fault = excess_fault(matrix, row_sums)
        if fault and self._has_sinks:
            return {}, fault
        scores = self._means(sums, row_sums)
        if fault:
            # The shares are divided by the total, so only the entropy needs rows that sum to 1.
            del scores["entropy"]
        return scores, fault

    def _weigh(self, matrix: Matrix) -> tuple[dict[str, float], NDArray[np.float32]]:
        """The sum of the weights under each pattern, and that of each row."""
        sums: dict[str, float] = defaultdict(float)
        row_sums = np.empty(len(matrix), np.float32)
        for (rows, columns), block in row_blocks(matrix):
            weights, terms = _weights_and_entropy_terms(block)
            ones = self._ones[columns]
            row_sums[rows] = np.vecdot(weights, ones)
            sums["entropy"] += dot(terms, ones)
            sums["first_token"] += float(weights[:, 0].sum())
            sums["previous_token"] += float(weights.trace(rows.start - 1))
            if self._distances is not None:
                sums["distance"] += dot(weights, self._distances[rows, columns])
            if self._grid:
                leading = self._grid.leading
                sums["patches"] += float(weights[max(0, leading - rows.start) :, leading:].sum())
            if self._copies is not None:
                copies = self._copies[rows, columns]
                sums["duplicate_token"] += float(weights[copies].sum())
                sums["induction"] += float(weights[:, 1:][copies[:, :-1]].sum())
        return sums, row_sums

    def _means(self, sums: dict[str, float], row_sums: NDArray[np.float32]) -> dict[str, float]:
        # The sink counts as one more key, which fills each row up to 1 and has no distance.
        filled = np.ones_like(row_sums) if self._has_sinks else row_sums
        sinks, total = np.maximum(0, filled - row_sums), filled.sum(dtype=np.float64)
        shares = ("first_token", "previous_token", "duplicate_token", "induction")
        wholes = {
            "entropy": (sums["entropy"] + _entropy_terms(sinks).sum(), len(row_sums)),
            "mean_distance": (sums["distance"], row_sums.sum(dtype=np.float64)),
            "patch_distance": (sums["distance"], sums["patches"]),
            "induction_on_repeats": (sums["induction"], filled[self._is_repeat].sum(dtype=float)),
            "sink": (sinks.sum(), total),
            **{name: (sums[name], total) for name in shares},
        }
        return {name: float(part) / float(of) for name, (part, of) in wholes.items() if of}


def _distances(length: int) -> NDArray[np.float32]:
    """`|i − j|`. Each row is the one above it moved by one, so it is a view of a single line."""
    line = np.abs(np.arange(1 - length, length, dtype=np.float32))
    return sliding_window_view(line, length)[::-1]


def _patch_distances(grid: PatchGrid) -> NDArray[np.float32]:
    """The straight distance between each two patches, and 0 to and from a leading token."""
    rows, columns = np.indices((grid.rows, grid.columns), np.float32).reshape(2, -1)
    between = np.hypot(rows[:, None] - rows, columns[:, None] - columns)
    return np.pad(between, (grid.leading, 0))


def _is_new_at_server(attention: Attention, step: int) -> bool:
    """Whether this is the first time that a remote step is scored. It leaves a mark."""
    if not attention.array.location.is_remote:
        return False
    try:
        cache_path(f"head-scores-begun:{attention.where}:{step}", ".scores").touch(exist_ok=False)
    except OSError:
        return False
    return True


def _cache_entry(
    attention: Attention, step: int, names: list[str], token_ids: NDArray[np.int64] | None
) -> Path | None:
    if not (stamp := attention.stamp(step)):
        return None
    ids = None if token_ids is None else token_ids.tolist()
    key = f"head-scores:{_CACHE_VERSION}:{stamp}:{names}:{attention.key_axis.grid}:{ids}"
    return cache_path(key, ".scores")


def _weights_and_entropy_terms(block: Matrix) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    if block.dtype != np.float16:
        return as_float32(block), _entropy_terms(as_float32(block))
    # float16 has so few values that looking both up beats converting and taking logarithms.
    weights, terms = _float16_tables()
    bits = block.view(np.uint16).astype(np.intp)
    return weights.take(bits, mode="wrap"), terms.take(bits, mode="wrap")


def _entropy_terms(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """`−w ln w`, which is 0 at 0."""
    terms: NDArray[np.float32] = -weights * np.log(weights + (weights == 0))
    return terms


@cache
def _float16_tables() -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    weights = float16_table()
    return weights, _entropy_terms(weights)


def _load(entry: Path, shape: tuple[int, ...]) -> NDArray[np.float64] | None:
    with contextlib.suppress(OSError, ValueError):
        content = entry.read_bytes()
        if content[:4] == _checksum(content[4:]):
            return np.frombuffer(content[4:], "<f8").reshape(shape).copy()
    return None


def _save(entry: Path, table: NDArray[np.float64]) -> None:
    values = table.astype("<f8").tobytes()
    with (
        contextlib.suppress(OutputError),
        atomic_file(entry, overwrite=True, durable=False) as file,
    ):
        file.write(_checksum(values) + values)
    trim_cache(keep=[entry])


def _checksum(values: bytes) -> bytes:
    return zlib.crc32(values).to_bytes(4, "little")
