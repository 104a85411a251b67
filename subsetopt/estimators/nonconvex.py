"""Nonconvex penalties. A fit is a stationary point, reached along the path from the empty model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_choice, check_number
from subsetopt.estimators.declaring import parameters
from subsetopt.estimators.penalized import PenalizedModel, check_alphas
from subsetopt.estimators.targets import Classifier, Regressor, RobustRegressor, SmoothRegressor
from subsetopt.losses.base import PIECEWISE_LINEAR, QUADRATIC, SMOOTH, SQUARE_ROOT
from subsetopt.numerics.arrays import Floats
from subsetopt.penalized import adaptive, penalties
from subsetopt.penalized.engine import Engine
from subsetopt.penalized.working import Point

STATIONARY = ["a stationary point of a nonconvex objective, not a proved optimum"]


@parameters
class NonconvexModel(PenalizedModel):
    """A nonconvex penalty.

    Parameters
    ----------
    method : {"cd", "one_step", "lla"}
        Coordinate descent, or local linear approximation from the lasso at the same alpha: one reweighting, or as
        many as it takes to settle.
    """

    method: str = "cd"

    _continuous: ClassVar[bool] = True  # the penalty, at zero too

    def _points(self, engine: Engine, alphas: Floats) -> list[Point]:
        method = check_choice("method", self.method, ("cd", "one_step", "lla"))
        if method == "cd":
            return super()._points(engine, alphas)
        if engine.problem.loss.family == SQUARE_ROOT or engine.penalty.convex or not self._continuous:
            raise InputError(f"method={method!r} needs a continuous concave penalty and a loss other than 'sqrt'.")
        penalty, engine.penalty = engine.penalty, penalties.lasso()
        starts, engine.penalty = engine.solve(alphas), penalty
        steps = 1 if method == "one_step" else 2000
        return [engine.reweighted(alpha, start, steps) for alpha, start in zip(alphas, starts, strict=True)]

    def _notes(self) -> list[str]:
        return STATIONARY


@parameters
class _MCP(NonconvexModel):
    """The minimax concave penalty.

    Parameters
    ----------
    concavity : float
        Above 1.
    """

    concavity: float = 3.0

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        return {"penalty": penalties.mcp(self.concavity)}


@parameters
class MCP(SmoothRegressor, _MCP):
    """RSS / (2n) + the minimax concave penalty, whose slope falls from alpha to 0 at |s * b| = concavity * alpha.

    Parameters
    ----------
    loss : {"squared", "sqrt", "poisson", "negative_binomial", "gamma", "cox"}
        With "sqrt" the level is alpha times the fit's own sqrt(RSS / n), and alpha has the default of `SqrtLasso`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> MCP(alpha=15).fit(X, y).selected_
    ['bmi', 's5']
    """

    families: ClassVar[tuple[str, ...]] = (QUADRATIC, SQUARE_ROOT, SMOOTH)


@parameters
class MCPClassifier(Classifier, _MCP):
    """The mean logistic or hinge loss + the penalty of `MCP`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> MCPClassifier(alpha=0.2).fit(X, y).selected_
    ['mean perimeter']
    """


@parameters
class _SCAD(NonconvexModel):
    """The smoothly clipped absolute deviation.

    Parameters
    ----------
    concavity : float
        Above 2.
    """

    concavity: float = 3.7

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        return {"penalty": penalties.scad(self.concavity)}


@parameters
class SCAD(RobustRegressor, _SCAD):
    """RSS / (2n) + a penalty whose slope is alpha up to |s * b| = alpha, and falls to 0 at concavity * alpha.

    Parameters
    ----------
    loss : {"squared", "sqrt", "poisson", "negative_binomial", "gamma", "cox", "absolute", "quantile"}
        With "sqrt" the level is alpha times the fit's own sqrt(RSS / n), and alpha has the default of `SqrtLasso`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> SCAD(alpha=15).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    families: ClassVar[tuple[str, ...]] = (QUADRATIC, SQUARE_ROOT, SMOOTH, PIECEWISE_LINEAR)


@parameters
class SCADClassifier(Classifier, _SCAD):
    """The mean logistic or hinge loss + the penalty of `SCAD`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> SCADClassifier(alpha=0.2).fit(X, y).selected_
    ['worst concave points']
    """


