"""Handing out the search's tasks, to one thread or many, with the same result either way.

Results are taken in strictly in the order in which tasks were handed out, and how many tasks may
be under way does not depend on the number of threads. So each task sees the same incumbent, and
the whole search visits the same nodes, however many threads there are.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from subsetopt.core.clock import Clock
from subsetopt.search.frontier import Frontier
from subsetopt.search.task import Result, Task

MAX_WINDOW = 64  # tasks under way at once, and so the most threads that are of use

Expand = Callable[[Task], Result]


@contextmanager
def _workers(threads: int, clock: Clock) -> Iterator[Callable[[Callable[[], Result]], Callable[[], Result]]]:
    """Yields a function that starts a job and returns a function that waits for its result."""
    if threads == 1:
        yield lambda job: job
        return
    pool = ThreadPoolExecutor(min(threads, MAX_WINDOW), thread_name_prefix="subsetopt")
    try:
        yield lambda job: pool.submit(job).result
    except KeyboardInterrupt:
        clock.interrupt()  # the running tasks watch the clock
    finally:
        pool.shutdown(cancel_futures=True)


def schedule(frontiers: list[Frontier], expand: Expand, threads: int, clock: Clock) -> Iterator[tuple[Frontier, bool]]:
    """Search the frontiers in turn until all are closed or the time is up.

    After each task, yields its frontier and whether the best subset improved.
    """
    turns, deep = deque(frontiers), 0
    pending: deque[tuple[Frontier, Task, Callable[[], Result]]] = deque()
    with _workers(threads, clock) as start:
        while not clock.expired:
            while turns and len(pending) < min(1 + deep // 2, MAX_WINDOW):
                frontier = turns.popleft()
                if task := frontier.take():
                    pending.append((frontier, task, start(partial(expand, task))))
                    turns.append(frontier)
            if not pending:
                return
            frontier, task, wait = pending.popleft()
            result = wait()
            deep += bool(result.children) or frontier.tasks > 0
            improved = frontier.settle(task, result)
            if frontier not in turns:
                turns.append(frontier)
            yield frontier, improved
