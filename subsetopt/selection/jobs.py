"""Running fits through joblib under one time limit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from subsetopt.core.clock import Clock


def run_jobs(
    jobs: Sequence[tuple[Callable[..., Any], tuple[Any, ...]]], n_jobs: int | None, clock: Clock, reserve: float = 0.0
) -> list[Any]:
    """Call each function with its arguments and its seconds, and return the results in order.

    A job's seconds are its share of what is left when it starts, with `reserve` shares held back.
    Each result has an `interrupted` flag, so that Ctrl-C inside one fit ends the time of the rest.
    """
    workers, results = effective_n_jobs(n_jobs), []

    def calls() -> Iterator[Any]:
        for position, (function, arguments) in enumerate(jobs):
            rounds = -(-(len(jobs) - position) // workers)
            yield delayed(function)(*arguments, clock.remaining / (rounds + reserve))

    streams = get_active_backend()[0].supports_return_generator
    parallel = Parallel(n_jobs, pre_dispatch="n_jobs", batch_size=1, return_as="generator" if streams else "list")
    for result in parallel(calls()):
        results.append(result)
        if result.interrupted:
            clock.interrupt()
    return results
