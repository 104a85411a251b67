"""Best, bound, gap and time on standard error."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

from subsetopt.core.clock import Clock

QUIET_SECONDS = 1.0  # before a terminal shows progress that was not asked for
REDRAW_SECONDS, LOG_SECONDS = 0.2, 2.0  # between lines on a terminal, and elsewhere

Describe = Callable[[int, float, float], str]  # from a size, its best score and its bound


def objective_line(unit: float) -> Describe:
    """Return a formatter of the progress line, for scores that are objectives divided by `unit`."""

    def describe(k: int, best: float, bound: float) -> str:
        gap = max(0.0, 1 - bound / best) if 0 < best < math.inf else 0.0
        return f"k={k}  best {best * unit:.7g}  bound {bound * unit:.7g}  gap {gap:.2%}"

    return describe


class Progress:
    """The progress line. By default only a terminal shows it; `verbose=True` always does, and `False` never."""

    def __init__(self, clock: Clock, verbose: bool | int | None = None) -> None:
        self.clock = clock
        self.terminal = sys.stderr is not None and sys.stderr.isatty()
        self.shown = self.terminal if verbose is None else bool(verbose)
        self.due = 0.0 if verbose else QUIET_SECONDS
        self._live: Any = None

    @property
    def is_due(self) -> bool:
        return self.shown and self.clock.elapsed >= self.due

    def show(self, text: str) -> None:
        if not self.is_due:
            return
        self.due = self.clock.elapsed + (REDRAW_SECONDS if self.terminal else LOG_SECONDS)
        line = f"{text}  time {self.clock.elapsed:.1f} s"
        if not self.terminal:
            print(line, file=sys.stderr, flush=True)
            return
        if self._live is None:
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True, highlight=False, markup=False)
            self._live = Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False)
            self._live.start()
        self._live.update(line, refresh=True)

    def clear(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None
