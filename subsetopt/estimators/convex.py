"""The lasso and its convex kin. Their shared parameters are those of `PenalizedModel`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from subsetopt.core.loss_problem import LossProblem
from subsetopt.core.solution import Solution
from subsetopt.errors import InputError, check_choice, check_number
from subsetopt.estimators.base import Classifier, Regressor, Sample, parameters
from subsetopt.estimators.path import Path
from subsetopt.estimators.penalized import PenalizedModel
from subsetopt.numerics.arrays import Floats, Table
from subsetopt.penalized import penalties
from subsetopt.penalized.engine import Engine, Recipe
from subsetopt.penalized.ridge import MOST_ROWS, wide_ridge

WITH_ROBUST = ("squared", "absolute", "quantile")


@parameters
class Lasso(Regressor, PenalizedModel):
    """RSS / (2n) + alpha * |s * b|_1. With loss="absolute" or "quantile", that mean loss replaces the first term.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> Lasso(alpha=20).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    loss: str = "squared"
    quantile: float = 0.5

    _losses: ClassVar[tuple[str, ...]] = WITH_ROBUST


@parameters
class LassoClassifier(Classifier, PenalizedModel):
    """The mean logistic loss + alpha * |s * b|_1. With loss="hinge", the l1 support vector machine."""


@parameters
class _ElasticNet(PenalizedModel):
    l1_ratio: float | None = None

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        default = 1.0 if self.ridge else 0.5
        ratio = default if self.l1_ratio is None else check_number("l1_ratio", self.l1_ratio, 0, 1)
        return {"penalty": penalties.lasso(), "l1_ratio": ratio}


@parameters
class ElasticNet(Regressor, _ElasticNet):
    """RSS / (2n) + alpha * (l1_ratio * |s * b|_1 + (1 - l1_ratio) * |s * b|^2 / 2) + ridge * |s * b|^2 / 2.

    `l1_ratio` is 0.5 by default, or 1 if a `ridge` is given: the two levels are then alpha and ridge.
    """


@parameters
class ElasticNetClassifier(Classifier, _ElasticNet):
    """`ElasticNet` with the logistic loss. With loss="hinge", the doubly regularised support vector machine."""


@parameters
class Ridge(Regressor, PenalizedModel):
    """RSS / (2n) + (alpha + ridge) * |s * b|^2 / 2. With neither given, alpha is 0.1. A path varies alpha."""

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        return {"penalty": replace(penalties.lasso(), sparse=False), "l1_ratio": 0.0}

    def _solve(self, sample: Sample) -> Solution:
        return self._solve_path(sample, [0.1 * (not self.ridge) if self.alpha is None else self.alpha])[0]

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        problem, alphas = sample.problem, self._levels(sample, values, 1.0)
        wide = problem.X.rows <= min(problem.X.count, MOST_ROWS)
        if not wide or self.penalty_factor is not None or not (alphas + problem.ridge).all():
            return super()._solve_path(sample, alphas)
        every, fits = np.arange(problem.X.count), wide_ridge(problem, alphas + problem.ridge)
        return [
            Solution.of_coefficients(problem, every, fit, {"alpha": alpha}, ridge=alpha + problem.ridge)
            for alpha, fit in zip(alphas.tolist(), fits, strict=True)
        ]

    def _grid(self, sample: Sample, largest: float, ratios: tuple[float, float] = (0, 0)) -> Floats:
        return super()._grid(sample, 1e3 / (float(sample.problem.scale.max()) or 1.0) ** 2, (1e-8, 1e-6))


@parameters
class SqrtLasso(Regressor, PenalizedModel):
    """sqrt(RSS / n + ridge * |s * b|^2) + alpha * |s * b|_1.

    The default alpha, 1.1 * Phi^-1(1 - 0.025 / p) / sqrt(n), needs no estimate of the noise.
    """

    def _is_square_root(self) -> bool:
        return True