@parameters
class Bridge(Regressor, NonconvexModel):
    """RSS / (2n) + alpha * sum |s * b|^exponent.

    Parameters
    ----------
    exponent : float
        In (0, 2]. From 1 on the penalty is convex.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> Bridge(alpha=50).fit(X, y).selected_
    ['bmi', 's5']
    """

    exponent: float = 0.5

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        return {"penalty": penalties.bridge(self.exponent)}

    def _notes(self) -> list[str]:
        return STATIONARY if self.exponent < 1 else []


@parameters
class HardRidge(Regressor, NonconvexModel):
    """RSS / (2n), the ridge, and alpha^2 / (2 (1 + ridge)) for each nonzero: hard thresholding, then shrinkage.

    Parameters
    ----------
    loss : {"squared", "sqrt"}
        With "sqrt" the level is alpha times the fit's own sqrt(RSS / n), and alpha has the default of `SqrtLasso`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> HardRidge(alpha=15).fit(X, y).selected_
    ['bmi', 's5']
    """

    loss: str = "squared"

    families: ClassVar[tuple[str, ...]] = (QUADRATIC, SQUARE_ROOT)
    _continuous: ClassVar[bool] = False

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        return {"penalty": penalties.hard(self.ridge)}


@parameters
class SICA(Regressor, NonconvexModel):
    """RSS / (2n) + alpha * sum (a + 1) t / (a + t), with t = |s * b|.

    Parameters
    ----------
    concavity : float
        a. The penalty is l0 as it falls to 0, and l1 as it grows.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> SICA(alpha=100).fit(X, y).selected_
    ['bmi', 's5']
    """

    concavity: float = 1.0

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        return {"penalty": penalties.sica(self.concavity)}


@parameters
class CappedL1(Regressor, NonconvexModel):
    """RSS / (2n) + alpha * sum ((1 - l1_ratio) * min(t, concavity * alpha) + l1_ratio * t), with t = |s * b|.

    Parameters
    ----------
    concavity : float
    l1_ratio : float

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> CappedL1(alpha=15).fit(X, y).selected_
    ['bmi', 'bp', 's3', 's5']
    """

    concavity: float = 2.0
    l1_ratio: float = 0.0

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        return {"penalty": penalties.capped_l1(self.concavity, self.l1_ratio)}


@parameters
class SpikeSlabLasso(Regressor, PenalizedModel):
    """The posterior mode under a mixture of two Laplace priors (Rockova and George, 2018).

    Small coefficients feel a lasso at level `alpha`, the spike, and large ones at level `slab`.

    Parameters
    ----------
    alpha : float or None
        By default 4 sigma / sqrt(n).
    slab : float or None
        By default sigma / n.
    mixing : float or None
        The slab's prior weight. By default it adapts to the number of nonzeros; it ends as `mixing_`.
    noise_variance : float or None
        sigma^2. By default it is estimated, from a refit of the square-root lasso.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> SpikeSlabLasso().fit(X, y).selected_
    ['sex', 'bmi', 'bp', 's3', 's5']
    """

    slab: float | None = None
    mixing: float | None = None
    noise_variance: float | None = None

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        problem, given = sample.problem, self.noise_variance
        variance = (
            adaptive.noise_variance(problem) if given is None else check_number("noise_variance", given, strict=True)
        )
        error = float(np.sqrt(variance / problem.observations))
        slab = (
            error / np.sqrt(problem.observations) if self.slab is None else check_number("slab", self.slab, strict=True)
        )
        mixing = self.mixing if self.mixing is None else check_number("mixing", self.mixing, 0, 1 - 1e-9, strict=True)
        if values is None:
            values = self._grid(sample, 30 * error, (0.02, 0.02))
        alphas = check_alphas([4 * error if alpha is None else alpha for alpha in np.ravel(values)])
        engine, order = Engine(problem, self._full_recipe(sample)), np.argsort(alphas, kind="stable")
        rising = adaptive.spike_slab_path(engine, alphas[order], slab, variance, mixing)
        fits = [rising[position] for position in np.argsort(order)]
        fixed = {"noise_variance_": variance, "slab_": slab}
        return [
            replace(solution, attributes=solution.attributes | fixed | {"mixing_": weight})
            for solution, (_, weight) in zip(self._solutions(engine, alphas, [p for p, _ in fits]), fits, strict=True)
        ]

    def _notes(self) -> list[str]:
        return STATIONARY
