"""What an estimator predicts: numbers, under one loss or a choice of them, or classes."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if

from subsetopt.data.rows import Rows, are_counts, as_vector, check_target
from subsetopt.errors import InputError, check_choice, listing
from subsetopt.estimators.base import LinearModel
from subsetopt.estimators.declaring import parameters
from subsetopt.losses.base import PIECEWISE_LINEAR, QUADRATIC, SMOOTH
from subsetopt.numerics.arrays import Floats, Table


@parameters
class Regressor(RegressorMixin, LinearModel):
    """Least squares."""


@parameters
class SmoothRegressor(Regressor):
    """Any smooth loss.

    Parameters
    ----------
    loss : {"squared", "poisson"}
        With a likelihood, deviance / (2n) replaces RSS / (2n).
    """

    loss: str = "squared"

    families: ClassVar[tuple[str, ...]] = (QUADRATIC, SMOOTH)


@parameters
class RobustRegressor(SmoothRegressor):
    """Any loss for numbers.

    Parameters
    ----------
    loss : {"squared", "poisson", "absolute", "quantile"}
        Its mean replaces RSS / (2n); for a likelihood that is deviance / (2n).
    quantile : float
        For loss="quantile".
    """

    quantile: float = 0.5

    families: ClassVar[tuple[str, ...]] = (QUADRATIC, SMOOTH, PIECEWISE_LINEAR)


@parameters
class Classifier(ClassifierMixin, LinearModel):
    """Two classes with any labels.

    Parameters
    ----------
    loss : {"logistic", "hinge"}
    class_weight : None, "balanced", or a dict with a weight for each label
    """

    loss: str = "logistic"
    class_weight: Any = None

    families: ClassVar[tuple[str, ...]] = (SMOOTH, PIECEWISE_LINEAR)
    classifies: ClassVar[bool] = True

    def _labels(self, rows: Rows) -> tuple[Any, Any, Any]:
        labels, weight = class_labels(rows.y, len(rows)), rows.weights
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) > 2:
            raise InputError(
                f"Only binary classification is supported, but y has {len(classes)} classes: "
                f"{listing(classes.tolist())}."
            )
        totals = np.bincount(codes, weight)
        if isinstance(self.class_weight, str):
            check_choice("class_weight", self.class_weight, ["balanced"])
            weight = weight * (totals.sum() / 2 / np.maximum(totals, 1e-300))[codes]
        elif self.class_weight is not None:
            factors = compute_class_weight(self.class_weight, classes=classes, y=labels)
            if not are_counts(factors):  # they repeat no rows, so they leave the total as it is
                factors = factors * totals.sum() / max(factors @ totals, 1e-300)
            weight = weight * factors[codes]
        if len(present := classes[np.bincount(codes, weight) > 0]) < 2:
            raise InputError(f"y has only one class, {listing(present.tolist())}; a classifier needs two.")
        return 2.0 * codes - 1, weight, classes

    def decision_function(self, X: Table) -> Floats:
        """Positive for the second of `classes_`; with the logistic loss, its log odds."""
        return self.predictor().linear(X)

    @available_if(lambda self: self.loss_function().gives_probabilities)
    def predict_proba(self, X: Table) -> Floats:
        return self.predictor().probabilities(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def class_labels(y: Any, rows: int) -> Any:
    labels = as_vector(y, rows)
    if labels.dtype.kind == "f":
        check_target(labels, rows)
    elif labels.dtype.kind == "O" and (missing := [i for i, v in enumerate(labels) if v is None or v != v]):
        raise InputError(f"y has NaN (a missing value) in row {missing[0]}. Drop such rows first.")
    if labels.dtype.kind == "f" and (count := len(np.unique(labels))) > 2 and (labels % 1).any():
        raise InputError(f"Unknown label type: y is continuous, with {count} values, but this loss needs two classes.")
    return labels
