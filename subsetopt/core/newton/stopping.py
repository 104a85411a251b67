"""Stopping a slow kernel when the time is up, or on Ctrl-C.

Python runs no signal handler while a kernel runs, and a kernel cannot read the clock. So a slow one runs in a second
thread, while the first watches the clock and lowers the limit on the kernel's work.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from subsetopt.core.newton.state import Fitting

SLOW_STEP = 5e7  # the work in a Newton step, some milliseconds, from which a second thread costs next to nothing
POLL_SECONDS = 0.2  # between looks at the clock. A kernel that takes less is never stopped.


def is_slow(cells: int, directions: int) -> bool:
    """Is a Newton step of this size slow enough for its kernel to be watched?"""
    return cells * (150.0 + directions * (directions + 16)) > SLOW_STEP


def run_until(is_late: Callable[[], bool], kernel: Callable[[], None], fittings: Sequence[Fitting]) -> None:
    """Run a kernel that works in these fittings, and stop them once it is late."""
    if not any(is_slow(fitting.cells.shape[1], len(fitting.listed)) for fitting in fittings):
        kernel()
        return
    with ThreadPoolExecutor(1, thread_name_prefix="subsetopt") as pool:
        running = pool.submit(kernel)
        try:
            while wait([running], POLL_SECONDS).not_done and not is_late():
                pass
        finally:
            if not running.done():
                for fitting in fittings:
                    fitting.progress["limit"] = -1.0
    running.result()
