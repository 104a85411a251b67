"""The wait for compiled code: the user is told of it, and time limits leave it out."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

LONG_WAIT = 6.0  # seconds


class _Stopwatch:
    """Adds up the time during which any thread is inside it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.depth = 0
        self.began = 0.0
        self.total = 0.0

    def __enter__(self) -> None:
        with self.lock:
            if self.depth == 0:
                self.began = time.perf_counter()
            self.depth += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            if self.depth == 1:
                self.total += time.perf_counter() - self.began
            self.depth -= 1


WAITING = _Stopwatch()


class _CompilerListener(event.Listener):
    """Runs the stopwatch while Numba compiles or loads code."""

    def on_start(self, happened: event.Event) -> None:
        WAITING.__enter__()

    def on_end(self, happened: event.Event) -> None:
        WAITING.__exit__()


event.register("numba:compiler_lock", _CompilerListener())


def working_time() -> float:
    """A clock, in seconds, that stands still while kernels compile or run uncompiled."""
    return (WAITING.began if WAITING.depth else time.perf_counter()) - WAITING.total


class _Announcer:
    is_silent = False
    has_spoken = False


def _say(message: str) -> None:
    if not _Announcer.is_silent:
        advice = "" if _Announcer.has_spoken else " The code is cached, and `subsetopt compile` does everything ahead."
        print(f"subsetopt: {message}{advice}", file=sys.stderr)
        _Announcer.has_spoken = True


def announce(purpose: str, seconds: float) -> None:
    """Say on standard error what is about to be compiled."""
    _say(f"compiling {purpose}, which takes about {max(seconds, 2):.0f} s.")


def explain_long_wait() -> None:
    """Say once that small kernels are being compiled, if they have added up to a long wait in silence."""
    if not _Announcer.has_spoken and time.perf_counter() - working_time() > LONG_WAIT:
        _say("compiling inner loops as the fit reaches them, which takes about a second each and up to 30 s in all.")


@contextmanager
def unannounced() -> Iterator[None]:
    """Say nothing of what is compiled in this block."""
    _Announcer.is_silent = True
    try:
        yield
    finally:
        _Announcer.is_silent = False
