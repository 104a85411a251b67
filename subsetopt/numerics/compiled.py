"""The decorators that make a function a kernel.

A kernel must also be valid as plain Python, which is how it runs at first; see `jit/kernel.py`. So it stays within its
arrays, adds no two booleans, and takes its records' types from `records.py`.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from subsetopt.numerics.jit.kernel import Kernel

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so reference counting is off: it would cost two atomic operations per
# array and call. Full fastmath is off too, because it assumes that there are no infinities.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
    "forceinline": False,  # or else a callee would inherit its caller's
    "no_rewrites": True,  # they only serve array expressions and mixed tuples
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


def _decorator(options: dict[str, Any], **more: Any) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        # Numba notices an edit to a kernel's own file, but not to a callee's. It names the cache's files after the
        # function, so the name carries a digest of every source that the kernel can reach.
        function.__qualname__ += "_" + source_digest(function.__module__)
        return cast(F, Kernel(function, _OPTIONS | options, **more))

    return decorate


def kernel(function: F) -> F:
    """Compile a function once that pays, and cache it on disk."""
    return _decorator({})(function)


def large_kernel(purpose: str) -> Callable[[F], F]:
    """Return the decorator for a kernel that is slow to compile. The user is told what it is for."""
    return _decorator({}, purpose=purpose)


def same_as(in_python: Callable[..., Any], inline: bool = False) -> Callable[[F], F]:
    """Return the decorator for a kernel that does what a library call does, which stands in for it in Python."""
    return _decorator({"forceinline": inline}, in_python=in_python)


def inlined(function: F) -> F:
    """Compile a function into the kernels that call it: a small one, or one with a single caller."""
    return _decorator({"forceinline": True})(function)


def always_compiled(function: F) -> F:
    """Compile a kernel at its first call."""
    return _decorator({}, is_compiled=True)(function)


def strict(function: F) -> F:
    """Compile a kernel at its first call and without fastmath, so that it is rounded exactly as it is written."""
    return _decorator({"forceinline": True, "fastmath": False}, is_compiled=True)(function)
