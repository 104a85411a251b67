"""A sequence of models of one method, over k or over alpha."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from subsetopt.core.certificate import CriterionCertificate, percent
from subsetopt.core.solution import Solution
from subsetopt.data.baseline import Baseline
from subsetopt.data.clusters import ClusterEffects
from subsetopt.data.design import Design
from subsetopt.data.predictor import NO_CLUSTERS, Predictor
from subsetopt.data.rows import new_offset
from subsetopt.errors import InputError
from subsetopt.losses.ordinal import log_probabilities
from subsetopt.numerics.arrays import Floats, Table
from subsetopt.report.text import Summary, frame_table, join, table


def predictor_of(method: str, design: Design, classes: Any, solution: Solution) -> Predictor:
    """Convert a solution to a `Predictor` in the user's names and units."""
    coefficients, intercept = design.unscale(solution.columns, solution.coefficients, solution.intercept)
    is_ordinal = design.loss.orders_classes
    return Predictor(
        method=method,
        loss=design.loss if solution.dispersion is None else replace(design.loss, dispersion=solution.dispersion),  # type: ignore[call-arg]
        encoding=design.encoding,
        support=design.mask(solution.support),
        coefficients=coefficients,
        intercept=0.0 if is_ordinal else intercept,
        thresholds=solution.baseline - intercept if is_ordinal else None,
        classes=classes,
        targets=design.targets,
        baseline=Baseline(*solution.baseline)._replace(strata=design.strata) if design.loss.survival else None,
        effects=design.cluster_effects(solution.variation) if solution.variation else None,
    )


@dataclass(frozen=True, eq=False, repr=False)
class Path(Sequence[Any]):
    """Models of one method. Indexing or iterating gives fitted estimators.

    An estimator's `path` makes one.

    Attributes
    ----------
    parameter : {"k", "alpha"}
    values : array of that parameter's value for each model
    criterion_certificate : CriterionCertificate or None
        If the path came from minimising a criterion over all subsets.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> [model.selected_ for model in BestSubset(k=2).path(X, y)]
    [[], ['bmi'], ['bmi', 's5']]
    """

    estimator: Any
    design: Design
    classes: Any
    solutions: list[Solution]
    criterion_certificate: CriterionCertificate | None = None
    outcome: str = "y"  # its name, for the titles of plots

    @property
    def parameter(self) -> str:
        return str(self.estimator.along)

    @cached_property
    def values(self) -> Any:
        return np.array([solution.setting[self.parameter] for solution in self.solutions])

    def with_setting(self, setting: dict[str, Any]) -> Path:
        """Return a copy of the path with these parameter values added to each model's setting."""
        return replace(
            self, solutions=[replace(solution, setting=solution.setting | setting) for solution in self.solutions]
        )

    def __len__(self) -> int:
        return len(self.solutions)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        solution = self.solutions[index]
        model = type(self.estimator)(**vars(self.estimator) | solution.setting)  # unfitted, so it holds only parameters
        return model._adopt(self.design, self.classes, solution)

    def coefficients(self) -> tuple[Any, Floats]:
        """A sparse matrix with each model's coefficients in a row, and the intercepts.

        With several classes or targets, each model has a row for each of them in turn.
        """
        models = [self.design.unscale(s.columns, s.coefficients, s.intercept) for s in self.solutions]
        rows = [row for full, _ in models for row in np.atleast_2d(full)]
        columns = [np.flatnonzero(row) for row in rows]
        values = np.concatenate([row[nonzero] for row, nonzero in zip(rows, columns, strict=True)])
        parts = (values, np.concatenate(columns), np.cumsum([0, *map(len, columns)]))
        return sparse.csr_array(parts, shape=(len(rows), len(rows[0]))), np.ravel(
            [intercept for _, intercept in models]
        )

    def _effects(self) -> list[ClusterEffects]:
        if not self.design.clusters:
            raise InputError(NO_CLUSTERS)
        return [self.design.cluster_effects(solution.variation) for solution in self.solutions if solution.variation]

    def predict(self, X: Table, offset: Any = None, *, clusters: Any = None) -> Floats:
        """The linear predictor of every model at once, one column per model. Classes or targets make a third axis.

        For an ordinal outcome that axis has the logarithms of the grades' probabilities.
        """
        coefficients, intercepts = self.coefficients()
        used = np.unique(coefficients.indices)
        encoding = self.design.encoding
        clusters = encoding.clusters(X, clusters)
        effects = [] if clusters is None else self._effects()
        columns = np.append(used, effects[0].columns) if effects else used  # all models have the same slopes
        needed = np.isin(np.arange(encoding.count), encoding.feature_of[columns])
        matrix = encoding.matrix(X, type(self.estimator).__name__, needed)
        offset = encoding.prediction_offset(X, offset)
        linear = np.asarray(matrix[:, used] @ coefficients[:, used].toarray().T) + intercepts
        linear += 0.0 if offset is None else new_offset(offset, len(linear))[:, None]
        if effects:
            places = effects[0].places(clusters, len(linear))
            linear += np.column_stack([effect.at(matrix, places) for effect in effects])
        if self.design.loss.orders_classes:
            pairs = zip(self.solutions, linear.T, strict=True)
            return np.stack([log_probabilities(solution.baseline, column) for solution, column in pairs], axis=1)
        return linear if len(intercepts) == len(self) else linear.reshape(len(linear), len(self), -1)

    def to_frame(self) -> pd.DataFrame:
        """One row per model: its parameters, size, fit, certificate and features."""
        design = self.design
        rows = []
        for solution in self.solutions:
            row = solution.setting | {"size": len(solution.support)}
            loss = solution.squares * design.unit
            row |= {"rss": 2 * design.total_weight * loss} if design.loss.quadratic else {"loss": loss}
            if variation := solution.variation:
                row["log_likelihood"] = variation.log_likelihood
                row["cluster_variance"] = float(design.cluster_effects(variation).variances[0])
            if proof := solution.certificate:
                row |= {name: getattr(proof, name) for name in ("objective", "lower_bound", "gap", "status")}
            if any(model.diverges for model in self.solutions):
                row["separated"] = solution.diverges
            rows.append(row | {"features": design.names(solution.support)})
        return pd.DataFrame(rows)

    def summary(self) -> Summary:
        title = f"{type(self.estimator).__name__}: {len(self)} models over {self.parameter}"
        frame = self.to_frame()
        if "gap" in frame:
            frame["gap"] = frame["gap"].map(percent)
        if self.parameter == "k" and frame["k"].equals(frame["size"]):
            del frame["size"]
        others = [
            (solution.setting[self.parameter], other.certificate.objective, other.certificate.features)
            for solution in self.solutions
            for other in solution.runners_up
            if other.certificate
        ]
        summary = frame_table(title, frame, self.estimator._notes())
        return (
            join(summary, table("Runners-up", [self.parameter, "objective", "features"], others)) if others else summary
        )

    def plot(self, ax: Any = None) -> Any:
        """Plot which features are selected at each k, or the coefficients against alpha."""
        from subsetopt.report import plots

        return (plots.plot_inclusion if self.parameter == "k" else plots.plot_coefficients)(self, ax)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html
