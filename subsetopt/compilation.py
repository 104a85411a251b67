"""Compiling every kernel ahead, by fitting a tiny table in each way that needs one."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from subsetopt.constraints import AtMost, Sign
from subsetopt.core.clock import Clock
from subsetopt.core.newton.fit import fit_listed
from subsetopt.core.size_penalty import SizePenalty
from subsetopt.estimators.best_subset import BestSubset, BestSubsetClassifier
from subsetopt.estimators.convex import Lasso, LassoClassifier
from subsetopt.estimators.grouped import GroupLasso
from subsetopt.estimators.nonconvex import MCP
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.columns import COPY_LIMIT, Columns
from subsetopt.numerics.jit.kernel import compiling_at_once
from subsetopt.numerics.jit.waiting import unannounced
from subsetopt.search.driver import search
from subsetopt.search.task import Goal
from subsetopt.selection.tuned import Tuned

ROWS = 60
_NEWTON: Any = fit_listed  # a kernel of the second half, which stands for them all


def _table() -> tuple[Floats, Floats]:
    """Return eight columns, of which the last is dependent, and a linear target."""
    random = np.random.default_rng(0)
    X = random.standard_normal((ROWS, 8))
    X[:, -1] = X[:, 0] + X[:, 1]
    return X, X[:, :3].sum(axis=1) + 2 * random.standard_normal(ROWS)


def _of_loss(loss: str, y: Floats) -> tuple[Any, Any]:
    """Return an estimator with this loss, and a target that it takes."""
    if loss in ("logistic", "multinomial"):
        return BestSubsetClassifier(k=3), np.digitize(y, [0.0] if loss == "logistic" else [-1.0, 1.0])
    if loss == "ordinal":
        return BestSubsetClassifier(k=3, loss=loss), np.digitize(y, [-1.0, 1.0])
    if loss == "binomial":
        return BestSubset(k=3, loss=loss), np.column_stack([y > -1, y < 1]) + np.arange(ROWS)[:, None] % 2
    if loss == "late-entry cox":
        return BestSubset(k=3, loss="cox"), np.column_stack([np.exp(-y) / 9, np.exp(-y), np.arange(ROWS) % 4 > 0])
    if loss == "cox":
        return BestSubset(k=3, loss=loss), np.column_stack([np.exp(-y), np.arange(ROWS) % 4 > 0])
    return BestSubset(k=3, loss=loss), y if loss == "squared" else np.ceil(np.exp(y / 3))


def _searches(loss: str, X: Floats, y: Floats) -> None:
    model, target = _of_loss(loss, y)
    model.fit(X, target).score(X, target)
    Tuned(model, by="aic").fit(X, target)


def _semidefinite(loss: str, X: Floats, y: Floats) -> None:
    """Run what only a long search reaches."""
    model, target = _of_loss(loss, y)
    sample = model.prepare(model.rows_of(X, target))
    problem = sample.problem
    settings = model.settings(sample, [3])
    search(problem, [Goal((3,), settings.keep, semidefinite=True)], settings, Clock())
    LocalSearch(problem, Clock(), SizePenalty.per_feature(problem, 0.01)).explore((), 3, np.random.default_rng(0))


def _constrained(X: Floats, y: Floats) -> None:
    for rule in (AtMost(1, [0, 2]), Sign([2], -1)):
        BestSubset(k=3, constraints=[rule]).fit(X, y)


def _wide(loss: str, X: Floats, y: Floats) -> None:
    model, target = _of_loss(loss, y)
    wide = np.column_stack([X, np.random.default_rng(1).standard_normal((ROWS, 7000))])
    model.set_params(k=2, ridge=1.0).fit(wide, target)
    BestSubset(k=3).fit(wide[:, : 2 * ROWS], np.column_stack([y, y**2]))  # scanned in blocks
    large = Columns(np.zeros((COPY_LIMIT // ROWS + 1, ROWS)))  # whose products have kernels of their own
    every = np.arange(large.count)
    large.correlate(np.zeros((2, ROWS)))
    large.combine(every, large.correlate_some(every, np.zeros(ROWS)))


def _penalised(X: Floats, y: Floats) -> None:
    for method in (Lasso(), MCP(), GroupLasso(groups=[[0, 1], [2, 3]])):
        method.path(X, y)
    Lasso(0.01).fit(np.random.default_rng(1).standard_normal((ROWS, 2000)), y)  # on a part of its Gram matrix


def _global_minimum(X: Floats, y: Floats) -> None:
    MCP(method="exact").fit(X, y)


def _penalised_classifier(X: Floats, y: Floats) -> None:
    LassoClassifier().path(X, y > 0)


Steps = dict[str, Callable[[Floats, Floats], object]]


def _steps_of_losses(*losses: str) -> Steps:
    steps: Steps = {}
    for loss in losses:
        steps[f"the search under the {loss} loss"] = partial(_searches, loss)
        steps[f"the semidefinite bound for the {loss} loss"] = partial(_semidefinite, loss)
    return steps


# The two halves take about as long, and share little.
_FIRST_HALF: Steps = _steps_of_losses("squared") | {
    "side constraints": _constrained,
    "wide tables": partial(_wide, "squared"),
    "the penalised methods": _penalised,
    "their global minima": _global_minimum,
    "the search by PRESS": lambda X, y: Tuned(BestSubset(), by="press").fit(X, y),
}
_FIRST_HALF |= _steps_of_losses("binomial", "ordinal", "late-entry cox")
_SECOND_HALF: Steps = _steps_of_losses("logistic", "multinomial", "poisson", "negative_binomial", "gamma", "cox") | {
    "wide tables under these losses": partial(_wide, "logistic"),
    "the penalised methods under these losses": _penalised_classifier,
}
_NAMES = [*_FIRST_HALF, *_SECOND_HALF]


def _take(steps: Steps, verbose: bool) -> None:
    X, y = _table()
    with compiling_at_once(), warnings.catch_warnings(action="ignore"), unannounced():
        for name, step in steps.items():
            if verbose:
                print(f"subsetopt: compiling {_NAMES.index(name) + 1} of {len(_NAMES)}: {name}", file=sys.stderr)
            step(X, y)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # which returns once the parent's end of the pipe is closed
    os._exit(1)


@contextmanager
def _second_half_in_parallel() -> Iterator[None]:
    """Have a second process put the second half into the disk cache, and wait for it when the block ends."""
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment) as helper:
        yield
        helper.wait()


class _Stopped(BaseException):
    """Stands for KeyboardInterrupt, which a fit would take for the end of its time."""


def _stop(*_: object) -> None:
    raise _Stopped


@contextmanager
def _stopping_at_ctrl_c() -> Iterator[None]:
    is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if is_replaced := is_usual and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, _stop)
    try:
        yield
    except _Stopped:
        raise KeyboardInterrupt from None
    finally:
        if is_replaced:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def cache_place() -> str | None:
    """Say where compiled code is kept, or return None if no folder for it can be written."""
    cache = _NEWTON.disk_cache
    return None if cache is None else str(cache.place)


def precompile(verbose: bool = True) -> None:
    """Compile everything for this machine now, so that every fit runs at full speed. It takes about a minute.

    The result is cached on disk, and serves later processes. Call it when you build an image, on each worker of a
    cluster, or before you time anything.

    Parameters
    ----------
    verbose : bool
        Whether to print each step on standard error.

    Examples
    --------
    >>> precompile(verbose=False)
    """
    began = time.perf_counter()
    place = cache_place()
    is_shared_out = place is not None and not _NEWTON.is_cached
    if verbose and not _NEWTON.is_cached:
        print("subsetopt: compiling everything, which takes about a minute", file=sys.stderr)
    with _stopping_at_ctrl_c():
        with _second_half_in_parallel() if is_shared_out else nullcontext():
            _take(_FIRST_HALF, verbose)
        _take(_SECOND_HALF, verbose)
    if verbose:
        kept = "No cache can be written, so it serves this process only" if place is None else f"The cache is {place}"
        print(f"subsetopt: all compiled, in {time.perf_counter() - began:.0f} s. {kept}.", file=sys.stderr)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _take(_SECOND_HALF, verbose=False)
