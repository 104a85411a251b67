"""How well a fitted model predicts some rows: explained variation, discrimination and calibration."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.metrics import r2_score, roc_auc_score

from subsetopt.core.newton.losses import Evaluation
from subsetopt.data.design import prepare
from subsetopt.data.predictor import Predictor
from subsetopt.data.rows import Rows, class_codes
from subsetopt.losses.base import Loss
from subsetopt.numerics.arrays import Floats
from subsetopt.selection.scoring import Scorer

CONSTANT = 1e-12  # a linear predictor that varies by less than this share of its size has no slope


@dataclass(frozen=True)
class Performance:
    """A model on some rows, whose weights are "counts" or "relative". Clusters' effects are left out."""

    model: Any
    rows: Rows
    weighting: str

    @cached_property
    def _predictor(self) -> Predictor:
        predictor: Predictor = self.model.predictor()
        return predictor

    @property
    def _loss(self) -> Loss:
        return self._predictor.loss

    @cached_property
    def _linear(self) -> Floats:
        return self._predictor.linear(self.rows.table, self.rows.offset)

    @cached_property
    def _offset(self) -> Floats:
        return np.zeros(len(self.rows)) if self.rows.offset is None else self.rows.offset

    @cached_property
    def _target(self) -> Any:
        """The target as the loss codes it."""
        if (classes := self._predictor.classes) is None:
            return self.rows.y
        return self._loss.encode(class_codes(classes, self.rows.y), len(classes))

    def _score(self, name: str, linear: Floats) -> float:
        scorer = Scorer(name, self._loss, getattr(self.model, "quantile", 0.5), self.weighting)
        return float(scorer(self.rows, linear[:, None], self._predictor.classes)[0])

    def _recalibrated(self, with_slope: bool) -> tuple[float, Any]:
        """Refit the loss to the linear predictor, or to an intercept alone. Return the slope and the intercept.

        The offset keeps its coefficient of 1. The slope is NaN if the predictor is constant or separates the rows.
        """
        rows = self.rows
        score = self._linear - self._offset
        varies = np.ptp(score[rows.weights > 0]) > CONSTANT * np.abs(self._linear).max()
        design, problem = prepare(
            score[:, None],
            self._target,
            rows.weights,
            loss=self._loss,
            weighting=self.weighting,
            offset=rows.offset,
            strata=rows.strata,
        )
        refit = problem.refined(problem.refit((0,) if with_slope and varies else ()))
        slope, intercept = design.unscale(refit.columns, refit.coefficients, refit.intercept)
        return (float(slope[0]) if varies and not problem.diverges(refit) else np.nan), intercept

    def _common_slope(self) -> float:
        """Return the one factor on all classes' linear predictors that fits best, with a free intercept for each."""
        weights = self.rows.weights / self.rows.weights.sum()
        centred = (self._linear - weights @ self._linear).T
        spread = float(np.sqrt((centred**2 @ weights).sum()))
        wrong = self._linear.argmax(axis=1) != self._target.argmax(axis=1)
        if spread <= CONSTANT * np.abs(self._linear).max() or not weights @ wrong:
            return np.nan
        response = self._loss.response(self._target, weights)
        scores = centred / spread

        def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
            evaluation = Evaluation(self._loss, response, (point[0] * scores + point[1:, None]).ravel())
            gradient = -evaluation.dual.reshape(scores.shape)
            return evaluation.value, np.append((gradient * scores).sum(), gradient.sum(axis=1))

        best = minimize(loss_and_gradient, np.zeros(len(scores) + 1), jac=True, method="BFGS", tol=1e-9)
        return float(best.x[0] / spread)

    def _slope(self) -> float:
        return self._common_slope() if self._linear.ndim > 1 else self._recalibrated(with_slope=True)[0]

    def _deviance_r2(self) -> float:
        """Return the share of the null deviance that the model explains. The null model has the offset too."""
        null = self._score("deviance", self._offset + self._recalibrated(with_slope=False)[1])
        return 1 - self._score("deviance", self._linear) / null if null > 0 else np.nan

    def _of_probabilities(self) -> dict[str, float]:
        """Return the AUC and the Brier score. Over more than two classes the first is a mean, and the second a sum."""
        rows = self.rows
        observed = rows.y[:, None] == self._predictor.classes
        probabilities = self._predictor.probabilities(rows.table, rows.offset)
        brier = float(np.average(((observed - probabilities) ** 2).sum(axis=1), weights=rows.weights))
        if observed.shape[1] == 2:
            return {"auc": self._score("auc", self._linear), "brier": brier / 2}
        return {"auc": float(roc_auc_score(observed, probabilities, sample_weight=rows.weights)), "brier": brier}

    def scores(self) -> dict[str, float]:
        """Return the scores that suit the loss, by name. One that is undefined on these rows is NaN."""
        loss = self._loss
        if loss.gives_probabilities:
            return self._of_probabilities() | {"calibration_slope": self._slope()}
        if loss.classifies:
            return {name: self._score(name, self._linear) for name in ("auc", "error_rate")}
        if loss.survival:
            return {"concordance": self._score("concordance", self._linear), "calibration_slope": self._slope()}
        if loss.smooth:
            return {"deviance_r2": self._deviance_r2(), "calibration_slope": self._slope()}
        scores = {"r2": float(r2_score(self.rows.y, self._linear, sample_weight=self.rows.weights))}
        if loss.piecewise_linear:
            scores[loss.scores[0]] = self._score(loss.scores[0], self._linear)
        return scores
