"""Handing out the search's tasks, to one thread or many or to a cluster.

Results are taken in strictly in the order in which tasks were handed out, and how many tasks may
be under way does not depend on the number of workers. So each task sees the same incumbent, and
the whole search visits the same nodes, however many workers there are.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from subsetopt.core.clock import Clock
from subsetopt.search.frontier import Frontier
from subsetopt.search.task import Result, Task

MAX_WINDOW = 64  # tasks under way at once, and so the most threads that are of use

Expand = Callable[[Clock, Task], Result]
Wait = Callable[[], Result | None]  # None if the time ran out first


class Executor(NamedTuple):
    start: Callable[[Task], Wait]
    window: Callable[[int], int]  # how many tasks may be under way, once this many are done


def thread_window(done: int) -> int:
    return min(1 + done // 2, MAX_WINDOW)


@contextmanager
def on_threads(threads: int, expand: Expand, clock: Clock) -> Iterator[Executor]:
    if threads == 1:
        yield Executor(lambda task: partial(expand, clock, task), thread_window)
        return
    pool = ThreadPoolExecutor(min(threads, MAX_WINDOW), thread_name_prefix="subsetopt")
    try:
        yield Executor(lambda task: pool.submit(expand, clock, task).result, thread_window)
    except KeyboardInterrupt:
        clock.interrupt()  # the running tasks watch the clock
    finally:
        pool.shutdown(cancel_futures=True)


def schedule(frontiers: list[Frontier], executor: Executor, clock: Clock) -> Iterator[tuple[Frontier, bool]]:
    """Search the frontiers in turn until all are closed or the time is up.

    After each task, yields its frontier and whether the best subset improved.
    """
    turns = deque(frontiers)
    deep = 0
    pending: deque[tuple[Frontier, Task, Wait]] = deque()
    while not clock.expired:
        while turns and len(pending) < executor.window(deep):
            frontier = turns.popleft()
            if task := frontier.take():
                pending.append((frontier, task, executor.start(task)))
                turns.append(frontier)
        if not pending:
            return
        frontier, task, wait = pending.popleft()
        if (result := wait()) is None:
            return
        deep += bool(result.children) or frontier.tasks > 0
        improved = frontier.settle(task, result)
        if frontier not in turns:
            turns.append(frontier)
        yield frontier, improved
