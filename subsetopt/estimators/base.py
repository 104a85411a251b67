"""What every estimator shares: fitting through a `Design`, predicting, selecting and summarising."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from subsetopt.constraints.kinds import has_hierarchy
from subsetopt.core.certificate import warn_if_stopped
from subsetopt.core.clock import Clock
from subsetopt.core.solution import Solution
from subsetopt.data.design import Design, prepare
from subsetopt.data.encoding import Encoded, as_frame, encode, named_frame
from subsetopt.data.factors import NEW_LEVELS
from subsetopt.data.formula.learning import encode_terms
from subsetopt.data.formula.outcome import states_order
from subsetopt.data.formula.parsing import parse_formula
from subsetopt.data.predictor import Predictor
from subsetopt.data.rows import CheckedTarget, Rows, check_target
from subsetopt.data.sample import Sample
from subsetopt.data.weights import are_whole, weighting_of
from subsetopt.errors import InputError, check_choice, check_count
from subsetopt.estimators.parameters import parameters
from subsetopt.estimators.path import Path, predictor_of
from subsetopt.exact.capabilities import check_combination, traits_of
from subsetopt.exact.certified import separation_note
from subsetopt.exact.criteria import Criterion
from subsetopt.exact.time_budget import affords_full_model
from subsetopt.losses.base import QUADRATIC, SMOOTH, Loss
from subsetopt.losses.registry import loss_names, losses, make_loss
from subsetopt.numerics.arrays import Floats, Ints, Support, Table, as_support
from subsetopt.report.summaries import model_summary
from subsetopt.report.text import Summary
from subsetopt.saved import save

WIDEST_OFFSET = 100.0  # no two real exposures differ by a factor of exp(100)

WITH_CLUSTERS = "Best subset, stepwise selection, the lasso, the elastic net, the group lasso, SCAD and MCP do."

Grid = Mapping[str, Any]  # values to try, by parameter


def is_method(thing: Any) -> bool:
    """Return whether an object has the `LinearModel` interface that tuning, certifying and comparing need."""
    return hasattr(thing, "tuning_path")


@parameters
class LinearModel(TransformerMixin, BaseEstimator):
    """A linear model on a subset of a table's features.

    Parameters
    ----------
    include : names, indices or a boolean mask
        Features that are always in the model. A ridge shrinks them like any other, but no other penalty does.
    exclude : names, indices or a boolean mask
        Features that never are.
    groups : lists of features, a dict of them, or one label per feature
        Features that enter and leave together and count once. A factor is such a group already.
    fit_intercept : bool
        False fits the model through the origin.
    standardize : bool
        Whether penalties act on coefficients times their column's standard deviation.
    weight_kind : {"auto", "counts", "relative"}
        What `sample_weight` stands for. Counts repeat rows, so n is their total. Relative weights are those of R's
        `lm`: n is the number of rows, and their scale does not matter. "auto" takes fractions for relative under a
        loss with a free scale. It refuses any other weights where the result depends on their kind.
    formula : str or None
        As in R, such as "log(y) ~ a + bs(age, df=4) + a:b". Its terms are then the features. With a left side, X
        holds the target and y is left out, and predictions are on the scale of that side. See docs/terms.md.
    new_levels : {"error", "average"}
        What a selected factor's new level predicts. "average" is the mean of its effects over the training rows, which
        is also what a level predicts that a categorical dtype declared and no training row had.
    min_level_rows : int
        A factor's levels with fewer training rows are pooled as "(other)".

    Attributes
    ----------
    support_ : boolean mask over the table's features
    selected_ : list of their names
    coef_, intercept_ : in original units, one coefficient per design column
        With three classes or more, or several targets, there is a row of coefficients and an intercept for each.
    loss_ : float
        The mean loss on the training data; for least squares, RSS / (2n).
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

    include: Any = None
    exclude: Any = None
    groups: Any = None
    fit_intercept: bool = True
    standardize: bool = True
    weight_kind: str = "auto"
    formula: str | None = None
    new_levels: str = "error"
    min_level_rows: int = 1

    along: ClassVar[str] = "alpha"  # the parameter that a path varies
    families: ClassVar[tuple[str, ...]] = (QUADRATIC,)  # of the losses that it takes
    classifies: ClassVar[bool] = False
    certifies: ClassVar[bool] = False  # its fits are exact solves, with a time limit and a certificate
    needs_size: ClassVar[bool] = False  # it has a k, whose default is arbitrary
    takes_clusters: ClassVar[bool] = False

    def _solve(self, sample: Sample) -> Solution:
        raise NotImplementedError

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        """The models at these values of the path's parameter, or at default ones, simplest first."""
        raise NotImplementedError

    @classmethod
    def losses(cls) -> tuple[str, ...]:
        """Return the names of the losses that this estimator accepts."""
        return loss_names(cls.families, cls.classifies)

    def loss_function(self) -> Loss:
        return make_loss(getattr(self, "loss", self.losses()[0]), vars(self), self.losses())

    def with_params(self, **changes: Any) -> Self:
        """An unfitted copy with some parameters changed."""
        return type(self)(**{field.name: getattr(self, field.name) for field in fields(self)} | changes)

    def _refuse(self, names: Iterable[str], reason: str) -> None:
        """Raise an error if one of these parameters is set, since it would have no effect."""
        for name in names:
            if hasattr(self, name) and getattr(self, name) != getattr(type(self), name):
                raise InputError(f"{name} {reason}, so it would have no effect. Leave it unset.")

    def _check_parameters(self, loss: Loss) -> None:
        """Reject parameters of other losses. Solver-specific ones are checked once the solver is chosen."""
        for name, other in losses().items():
            if name != loss.name:
                self._refuse((field.name for field in fields(other)), f"is for the {name} loss, not the {loss.name}")

    def _encoded(self, X: Table, loss: Loss) -> Encoded:
        of_levels: dict[str, Any] = {
            "new_levels": check_choice("new_levels", self.new_levels, NEW_LEVELS),
            "min_level_rows": check_count("min_level_rows", self.min_level_rows, 1),
        }
        if self.formula is None or isinstance(X, Encoded):
            return encode(X, self.fit_intercept or loss.survival, self.exclude, **of_levels)
        frame = named_frame(X)
        formula = parse_formula(self.formula, list(frame.columns))
        formula.check_loss(loss)
        intercept = (self.fit_intercept and formula.intercept) or loss.survival
        return encode_terms(frame, formula, intercept, self.exclude, **of_levels)

    def _to_fit(self, table: Encoded) -> Encoded:
        """Blank the dependent columns that a hierarchy makes redundant, since they weaken the search's bounds.

        A call encodes its table once, so the methods and settings that it tries cannot differ in how.
        """
        encoding: Any = table.encoding
        same_terms = self.formula is None or (encoding.formula and encoding.formula.text == self.formula)
        if not same_terms or self.min_level_rows not in (1, encoding.min_level_rows):
            raise InputError(
                "All models of one call share one formula and one min_level_rows. To try several, use GridSearchCV, "
                "or a call for each."
            )
        if encoding.formula and has_hierarchy(getattr(self, "constraints", None)):
            return table.blanked(encoding.implied)
        return table

    def rows_of(
        self,
        X: Table,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        strata: Any = None,
        clusters: Any = None,
    ) -> Rows:
        """Encode and check the data. A call does this once, however many fits it makes."""
        loss = self.loss_function()
        self._check_parameters(loss)
        rows = Rows.read(self._encoded(X, loss), X, y, sample_weight, offset, strata, clusters)
        rows = rows.remembering(X, offset, strata, loss)
        self.check_clusters(rows)
        if rows.strata is not None and not loss.survival:
            raise InputError(f"Strata are for the cox loss, not for the {loss.name} loss. Use the column as a factor.")
        if rows.offset is not None and not (loss.smooth or loss.in_units_of_y):
            raise InputError(f"The {loss.name} loss takes no offset.")
        if rows.offset is not None and loss.smooth and not loss.classifies and np.ptp(rows.offset) > WIDEST_OFFSET:
            raise InputError(
                f"The offset runs from {rows.offset.min():g} to {rows.offset.max():g}, and is added to the logarithm "
                "of the prediction. For an exposure, give its logarithm."
            )
        target, _, classes, _ = self._checked_target(rows)
        if rows.offset is not None and classes is not None and len(classes) > 2:
            raise InputError("An offset needs two classes: with more, one number for each row would change nothing.")
        checked = rows if self.classifies else replace(rows, y=target)
        checked = replace(checked, estimates=self._estimates(checked)) if loss.needs_estimates else checked
        checked.checked_targets.update(rows.checked_targets)
        return checked

    def check_clusters(self, rows: Rows) -> None:
        """Raise an error if the rows have clusters and this estimator or its loss cannot fit random effects."""
        if rows.clusters is None:
            return
        loss = self.loss_function()
        ways_out = (
            "To keep such rows together in folds and no more, give them as groups of rows.",
            "To keep such rows together in folds and no more, use --row-groups.",
        )
        check_combination(traits_of(loss, rows.y.ndim, clusters=True), loss, *ways_out)
        if not self.takes_clusters:
            raise InputError(f"{type(self).__name__} takes no clusters. {WITH_CLUSTERS}", *ways_out)

    def _labels(self, rows: Rows) -> tuple[Any, Any, Any]:
        """The numeric target, the weights and the classes."""
        formula = rows.table.encoding.formula
        if formula and formula.target and states_order(formula.target):
            raise InputError(f"{formula.target.text} has classes.", "Use a classifier.", "Use --loss logistic.")
        target = self.loss_function().target(check_target(rows.y, len(rows)))
        if target.ndim > 1 and SMOOTH not in self.families:
            raise InputError(f"{type(self).__name__} takes one target, but y has {target.shape[1]} columns.")
        return target, rows.weight, None

    def _checked_target(self, rows: Rows) -> CheckedTarget:
        """Check and encode the target and the weights, once for all methods of a call that read them alike."""
        loss = self.loss_function()
        key = repr((loss, self.families, getattr(self, "class_weight", None), self.weight_kind))
        if key not in rows.checked_targets:
            target, weight, classes = self._labels(rows)
            # Whole class weights may repeat rows too. Others are scaled to leave the total weight as it is.
            repeats = weight if weight is not None and are_whole(weight) else rows.weights
            rows.checked_targets[key] = CheckedTarget(
                target, weight, classes, weighting_of(repeats, self.weight_kind, loss)
            )
        return rows.checked_targets[key]

    def weighting(self, rows: Rows) -> str:
        """Return how the sample weights are interpreted: "counts", "relative" or "unstated"."""
        return self._checked_target(rows).weighting

    def prepare(self, rows: Rows, clock: Clock | None = None) -> Sample:
        """Standardise the rows into this method's problem. The clock is by default that of its own time limit."""
        clock = clock or Clock(getattr(self, "time_limit", None))
        loss = self.loss_function()
        if not loss.needs_estimates:
            return self._prepare(rows, loss, clock)
        sample = self._prepare(rows, replace(loss, **rows.estimates or self._estimates(rows)), clock)
        return sample.with_own_dispersions() if self.profiles_dispersion() else sample

    def _prepare(self, rows: Rows, loss: Loss, clock: Clock) -> Sample:
        self.check_clusters(rows)
        target, weight, classes, weighting = self._checked_target(rows)
        ridge = getattr(self, "ridge", None)
        formula = rows.table.encoding.formula
        design, problem = prepare(
            self._to_fit(rows.table),
            target,
            weight,
            ridge=0.0 if ridge is None else ridge,
            include=self.include,
            exclude=self.exclude,
            groups=self.groups,
            fit_intercept=self.fit_intercept and (formula is None or formula.intercept),
            standardize=self.standardize,
            loss=loss if classes is None else loss.for_classes(classes),
            weighting=weighting,
            offset=rows.offset,
            strata=rows.strata,
            targets=rows.targets,
        )
        sample = Sample(rows, design, problem, clock, classes)
        return sample if rows.clusters is None else sample.with_clusters()

    def profiles_dispersion(self) -> bool:
        """Return whether an unspecified negative binomial dispersion is estimated separately for each subset."""
        return False

    def _estimates(self, rows: Rows) -> Mapping[str, Any]:
        """Estimate the loss's own parameters once for all subsets, from the full model with no ridge.

        Where that model is too slow for the time limit, the included features stand in for it.
        """
        counted = rows.take(np.flatnonzero(rows.weights))
        clock = Clock(getattr(self, "time_limit", None)).share(0.5)
        fitted: list[Floats] = []

        def fit(loss: Loss) -> Floats:
            if not (fitted and clock.expired):
                sample = self._prepare(counted, loss, clock)
                problem: Any = replace(sample.problem, ridge=0.0)
                model = problem.refit_until(self._reference_features(sample), clock)
                fitted[:] = [problem.offset + np.log(problem.unit) + problem.dual_source(model)]
            return fitted[0]

        return self.loss_function().estimates(counted.y, counted.weights / counted.weights.sum(), fit)

    def _reference_features(self, sample: Sample) -> Support:
        problem = sample.problem
        columns = int(problem.widths[problem.allowed].sum())
        is_wide = 2 * columns > problem.capacity
        if is_wide and not self.profiles_dispersion():
            cause = f"The dispersion is estimated from the full model, but its {columns} columns need twice the rows."
            raise InputError(cause, "Give dispersion.", "Give --dispersion.")
        whole_time = replace(sample, clock=Clock(sample.clock.limit))  # so that each round decides alike
        if is_wide or not affords_full_model(whole_time):
            return problem.include
        return as_support(np.flatnonzero(problem.allowed))

    def _sample(self, X: Table, y: Any, *per_row: Any) -> Sample:
        clock = Clock(getattr(self, "time_limit", None))
        return self.prepare(self.rows_of(X, y, *per_row), clock)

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
        return Path(self.with_params(), sample.design, sample.classes, solutions, **rest)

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
        if solution.certificate is not None:
            self.certificate_ = solution.certificate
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
        return model_summary(self, self._notes() + (formula.notes if formula else []))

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
