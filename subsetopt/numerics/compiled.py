"""How kernels are compiled, and how long that has taken."""

import gc
import hashlib
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.core import event

from subsetopt.numerics.kernel_cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so reference counting is off: it would cost two atomic operations per
# array and call. Full fastmath is off too, because it assumes that there are no infinities.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
}

METHOD_OPTIONS = _OPTIONS | {"forceinline": True}  # for a method of an object that is passed to a kernel

# Numba compiles a function once more for each literal constant that it is called with. These hide the literal.
index: Callable[[int], int] = cast(Any, np.intp)
flag: Callable[[bool], bool] = cast(Any, np.bool_)


_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (subsetopt[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _sources(module: str) -> frozenset[Path]:
    """The file of a module of this package, and those of all that it imports from the package."""
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    if not path.is_file():
        return frozenset()
    files = {path}
    for parent, names in _IMPORT.findall(path.read_text(encoding="utf-8")):
        files |= _sources(parent)
        if _ROOT.joinpath(*parent.split(".")).is_dir():
            for name in re.findall(r"\w+", names):
                files |= _sources(f"{parent}.{name}")
    return frozenset(files)


@cache
def source_digest(module: str) -> str:
    """Return a hash of the source of a module and of all that it imports, directly or not, from this package.

    Line endings do not count.
    """
    source = "".join(path.read_text(encoding="utf-8") for path in sorted(_sources(module)))
    return hashlib.sha256(source.encode()).hexdigest()[:16]


def _cached(function: F, options: dict[str, Any]) -> F:
    """Compile a function with a disk cache that an edit to any of its callees invalidates.

    Numba notices an edit to a kernel's own file, but not to a callee's. It names the cache's files after the function,
    so the name carries a digest of every source that the kernel can reach.
    """
    function.__qualname__ += "_" + source_digest(function.__module__)
    dispatcher = njit(**options)(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
        dispatcher._cache = KernelCache(function)
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """Compile a function that Python calls, and cache it on disk."""
    return _cached(function, _OPTIONS)


def large_kernel(purpose: str, seconds: str) -> Callable[[F], F]:
    """Return a `kernel` decorator for one that is slow to compile. The user is told what for and for how long."""

    def decorate(function: F) -> F:
        vars(function)["announcement"] = f"{purpose}, which takes {seconds} seconds"
        return kernel(function)

    return decorate


def strict_kernel(function: F) -> F:
    """Compile and cache a kernel without fastmath, so that every operation is rounded exactly as it is written."""
    return _cached(function, _OPTIONS | {"fastmath": False})


def inner(function: F) -> F:
    """Compile a function that only kernels call."""
    return cast(F, njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """Compile a small function into the kernels that call it."""
    return cast(F, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def strict_inlined(function: F) -> F:
    """Compile a small function into its callers without fastmath, so that it is rounded exactly as it is written."""
    return cast(F, njit(forceinline=True, **_OPTIONS | {"fastmath": False})(function))


def merged(function: F) -> F:
    """Paste a function into its one caller before compiling.

    Every compiled function is optimised again inside each caller, so each level of calls that is
    merged away takes a second or two off the first run.
    """
    return cast(F, njit(inline="always", **_OPTIONS)(function))


class _Announcer(event.Listener):
    """Says what is being compiled, and meanwhile spares the compiler the garbage collector's passes."""

    is_silent, has_spoken, outermost, collecting = False, False, None, False

    def _announce(self, function: Any) -> None:
        what = getattr(function, "announcement", None)
        if not self.is_silent and (what or not self.has_spoken):
            advice = "" if self.has_spoken else " The code is cached, and `subsetopt compile` does everything ahead."
            print(f"subsetopt: compiling {what or 'small routines, a second or two each'}.{advice}", file=sys.stderr)
            self.has_spoken = True

    def on_start(self, happened: event.Event) -> None:
        dispatcher = happened.data["dispatcher"]
        if self.outermost is None and str(dispatcher.py_func.__module__).startswith("subsetopt."):
            self._announce(dispatcher.py_func)
            self.outermost = dispatcher
            self.collecting = gc.isenabled()
            gc.disable()

    def on_end(self, happened: event.Event) -> None:
        if happened.data["dispatcher"] is self.outermost:
            self.outermost = None
            if self.collecting:
                gc.enable()


class _Stopwatch(event.Listener):
    """Adds up the time spent compiling, or loading what was compiled, which time limits leave out."""

    depth, began, total = 0, 0.0, 0.0

    def on_start(self, happened: event.Event) -> None:
        if self.depth == 0:
            self.began = time.perf_counter()
        self.depth += 1

    def on_end(self, happened: event.Event) -> None:
        if self.depth == 1:
            self.total += time.perf_counter() - self.began
        self.depth -= 1


_STOPWATCH = _Stopwatch()
_ANNOUNCER = _Announcer()
event.register("numba:compile", _ANNOUNCER)
event.register("numba:compiler_lock", _STOPWATCH)


def working_time() -> float:
    """A clock, in seconds, that stands still while kernels compile."""
    return (_STOPWATCH.began if _STOPWATCH.depth else time.perf_counter()) - _STOPWATCH.total


@contextmanager
def unannounced() -> Iterator[None]:
    """Say nothing of what is compiled in this block."""
    _ANNOUNCER.is_silent = True
    try:
        yield
    finally:
        _ANNOUNCER.is_silent = False
