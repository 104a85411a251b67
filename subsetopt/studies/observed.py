"""A table with its real response, split into rows to train, validate and test."""

from __future__ import annotations

import numpy as np

from subsetopt.numerics.arrays import Floats
from subsetopt.studies import metrics
from subsetopt.studies.simulation import Setting

Data = tuple[Floats, Floats]
LEAST_HELD_OUT = 4  # two rows to validate and two to test


def split(setting: Setting, repetition: int, seed: int) -> tuple[Data, Data | None, Data | None]:
    """Split into n random training rows and, if enough are left, validation and test halves, all scaled alike."""
    X = np.asarray(setting.X, dtype=float)
    y = np.asarray(setting.y)
    order = np.random.default_rng(int(setting.digest(repetition, seed), 16)).permutation(len(X))
    train, rest = order[: setting.n], order[setting.n :]
    X = (X - X[train].mean(axis=0)) / np.where(np.ptp(X[train], axis=0) > 0, X[train].std(axis=0), np.inf)
    if setting.task == "classification":
        y = np.where(y == np.unique(y)[1], 1.0, -1.0)
    else:
        y = y.astype(float) - y[train].astype(float).mean()
    if len(rest) < LEAST_HELD_OUT:
        return (X[train], y[train]), None, None
    validation, test = np.array_split(rest, 2)
    return (X[train], y[train]), (X[validation], y[validation]), (X[test], y[test])


def held_out_metrics(task: str, coefficients: Floats, intercept: float, test: Data | None) -> dict[str, float]:
    """Return the model's size and its test-set metrics, which need no true coefficients."""
    row: dict[str, float] = {"nonzeros": int(np.count_nonzero(coefficients))}
    if test is None:
        return row
    scores = test[0] @ coefficients + intercept
    y = test[1]
    if task == "classification":
        return row | metrics.classification_metrics(scores, y)
    error = float(np.mean((y - scores) ** 2))
    return row | {"test_error": error, "variance_explained": 1 - error / y.var() if np.ptp(y) else np.nan}
