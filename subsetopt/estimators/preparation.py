"""The one place where an estimator checks and encodes its data: a table becomes `Rows`, and those a `Sample`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from subsetopt.constraints.kinds import has_hierarchy
from subsetopt.core.clock import Clock
from subsetopt.data.cross_products import CrossProducts, as_sums, needs_rows
from subsetopt.data.design import prepare
from subsetopt.data.encoding import Encoded, encode, named_frame
from subsetopt.data.factors import NEW_LEVELS
from subsetopt.data.formula.learning import encode_terms
from subsetopt.data.formula.outcome import states_order
from subsetopt.data.formula.parsing import parse_formula
from subsetopt.data.reduced import ReducedRows, refuse_per_row
from subsetopt.data.rows import CheckedTarget, Rows, check_target
from subsetopt.data.sample import Sample
from subsetopt.data.weights import are_whole, weighting_of
from subsetopt.errors import InputError, check_choice, check_count
from subsetopt.estimators.parameters import parameters
from subsetopt.exact.capabilities import check_combination, check_loss, traits_of
from subsetopt.exact.time_budget import affords_full_model
from subsetopt.losses.base import QUADRATIC, SMOOTH, SQUARE_ROOT, Loss
from subsetopt.losses.registry import loss_names, losses, make_loss
from subsetopt.losses.unstated import UNSTATED
from subsetopt.numerics.arrays import Floats, Support, Table, as_support

WIDEST_OFFSET = 100.0  # no two real exposures differ by a factor of exp(100)

WITH_CLUSTERS = "Best subset, stepwise selection, the lasso, the elastic net, the group lasso, SCAD and MCP do."


def _refuse_counts(target: Floats, left_side: str) -> None:
    if target.shape[1:] == (2,) and are_whole(target) and target.min() >= 0:
        raise InputError(
            f"{left_side} holds counts. Are they successes and failures, or two targets of least squares?",
            "Set loss='binomial' or loss='squared'.",
            "Add --loss binomial or --loss squared.",
        )


@parameters
class TableEstimator(BaseEstimator):
    """An estimator with the parameters that say how a table becomes a problem.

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

    families: ClassVar[tuple[str, ...]] = (QUADRATIC,)  # of the losses that it takes
    classifies: ClassVar[bool] = False
    takes_clusters: ClassVar[bool] = False

    @classmethod
    def losses(cls) -> tuple[str, ...]:
        """Return the names of the losses that this estimator accepts."""
        return loss_names(cls.families, cls.classifies)

    def loss_function(self) -> Loss:
        name = getattr(self, "loss", self.losses()[0])
        if not self.classifies and name in loss_names(self.families, True):
            raise InputError(f"The {name} loss is for classes. Use a classifier, such as BestSubsetClassifier.")
        if self.classifies and name in loss_names(self.families, False):
            raise InputError(f"The {name} loss is not for classes. Use a regressor, such as BestSubset.")
        return make_loss(name, vars(self), self.losses())

    def with_params(self, **changes: Any) -> Self:
        """An unfitted copy with some parameters changed."""
        return type(self)(**{field.name: getattr(self, field.name) for field in fields(self)} | changes)

    @property
    def certifies(self) -> bool:
        """Whether its fits are exact solves, with a time limit and a certificate."""
        return False

    @property
    def seconds_allowed(self) -> float | None:
        """The time limit of one call, which only exact solves have."""
        return getattr(self, "time_limit", None) if self.certifies else None

    def _refuse(self, names: Iterable[str], reason: str) -> None:
        """Raise an error if one of these parameters is set, since it would have no effect."""
        for name in names:
            if hasattr(self, name) and not np.array_equal(getattr(self, name), getattr(type(self), name)):
                raise InputError(f"{name} {reason}, so it would have no effect. Leave it unset.")

    def _check_parameters(self, loss: Loss) -> None:
        """Reject parameters of other losses. Solver-specific ones are checked once the solver is chosen."""
        if loss.orders_classes:
            self._refuse(["fit_intercept"], "is not for the ordinal loss, whose thresholds are always fitted")
        for name, other in losses().items():
            if name != loss.name:
                self._refuse((field.name for field in fields(other)), f"is for the {name} loss, not the {loss.name}")

    def _of_levels(self) -> dict[str, Any]:
        return {
            "new_levels": check_choice("new_levels", self.new_levels, NEW_LEVELS),
            "min_level_rows": check_count("min_level_rows", self.min_level_rows, 1),
        }

    def _reduced(self, sums: CrossProducts, loss: Loss) -> Rows:
        if loss.family not in (QUADRATIC, SQUARE_ROOT):
            raise needs_rows(f"The {loss.name} loss")
        if self.formula is not None:
            raise needs_rows("A formula")
        if not (self.fit_intercept or sums.has_means):
            raise InputError("A fit with no intercept needs the columns' means. Give them to from_covariance.")
        return ReducedRows.learn(sums, self.fit_intercept, self.exclude, **self._of_levels())

    def _encoded(self, X: Table, loss: Loss) -> Encoded:
        of_levels = self._of_levels()
        if self.formula is None or isinstance(X, Encoded):
            return encode(X, self.fit_intercept or not loss.has_intercept, self.exclude, **of_levels)
        frame = named_frame(X)
        formula = parse_formula(self.formula, list(frame.columns))
        formula.check_loss(loss)
        intercept = (self.fit_intercept and formula.intercept) or not loss.has_intercept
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
        if sums := as_sums(X):
            refuse_per_row(y=y, sample_weight=sample_weight, offset=offset, strata=strata, clusters=clusters)
            return self._reduced(sums, loss)
        rows = Rows.read(self._encoded(X, loss), X, y, sample_weight, offset, strata, clusters)
        rows = rows.remembering(X, y, offset, strata, loss)
        self.check_clusters(rows)
        check_loss(loss, offset=rows.offset is not None, strata=rows.strata is not None)
        if rows.offset is not None and loss.smooth and not loss.classifies and np.ptp(rows.offset) > WIDEST_OFFSET:
            raise InputError(
                f"The offset runs from {rows.offset.min():g} to {rows.offset.max():g}, and is added to the logarithm "
                "of the prediction. For an exposure, give its logarithm."
            )
        target, _, classes, _ = self._checked_target(rows)
        if rows.offset is not None and classes is not None and len(classes) > 2 and not loss.orders_classes:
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
            "To keep such rows together in folds and no more, give them as groups of rows: groups= or row_groups=.",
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
        if formula and formula.target and formula.target.head == "cbind" and getattr(self, "loss", None) is UNSTATED:
            _refuse_counts(target, formula.target.text)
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
            repeats = rows.reduction.weights if rows.reduction else repeats
            rows.checked_targets[key] = CheckedTarget(
                target, weight, classes, weighting_of(repeats, self.weight_kind, loss)
            )
        return rows.checked_targets[key]

    def weighting(self, rows: Rows) -> str:
        """Return how the sample weights are interpreted: "counts", "relative" or "unstated"."""
        return self._checked_target(rows).weighting

    def prepare(self, rows: Rows, clock: Clock | None = None) -> Sample:
        """Standardise the rows into this method's problem. The clock is by default that of its own time limit."""
        clock = clock or Clock.of_fit(self.seconds_allowed)
        loss = self.loss_function()
        with clock.preparing():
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
            reduction=rows.reduction,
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
        clock = Clock(self.seconds_allowed).share(0.5)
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
        clock = Clock.of_fit(self.seconds_allowed)
        return self.prepare(self.rows_of(X, y, *per_row), clock)
