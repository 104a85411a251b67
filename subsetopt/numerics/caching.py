"""Caches that make no reference cycle, which would keep their owner's data alive."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")
REMEMBERED_CELLS = 2e7  # in all the fits that one problem keeps


def weak_method(method: Callable[..., T]) -> Callable[..., T]:
    """Return a function that calls a bound method, and that the method's own object can hold without a cycle."""
    reference: Any = weakref.WeakMethod(method)
    return lambda *arguments: reference()(*arguments)


def cached_method(method: Callable[..., T], size: int | None = None) -> Callable[..., T]:
    """Cache the latest `size` results of a bound method, for its own object to hold."""
    return lru_cache(size)(weak_method(method))


class Recent:
    """The results that were used last, by key. Threads may share it, and it pickles empty."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._entries: OrderedDict[Hashable, Any] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Recent, (self.size,)

    def find(self, key: Hashable) -> Any:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def keep(self, key: Hashable, result: T) -> T:
        with self._lock:
            self._entries[key] = result
            if len(self._entries) > self.size:
                self._entries.popitem(last=False)
        return result

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        known: T | None = self.find(key)
        return self.keep(key, compute()) if known is None else known


def recent_fits(rows: int) -> Recent:
    """Return a cache for fits that each hold a few numbers for every row."""
    return Recent(int(min(max(REMEMBERED_CELLS / rows, 8), 4096)))
