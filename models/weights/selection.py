"""What is selected on a page of weights, and the selected tensor as an array."""

from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

import msgspec
from PySide6.QtCore import QObject, Signal

from runglass.backend.core import limits
from runglass.backend.core.errors import RequestError, RunglassError
from runglass.backend.core.progress import Progress
from runglass.backend.core.units import format_count
from runglass.backend.data.array_part import ArrayPart, ChunkCache
from runglass.backend.data.shading import CURVES
from runglass.backend.formats.safetensors.header import TensorInfo
from runglass.backend.weights.convert import OUTPUT_DTYPES
from runglass.backend.weights.encode import USABLE_RETENTION
from runglass.backend.weights.layers import LAYER_MEASURES
from runglass.backend.weights.outline import SORT_KEYS, TensorArrangement
from runglass.backend.weights.source import Weights
from runglass.models.reader import Reader
from runglass.models.selection import SelectionModel, ViewState

#: A tensor up to this size appears at once.
_QUICK_PARAMETERS = 2**24
#: Chunks need no decoder, so reading one again costs little and few need keeping.
_CHUNK_CACHE_BYTES = 32 * limits.MIB


class WeightsState(ViewState, frozen=True):
    """What is selected and switched on in the views of a model."""

    tensor: str | None = None
    #: How many fragments are decoded, or None for all.
    fragments: Annotated[int, msgspec.Meta(gt=0, lt=2**16)] | None = None
    #: What the array view is to start from, as its `selection()` gave it.
    slice: dict[str, Any] = msgspec.field(default_factory=dict)
    #: What the Layers map shows.
    measure: str = "size"
    compared_with: str | None = None
    #: The next four are those of a `TensorArrangement`.
    query: str = ""
    sort_by: str = "name"
    descending: bool = False
    flat: bool = False
    shows_compression: bool = False
    #: The curve of the colour scale.
    scale: str = "linear"
    #: What Compress and Decompress write.
    retention: Annotated[float, msgspec.Meta(ge=0.01, le=1)] = USABLE_RETENTION
    dtype: str = OUTPUT_DTYPES[0]

    def __post_init__(self) -> None:
        if not (
            self.measure in LAYER_MEASURES
            and self.sort_by in SORT_KEYS
            and self.scale in CURVES
            and self.dtype in OUTPUT_DTYPES
        ):
            raise ValueError("not one of the choices")

    @property
    def arrangement(self) -> TensorArrangement:
        return TensorArrangement(self.query, self.sort_by, self.descending, self.flat)


class OpenedTensor(NamedTuple):
    """A tensor that is ready for the array view."""

    values: ArrayPart
    #: What has to be said beside any picture of it.
    note: str


class TensorSelection(SelectionModel[WeightsState]):
    """The state that the views follow. It also opens the selected tensor; the latest wins."""

    #: Another tensor was chosen.
    chosen = Signal()
    #: Opening began, or `opened` or `failure` is there.
    values_changed = Signal()

    def __init__(self, weights: Weights, parent: QObject) -> None:
        super().__init__(parent, WeightsState(), self._with_known_tensor)
        self.weights = weights
        self.opened: OpenedTensor | None = None
        self.failure = ""
        self._opener = Reader(self)
        self.changed.connect(self._follow)
        self._opener.request(lambda _: _worth_seeing(weights.tensors.values()), self._start_with)

    @property
    def name(self) -> str | None:
        return self.current.tensor

    @property
    def tensor(self) -> TensorInfo | None:
        return None if self.name is None else self.weights.tensors[self.name]

    @property
    def busy(self) -> bool:
        return self.opened is None and not self.failure

    def choose(self, name: str) -> None:
        """Select a tensor, whole and at its first slice."""
        if name != self.name:
            self.select(tensor=name, fragments=None, slice={})

    def _with_known_tensor(self, state: WeightsState) -> WeightsState:
        if state.tensor in self.weights.tensors:
            return state
        now = self.current
        return state.replace(tensor=now.tensor, fragments=now.fragments, slice=now.slice)

    def _start_with(self, name: str | None) -> None:
        if name is None:
            self._fail(RequestError("", "This file holds no tensors."))
        else:
            self.choose(name)

    def _follow(self, before: WeightsState) -> None:
        weights, name, fragments = self.weights, self.name, self.current.fragments
        if name is None or not self.current.differs(before, "tensor", "fragments", "slice"):
            return
        self.opened, self.failure = None, ""
        self._opener.request(
            lambda p: _open(weights, name, fragments, p), self._take_opened, self._fail
        )
        if name != before.tensor:
            self.chosen.emit()
        self.values_changed.emit()

    def _take_opened(self, opened: OpenedTensor) -> None:
        self.opened = opened
        self.values_changed.emit()

    def _fail(self, error: RunglassError) -> None:
        self.failure = f"{self.name}: {error.cause}" if self.name else error.cause
        self.values_changed.emit()


def _open(weights: Weights, name: str, fragments: int | None, progress: Progress) -> OpenedTensor:
    undecoded = weights.quantisation.undecoded.get(name)
    array = weights.as_array(name, progress, fragments=fragments)
    notes = []
    if undecoded:
        notes.append(f"stored codes, not weights: it {undecoded.cause}")
        array.attributes = {"units": "stored code"}
    elif scaling := weights.quantisation.scaled.get(name):
        notes.append(f"multiplied by {scaling.scales.rpartition('.')[2]}")
    if fragments is not None and weights.tensors[name].compressed:
        notes.append(f"from the first {format_count(fragments, 'fragment')} only")
    elif trouble := weights.troubles().get(name):
        notes.append(trouble)
    # A cache of its own, since one that outlived it would keep a decoded tensor alive.
    values = ArrayPart(array, None, ChunkCache(_CHUNK_CACHE_BYTES), weights.problems)
    return OpenedTensor(values, "\n".join(notes))


def _worth_seeing(tensors: Iterable[TensorInfo]) -> str | None:
    """The largest intact matrix that is quick to show, or else the nearest thing to it."""

    def merit(tensor: TensorInfo) -> tuple[bool, bool, int]:
        size = tensor.parameters
        quick = size if size <= _QUICK_PARAMETERS else -size
        return tensor.loaded_bytes > 0, len(tensor.shape) > 1, quick

    best = max(tensors, key=merit, default=None)
    return best.name if best else None
