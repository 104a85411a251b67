"""Held-out errors, and the folds that they are measured on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, StratifiedKFold, check_cv

from subsetopt.core.losses import Loss
from subsetopt.data.design import as_vector, check_weights
from subsetopt.data.encoding import Encoded
from subsetopt.errors import InputError, check_choice, check_count
from subsetopt.estimators.base import Classifier, LinearModel
from subsetopt.numerics.arrays import Floats, Ints

DEFAULTS = {
    "squared": "mse",
    "sqrt": "mse",
    "absolute": "mae",
    "quantile": "pinball",
    "logistic": "deviance",
    "hinge": "error_rate",
}


@dataclass(frozen=True)
class Rows:
    """A table with its target and weights, which can be cut into folds."""

    table: Encoded
    y: Any
    weight: Floats | None

    @staticmethod
    def of(table: Encoded, y: Any, weight: Any) -> Rows:
        rows = table.shape[0]
        if not isinstance(table.matrix, np.ndarray):
            table = replace(table, matrix=table.matrix.tocsr())
        return Rows(table, as_vector(y, rows), None if weight is None else check_weights(weight, rows))

    def take(self, kept: Ints) -> Rows:
        weight = None if self.weight is None else self.weight[kept]
        return Rows(self.table.rows(kept, weight), self.y[kept], weight)

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weight is None else self.weight


@dataclass(frozen=True)
class Scorer:
    name: str
    quantile: float = 0.5

    @staticmethod
    def of(estimator: LinearModel, name: str | None) -> Scorer:
        loss = getattr(estimator, "loss", "squared")
        known = ("deviance", "auc", "error_rate") if isinstance(estimator, Classifier) else ("mse", "mae", "pinball")
        estimator._loss()
        return Scorer(check_choice("scoring", name or DEFAULTS[loss], known), getattr(estimator, "quantile", 0.5))

    @property
    def sign(self) -> float:
        """Times the score, lower is better."""
        return -1.0 if self.name == "auc" else 1.0

    def __call__(self, rows: Rows, fitted: Floats, classes: Any) -> Floats:
        """The score of each column of linear predictors; NaN for the AUC of rows of one class."""
        if classes is not None and not np.isin(rows.y, classes).all():
            raise InputError(f"The held-out rows have a class other than {classes.tolist()}.")
        y = (rows.y.astype(float) if classes is None else np.where(rows.y == classes[1], 1.0, -1.0))[:, None]
        if self.name == "auc":
            both = len(np.unique(y[rows.weights > 0])) == 2
            return np.array(
                [roc_auc_score(y, column, sample_weight=rows.weights) if both else np.nan for column in fitted.T]
            )
        losses = {
            "mse": lambda: (y - fitted) ** 2,
            "mae": lambda: np.abs(y - fitted),
            "pinball": lambda: Loss("quantile", self.quantile).values(y, fitted),
            "deviance": lambda: 2 * np.logaddexp(0, -y * fitted),
            "error_rate": lambda: (fitted > 0) != (y > 0),
        }[self.name]()
        return np.asarray(rows.weights @ losses / rows.weights.sum())


def folds(cv: Any, rows: Rows, classifies: bool, groups: Any, seed: Any) -> list[tuple[Ints, Ints]]:
    """A number means that many shuffled folds, stratified for classes. Rows of zero weight are in none."""
    counted = np.flatnonzero(rows.weights)
    if hasattr(cv, "__len__") and len(cv) == len(rows.y) and np.isscalar(next(iter(cv))):  # a fold's label for each row
        cv = PredefinedSplit(np.unique(cv, return_inverse=True)[1])
    if isinstance(cv, Integral) and groups is None:
        most = int(np.unique(rows.y[counted], return_counts=True)[1].min()) if classifies else len(counted)
        if most < 2:
            raise InputError(
                f"Cross-validation needs two rows{' of each class' * classifies}, but a set to be split has 1 sample."
            )
        splitter = (StratifiedKFold if classifies else KFold)(
            min(check_count("cv", cv, 2), most), shuffle=True, random_state=seed
        )
        return [(counted[train], counted[test]) for train, test in splitter.split(counted, rows.y[counted])]
    splitter = GroupKFold(min(int(cv), len(np.unique(groups)))) if isinstance(cv, Integral) else check_cv(cv)
    splits = splitter.split(np.empty((len(rows.y), 1)), rows.y, **({} if groups is None else {"groups": groups}))
    kept = [(np.asarray(train), np.asarray(test)) for train, test in splits if rows.weights[test].any()]
    if not kept:
        raise InputError("cv gave no folds.")
    return kept


def average(scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean over folds, which are rows, weighted by their size, and its standard error."""
    usable = ~np.isnan(scores).all(axis=1)
    if not usable.any():
        raise InputError("The score is undefined on every fold: the AUC needs both classes in a fold.")
    scores, weights = scores[usable], weights[usable] / weights[usable].sum()
    mean = weights @ scores
    return mean, np.sqrt(weights @ (scores - mean) ** 2 / (len(scores) - 1)) if len(scores) > 1 else mean * np.nan
