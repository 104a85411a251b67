"""One way to name, change and fit a method, whether or not it is wrapped in `Tuned`."""

from __future__ import annotations

from typing import Any

from sklearn.base import clone

from subsetopt.core.clock import Clock
from subsetopt.data.rows import Rows
from subsetopt.errors import InputError
from subsetopt.estimators.base import is_method
from subsetopt.selection.tuned import Tuned

# A fold or a resample needs its best model and nothing else. It must neither write files nor show its own progress.
BARE = {"n_best": 1, "within": None, "checkpoint": None, "proof": None, "verbose": False}


def is_tuned(method: Any) -> bool:
    return hasattr(method, "fit_rows")


def inner_of(method: Any) -> Any:
    """Return the estimator inside a `Tuned`, or the method itself if it is not wrapped."""
    return method.estimator if is_tuned(method) else method


def chosen_model(fitted: Any) -> Any:
    return fitted.best_ if is_tuned(fitted) else fitted


def complete(method: Any, caller: str, **tuning: Any) -> Any:
    """The method, wrapped in `Tuned` if its k or alpha is not set."""
    inner = inner_of(method)
    if isinstance(inner, type) or not is_method(inner):
        raise InputError(f"{caller} takes estimators of subsetopt, or Tuned ones; got {method!r}.")
    return Tuned(method, **tuning) if method is inner and getattr(inner, inner.along) is None else method


def unfitted(method: Any, **changes: Any) -> Any:
    """Return an unfitted clone, with these parameters set wherever it or its inner estimator has them."""
    method = clone(method)
    for part in (method, inner_of(method)):
        for name in changes.keys() & vars(part).keys():
            setattr(part, name, changes[name])
    return method


def own_limit(method: Any) -> float:
    """Return the method's time limit for one fit, in seconds."""
    has_own = is_tuned(method) and method.time_limit != "auto"
    return Clock(method.time_limit if has_own else inner_of(method).seconds_allowed).limit


def fit_to_rows(method: Any, rows: Rows, groups: Any, clock: Clock) -> bool:
    """Fit in this clock's time. Returns whether every exact fit behind the result was proved."""
    if is_tuned(method):
        return bool(method.fit_rows(rows, clock, groups).proved_)
    method.fit_sample(method.prepare(rows, clock))
    return bool(not method.certifies or method.certificate_.proved)


def fit_to_table(method: Any, X: Any, y: Any, groups: Any, **per_row: Any) -> Any:
    """Call the method's public `fit`, warnings included. Row groups are passed only to a `Tuned`."""
    given = per_row | {"groups": groups if is_tuned(method) else None}
    return method.fit(X, y, **{name: values for name, values in given.items() if values is not None})
