"""Held-out errors, and the folds that they are measured on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, PredefinedSplit, StratifiedKFold, check_cv

from subsetopt.core.newton.losses import Evaluation
from subsetopt.data.cross_products import needs_rows
from subsetopt.data.reduced import ReducedRows
from subsetopt.data.rows import Rows, check_target, class_codes
from subsetopt.data.weights import repeat_counts
from subsetopt.errors import InputError, check_choice, check_count
from subsetopt.estimators.base import LinearModel
from subsetopt.losses.base import Loss
from subsetopt.losses.logistic import Logistic
from subsetopt.losses.quantile import Quantile
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.concordance import concordance
from subsetopt.selection.grouping import deal_groups, groups_in

FOLDS = 10

Split = tuple[Ints, Ints]  # the rows to fit, and those held out
Predict = Callable[[Any, Any], Floats]  # from a table and an offset


@dataclass(frozen=True)
class Scorer:
    name: str
    loss: Loss
    quantile: float = 0.5
    weighting: str = "relative"

    @staticmethod
    def of(estimator: LinearModel, name: str | None, rows: Rows) -> Scorer:
        loss = estimator.loss_function()
        loss = replace(loss, **rows.estimates) if loss.needs_estimates else loss
        name = check_choice("scoring", name or loss.scores[0], loss.scores)
        return Scorer(name, loss, getattr(estimator, "quantile", 0.5), estimator.weighting(rows))

    @property
    def sign(self) -> float:
        """The factor, 1 or -1, that turns the score into one for which lower is better."""
        return -1.0 if self.name in ("auc", "concordance") else 1.0

    def _deviances(self, rows: Rows, y: Floats, fitted: Floats, loss: Loss) -> Floats:
        kept = np.flatnonzero(rows.weights)
        weights = rows.weights / rows.weights.sum()
        strata = None if rows.strata is None else _codes(rows.strata[kept])
        loss = loss.for_target(y)
        response = loss.response(y[kept], weights[kept], strata, repeat_counts(rows.weights[kept], self.weighting))
        return np.array(
            [2 * Evaluation(loss, response, linear.T.ravel()).value for linear in fitted[kept].swapaxes(0, 1)]
        )

    def _areas(self, rows: Rows, y: Floats, fitted: Floats) -> Floats:
        """Return each model's AUC; with more than two classes, the mean of the one-against-rest AUCs."""
        if (np.ptp(y[rows.weights > 0], axis=0) == 0).any():
            return np.full(fitted.shape[1], np.nan)
        scores = softmax(fitted, axis=2) if fitted.ndim > 2 else fitted
        return np.array(
            [roc_auc_score(y, model_scores, sample_weight=rows.weights) for model_scores in scores.swapaxes(0, 1)]
        )

    def _errors(self, y: Floats, fitted: Floats) -> Any:
        """Return the prediction error of each row under each model, summed over any targets."""
        if self.name == "error_rate":
            return fitted.argmax(axis=2) != y.argmax(axis=2) if fitted.ndim > 2 else (fitted > 0) != (y > 0)
        if self.name == "pinball":
            errors = Quantile(self.quantile).values(y, fitted)
        else:
            errors = np.abs(y - self.loss.mean(fitted)) ** (2 if self.name == "mse" else 1)
        return errors.sum(axis=2) if fitted.ndim > 2 else errors

    def __call__(self, rows: Rows, fitted: Floats, classes: Any) -> Floats:
        """The score of each model's linear predictors, laid out as `Path.predict` does. NaN where it is undefined."""
        loss = self.loss
        if rows.reduction and self.name != "mse":
            raise needs_rows(f"The score {self.name}")
        if classes is None:
            y = check_target(rows.y, len(rows))
        elif not np.isin(rows.y, classes).all():
            raise InputError(f"The held-out rows have a class other than {classes.tolist()}, which the fit had.")
        else:  # any classifier's scores are read as log odds
            loss = Logistic().for_classes(classes)
            y = loss.encode(class_codes(classes, rows.y), len(classes))
        if self.name == "deviance":
            return self._deviances(rows, y, fitted, loss)
        if self.name == "auc":
            return self._areas(rows, y, fitted)
        if self.name == "concordance":
            return np.array([concordance(y, risks, rows.weights, _codes(rows.strata)) for risks in fitted.T])
        return np.asarray(rows.weights @ self._errors(y[:, None], fitted) / rows.weights.sum())

    def on_rows(self, predict: Predict, classes: Any, rows: Rows) -> Floats:
        return self(rows, predict(rows.table, rows.offset), classes)

    def on_fold(self, predict: Predict, classes: Any, rows: Rows, split: Split) -> Floats:
        """Score each model on a fold's held-out rows.

        A few held-out rows make poor risk sets, so Cox's deviance is what they add to that of the fitted rows
        (Verweij and van Houwelingen, 1993).
        """
        test = rows.take(split[1])
        if not (self.loss.survival and self.name == "deviance"):
            return self.on_rows(predict, classes, test)
        both, train = (
            part.weights.sum() * self.on_rows(predict, classes, part)
            for part in map(rows.take, (np.append(*split), split[0]))
        )
        return (both - train) / test.weights.sum()


def _codes(strata: Any) -> Ints | None:
    return None if strata is None else np.unique(strata, return_inverse=True)[1]


