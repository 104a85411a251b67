"""Running fits through joblib under one time limit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from subsetopt.core.clock import Clock

Job = Callable[[Clock], Any]


def _timed(job: Job, clock: Clock) -> tuple[Any, bool]:
    """Run a job, and return its result and whether it was interrupted, since a worker's clock is only a copy."""
    return job(clock), clock.interrupted


def stream_jobs(
    jobs: Sequence[Job],
    n_jobs: int | None,
    clock: Clock,
    reserve: float = 0.0,
    needed: int | None = None,
    least: float = 0.0,
) -> Iterator[Any]:
    """Call each job with its own clock, and yield the results in order.

    A job's time is its share of what is left when it starts, with `reserve` shares held back, but `least` seconds if so
    many are left. Only the first `needed` jobs, by default all, are started when the time is long past.
    """
    workers = effective_n_jobs(n_jobs)

    def calls() -> Iterator[Any]:
        for position, job in enumerate(jobs):
            if needed is not None and position >= needed and clock.overdue:
                return
            rounds = -(-(len(jobs) - position) // workers)
            seconds = max(clock.remaining / (rounds + reserve), least)
            yield delayed(_timed)(job, clock.share(1.0, seconds))

    streams = get_active_backend()[0].supports_return_generator
    parallel = Parallel(n_jobs, pre_dispatch="n_jobs", batch_size=1, return_as="generator" if streams else "list")
    for result, interrupted in parallel(calls()):
        if interrupted:
            clock.interrupt()
        yield result


def run_jobs(
    jobs: Sequence[Job], n_jobs: int | None, clock: Clock, reserve: float = 0.0, needed: int | None = None
) -> list[Any]:
    """All the results of `stream_jobs`."""
    return list(stream_jobs(jobs, n_jobs, clock, reserve, needed))
