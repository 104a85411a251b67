"""The lasso and its convex kin."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from subsetopt.core.problem import Problem, Refit
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_choice, check_number
from subsetopt.estimators.base import Grid
from subsetopt.estimators.clustered import ClusteredPenalty
from subsetopt.estimators.parameters import parameters
from subsetopt.estimators.path import Path
from subsetopt.estimators.penalized import PenalizedModel
from subsetopt.estimators.targets import Classifier, Regressor, RobustRegressor, SmoothRegressor
from subsetopt.losses.base import SMOOTH, SQUARE_ROOT
from subsetopt.numerics.arrays import Floats, Table
from subsetopt.penalized import penalties
from subsetopt.penalized.engine import Engine, Recipe
from subsetopt.penalized.ridge import MOST_ROWS, wide_ridge
from subsetopt.penalized.runs import Runs

RELAXES = (1.0, 0.75, 0.5, 0.25, 0.0)  # that are tuned among by default


@parameters
class Lasso(RobustRegressor, ClusteredPenalty):
    """Minimises RSS / (2n) + alpha * |s * b|_1.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> Lasso(alpha=20).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """


@parameters
class LassoClassifier(Classifier, PenalizedModel):
    """Minimises the mean logistic loss + alpha * |s * b|_1. With loss="hinge", the l1 support vector machine.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> LassoClassifier(alpha=0.3).fit(X, y).selected_
    ['worst perimeter', 'worst concave points']
    """


@parameters
class _ElasticNet(PenalizedModel):
    """A lasso with a ridge.

    Parameters
    ----------
    l1_ratio : float or None
        0.5 by default, or 1 if a `ridge` is given: the two levels are then alpha and ridge.
    """

    l1_ratio: float | None = None

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        default = 1.0 if self.ridge else 0.5
        ratio = default if self.l1_ratio is None else check_number("l1_ratio", self.l1_ratio, 0, 1)
        return {"penalty": penalties.lasso(), "l1_ratio": ratio}


@parameters
class ElasticNet(SmoothRegressor, _ElasticNet, ClusteredPenalty):
    """Minimises RSS / (2n) + alpha * (l1_ratio * |s * b|_1 + (1 - l1_ratio) * |s * b|^2 / 2) + ridge * |s * b|^2 / 2.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ElasticNet(alpha=35, ridge=0.1).fit(X, y).selected_
    ['bmi', 's5']
    """


@parameters
class ElasticNetClassifier(Classifier, _ElasticNet):
    """The mean logistic loss + the penalty of `ElasticNet`. With loss="hinge", the doubly regularised SVM.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> ElasticNetClassifier(alpha=0.75).fit(X, y).selected_
    ['worst perimeter', 'worst concave points']
    """


@parameters
class Ridge(Regressor, PenalizedModel):
    """Minimises RSS / (2n) + (alpha + ridge) * |s * b|^2 / 2.

    Parameters
    ----------
    alpha : float or None
        A path varies it. With neither it nor `ridge` given, it is 0.1.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> round(Ridge(alpha=1).fit(X, y).r2_, 3)
    0.451
    """

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        return {"penalty": replace(penalties.lasso(), sparse=False), "l1_ratio": 0.0}

    def _solve(self, sample: Sample) -> Solution:
        return self._solve_path(sample, [0.1 * (not self.ridge) if self.alpha is None else self.alpha])[0]

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        problem = sample.problem
        alphas = self._levels(sample, values, 1.0)
        wide = problem.X.rows <= min(problem.X.count, MOST_ROWS)
        if not wide or self.penalty_factor is not None or self.constraints or not (alphas + problem.ridge).all():
            return super()._solve_path(sample, alphas)
        every = np.arange(problem.X.count)
        fits = wide_ridge(problem, alphas + problem.ridge)
        solutions = (
            Solution.of_coefficients(problem, every, fit, {"alpha": alpha}, ridge=alpha + problem.ridge)
            for alpha, fit in zip(alphas.tolist(), fits, strict=True)
        )
        return [solution.with_elastic_net(problem, 0.0, solution.ridge) for solution in solutions]

    def _grid(self, sample: Sample, largest: float, ratios: tuple[float, float] = (0, 0)) -> Floats:
        return super()._grid(sample, 1e3 / (float(sample.problem.scale.max()) or 1.0) ** 2, (1e-8, 1e-6))


@parameters
class SqrtLasso(Regressor, PenalizedModel):
    """Minimises sqrt(RSS / n + ridge * |s * b|^2) + alpha * |s * b|_1.

    Parameters
    ----------
    alpha : float or None
        The default, 1.1 * Phi^-1(1 - 0.025 / p) / sqrt(n), needs no estimate of the noise.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> SqrtLasso().fit(X, y).selected_
    ['bmi', 'bp', 's3', 's5']
    """

    families: ClassVar[tuple[str, ...]] = (SQUARE_ROOT,)


def _within_signs(problem: Problem, recipe: Recipe, fit: Refit) -> Refit:
    """The fit of the same columns with no penalty, under the recipe's signs."""
    factors = np.full(problem.X.count, np.inf)
    factors[fit.columns] = 1.0
    engine = Engine(problem, replace(recipe, factors=factors))
    values = np.zeros(problem.X.count)
    point = engine.solve(np.zeros(1))[0]
    columns, nonzero = engine.coefficients(point)
    values[columns] = nonzero
    return replace(fit, coefficients=values[fit.columns], intercept=point.intercept)


