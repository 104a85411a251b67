"""Time limits and interrupts."""

from __future__ import annotations

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from subsetopt.errors import check_number
from subsetopt.numerics.jit.waiting import working_time


class _Trap:
    """The handler of Ctrl-C that ends a clock's time."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock

    def __call__(self, *_: object) -> None:
        if self.clock.interrupted:
            raise KeyboardInterrupt
        self.clock.interrupt()


class Clock:
    """The time left for one call. Compilation does not count, and Ctrl-C ends the time at once."""

    def __init__(self, limit: float | None = None, parent: Clock | None = None, grace: float = 0.5) -> None:
        self.limit = math.inf if limit in (None, math.inf) else check_number("time_limit", limit)
        self.began = working_time()
        self.grace = grace
        self._given = self.limit
        self._parent = parent
        self._is_preparing = False
        self._root: Clock = parent._root if parent else self
        self._interrupted = False

    @staticmethod
    def of_fit(limit: float | None) -> Clock:
        """Return the clock of a call that has nothing to show until its data are prepared; see `preparing`."""
        clock = Clock(limit)
        clock._is_preparing = True
        return clock

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the clock as the time that is left, for another process."""
        return Clock, (self.remaining,)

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
        """Whether the call is interrupted, or past both its limit and the grace period for completing a first model."""
        return self.interrupted or self._root.elapsed > self._root.limit + self._root.grace

    @property
    def reason(self) -> str:
        """The status of a solve that ends now with a gap left."""
        return "interrupted" if self.interrupted else "time_limit" if self.expired else "open"

    def share(self, fraction: float, most: float = math.inf) -> Clock:
        """A clock for one step, with a fraction of the time left."""
        return Clock(min(self.remaining * fraction, most), self)

    def cut_to(self, fraction: float) -> Clock:
        """A clock with a fraction of the time left, whose elapsed time goes on from this one's."""
        clock = self.share(fraction)
        clock.limit += clock.began - self.began
        clock.began = self.began
        return clock

    def interrupt(self) -> None:
        self._root._interrupted = True

    def note_solve(self) -> None:
        """Record that the call has a result, which Ctrl-C must not lose."""
        self._root._is_preparing = False

    @contextmanager
    def preparing(self) -> Iterator[None]:
        """Prepare data. Before the call's first solve Ctrl-C raises, and half of the time limit is always left over."""
        if not self._root._is_preparing:
            yield
            return
        with self.releasing():
            yield
        clock: Clock | None = self
        while clock is not None:
            clock.limit = max(clock.limit, clock.elapsed + clock._given / 2)
            clock = clock._parent

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Turn Ctrl-C inside the block into the end of the time."""
        try:
            yield
        except KeyboardInterrupt:
            self.interrupt()

    @contextmanager
    def trapping(self) -> Iterator[None]:
        """Make Ctrl-C end the time without raising, so that no step is left half done. A second Ctrl-C raises."""
        usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if trapped := usual and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, _Trap(self))
        try:
            yield
        finally:
            if trapped:
                signal.signal(signal.SIGINT, signal.default_int_handler)

    @contextmanager
    def releasing(self) -> Iterator[None]:
        """Inside `trapping`, give Ctrl-C back to Python's own handler."""
        handler = signal.getsignal(signal.SIGINT)
        if released := isinstance(handler, _Trap) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            yield
        finally:
            if released:
                signal.signal(signal.SIGINT, handler)