def _kinds(rows: Rows, loss: Loss, counted: Ints) -> tuple[Any, int]:
    """Return the labels to stratify folds by, or None, and the largest possible number of folds."""
    if loss.survival:
        events = rows.y[counted, -1]
        if events.sum() < 2:
            raise InputError("Cross-validation needs two events, but there is only one. Choose by a criterion.")
        return events, int(events.sum())
    if not loss.classifies:
        return None, len(counted)
    classes, counts = np.unique(rows.y[counted], return_counts=True)
    if counts.min() < 2:
        raise InputError(
            f"Cross-validation needs two rows of each class, but the class {classes.tolist()[counts.argmin()]!r} has "
            "1 sample in a set to be split. Merge it with another, or choose by a criterion."
        )
    return rows.y[counted], int(counts.min())


def _group_folds(cv: int, rows: Rows, loss: Loss, groups: Ints, seed: Any) -> list[Split]:
    counted = np.flatnonzero(rows.weights)
    owner = np.unique(groups[counted], return_inverse=True)[1]
    kinds, _ = _kinds(rows, loss, counted)
    labels, kind_of = np.unique(np.zeros(len(counted)) if kinds is None else kinds, return_inverse=True)
    members = np.zeros((owner.max() + 1, len(labels)), dtype=np.int64)
    np.add.at(members, (owner, kind_of), 1)
    spread = np.count_nonzero(members, axis=0)
    most = int(spread[-1] if loss.survival else spread.min())
    if most < 2:
        held = "rows" if kinds is None else "events"
        held = f"rows of the class {labels.tolist()[spread.argmin()]!r}" if loss.classifies else held
        raise InputError(
            f"Cross-validation keeps groups of rows together, but all {held} in a set to be split are in one group. "
            "Choose by a criterion."
        )
    count = min(cv, most)
    fold_of = deal_groups(members, count, seed)[owner]
    return [(counted[fold_of != fold], counted[fold_of == fold]) for fold in np.unique(fold_of)]


def _refuse_split_clusters(rows: Rows, splits: list[Split]) -> None:
    for split in splits:
        if len(shared := np.intersect1d(*(rows.clusters[part[rows.weights[part] > 0]] for part in split))):
            raise InputError(
                f"cv splits the cluster {str(shared[0])!r}, but folds must keep clusters whole. Give a number of "
                "folds, or a splitter of groups."
            )


def _given_folds(cv: Any, rows: ReducedRows, groups: Any) -> list[Split]:
    """Return the splits of cross products, each of which holds out one of their parts."""
    parts = rows.folds
    if groups is not None or not isinstance(cv, Integral):
        raise needs_rows("A splitter, or groups of rows,")
    if len(parts) < 2:
        raise InputError(
            "Cross-validation needs a part of the cross products for each fold, but there is only one. Give "
            "from_batches folds=10, give fit a list of cross products, or choose by a criterion such as by='bic'."
        )
    if cv not in (FOLDS, len(parts)):
        raise InputError(f"cv asks for {cv} folds, but the cross products come in {len(parts)}. Leave cv unset.")
    return [(parts[parts != fold], parts[parts == fold]) for fold in parts]


def folds(cv: Any, rows: Rows, loss: Loss, groups: Any, seed: Any) -> list[Split]:
    """Return the train and test rows of each fold.

    A number means that many shuffled folds, stratified by class or by event, that keep groups and clusters whole.

    Rows of zero weight are in none.
    """
    if isinstance(rows, ReducedRows):
        return _given_folds(cv, rows, groups)
    codes = groups_in(rows, groups)
    if isinstance(cv, Integral) and codes is not None:
        return _group_folds(check_count("cv", cv, 2), rows, loss, codes, seed)
    counted = np.flatnonzero(rows.weights)
    if hasattr(cv, "__len__") and len(cv) == len(rows.y) and np.isscalar(next(iter(cv))):  # a fold's label for each row
        cv = PredefinedSplit(np.unique(cv, return_inverse=True)[1])
    elif groups is None:
        groups = rows.clusters
    if isinstance(cv, Integral):
        kinds, most = _kinds(rows, loss, counted)
        if most < 2:
            raise InputError("Cross-validation needs two rows, but a set to be split has 1 sample.")
        count = min(check_count("cv", cv, 2), most)
        stratified = kinds is not None and np.unique(kinds, return_counts=True)[1].min() >= count
        splitter = (StratifiedKFold if stratified else KFold)(count, shuffle=True, random_state=seed)
        return [(counted[train], counted[test]) for train, test in splitter.split(counted, kinds)]
    splits = check_cv(cv).split(np.empty((len(rows.y), 1)), rows.y, **({} if groups is None else {"groups": groups}))
    kept = [(np.asarray(train), np.asarray(test)) for train, test in splits if rows.weights[test].any()]
    if not kept:
        raise InputError("cv gave no folds.")
    if rows.clusters is not None:
        _refuse_split_clusters(rows, kept)
    return kept


def average(scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the mean score over folds (the rows of `scores`), weighted by fold size, and its standard error."""
    usable = ~np.isnan(scores).all(axis=1)
    if not usable.any():
        raise InputError(
            "The score is undefined on every fold: the AUC needs every class in a fold, and concordance an event."
        )
    scores = scores[usable]
    weights = weights[usable] / weights[usable].sum()
    mean = weights @ scores
    return mean, np.sqrt(weights @ (scores - mean) ** 2 / (len(scores) - 1)) if len(scores) > 1 else mean * np.nan
