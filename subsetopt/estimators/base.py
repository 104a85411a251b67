"""What every estimator shares: fitting through a `Design`, predicting, selecting and summarising."""

from __future__ import annotations

import os
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from subsetopt.core.clock import Clock
from subsetopt.core.losses import Loss, named_loss
from subsetopt.core.problem import Problem
from subsetopt.core.solution import Solution
from subsetopt.data.design import Design, are_counts, as_vector, check_target, check_weights, prepare
from subsetopt.data.encoding import Encoded, Encoding, as_frame, encode
from subsetopt.errors import InputError, check_choice, listing
from subsetopt.numerics.arrays import Bools, Floats, Table
from subsetopt.report.summaries import model_summary
from subsetopt.report.text import Summary

if TYPE_CHECKING:
    from subsetopt.estimators.path import Path

T = TypeVar("T")


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters(cls: type[T]) -> type[T]:
    """Turn annotated class attributes into an estimator's parameters."""
    return dataclass(repr=False, eq=False, kw_only=True)(cls)


@dataclass(frozen=True)
class Sample:
    """The data of one call, as given and as prepared, and its clock."""

    table: Encoded
    y: Any
    weight: Any
    design: Design
    problem: Problem
    clock: Clock
    classes: Any = None


@parameters
class LinearModel(TransformerMixin, BaseEstimator):
    """A linear model on a subset of a table's features.

    Parameters
    ----------
    include, exclude : names, indices or a boolean mask
        Features that are always in the model, and not penalised; and features that never are.
    groups : lists of features, a dict of them, or one label per feature
        Features that enter and leave together and count once. A factor is such a group already.
    fit_intercept : bool
    standardize : bool
        Whether penalties act on coefficients times their column's standard deviation.
    weight_kind : {"auto", "counts", "relative"}
        Whether `sample_weight` repeats rows, so that n is its total, or weighs them as R's `lm` does, so that n is
        the number of rows and its scale does not matter. "auto" takes whole numbers for counts.

    Attributes
    ----------
    support_ : boolean mask over the table's features
    selected_ : list of their names
    coef_, intercept_ : in original units, one coefficient per design column
    loss_ : float
        The mean loss on the training data; for least squares, RSS / (2n).
    rss_ : float
        For least squares.
    n_observations_ : float
        The n that criteria use.
    weighting_ : {"none", "counts", "relative"}
        How the weights were taken.
    """

    include: Any = None
    exclude: Any = None
    groups: Any = None
    fit_intercept: bool = True
    standardize: bool = True
    weight_kind: str = "auto"

    _along: ClassVar[str] = "alpha"  # the parameter that a path varies
    _losses: ClassVar[tuple[str, ...]] = ("squared",)

    def _solve(self, sample: Sample) -> Solution:
        raise NotImplementedError

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        """The models at these values of the path's parameter, or at default ones, simplest first."""
        raise NotImplementedError

    def _loss(self) -> Loss | None:
        name = check_choice("loss", getattr(self, "loss", self._losses[0]), self._losses)
        return named_loss(name, getattr(self, "quantile", 0.5))

    def _labels(self, y: Any, weight: Any, rows: int) -> tuple[Any, Any, Any]:
        """The numeric target, the weights and the classes."""
        return check_target(y, rows), weight, None

    def _sample(self, X: Table, y: Any, sample_weight: Any) -> Sample:
        clock = Clock(getattr(self, "time_limit", None))
        table, loss = encode(X, self.fit_intercept, self.exclude), self._loss()
        target, weight, classes = self._labels(y, sample_weight, table.shape[0])
        ridge = getattr(self, "ridge", None)
        design, problem = prepare(
            table,
            target,
            weight,
            ridge=0.0 if ridge is None else ridge,
            include=self.include,
            exclude=self.exclude,
            groups=self.groups,
            fit_intercept=self.fit_intercept,
            standardize=self.standardize,
            loss=loss,
            counted=are_counts(check_weights(sample_weight, table.shape[0]), self.weight_kind),
        )
        return Sample(table, y, sample_weight, design, problem, clock, classes)

    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array, a sparse matrix, or a pandas or polars frame. None of them is changed."""
        sample = self._sample(X, y, sample_weight)
        return self._adopt(sample.design, sample.classes, self._solve(sample))

    def path(self, X: Table, y: Any, alphas: Any = None, sample_weight: Any = None) -> Path:
        """Fit at each of `alphas`, or on a default grid that starts from the empty model."""
        return self._path(self._sample(X, y, sample_weight), alphas)

    def _path(self, sample: Sample, values: Any) -> Path:
        from subsetopt.estimators.path import Path

        return Path(self._with(), sample.design, sample.classes, self._solve_path(sample, values))

    def _with(self, **changes: Any) -> Self:
        """An unfitted copy with some parameters changed."""
        return type(self)(**{field.name: getattr(self, field.name) for field in fields(self)} | changes)

    def _adopt(self, design: Design, classes: Any, solution: Solution) -> Self:
        coefficients, intercept = design.unscale(solution.columns, solution.coefficients, solution.intercept)
        self._set_model(design.encoding, design.mask(solution.support), coefficients, intercept, classes)
        self.loss_ = solution.loss * design.unit
        self.n_parameters_ = solution.parameters + bool(self.fit_intercept)
        self.n_observations_, self.weighting_ = design.observations, design.weighting
        if design.least_squares:
            self.rss_ = 2 * design.total_weight * self.loss_
            self.r2_ = round(1 - solution.loss, 14) + 0.0
        if solution.certificate is not None:
            self.certificate_ = solution.certificate
            self.runners_up_ = [self._with()._adopt(design, classes, other) for other in solution.runners_up]
        if "alpha" in solution.setting:
            self.alpha_ = solution.setting["alpha"]
        for name, value in solution.attributes.items():
            setattr(self, name, value)
        return self

    def _set_model(
        self, encoding: Encoding, support: Bools, coefficients: Floats, intercept: float, classes: Any
    ) -> None:
        for stale in [name for name in vars(self) if name[-1] == "_" != name[0]]:
            delattr(self, stale)
        self.encoding_, self.n_features_in_ = encoding, encoding.count
        self.support_, self.coef_, self.intercept_ = support, coefficients, intercept
        if encoding.given_names:
            self.feature_names_in_ = encoding.name_array
        if classes is not None:
            self.classes_ = classes

    @property
    def selected_(self) -> list[str]:
        return [self.encoding_.name(feature) for feature in np.flatnonzero(self.support_).tolist()]

    @property
    def column_names_(self) -> list[str]:
        """The name of each entry of `coef_`."""
        return [self.encoding_.column_name(column) for column in range(len(self.coef_))]

    def _linear(self, X: Table) -> Floats:
        check_is_fitted(self)
        matrix, used = self.encoding_.matrix(X, type(self).__name__), np.flatnonzero(self.coef_)
        return np.asarray(matrix[:, used] @ self.coef_[used]) + self.intercept_

    def transform(self, X: Table) -> Table:
        """The selected columns of X, as the kind of table that X is."""
        check_is_fitted(self)
        matrix, kept = self.encoding_.matrix(X, type(self).__name__), np.flatnonzero(self.support_)
        if (frame := as_frame(X)) is None:
            return (check_array(X, dtype=None) if self.encoding_.levels else matrix)[:, kept]
        if labels := self.encoding_.labels_in(frame):
            kept = frame.columns.astype(str).get_indexer([labels[feature] for feature in kept])
        return X.iloc[:, kept] if hasattr(X, "iloc") else X[:, kept.tolist()]

    def get_support(self, indices: bool = False) -> Any:
        check_is_fitted(self)
        return np.flatnonzero(self.support_) if indices else self.support_

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        names = np.asarray(self.encoding_.names if input_features is None else input_features, dtype=object)
        if len(names) != self.n_features_in_:
            raise InputError(f"input_features should have length equal to {self.n_features_in_}, not {len(names)}.")
        return names[self.support_]

    def _notes(self) -> list[str]:
        """What the summary says about the kind of fit."""
        return []

    def summary(self) -> Summary:
        """The coefficients, the fit and the certificate, as a table for people."""
        check_is_fitted(self)
        return model_summary(self, self._notes())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as plain JSON, which `subsetopt.load` and `subsetopt predict` read."""
        from subsetopt.estimators.storage import save

        save(self, path)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "coef_"):
            return dict(super()._repr_mimebundle_(**options))
        summary = self.summary()
        return {"text/plain": str(summary), "text/html": summary.html}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@parameters
class Regressor(RegressorMixin, LinearModel):
    def predict(self, X: Table) -> Floats:
        """A frame's columns are matched by name, in any order."""
        return self._linear(X)


@parameters
class Classifier(ClassifierMixin, LinearModel):
    """Two classes with any labels. `class_weight` is None, "balanced", or a weight for each label."""

    loss: str = "logistic"
    class_weight: Any = None

    _losses: ClassVar[tuple[str, ...]] = ("logistic", "hinge")

    def _labels(self, y: Any, weight: Any, rows: int) -> tuple[Any, Any, Any]:
        labels, weight = class_labels(y, rows), check_weights(weight, rows)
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
        return self._linear(X)

    def predict(self, X: Table) -> Any:
        second = self._linear(X) > 0
        return self.classes_[second.astype(int)]

    @available_if(lambda self: self.loss == "logistic")
    def predict_proba(self, X: Table) -> Floats:
        odds = self._linear(X)
        return np.column_stack([expit(-odds), expit(odds)])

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
