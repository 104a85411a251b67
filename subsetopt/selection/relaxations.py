"""The convex relaxations of one problem, side by side."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from subsetopt.core.clock import Clock
from subsetopt.errors import InputError, check_choice, check_count
from subsetopt.estimators.best_subset import BestSubset
from subsetopt.exact.certified import why_unproved
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.numerics.arrays import Table
from subsetopt.numerics.threads import single_blas_thread


def relaxations(
    X: Table,
    y: Any,
    k: int,
    ridge: float = 0.0,
    *,
    sample_weight: Any = None,
    which: str | Sequence[str] | None = None,
    time_limit: float | None = 60.0,
) -> pd.DataFrame:
    """The lower bound that each convex relaxation gives on the objective of `BestSubset(k, ridge)`.

    Each bound is valid however inaccurately its program was solved. The last two are semidefinite programs, for up to
    120 columns.

    Parameters
    ----------
    X, y, sample_weight : as for `BestSubset.fit`, with one target
    k : int
        The most features.
    ridge : float
        The weight of the penalty on the squared coefficients.
    which : names, or None for all
        Of "big_m", "perspective", "optimal_perspective" and "rank_one".
    time_limit : float or None
        Seconds for each relaxation. One that is stopped gives a weaker bound, or none.

    Returns
    -------
    DataFrame
        A row for each `relaxation`, with its `bound`, its `gap` to the model that local search finds, its `seconds`
        and a `note`. Where the bound is NaN, the note says why.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> relaxations(X, y, k=3, ridge=0.01)["bound"].round().tolist()
    [1444.0, 1454.0, 1516.0, 1546.0]
    """
    from subsetopt.mio import convex_bounds  # HiGHS and CVXPY take a second to load
    from subsetopt.mio.presolve import Reduction

    known = convex_bounds.RELAXATIONS
    names = list(known) if which is None else [which] if isinstance(which, str) else which
    names = [check_choice("Each of which", name, known) for name in names]
    model = BestSubset(check_count("k", k, 1), ridge, time_limit=time_limit)
    sample = model.prepare(model.rows_of(X, y, sample_weight))
    if reason := why_unproved(sample.with_weight_guard(), k):
        raise InputError(reason)
    problem = sample.problem.compressed()
    if problem.outputs > 1:
        raise InputError("relaxations takes one target.")
    importlib.import_module("cvxpy")  # so that the first relaxation is not charged for it
    rows = []
    with single_blas_thread():
        free = np.flatnonzero(problem.candidates)
        best = problem.refit(LocalSearch(problem, Clock(time_limit)).descend((), k).support).value
        reduction = Reduction(problem, k, (), free, threshold=best * (1 + 1e-8), typical=best)
        least = convex_bounds.full_model(reduction)
        for name in names:
            clock = Clock(time_limit)
            value, note = known[name](reduction, clock) if len(free) > k and best > 0 else (least, "nothing to relax")
            if clock.interrupted:
                raise KeyboardInterrupt
            bound = float(np.clip(np.maximum(value, least), 0.0, best))
            gap = 1 - bound / best if best > 0 else 0.0
            rows.append((name, bound * problem.unit, gap, clock.elapsed, "time limit" if clock.expired else note))
    return pd.DataFrame(rows, columns=["relaxation", "bound", "gap", "seconds", "note"])
