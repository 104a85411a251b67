"""What an estimator predicts: numbers, under one loss or a choice of them, or classes."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if

from subsetopt.data.grades import in_order
from subsetopt.data.rows import Rows, as_target, check_strata, check_target, class_codes
from subsetopt.data.weights import are_whole, check_weights
from subsetopt.errors import InputError, check_choice, listing
from subsetopt.estimators.base import LinearModel
from subsetopt.estimators.parameters import parameters
from subsetopt.losses.base import PIECEWISE_LINEAR, QUADRATIC, SMOOTH
from subsetopt.losses.unstated import UNSTATED
from subsetopt.numerics.arrays import Floats, Table
from subsetopt.numerics.concordance import concordance

MOST_CLASSES = 50


def _target(model: LinearModel, X: Table, y: Any) -> Any:
    y = model.predictor().encoding.target(X, y)
    if y is None:
        raise InputError("score needs y, unless the model's formula has a left side.")
    return y


@parameters
class Regressor(RegressorMixin, LinearModel):
    """A regressor with the squared loss."""

    def score(
        self, X: Table, y: Any = None, sample_weight: Any = None, *, offset: Any = None, clusters: Any = None
    ) -> float:
        """Return R2. A formula's left side stands in for y."""
        predicted = self.predict(X, offset, clusters=clusters)
        observed, trials = self.predictor().loss.observed(check_target(_target(self, X, y), len(predicted)))
        return float(r2_score(observed, predicted, sample_weight=trials * check_weights(sample_weight, len(trials))))


