"""Compiling every kernel ahead, by fitting a tiny table in each way that needs one."""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from subsetopt.constraints import AtMost, Sign
from subsetopt.core.clock import Clock
from subsetopt.core.size_penalty import SizePenalty
from subsetopt.estimators.best_subset import BestSubset, BestSubsetClassifier
from subsetopt.estimators.convex import Lasso, LassoClassifier
from subsetopt.estimators.grouped import GroupLasso
from subsetopt.estimators.nonconvex import MCP
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.columns import COPY_LIMIT, Columns
from subsetopt.numerics.compiled import unannounced
from subsetopt.search.driver import search
from subsetopt.search.task import Goal
from subsetopt.selection.tuned import Tuned

ROWS = 60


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


def _constrained(loss: str, X: Floats, y: Floats) -> None:
    model, target = _of_loss(loss, y)
    for rule in (AtMost(1, [0, 2]), Sign([2], -1)):
        model.set_params(constraints=[rule]).fit(X, target)


def _wide(X: Floats, y: Floats) -> None:
    wide = np.column_stack([X, np.random.default_rng(1).standard_normal((ROWS, 7000))])
    BestSubset(k=2, ridge=1.0).fit(wide, y)
    BestSubsetClassifier(k=2, ridge=1.0).fit(wide, y > 0)
    large = Columns(np.zeros((COPY_LIMIT // ROWS + 1, ROWS)))  # whose products have kernels of their own
    every = np.arange(large.count)
    large.correlate(np.zeros((2, ROWS)))
    large.combine(every, large.correlate_some(every, np.zeros(ROWS)))


def _penalised(X: Floats, y: Floats) -> None:
    for method in (Lasso(), MCP(), GroupLasso(groups=[[0, 1], [2, 3]])):
        method.path(X, y)
    LassoClassifier().path(X, y > 0)


def _steps() -> dict[str, Callable[[Floats, Floats], None]]:
    steps: dict[str, Callable[[Floats, Floats], None]] = {}
    for loss in ("squared", "logistic", "multinomial", "poisson", "negative_binomial", "gamma", "cox"):
        steps[f"the search under the {loss} loss"] = partial(_searches, loss)
        steps[f"its semidefinite bound, for the {loss} loss"] = partial(_semidefinite, loss)
    steps["side constraints under the squared loss"] = partial(_constrained, "squared")
    steps["side constraints under the other losses"] = partial(_constrained, "logistic")
    return steps | {"wide tables": _wide, "the penalised methods": _penalised}


def precompile(verbose: bool = True) -> None:
    """Compile everything for this machine now, so that no fit has to wait. It takes a minute or a few.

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
    X, y = _table()
    steps = _steps()
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"), unannounced():
        for number, (name, step) in enumerate(steps.items(), start=1):
            if verbose:
                print(f"subsetopt: compiling {number} of {len(steps)}: {name}", file=sys.stderr, flush=True)
            step(X, y)
    if verbose:
        print(f"subsetopt: all compiled, in {time.perf_counter() - began:.0f} s", file=sys.stderr)
