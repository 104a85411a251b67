"""Time limits, interrupts, progress and threads."""

from __future__ import annotations

import math
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from subsetopt.core.compiled import working_time
from subsetopt.core.errors import check_number


class Clock:
    """The time left for one call. Compilation does not count, and Ctrl-C ends the time at once."""

    def __init__(self, limit: float | None = None, parent: Clock | None = None) -> None:
        self.limit = math.inf if limit in (None, math.inf) else check_number("time_limit", limit)
        self.began = working_time()
        self._root: Clock = parent._root if parent else self
        self._interrupted = False

    @property
    def elapsed(self) -> float:
        return working_time() - self.began

    @property
    def interrupted(self) -> bool:
        return self._root._interrupted

    @property
    def remaining(self) -> float:
        return 0.0 if self.interrupted else max(0.0, self.limit - self.elapsed)

    @property
    def expired(self) -> bool:
        return self.remaining <= 0

    @property
    def overdue(self) -> bool:
        """Past even the half second of grace in which a first model may be completed."""
        return self.interrupted or self._root.elapsed > self._root.limit + 0.5

    @property
    def reason(self) -> str:
        """The status of a solve that ends now with a gap left."""
        return "interrupted" if self.interrupted else "time_limit" if self.expired else "open"

    def share(self, fraction: float, most: float = math.inf) -> Clock:
        """A clock for one step, with a fraction of the time left."""
        return Clock(min(self.remaining * fraction, most), self)

    def interrupt(self) -> None:
        self._root._interrupted = True

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Turn Ctrl-C inside the block into the end of the time."""
        try:
            yield
        except KeyboardInterrupt:
            self.interrupt()

    @contextmanager
    def trapping(self) -> Iterator[None]:
        """The same without an exception, which foreign solvers' callbacks cannot pass on."""
        usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if trapped := usual and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, lambda *_: self.interrupt())
        try:
            yield
        finally:
            if trapped:
                signal.signal(signal.SIGINT, signal.default_int_handler)


class Progress:
    """Best, bound, gap and time on standard error.

    By default a line appears after a second, on a terminal only. `verbose=True` always writes it,
    and `verbose=False` never does.
    """

    def __init__(self, clock: Clock, unit: float, verbose: bool | int | None = None) -> None:
        self.clock, self.unit = clock, unit
        self.terminal = sys.stderr is not None and sys.stderr.isatty()
        self.shown = self.terminal if verbose is None else bool(verbose)
        self.due = 0.0 if verbose else 1.0
        self.drawn = False

    def update(self, k: int, best: float, bound: float) -> None:
        if not self.shown or self.clock.elapsed < self.due:
            return
        self.due = self.clock.elapsed + (0.2 if self.terminal else 2.0)
        gap = max(0.0, 1 - bound / best) if 0 < best < math.inf else 0.0
        line = f"k={k}  best {best * self.unit:.7g}  bound {bound * self.unit:.7g}  gap {gap:.2%}"
        line += f"  time {self.clock.elapsed:.1f} s"
        sys.stderr.write(f"\r{line}\x1b[K" if self.terminal else line + "\n")
        sys.stderr.flush()
        self.drawn = self.terminal

    def clear(self) -> None:
        if self.drawn:
            sys.stderr.write("\r\x1b[K")
            self.drawn = False


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


class _BlasLimit:
    """The limit belongs to the whole process, so its first user sets it and its last lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limiter: Any = None

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.limiter = _controller().limit(limits=1, user_api="blas")
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self.limiter.restore_original_limits()


_BLAS_LIMIT = _BlasLimit()


def single_blas_thread() -> AbstractContextManager[None]:
    """Keep BLAS to the calling thread, so that the search's own threads have the cores."""
    return _BLAS_LIMIT
