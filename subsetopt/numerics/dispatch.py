"""Calling a kernel many times with arguments of the same types."""

from collections.abc import Callable
from typing import Any

from numba import typeof


def specialised(function: Any) -> Callable[..., Any]:
    """Return a function that calls this kernel with no look at the types after the first call.

    Numba takes about 0.1 ms to find the type of a large named tuple. Every call must have the types of the first.
    """
    entry = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or function.compile(tuple(map(typeof, arguments)))
        return entry(*arguments)

    return call