@parameters
class RelaxedLasso(Regressor, PenalizedModel):
    """The lasso's features, shrunk less. `relax` is 1 for the lasso and 0 for its least-squares refit.

    With method="blend" the coefficients are relax * lasso + (1 - relax) * refit. With
    method="meinshausen" they are a second lasso on those features, at relax * alpha.
    """

    relax: float = 0.5
    method: str = "blend"

    def _relaxed(self, sample: Sample, values: Any, relaxes: Any) -> list[Solution]:
        """One lasso path serves every value of `relax`."""
        problem, recipe = sample.problem, self._full_recipe(sample)
        relaxes = [check_number("relax", relax, 0, 1) for relax in relaxes]
        blend = check_choice("method", self.method, ("blend", "meinshausen")) == "blend"
        unpenalised = replace(problem, scale=problem.scale * problem.candidates[problem.owner])
        solutions, fit = [], None
        for lasso in super()._solve_path(sample, values):
            if fit is None or not np.array_equal(fit.columns, lasso.columns):
                fit = unpenalised.refit(lasso.support, lasso.columns)
            for relax in relaxes:
                columns, mixed = lasso.columns, relax * lasso.coefficients + (1 - relax) * fit.coefficients
                if not blend and 0 < relax < 1:
                    kept = np.isin(np.arange(problem.X.count), lasso.columns)
                    engine = Engine(problem, replace(recipe, factors=np.where(kept, self._factors(sample), np.inf)))
                    columns, mixed = engine.coefficients(engine.solve(np.array([relax * lasso.setting["alpha"]]))[0])
                rest: dict[str, Any] = {"ridge": problem.ridge, "attributes": lasso.attributes}
                solutions.append(
                    Solution.of_coefficients(problem, columns, mixed, lasso.setting | {"relax": relax}, **rest)
                )
        return solutions

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        return self._relaxed(sample, values, [self.relax])

    def path(self, X: Table, y: Any, alphas: Any = None, sample_weight: Any = None, relaxes: Any = None) -> Path:
        """Fit at each alpha, and there at each of `relaxes` if they are given."""
        sample = self._sample(X, y, sample_weight)
        solutions = self._relaxed(sample, alphas, [self.relax] if relaxes is None else relaxes)
        return Path(self._with(), sample.design, sample.classes, solutions)


@parameters
class _Adaptive(PenalizedModel):
    initial: Any = "auto"

    def _initial(self, sample: Sample) -> Floats:
        """The first estimate of s * b, in the units of y."""
        problem, design = sample.problem, sample.design
        if not isinstance(self.initial, str):
            given = np.asarray(self.initial, dtype=float)
            if given.shape != (problem.X.count,) or not np.isfinite(given).all():
                raise InputError(f"initial needs one finite coefficient for each of {problem.X.count} columns.")
            return given * design.scaling.length * problem.scale
        kind = check_choice("initial", self.initial, ("auto", "ols", "ridge", "lasso"))
        usable = np.flatnonzero(problem.allowed[problem.owner] & (problem.norms > 0))
        first, tall = np.zeros(problem.X.count), len(usable) + problem.centred < len(problem.root_weights)
        if kind == "ols" and not tall:
            raise InputError("initial='ols' needs more rows than columns. Use 'ridge' or 'lasso'.")
        if kind == "ols" or (kind == "auto" and tall and len(usable) <= 2000 and sample.classes is None):
            first[usable] = replace(problem, ridge=0.0).refit((), usable).coefficients
        else:
            smooth = (
                problem.squares if isinstance(problem, LossProblem) and problem.loss.name != "logistic" else problem
            )
            sparse = kind == "lasso" or (kind == "auto" and not (tall and len(usable) <= 2000))
            engine = Engine(
                replace(smooth, ridge=0.0), Recipe(replace(penalties.lasso(), sparse=sparse), l1_ratio=float(sparse))
            )
            alpha = 0.05 * engine.largest_alpha if sparse else 0.01 / (float(problem.scale.max()) or 1.0) ** 2
            columns, values = engine.coefficients(engine.solve(np.array([alpha]))[0])
            first[columns] = values
        return np.where(np.abs(first) > 1e-13, first, 0.0) * problem.scale * design.target_length

    def _weights(self, first: Floats, exponent: float) -> Floats:
        return np.divide(1, np.abs(first) ** exponent, out=np.full(len(first), np.inf), where=first != 0)

    def _grid(self, sample: Sample, largest: float, ratios: tuple[float, float] = (0, 0)) -> Floats:
        return super()._grid(sample, largest, (1e-6, 1e-3))  # the weights spread the entries out


@parameters
class _AdaptiveLasso(_Adaptive):
    exponent: float = 1.0

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        exponent = check_number("exponent", self.exponent, strict=True)
        return {"penalty": penalties.lasso(), "factors": self._weights(self._initial(sample), exponent)}


@parameters
class AdaptiveLasso(Regressor, _AdaptiveLasso):
    """RSS / (2n) + alpha * sum |s_j b_j| / |s_j first_j|^exponent. With `ridge`, the adaptive elastic net.

    `initial` gives the first estimate: "ols", "ridge" (0.01), "lasso" (at its default alpha), an array
    of coefficients, or "auto", which is "ols" with more rows than columns and "lasso" otherwise.
    """

    loss: str = "squared"
    quantile: float = 0.5

    _losses: ClassVar[tuple[str, ...]] = WITH_ROBUST


@parameters
class AdaptiveLassoClassifier(Classifier, _AdaptiveLasso):
    """`AdaptiveLasso` with the logistic or hinge loss. "auto" starts from "ridge" in place of "ols"."""


@parameters
class NonNegativeGarrote(Regressor, _Adaptive):
    """b = c * first with c >= 0, minimising RSS / (2n) + alpha * sum(c). `initial` is as in `AdaptiveLasso`."""

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        first = self._initial(sample)
        return {"penalty": penalties.lasso(), "factors": self._weights(first, 1.0), "signs": np.sign(first)}
