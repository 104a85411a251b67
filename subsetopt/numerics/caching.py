"""Caching a method's results without a reference cycle, which would keep its object's data alive."""

import weakref
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")


def weak_method(method: Callable[..., T]) -> Callable[..., T]:
    """Return a function that calls a bound method, and that the method's own object can hold without a cycle."""
    reference: Any = weakref.WeakMethod(method)
    return lambda *arguments: reference()(*arguments)


def cached_method(method: Callable[..., T], size: int | None = None) -> Callable[..., T]:
    """Cache the latest `size` results of a bound method, for its own object to hold."""
    return lru_cache(size)(weak_method(method))
