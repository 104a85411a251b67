"""Held-out errors, and the folds that they are measured on."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, StratifiedKFold, check_cv

from subsetopt.data.rows import Rows, check_target
from subsetopt.errors import InputError, check_choice, check_count
from subsetopt.estimators.base import LinearModel
from subsetopt.estimators.path import Path
from subsetopt.losses.base import Loss
from subsetopt.losses.logistic import Logistic
from subsetopt.losses.quantile import Quantile
from subsetopt.numerics.arrays import Floats, Ints

Split = tuple[Ints, Ints]  # the rows to fit, and those held out


@dataclass(frozen=True)
class Scorer:
    name: str
    loss: Loss
    quantile: float = 0.5

    @staticmethod
    def of(estimator: LinearModel, name: str | None) -> Scorer:
        loss = estimator.loss_function()
        name = check_choice("scoring", name or loss.scores[0], loss.scores)
        return Scorer(name, loss, getattr(estimator, "quantile", 0.5))

    @property
    def sign(self) -> float:
        """Times the score, lower is better."""
        return -1.0 if self.name == "auc" else 1.0

    def _errors(self, y: Floats, fitted: Floats) -> Any:
        if self.name == "error_rate":
            return (fitted > 0) != (y > 0)
        if self.name == "deviance":  # a support vector machine's scores are read as log odds
            return 2 * (Logistic() if self.loss.piecewise_linear else self.loss).values(y, fitted)
        if self.name == "pinball":
            return Quantile(self.quantile).values(y, fitted)
        return np.abs(y - self.loss.mean(fitted)) ** (2 if self.name == "mse" else 1)

    def __call__(self, rows: Rows, fitted: Floats, classes: Any) -> Floats:
        """The score of each column of linear predictors; NaN for the AUC of rows of one class."""
        if classes is not None and not np.isin(rows.y, classes).all():
            raise InputError(f"The held-out rows have a class other than {classes.tolist()}.")
        y = check_target(rows.y, len(rows)) if classes is None else np.where(rows.y == classes[1], 1.0, -1.0)
        if self.name != "auc":
            return np.asarray(rows.weights @ self._errors(y[:, None], fitted) / rows.weights.sum())
        if len(np.unique(y[rows.weights > 0])) < 2:
            return np.full(fitted.shape[1], np.nan)
        return np.array([roc_auc_score(y, column, sample_weight=rows.weights) for column in fitted.T])

    def of_path(self, path: Path, rows: Rows) -> Floats:
        return self(rows, path.predict(rows.table), path.classes)


def folds(cv: Any, rows: Rows, classifies: bool, groups: Any, seed: Any) -> list[Split]:
    """A number means that many shuffled folds, stratified for classes. Rows of zero weight are in none."""
    counted = np.flatnonzero(rows.weights)
    if hasattr(cv, "__len__") and len(cv) == len(rows.y) and np.isscalar(next(iter(cv))):  # a fold's label for each row
        cv = PredefinedSplit(np.unique(cv, return_inverse=True)[1])
    if isinstance(cv, Integral) and groups is None:
        most = int(np.unique(rows.y[counted], return_counts=True)[1].min()) if classifies else len(counted)
        if most < 2:
            needed = "two rows of each class" if classifies else "two rows"
            raise InputError(f"Cross-validation needs {needed}, but a set to be split has 1 sample.")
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
