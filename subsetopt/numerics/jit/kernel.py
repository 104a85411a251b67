"""A function that runs as plain Python until compiling it would pay.

Python is some hundred times slower, but starts at once. So each kernel counts the time that it takes there, and is
compiled once that is a fair share of what compiling would take. The few inner loops of a search soon get there, and its
outer ones only in a long run. A kernel that is in the disk cache is used from its first call.
"""

from __future__ import annotations

import gc
import math
import os
import threading
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, update_wrapper
from time import perf_counter
from types import FunctionType
from typing import Any

import numpy as np
from numba import njit, typeof, types

from subsetopt.errors import InputError
from subsetopt.numerics.jit.cache import KernelCache
from subsetopt.numerics.jit.linking import ForLinking
from subsetopt.numerics.jit.waiting import WAITING, announce, explain_long_wait

MODES = ("auto", "always", "never")
PART_PATIENCE = 0.25  # `Policy.patience` for a small kernel
CALL_SECONDS = 5e-6  # that a call from Python takes, compiled or not
# Sizes are in bytes of bytecode, and times in the work that it takes to compile one.
WRAPPER_SIZE = 1000  # stands for the code that takes the arguments from Python
LARGEST_PART = 6000  # of a kernel that is compiled for a caller in Python
ENTRY_TIME = 0.002  # that Python takes for one entry of an array


class Policy:
    """When kernels are compiled.

    Attributes
    ----------
    mode
        One of MODES.
    fits
        The exact fits of this process so far. The more there were, the more are likely to follow.
    """

    mode = os.environ.get("SUBSETOPT_COMPILE") or "auto"
    fits = 0

    @classmethod
    def patience(cls) -> float:
        """Return the share of its compile time that a kernel which Python calls may spend uncompiled."""
        return 0.03 + 0.6 / (1 + cls.fits / 4)


@contextmanager
def compiling_at_once() -> Iterator[None]:
    """Compile each kernel at its first call in this block, unless none is to be compiled."""
    mode = Policy.mode
    Policy.mode = "always" if mode == "auto" else mode
    try:
        yield
    finally:
        Policy.mode = mode


class _Thread(threading.local):
    is_interpreting = False
    discounted = 0.0  # seconds in kernels that are now compiled, which compiling their callers would not save


_THREAD = _Thread()


@cache
def _seconds_per_byte() -> float:
    """Estimate the compiler's speed from the interpreter's, on this machine."""
    return min(timeit.repeat("sum(i * i for i in range(8000))", number=1, repeat=20))


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _as_numpy(value: Any) -> Any:
    """Make floats NumPy's, whose division by zero and overflow give what they do in compiled code."""
    if type(value) is tuple:
        return tuple(map(_as_numpy, value))
    return np.float64(value) if type(value) is float else value


def _as_python(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_as_python, value))
    return value.item() if isinstance(value, np.generic) else value


def _largest_array(value: Any) -> int:
    if isinstance(value, tuple):
        return max(map(_largest_array, value), default=0)
    return value.size if isinstance(value, np.ndarray) else 0


