"""Caching a method's results without keeping its object alive."""

import weakref
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")


def cached_method(method: Callable[..., T], size: int | None = None) -> Callable[..., T]:
    """Cache the latest `size` results of a bound method, for its own object to hold.

    The cache refers to the object weakly. A cycle would keep its data until the next garbage collection.
    """
    reference: Any = weakref.WeakMethod(method)
    return lru_cache(size)(lambda *arguments: reference()(*arguments))
