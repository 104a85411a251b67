"""What every estimator shares: fitting through a `Design`, predicting, selecting and summarising."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from subsetopt.core.certificate import warn_if_stopped
from subsetopt.core.solution import Solution
from subsetopt.data.design import Design
from subsetopt.data.encoding import as_frame
from subsetopt.data.factors import NEW_LEVELS
from subsetopt.data.formula.writing import formula_text
from subsetopt.data.predictor import Predictor
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_choice
from subsetopt.estimators.parameters import parameters
from subsetopt.estimators.path import Path, predictor_of
from subsetopt.estimators.preparation import TableEstimator
from subsetopt.exact.certified import separation_note
from subsetopt.exact.criteria import Criterion
from subsetopt.numerics.arrays import Ints, Table
from subsetopt.report.outcome import outcome_name
from subsetopt.report.summaries import model_summary, tidy_coefficients
from subsetopt.report.text import Summary
from subsetopt.saved import save

Grid = Mapping[str, Any]  # values to try, by parameter


def is_method(thing: Any) -> bool:
    """Return whether an object has the `LinearModel` interface that tuning, certifying and comparing need."""
    return hasattr(thing, "tuning_path")


@parameters
class LinearModel(TransformerMixin, TableEstimator):
    """A linear model on a subset of a table's features.

    Attributes
    ----------
    support_ : boolean mask over the table's features
    selected_ : list of their names
    coef_, intercept_ : in original units, one coefficient per design column
        With three classes or more, or several targets, there is a row of coefficients and an intercept for each.
    loss_ : float
        The mean loss on the training data; for least squares, RSS / (2n).
    objective_ : float
        For a penalised or an exact method, the loss plus its penalty and ridge; see docs/methods.md.
    rss_ : float
        For least squares.
    log_likelihood_ : float
        For a smooth loss other than least squares; for Cox, the partial one.
    n_observations_ : float
        The n that criteria use; for Cox they use the number of events instead. NaN if the weighting is unstated.
    weighting_ : {"none", "counts", "relative", "unstated"}
        How the weights were taken. If that is unstated, `log_likelihood_` has them as they stand, as R's `glm` does.
    separation_ : str
        Only if some of a subset's coefficients are unbounded: a sentence that says so.
    cluster_variance_, residual_variance_ : float
        With `clusters`, as are the rest; see docs/clusters.md. `log_likelihood_` is then the mixed model's, `loss_` is
        the objective that falls as it rises, and `rss_` is of the predictions with the clusters' effects.
    cluster_effects_ : Series by the cluster's label as text
    slope_variances_, slope_effects_ : Series and DataFrame, for the features that have a random slope
    """

    along: ClassVar[str] = "alpha"  # the parameter that a path varies
    needs_size: ClassVar[bool] = False  # it has a k, whose default is arbitrary

    def _solve(self, sample: Sample) -> Solution:
        raise NotImplementedError

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        """The models at these values of the path's parameter, or at default ones, simplest first."""
        raise NotImplementedError

    def fit(
        self,
        X: Table,
        y: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        strata: Any = None,
        clusters: Any = None,
    ) -> Self:
        """Fit to an array, a sparse matrix, or a pandas or polars frame. None of them is changed.

        `offset` is added to each row's linear predictor, such as the logarithm of an exposure. `strata` labels the rows
        of a Cox model that have a baseline hazard of their own. `clusters` labels the rows that share a random
        intercept, such as those of one hospital.
        """
        sample = self._sample(X, y, sample_weight, offset, strata, clusters)
        solution = self._solve(sample)
        self._warn_if_stopped([solution])
        return self._adopt(sample.design, sample.classes, solution)

    def fit_sample(self, sample: Sample) -> Self:
        """Fit to a prepared `Sample`. The caller must report any optimality gap."""
        return self._adopt(sample.design, sample.classes, self._solve(sample))

    def path(
        self,
        X: Table,
        y: Any = None,
        alphas: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        strata: Any = None,
        clusters: Any = None,
    ) -> Path:
        """Fit at each of `alphas`, or on a default grid that starts from the empty model."""
        sample = self._sample(X, y, sample_weight, offset, strata, clusters)
        solutions = self._solve_path(sample, alphas)
        self._warn_if_stopped(solutions)
        return self._path(sample, solutions)

    def path_grid(self, grid: Grid) -> Grid:
        """The part of a tuning grid that one path covers."""
        return {name: values for name, values in grid.items() if name == self.along}

    def tuning_path(self, sample: Sample, grid: Grid) -> Path:
        """The models to choose among, for a grid from `path_grid`. Gaps are left for the caller to report."""
        return self._path(sample, self._solve_path(sample, grid.get(self.along)))

    def criterion_path(self, sample: Sample, grid: Grid, criterion: Criterion) -> Path:
        """Return the candidate models for selection by a criterion. Subclasses may minimise it directly."""
        return self.tuning_path(sample, grid)

    def _path(self, sample: Sample, solutions: list[Solution], **rest: Any) -> Path:
        return Path(
            self.with_params(), sample.design, sample.classes, solutions, outcome=outcome_name(sample.rows), **rest
        )

    def _warn_if_stopped(self, solutions: list[Solution]) -> None:
        certified = (solution for solution in solutions if solution.certificate)
        warn_if_stopped(
            {f"{self.along}={s.setting[self.along]:.6g}": s.certificate for s in certified if s.certificate}
        )

    def _adopt(self, design: Design, classes: Any, solution: Solution) -> Self:
        self._set_model(predictor_of(type(self).__name__, design, classes, solution))
        self.loss_ = solution.loss * design.unit
        self.scaling_ = design.scaling  # by which `plot_model` weighs the coefficients
        self.n_parameters_ = solution.parameters + design.intercepts
        self.weighting_ = design.weighting
        self.n_observations_ = np.nan if design.weighting == "unstated" else design.observations
        if design.loss.quadratic:
            self.rss_ = 2 * design.total_weight * (solution.squares * design.unit)
            self.r2_ = round(1 - solution.squares, 14) + 0.0
        if solution.variation is not None:
            self.log_likelihood_ = solution.variation.log_likelihood
        if (likelihood := design.likelihood) and design.loss.smooth:
            self.log_likelihood_ = -design.observations / 2 * likelihood.at(self.loss_)
        if hasattr(design.loss, "dispersion"):
            self.dispersion_ = solution.dispersion or design.loss.dispersion
        if solution.objective is not None:
            self.objective_ = solution.objective
        if solution.certificate is not None:
            self.certificate_ = solution.certificate
            self.objective_ = solution.certificate.objective
            self.runners_up_ = [self.with_params()._adopt(design, classes, other) for other in solution.runners_up]
        if solution.diverges:
            self.separation_ = separation_note(design.loss, "some features", len(solution.support))
        if "alpha" in solution.setting:
            self.alpha_ = solution.setting["alpha"]
        for name, value in solution.attributes.items():
            setattr(self, name, value)
        return self

    def _set_model(self, predictor: Predictor) -> None:
        for stale in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, stale)
        self._predictor = predictor
        self.encoding_ = predictor.encoding
        self.n_features_in_ = predictor.encoding.count
        self.support_ = predictor.support
        self.coef_ = predictor.coefficients
        self.intercept_ = predictor.intercept
        if predictor.encoding.given_names and not predictor.encoding.formula:
            self.feature_names_in_ = predictor.encoding.name_array
        if predictor.classes is not None:
            self.classes_ = predictor.classes
            if self.loss_function().orders_classes:  # scikit-learn's scorers take the classes to be sorted
                self.classes_, self.grades_ = np.sort(predictor.classes), predictor.classes
        if effects := predictor.effects:
            names = list(map(predictor.encoding.column_name, effects.columns.tolist()))
            for name, value in effects.attributes(names).items():
                setattr(self, name, value)

    def predictor(self) -> Predictor:
        """Return the fitted model as a `Predictor`, which holds only what prediction needs."""
        check_is_fitted(self)
        encoding = self.encoding_
        if encoding.new_levels != self.new_levels:  # it bears on no fit, so it can be set afterwards
            encoding = replace(encoding, new_levels=check_choice("new_levels", self.new_levels, NEW_LEVELS))
        return replace(self._predictor, encoding=encoding, coefficients=self.coef_, intercept=self.intercept_)

    def predict(self, X: Table, offset: Any = None, *, clusters: Any = None) -> Any:
        """The likeliest class, the target's mean, or under the cox loss the relative risk.

        A frame's columns are matched by name, in any order. A model that was fitted with an offset takes it from
        the column of that name, or else needs `offset`; 0 gives a rate per unit of exposure.
        Under a formula this is on the scale of its left side, with its offset, and needs only the columns in use.
        With `clusters`, a row of a cluster that the fit had gets that cluster's effect, and any other gets none.
        """
        return self.predictor().predict(X, offset, clusters)

    @property
    def selected_(self) -> list[str]:
        return [self.encoding_.name(feature) for feature in np.flatnonzero(self.support_).tolist()]

    @property
    def column_names_(self) -> list[str]:
        """The name of each entry of `coef_`."""
        return [self.encoding_.column_name(column) for column in range(self.coef_.shape[-1])]

    def transform(self, X: Table) -> Table:
        """The selected columns of X, as the kind of table that X is.

        Under a formula it is a frame of the design columns that have a coefficient, which leaves out aliased ones.
        """
        check_is_fitted(self)
        if self.encoding_.formula:
            return self._selected_terms(X)
        matrix = self.encoding_.matrix(X, type(self).__name__, np.zeros_like(self.support_))
        kept = np.flatnonzero(self.support_)
        if (frame := as_frame(X)) is None:
            return (check_array(X, dtype=None) if self.encoding_.levels else matrix)[:, kept]
        if labels := self.encoding_.labels_in(frame):
            kept = frame.columns.astype(str).get_indexer([labels[feature] for feature in kept])
        return X.iloc[:, kept] if hasattr(X, "iloc") else X[:, kept.tolist()]

    @property
    def _columns_in_use(self) -> Ints:
        return np.flatnonzero(np.atleast_2d(self.coef_).any(axis=0))

    def _selected_terms(self, X: Table) -> pd.DataFrame:
        encoding = self.predictor().encoding
        block = encoding.matrix(X, type(self).__name__, self.support_)[:, self._columns_in_use]
        block = block.toarray() if sparse.issparse(block) else block
        return pd.DataFrame(block, X.index if hasattr(X, "iloc") else None, self.get_feature_names_out())

    def get_support(self, indices: bool = False) -> Any:
        check_is_fitted(self)
        return np.flatnonzero(self.support_) if indices else self.support_

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        if self.encoding_.formula:
            return np.array(self.column_names_, dtype=object)[self._columns_in_use]
        names = np.asarray(self.encoding_.names if input_features is None else input_features, dtype=object)
        if len(names) != self.n_features_in_:
            raise InputError(f"input_features should have length equal to {self.n_features_in_}, not {len(names)}.")
        return names[self.support_]

    def _notes(self) -> list[str]:
        """Return the summary's notes on this kind of fit."""
        return []

    def summary(self) -> Summary:
        """The coefficients, the fit and the certificate, as a table for people."""
        check_is_fitted(self)
        formula = self.encoding_.formula
        return model_summary(self, self._notes() + (formula.notes(self.predictor().loss) if formula else []))

    def to_frame(self) -> pd.DataFrame:
        """The intercept and the selected columns: each `term`, its `feature`, its `coefficient` and its `ratio`.

        The ratio is the odds, rate or hazard ratio. It is NaN under other losses, and for a column of a spline or a
        polynomial. With several classes or targets, each term has a row for each `output`.
        """
        return tidy_coefficients(self)

    def to_formula(self) -> str:
        """The selected terms as a formula, for a refit. It starts with ~ unless the model's own has a left side."""
        return formula_text(self.predictor().encoding, self.support_)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as plain JSON, which `subsetopt.load` and `subsetopt predict` read."""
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