@parameters
class SmoothRegressor(Regressor):
    """A regressor that accepts any smooth loss.

    Parameters
    ----------
    loss : {"squared", "binomial", "poisson", "negative_binomial", "gamma", "cox"}
        With a likelihood, deviance / (2n) replaces RSS / (2n). "squared" also takes several targets.
    dispersion : float or None
        For "negative_binomial": the variance is mean + dispersion * mean^2. By default the native search and
        stepwise selection estimate it for each subset, and other methods once. It ends as `dispersion_`.
    ties : {"efron", "breslow"}
        For "cox": how events at the same time are counted.
    """

    loss: str = UNSTATED
    dispersion: float | None = None
    ties: str = "efron"

    families: ClassVar[tuple[str, ...]] = (QUADRATIC, SMOOTH)

    @available_if(lambda self: self.loss == "cox")
    def predict_survival(self, X: Table, times: Any = None, *, offset: Any = None, strata: Any = None) -> pd.DataFrame:
        """Return survival probabilities, with a row for each row of X and a column for each time.

        The times are by default those of the events that the model was fitted to. Past the last time at which a row of
        the stratum was observed, the chance is NaN.
        """
        predictor = self.predictor()
        assert predictor.baseline is not None
        if times is None:
            times = np.unique(np.concatenate(predictor.baseline.times))
        times = check_target(np.ravel(times), np.size(times), "times")
        curves = predictor.baseline.survival(predictor.predict(X, offset), times, predictor.encoding.strata(X, strata))
        return pd.DataFrame(curves, X.index if hasattr(X, "iloc") else None, times)

    def score(
        self,
        X: Table,
        y: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        strata: Any = None,
        clusters: Any = None,
    ) -> float:
        """Return R2, or for Cox, Harrell's concordance within strata. A formula's left side stands in for y."""
        predictor = self.predictor()
        strata = predictor.encoding.strata(X, strata)
        if predictor.baseline is None:
            if strata is not None:
                raise InputError(f"Strata are for the cox loss, not for the {predictor.loss.name} loss.")
            return super().score(X, y, sample_weight, offset=offset, clusters=clusters)
        risks = predictor.linear(X, offset, clusters)
        codes = None if strata is None else np.unique(check_strata(strata, len(risks)), return_inverse=True)[1]
        target = check_target(_target(self, X, y), len(risks))
        target = predictor.loss.new_target(target, predictor.encoding.origin.event_codes)
        return concordance(target, risks, check_weights(sample_weight, len(risks)), codes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.loss == "squared"
        return tags


@parameters
class RobustRegressor(SmoothRegressor):
    """A regressor that also accepts the absolute and quantile losses.

    Parameters
    ----------
    loss : {"squared", "binomial", "poisson", "negative_binomial", "gamma", "cox", "absolute", "quantile"}
        Its mean replaces RSS / (2n); for a likelihood that is deviance / (2n). "squared" also takes several targets.
    quantile : float
        For loss="quantile".
    """

    quantile: float = 0.5

    families: ClassVar[tuple[str, ...]] = (QUADRATIC, SMOOTH, PIECEWISE_LINEAR)


@parameters
class Classifier(ClassifierMixin, LinearModel):
    """A classifier whose class labels may be of any type.

    Parameters
    ----------
    loss : {"logistic", "ordinal", "hinge"}
        With three classes or more "logistic" is multinomial, and a feature enters for all. "ordinal" is the
        proportional odds model, which ends with `grades_` and `thresholds_`. "hinge" takes two classes.
    class_weight : None, "balanced", or a dict with a weight for each label
        Weighs each row by its class. "balanced" gives all classes the same total weight.
    """

    loss: str = "logistic"
    class_weight: Any = None

    families: ClassVar[tuple[str, ...]] = (SMOOTH, PIECEWISE_LINEAR)
    classifies: ClassVar[bool] = True

    def _labels(self, rows: Rows) -> tuple[Any, Any, Any]:
        labels = class_labels(rows.y, len(rows))
        weight = rows.weights
        encoding = rows.table.encoding
        is_ordinal = self.loss_function().orders_classes
        classes = in_order(encoding, labels) if is_ordinal else encoding.class_order(np.unique(labels))
        codes = class_codes(classes, labels)
        loss = self.loss_function().for_classes(classes)
        if loss.family not in self.families:
            raise InputError(
                f"Only binary classification is supported with the {loss.name} loss here, but y has {len(classes)} "
                f"classes: {listing(classes.tolist())}. Use the logistic loss, or SupNormClassifier (sup_norm)."
            )
        totals = np.bincount(codes, weight)
        if isinstance(self.class_weight, str):
            check_choice("class_weight", self.class_weight, ["balanced"])
            weight = weight * (totals.sum() / len(classes) / np.maximum(totals, 1e-300))[codes]
        elif self.class_weight is not None:
            factors = compute_class_weight(self.class_weight, classes=classes, y=labels)
            if not are_whole(factors):  # they repeat no rows, so they leave the total as it is
                factors = factors * totals.sum() / max(factors @ totals, 1e-300)
            weight = weight * factors[codes]
        if len(present := classes[np.bincount(codes, weight) > 0]) < 2:
            raise InputError(f"y has only one class, {listing(present.tolist())}; a classifier needs two.")
        if len(present) < len(classes):
            raise InputError(
                f"The class {listing(np.setdiff1d(classes, present).tolist())} has no weight. Drop its rows."
            )
        return loss.encode(codes, len(classes)), weight, classes

    def score(self, X: Table, y: Any = None, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the accuracy. A formula's left side stands in for y."""
        return float(accuracy_score(_target(self, X, y), self.predict(X, offset), sample_weight=sample_weight))

    @property
    def thresholds_(self) -> Floats:
        """Under the ordinal loss, the log odds of each grade or a lower one are its threshold less X @ coef_."""
        if not self.loss_function().orders_classes or not hasattr(self, "coef_"):
            raise AttributeError("Only a model that is fitted under the ordinal loss has thresholds_.")
        thresholds = self.predictor().thresholds
        return (np.zeros(1) if thresholds is None else thresholds) - self.intercept_

    def _by_class(self, values: Floats) -> Floats:
        """Put the predictor's values in the order of `classes_`, which that of the grades may not be."""
        places = class_codes(self.predictor().classes, self.classes_)
        return values[:, places] if values.ndim > 1 else values if places[1] else -values

    def decision_function(self, X: Table, offset: Any = None) -> Floats:
        """Return a score per class, or with two classes one score for the second: if logistic, its log odds."""
        return self._by_class(self.predictor().scores(X, offset))

    @available_if(lambda self: self.loss_function().gives_probabilities)
    def predict_proba(self, X: Table, offset: Any = None) -> Floats:
        return self._by_class(self.predictor().probabilities(X, offset))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.loss != "hinge"
        return tags


def class_labels(y: Any, rows: int) -> Any:
    labels = as_target(y, rows)
    if labels.ndim > 1:
        raise InputError(
            f"A classifier takes one column of labels, but y has {labels.shape[1]}.",
            "For successes and failures, use BestSubset(loss='binomial').",
            "For successes and failures, use --loss binomial.",
        )
    if labels.dtype.kind == "f":
        check_target(labels, rows)
    elif labels.dtype.kind == "O" and (missing := np.flatnonzero(pd.isna(labels)).tolist()):
        raise InputError(f"y has NaN (a missing value) in row {missing[0]}. Drop such rows first.")
    if labels.dtype.kind == "f" and (count := len(np.unique(labels))) > 2 and (labels % 1).any():
        raise InputError(f"Unknown label type: y is continuous, with {count} values, but this loss needs classes.")
    if (count := len(np.unique(labels))) > MOST_CLASSES:
        raise InputError(
            f"y has {count:,} classes, past the limit of {MOST_CLASSES}. If it is a number, use another loss."
        )
    return labels
