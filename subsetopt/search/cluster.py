"""Running the search's tasks on a Dask cluster. Dask is loaded on first use."""

from __future__ import annotations

import asyncio
import uuid
import warnings
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from subsetopt.core.clock import Clock
from subsetopt.errors import InputError
from subsetopt.search.scheduler import Executor, Expand, Wait, thread_window
from subsetopt.search.task import Result, Task

ON_CLIENT = 4  # tasks that are done before the data are sent, so that an easy search never is
# A task's work doubles every so many tasks at first, and then grows with their number, so that the last tasks stay a
# small share of the search. At its largest a task takes a few seconds.
DOUBLING, FIRST_GROWTH, TASKS_PER_GROWTH, MOST_GROWTH = 8, 10.0, 50, 200.0
MOST_UNDER_WAY = 4096
POLL_SECONDS = 0.05  # between looks at the clock
PATIENCE_SECONDS = 10.0  # for the cluster's answer; several times what the largest task takes
CLEAN_UP_SECONDS = 1.0  # for the workers to confirm that they have dropped the problem


def cluster_window(done: int) -> int:
    """Return how many tasks may run at once: a small share of those done, since they share no new incumbents."""
    return min(max(thread_window(done), done // 4), MOST_UNDER_WAY)


def growth(number: int) -> float:
    early = min(2 ** min(number / DOUBLING, 10), FIRST_GROWTH)
    return float(min(max(early, number / TASKS_PER_GROWTH), MOST_GROWTH))


def connect(address: str) -> Any:
    """A client of the Dask scheduler at this address."""
    try:
        from dask.distributed import Client
    except ImportError as error:
        raise InputError(
            "A scheduler needs Dask: install subsetopt with its extra, as in pip install '.[dask]'."
        ) from error
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """Yield a Dask client: a new one for an address, or the user's own, which is left open."""
    if isinstance(scheduler, str):
        with connect(scheduler) as client:
            yield client
    elif hasattr(scheduler, "submit"):
        yield scheduler
    else:
        raise InputError(f"scheduler must be the address of a Dask scheduler, or a client of one; got {scheduler!r}.")


def address_of(scheduler: Any) -> Any:
    """Return a client's address, which can be pickled and saved. A closed client has none. Other values stay."""
    if not hasattr(scheduler, "submit"):
        return scheduler
    return getattr(scheduler.scheduler, "address", None)


def _failed(error: Exception) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_exception(error)
    return future


def _has_result(future: Future[Any]) -> bool:
    return future.done() and not future.cancelled() and future.exception() is None and future.result() is not None


class _Cluster:
    """Runs tasks on the workers, and on the client whenever the cluster fails or is late.

    A task has the same result wherever it runs, so neither changes the nodes that are visited. Many of Dask's calls
    wait for every worker, even a paused one, so they run on the client's event loop and are never waited for long.
    """

    def __init__(self, client: Any, expand: Expand, clock: Clock) -> None:
        self.client = client
        self.expand = expand
        self.clock = clock
        self.name = f"subsetopt-{uuid.uuid4().hex}"
        self.started = 0
        self.sending: Future[None] | None = None
        self.has_warned = False
        self.is_late = False  # the client finished the last task that both ran, so it does not wait for the next
        self.remote = client.get_executor(pure=False)  # its futures fetch their results at once, and are safe to poll
        self.local = ThreadPoolExecutor(1, thread_name_prefix="subsetopt")

    @property
    def _is_connected(self) -> bool:
        return bool(self.client.status == "running")

    def _warn(self, problem: str) -> None:
        if not self.has_warned:
            warnings.warn(f"The Dask cluster has {problem}, so what it leaves undone is done here.", stacklevel=2)
        self.has_warned = True

    def _on_loop(self, coroutine: Any) -> Future[Any]:
        try:
            return asyncio.run_coroutine_threadsafe(coroutine, self.client.loop.asyncio_loop)
        except RuntimeError as error:  # the loop has been closed
            coroutine.close()
            return _failed(error)

    def _await(self, future: Future[Any], seconds: float) -> None:
        """Wait until the future is done, the scheduler is lost, or these seconds or the search's time have passed."""
        clock = self.clock.share(1.0, seconds)
        while not (future.done() or clock.expired) and self._is_connected:
            wait([future], POLL_SECONDS)

    async def _count_workers(self) -> int:
        return len(await self.client.nthreads())

    async def _register(self, plugin: Any) -> None:
        await self.client.register_plugin(plugin, name=self.name)

    def _send_problem(self) -> None:
        from subsetopt.search.worker import Resident

        workers = self._on_loop(self._count_workers())
        self.sending = self._on_loop(self._register(Resident(self.expand)))
        self._await(workers, PATIENCE_SECONDS)
        self._await(self.sending, PATIENCE_SECONDS)
        if self.sending.done() and not self.sending.cancelled() and self.sending.exception():
            self._warn(f"failed to take the problem ({self.sending.exception()!r})")
        elif _has_result(workers) and workers.result() == 0:
            self._warn("no worker yet")

    def _submit(self, task: Task) -> Future[Result | None]:
        """Hand a task to the cluster. If the scheduler is lost, the future has failed already."""
        from subsetopt.search.worker import run

        job = partial(run, self.name, self.clock.remaining, task)
        try:
            if self._is_connected:
                return self.remote.submit(job, key=f"{self.name}-{self.started}", priority=-self.started)
        except Exception:  # the class with which a closed client refuses depends on Dask's version
            if self._is_connected:
                raise
        return _failed(ConnectionError("its scheduler is gone"))

    def _explain_missing(self, remote: Future[Result | None]) -> None:
        """Warn that a task has no result from the cluster. An error in the task itself is raised."""
        from dask.distributed import KilledWorker

        if not self._is_connected:
            self._warn("lost its scheduler")
        elif not remote.done():
            self._warn("a worker that does not answer")
        elif remote.cancelled():
            self._warn("cancelled a task")
        elif isinstance(error := remote.exception(), KilledWorker | OSError):
            self._warn(f"failed ({error!r})")
        elif error is not None:
            raise error

    def _result(self, remote: Future[Result | None], task: Task) -> Result | None:
        """Wait for the cluster's result. If it is late, run the task here too and take the first that comes."""
        self._await(remote, POLL_SECONDS if self.is_late else PATIENCE_SECONDS)
        if _has_result(remote):
            return remote.result()
        if self.clock.expired:
            return None
        self._explain_missing(remote)
        local = self.local.submit(self.expand, self.clock, task)
        while not (local.done() or _has_result(remote) or self.clock.expired):
            running: list[Future[Any]] = [local] if remote.done() else [local, remote]
            wait(running, POLL_SECONDS, FIRST_COMPLETED)
        self.is_late = not _has_result(remote)
        if not self.is_late:
            local.cancel()
            return remote.result()
        return local.result() if local.done() else None

    def start(self, task: Task) -> Wait:
        task = replace(task, growth=growth(task.number))
        self.started += 1
        if self.started <= ON_CLIENT:
            return partial(self.expand, self.clock, task)
        if self.sending is None and self._is_connected:
            self._send_problem()
        return partial(self._result, self._submit(task), task)

    async def _unregister(self) -> None:
        with suppress(OSError, ValueError, KeyError):  # the scheduler is gone, or it or a worker lacks the problem
            await self.client.unregister_worker_plugin(self.name)

    async def _clean_up(self, sending: Future[None]) -> None:
        """Take the problem off the workers. If it is still on its way, the removal may overtake it at some."""
        from subsetopt.search.worker import drop

        if sending.done():
            await self._unregister()
            return
        await self._unregister()
        await asyncio.wait([asyncio.wrap_future(sending)])
        await self._unregister()
        with suppress(OSError):  # the scheduler refuses a second removal, so the workers are told directly
            await self.client.run(drop, self.name, on_error="ignore")

    def close(self) -> None:
        self.local.shutdown(wait=False, cancel_futures=True)
        if self.sending is not None and self._is_connected:
            with suppress(OSError, ValueError):
                self.remote.shutdown(wait=False)
            wait([self._on_loop(self._clean_up(self.sending))], CLEAN_UP_SECONDS)


@contextmanager
def on_cluster(client: Any, expand: Expand, clock: Clock) -> Iterator[Executor]:
    cluster = _Cluster(client, expand, clock)
    try:
        yield Executor(cluster.start, cluster_window)
    finally:
        cluster.close()