@parameters
class _RelaxedLasso(PenalizedModel):
    """A lasso, and a refit of its features.

    Parameters
    ----------
    relax : float
        1 for the lasso and 0 for its refit.
    method : {"blend", "meinshausen"}
        The coefficients are relax * lasso + (1 - relax) * refit, or a second lasso on those features at relax * alpha.
    """

    relax: float = 0.5
    method: str = "blend"

    _minimises_its_penalty: ClassVar[bool] = False

    def _relaxed(self, sample: Sample, values: Any, relaxes: Any) -> list[Solution]:
        """Return the relaxed fits at every alpha and every value of `relax`, from a single lasso path."""
        problem = sample.problem
        recipe = self._full_recipe(sample)
        relaxes = [check_number("relax", relax, 0, 1) for relax in relaxes]
        blend = check_choice("method", self.method, ("blend", "meinshausen")) == "blend"
        unpenalised = replace(problem, scale=problem.scale * problem.candidates[problem.owner])
        terms = Engine(problem, recipe)
        solutions = []
        fit = None
        for lasso in super()._solve_path(sample, values):
            if fit is None or not np.array_equal(fit.columns, lasso.columns):
                fit = unpenalised.refit(lasso.support, lasso.columns)
                if recipe.signs is not None and (fit.coefficients * recipe.signs[fit.columns] < 0).any():
                    fit = _within_signs(problem, recipe, fit)
            for relax in relaxes:
                columns = lasso.columns
                mixed = relax * lasso.coefficients + (1 - relax) * fit.coefficients
                intercept = relax * lasso.intercept + (1 - relax) * fit.intercept
                if not blend and 0 < relax < 1:
                    kept = np.isin(np.arange(problem.X.count), lasso.columns)
                    engine = Engine(problem, replace(recipe, factors=np.where(kept, self._factors(sample), np.inf)))
                    point = engine.solve(np.array([relax * lasso.setting["alpha"]]))[0]
                    (columns, mixed) = engine.coefficients(point)
                    intercept = point.intercept
                rest: dict[str, Any] = {"ridge": problem.ridge, "attributes": lasso.attributes}
                setting = lasso.setting | {"relax": relax}
                solution = Solution.of_coefficients(problem, columns, mixed, setting, intercept, **rest)
                penalty = terms.penalty_at(relax * setting["alpha"], solution.columns, solution.coefficients)
                solutions.append(solution.with_penalty(problem, penalty))
        return solutions

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        return self._relaxed(sample, values, [self.relax])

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
        relaxes: Any = None,
    ) -> Path:
        """Fit at each alpha, and there at each of `relaxes` if they are given."""
        grid = {"alpha": alphas, "relax": [self.relax] if relaxes is None else relaxes}
        return self.tuning_path(self._sample(X, y, sample_weight, offset, strata, clusters), grid)

    def path_grid(self, grid: Grid) -> Grid:
        usual = RELAXES if self.relax == _RelaxedLasso.relax else [self.relax]
        return {**super().path_grid(grid), "relax": grid.get("relax", usual)}

    def tuning_path(self, sample: Sample, grid: Grid) -> Path:
        return self._path(sample, self._relaxed(sample, grid.get("alpha"), grid["relax"]))


@parameters
class RelaxedLasso(SmoothRegressor, _RelaxedLasso):
    """The lasso's features, shrunk less.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> RelaxedLasso(alpha=20).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """


@parameters
class RelaxedLassoClassifier(Classifier, _RelaxedLasso):
    """The features of `LassoClassifier`, shrunk less.

    Parameters
    ----------
    loss : {"logistic"}
        With three classes or more it is multinomial.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> RelaxedLassoClassifier(alpha=0.3).fit(X, y).selected_
    ['worst perimeter', 'worst concave points']
    """

    families: ClassVar[tuple[str, ...]] = (SMOOTH,)


