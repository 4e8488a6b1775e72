"""The one in-memory cache: least recently used, bounded in bytes, safe from several threads."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, Protocol, TypeVar

from runglass.backend.core.budget import budget


class HasSize(Protocol):
    @property
    def nbytes(self) -> int: ...


K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=HasSize)


class CacheStats(NamedTuple):
    hits: int
    misses: int
    entries: int
    nbytes: int
    max_bytes: int


class ByteCache(Generic[K, V]):
    """Holds values that have `nbytes`. Without `max_bytes` it follows the user's preference."""

    def __init__(self, max_bytes: int | None = None) -> None:
        self._max_bytes = max_bytes
        self._values: OrderedDict[K, V] = OrderedDict()
        self._nbytes = self._hits = self._misses = 0
        self._lock = threading.Lock()

    @property
    def max_bytes(self) -> int:
        return budget.memory_bytes if self._max_bytes is None else self._max_bytes

    def get(self, key: K) -> V | None:
        with self._lock:
            value = self._values.get(key)
            if value is None:
                self._misses += 1
            else:
                self._hits += 1
                self._values.move_to_end(key)
            return value

    def put(self, key: K, value: V) -> None:
        with self._lock:
            self._remove(key)
            if value.nbytes > self.max_bytes:
                return
            self._values[key] = value
            self._nbytes += value.nbytes
            while self._nbytes > self.max_bytes:
                self._remove(next(iter(self._values)))

    def fetch(self, key: K, load: Callable[[], V]) -> V:
        """The cached value, else `load()`, which runs unlocked so that other keys need not wait."""
        value = self.get(key)
        if value is None:
            value = load()
            self.put(key, value)
        return value

    def clear(self) -> None:
        with self._lock:
            self._values.clear()
            self._nbytes = 0

    def stats(self) -> CacheStats:
        with self._lock:
            entries = len(self._values)
            return CacheStats(self._hits, self._misses, entries, self._nbytes, self.max_bytes)

    def _remove(self, key: K) -> None:
        value = self._values.pop(key, None)
        if value is not None:
            self._nbytes -= value.nbytes