class Kernel:
    """A function that Python and other kernels can call, with positional arguments.

    Parameters
    ----------
    options
        Numba's.
    purpose
        Marks a kernel that is slow to compile, and tells the user what the wait is for.
    in_python
        A call of NumPy or LAPACK that stands in for the function until it is compiled.
    is_compiled
        Whether it is compiled from the first call.
    """

    def __init__(
        self,
        function: Any,
        options: dict[str, Any],
        purpose: str = "",
        in_python: Callable[..., Any] | None = None,
        is_compiled: bool = False,
    ) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self.options = options
        self.purpose = purpose
        self.is_compiled = is_compiled
        self.seconds_in_python = 0.0
        self._library_call = in_python
        code = function.__code__
        self._in_python = in_python or FunctionType(
            code.replace(co_consts=_as_numpy(code.co_consts)), function.__globals__
        )

    @cached_property
    def _for_linking(self) -> Any:
        return njit(no_cpython_wrapper=True, pipeline_class=ForLinking, **self.options)(self.py_func)

    @cached_property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._for_linking)

    @cached_property
    def dispatcher(self) -> Any:
        """The compiled function, for Python."""
        options = self.options | {"forceinline": False}
        dispatcher = njit(**options)(self.py_func)
        with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
            dispatcher._cache = KernelCache(self.py_func)
        return dispatcher

    @property
    def disk_cache(self) -> KernelCache | None:
        return self.dispatcher._cache if isinstance(self.dispatcher._cache, KernelCache) else None

    @cached_property
    def is_cached(self) -> bool:
        """Was it in the disk cache when this was first asked?"""
        return self.disk_cache is not None and self.disk_cache.holds_code()

    @cached_property
    def _reached(self) -> frozenset[Kernel]:
        """It, and the kernels that it calls, directly or not."""
        named = (self.py_func.__globals__.get(name) for name in self.py_func.__code__.co_names)
        callees = (callee for callee in named if isinstance(callee, Kernel) and callee is not self)
        return frozenset([self]).union(*(callee._reached for callee in callees))

    @cached_property
    def _size(self) -> int:
        return WRAPPER_SIZE + sum(len(kernel.py_func.__code__.co_code) for kernel in self._reached)

    @cached_property
    def _seconds_to_compile(self) -> float:
        return self._size * _seconds_per_byte()

    @cached_property
    def _allowance(self) -> float:
        """The seconds in Python after which it is compiled for another kernel."""
        return -math.inf if self.is_cached else PART_PATIENCE * self._seconds_to_compile

    def compile(self, kinds: tuple[Any, ...]) -> Any:
        """Load or compile the code for arguments of these Numba types, and use compiled code from now on."""
        if self.purpose and not self.is_compiled and not self.is_cached:
            announce(self.purpose, self._seconds_to_compile)
        elif not self.is_cached:
            explain_long_wait()
        self.is_compiled = True
        began = perf_counter()
        with _no_garbage_collection():
            self.dispatcher.compile(kinds)
        _THREAD.discounted += self.seconds_in_python + perf_counter() - began
        return self.dispatcher.overloads[kinds]

    def _is_due(self, arguments: tuple[Any, ...]) -> bool:
        if Policy.mode == "auto" and _THREAD.is_interpreting:
            return self.is_cached or self._size <= LARGEST_PART
        if Policy.mode == "auto":
            patience = min(Policy.patience(), PART_PATIENCE if self._size <= LARGEST_PART else 1.0)
            has_paid = self.seconds_in_python > patience * self._seconds_to_compile
            return self.is_cached or has_paid or ENTRY_TIME * _largest_array(arguments) > self._size
        if Policy.mode not in MODES:
            raise InputError(f"SUBSETOPT_COMPILE must be one of {', '.join(MODES)}, not {Policy.mode!r}.")
        return Policy.mode == "always"

    def __call__(self, *arguments: Any) -> Any:
        thread = _THREAD
        is_nested = thread.is_interpreting
        if is_nested and self._library_call:
            return self._library_call(*arguments)
        may_be_due = not self.is_compiled and (not is_nested or self.seconds_in_python > self._allowance)
        if may_be_due and self._is_due(arguments):
            self.compile(tuple(map(typeof, arguments)))
        if self.is_compiled:
            return self._call_for_python_kernel(arguments) if is_nested else self.dispatcher(*arguments)
        began = perf_counter() - thread.discounted
        result = self._in_python(*arguments) if is_nested else self._interpret(arguments)
        self.seconds_in_python += perf_counter() - thread.discounted - began - CALL_SECONDS
        return result

    def _call_for_python_kernel(self, arguments: tuple[Any, ...]) -> Any:
        began = perf_counter()
        result = self.dispatcher(*arguments)
        _THREAD.discounted += max(perf_counter() - began - CALL_SECONDS, 0.0)
        return _as_numpy(result)

    def _interpret(self, arguments: tuple[Any, ...]) -> Any:
        _THREAD.is_interpreting = True
        try:
            with WAITING, np.errstate(all="ignore"):
                return _as_python(self._in_python(*_as_numpy(arguments)))
        finally:
            _THREAD.is_interpreting = False