@parameters
class _Adaptive(PenalizedModel):
    """A penalty with adaptive weights from an initial estimate.

    Parameters
    ----------
    initial : {"auto", "ols", "ridge", "lasso"} or an array of coefficients
        The first estimate. "ridge" is at 0.01 and "lasso" at its default alpha. "auto" is "lasso" with no more rows
        than columns, and otherwise "ols", or "ridge" for classes, counts, gamma and Cox.
    """

    initial: Any = "auto"

    def _initial(self, sample: Sample) -> Floats:
        """The first estimate of s * b, in the units of y."""
        problem, design = sample.problem, sample.design
        if not isinstance(self.initial, str):
            given = np.asarray(self.initial, dtype=float)
            if given.shape[-1:] != design.units.shape or not np.isfinite(given).all():
                raise InputError(f"initial needs one finite coefficient for each of {len(design.units)} columns.")
            sizes = given if given.ndim == 1 else np.linalg.norm(given, axis=0)
            return np.repeat(sizes * design.scaling.length, problem.outputs) * problem.scale
        kind = check_choice("initial", self.initial, ("auto", "ols", "ridge", "lasso"))
        usable = np.flatnonzero(problem.allowed[problem.owner] & (problem.norms > 0))
        first = np.zeros(problem.X.count)
        tall = len(usable) + problem.intercepts < problem.capacity
        if kind == "ols" and not tall:
            raise InputError("initial='ols' needs more rows than columns. Use 'ridge' or 'lasso'.")
        if kind == "ols" or (kind == "auto" and tall and len(usable) <= 2000 and problem.loss.in_units_of_y):
            first[usable] = replace(problem, ridge=0.0).refit((), usable).coefficients
        else:
            smooth = problem.squares if problem.loss.piecewise_linear else problem
            sparse = kind == "lasso" or (kind == "auto" and not (tall and len(usable) <= 2000))
            engine = Engine(
                replace(smooth, ridge=0.0), Recipe(replace(penalties.lasso(), sparse=sparse), l1_ratio=float(sparse))
            )
            alpha = 0.05 * engine.largest_alpha if sparse else 0.01 / (float(problem.scale.max()) or 1.0) ** 2
            columns, values = engine.coefficients(engine.solve(np.array([alpha]))[0])
            first[columns] = values
        first = first if problem.outputs == 1 else Runs.of_width(problem.outputs, len(first)).norms(first)
        return np.where(np.abs(first) > 1e-13, first, 0.0) * problem.scale * design.target_length

    def _weights(self, first: Floats, exponent: float) -> Floats:
        return np.divide(1, np.abs(first) ** exponent, out=np.full(len(first), np.inf), where=first != 0)

    def _grid(self, sample: Sample, largest: float, ratios: tuple[float, float] = (0, 0)) -> Floats:
        return super()._grid(sample, largest, (1e-6, 1e-3))  # the weights spread the entries out


@parameters
class _AdaptiveLasso(_Adaptive):
    """A lasso with adaptive weights from an initial estimate.

    Parameters
    ----------
    exponent : float
        Each penalty is divided by this power of the first estimate.
    """

    exponent: float = 1.0

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        exponent = check_number("exponent", self.exponent, strict=True)
        return {"penalty": penalties.lasso(), "factors": self._weights(self._initial(sample), exponent)}


@parameters
class AdaptiveLasso(RobustRegressor, _AdaptiveLasso):
    """Minimises RSS / (2n) + alpha * sum |s_j b_j| / |s_j first_j|^exponent. With `ridge`, the adaptive elastic net.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> AdaptiveLasso(alpha=300).fit(X, y).selected_
    ['bmi', 's5']
    """


@parameters
class AdaptiveLassoClassifier(Classifier, _AdaptiveLasso):
    """The mean logistic or hinge loss + the penalty of `AdaptiveLasso`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> AdaptiveLassoClassifier(alpha=0.2).fit(X, y).selected_
    ['worst radius', 'worst concave points']
    """


@parameters
class NonNegativeGarrote(Regressor, _Adaptive):
    """b = c * first with c >= 0, minimising RSS / (2n) + alpha * sum(c).

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> NonNegativeGarrote(alpha=300).fit(X, y).selected_
    ['bmi', 's5']
    """

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        first = self._initial(sample)
        problem = sample.problem
        signs = np.sign(first) * problem.candidates[problem.owner]
        return {"penalty": penalties.lasso(), "factors": self._weights(first, 1.0), "signs": signs}
