"""Nonconvex penalties. A local method ends at a stationary point, and the exact one at the global minimum."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from subsetopt.constraints.kinds import compile_constraints
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import InputError, check_choice, check_number
from subsetopt.estimators.clustered import ClusteredPenalty
from subsetopt.estimators.exact_parameters import penalty_settings
from subsetopt.estimators.grouped import rotation_of
from subsetopt.estimators.parameters import parameters
from subsetopt.estimators.penalized import PenalizedModel, check_alphas, check_flag
from subsetopt.estimators.targets import Classifier, Regressor, RobustRegressor
from subsetopt.exact.by_penalty import ByPenalty, box_of
from subsetopt.exact.solve import solve
from subsetopt.losses.base import PIECEWISE_LINEAR, QUADRATIC, SMOOTH, SQUARE_ROOT, Loss
from subsetopt.numerics.arrays import Floats
from subsetopt.penalized import adaptive, penalties
from subsetopt.penalized.engine import Engine, Recipe
from subsetopt.penalized.majorise import majorised_path
from subsetopt.penalized.plus import plus_path
from subsetopt.penalized.rotation import Rotation
from subsetopt.penalized.working import Point

STATIONARY = ["a stationary point of a nonconvex objective, not a proved optimum"]


@parameters
class NonconvexModel(PenalizedModel):
    """A nonconvex penalty.

    Parameters
    ----------
    method : {"cd", "lla", "one_step", "dca", "lqa", "exact"}
        Coordinate descent; local linear approximation from the lasso at the same alpha, or one step of it; the
        difference of convex functions; or local quadratic approximation. A piecewise linear loss takes "lla" for "cd".
        "exact" finds the global minimum, with a certificate. It is for least squares and penalties of quadratic pieces.
    constraints : list of `subsetopt.constraints.Sign`
        The signs that coefficients must keep. With method="exact", also `Bounds`.
    time_limit : float or None
        Seconds for the whole call. It is for method="exact", as are the next three.
    gap_tol : float or None
        The relative gap that counts as optimal. By default 1e-9 for the native search and 1e-6 for MIP solvers.
    solver : {"auto", "native", "big_m"}
        The native branch and bound, or the mixed-integer linear formulation; see docs/solvers.md.
    backend : {"auto", "highs", "scip"} or another Pyomo solver's name
        The MIP solver that runs the formulation.
    """

    method: str = "cd"
    time_limit: float | None = 60.0
    gap_tol: float | None = None
    solver: str = "auto"
    backend: str = "auto"

    _methods: ClassVar[tuple[str, ...]] = ("cd", "lla", "one_step", "dca", "lqa", "exact")
    _continuous: ClassVar[bool] = True  # the penalty, at zero too

    @property
    def certifies(self) -> bool:
        return self.method == "exact"

    def _check_parameters(self, loss: Loss) -> None:
        super()._check_parameters(loss)
        if not self.certifies:
            self._refuse(("time_limit", "gap_tol", "solver", "backend"), "is for method='exact'")

    def _signs(self, sample: Sample) -> Floats | None:
        """Under method="exact", return the signs that the bounds imply, for the local methods that start it."""
        if (
            not self.certifies
            or (constraints := compile_constraints(self.constraints, sample.design, sample.problem)) is None
        ):
            return super()._signs(sample)
        low, high = box_of(sample, constraints, np.ones(sample.problem.X.count, dtype=bool))
        return np.where(low >= 0, 1.0, np.where(high <= 0, -1.0, 0.0))

    def _warm_starts(self, engine: Engine, alphas: Floats) -> list[list[Point]]:
        paths = super()._warm_starts(engine, alphas)
        if self._continuous and not engine.penalty.convex:
            engine.recipe = replace(engine.recipe, method="lla")
            paths.append(majorised_path(engine, alphas))
        return paths

    def _solve_path(self, sample: Sample, values: Any) -> list[Solution]:
        if not self.certifies:
            return super()._solve_path(sample, values)
        settings = penalty_settings(sample, self.constraints, self.solver, self.backend, self.gap_tol)
        return solve(sample, ByPenalty(self.objectives(sample, values, settings.constraints)), settings).solutions

    def _check_method(self, sample: Sample, recipe: Recipe) -> str:
        if (method := check_choice("method", self.method, self._methods)) == "exact":
            return "cd"  # for its warm start
        loss = sample.problem.loss
        penalty = recipe.penalty
        if method != "cd" and (loss.family == SQUARE_ROOT or penalty.convex or not self._continuous):
            raise InputError(f"method={method!r} needs a continuous concave penalty and a loss other than 'sqrt'.")
        if method == "dca" and penalty.at(np.zeros(1), np.ones(1))[1, 0] >= penalties.STEEPEST:
            raise InputError("method='dca' needs a penalty with a finite slope at zero. Use 'lla' or 'lqa'.")
        if method == "lqa" and loss.piecewise_linear:
            raise InputError(f"method='lqa' needs a smooth loss, not the {loss.name} loss. Use 'lla' or 'dca'.")
        return method

    def _full_recipe(self, sample: Sample, levels: int = 1) -> Recipe:
        recipe = super()._full_recipe(sample, levels)
        return replace(recipe, method=self._check_method(sample, recipe))

    def _points(self, engine: Engine, alphas: Floats) -> list[Point]:
        return super()._points(engine, alphas) if self.method == "cd" else majorised_path(engine, alphas)

    def _notes(self) -> list[str]:
        return [] if self.certifies else STATIONARY


@parameters
class _Spline(NonconvexModel):
    """A concave penalty of quadratic pieces, whose slope has no jumps and ends at zero.

    Parameters
    ----------
    method : {"cd", "lla", "one_step", "dca", "lqa", "plus", "exact"}
        Coordinate descent; local linear approximation from the lasso at the same alpha, or one step of it; the
        difference of convex functions; local quadratic approximation; or, for least squares, Zhang's PLUS path, of at
        most `max_sweeps` segments. A piecewise linear loss takes "lla" for "cd". "exact" finds the global minimum under
        least squares, with a certificate.
    grouped : bool
        Penalise each factor or group once, as grpreg does: the root mean square of its fitted values, at a level of
        alpha * sqrt(its rank). Without `standardize` it is |b|_2, at alpha * sqrt(its columns).
    """

    grouped: bool = False

    _methods: ClassVar[tuple[str, ...]] = (*NonconvexModel._methods, "plus")

    def _check_method(self, sample: Sample, recipe: Recipe) -> str:
        method = super()._check_method(sample, recipe)
        problem = sample.problem
        if method != "plus":
            return method
        if not problem.loss.quadratic or problem.outputs > 1 or self.grouped:
            raise InputError("method='plus' needs the squared loss, one target and grouped=False. Use 'cd' or 'lla'.")
        if recipe.signs is not None and recipe.factors is not None:
            unpenalised = (recipe.factors == 0) | np.isin(problem.owner, problem.include)
            if recipe.signs[unpenalised].any():
                raise InputError("method='plus' takes no sign on a feature that is included or not penalised.")
        return method

    def _rotation(self, sample: Sample, recipe: Recipe) -> Rotation | None:
        grouped = check_flag("grouped", self.grouped)
        return rotation_of(sample, recipe, bool(self.standardize), {}) if grouped else None

    def _points(self, engine: Engine, alphas: Floats) -> list[Point]:
        return plus_path(engine, alphas) if self.method == "plus" else super()._points(engine, alphas)


@parameters
class _MCP(_Spline):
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
class MCP(RobustRegressor, _MCP, ClusteredPenalty):
    """RSS / (2n) + the minimax concave penalty, whose slope falls from alpha to 0 at |s * b| = concavity * alpha.

    Parameters
    ----------
    loss : {"squared", "sqrt", "poisson", "negative_binomial", "gamma", "cox", "absolute", "quantile"}
        With "sqrt" the level is alpha times the fit's own sqrt(RSS / n), and alpha has the default of `SqrtLasso`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> MCP(alpha=15).fit(X, y).selected_
    ['bmi', 's5']
    """

    families: ClassVar[tuple[str, ...]] = (QUADRATIC, SQUARE_ROOT, SMOOTH, PIECEWISE_LINEAR)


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
class _SCAD(_Spline):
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
class SCAD(RobustRegressor, _SCAD, ClusteredPenalty):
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
class _Bridge(NonconvexModel):
    """A power of each coefficient.

    Parameters
    ----------
    exponent : float
        In (0, 2]. From 1 on the penalty is convex, and above 1 it sets nothing to zero.
    """

    exponent: float = 0.5

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        return {"penalty": penalties.bridge(self.exponent)}

    def _notes(self) -> list[str]:
        return super()._notes() if self.exponent < 1 else []


@parameters
class Bridge(Regressor, _Bridge):
    """RSS / (2n) + alpha * sum |s * b|^exponent.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> Bridge(alpha=50).fit(X, y).selected_
    ['bmi', 's5']
    """


@parameters
class BridgeClassifier(Classifier, _Bridge):
    """The mean logistic loss + the penalty of `Bridge`. With loss="hinge", the Lq support vector machine.

    Liu, Zhang, Park and Ahn (2007) choose the exponent from the data, as `Tuned` does with a grid of them.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> BridgeClassifier(alpha=0.2, loss="hinge").fit(X, y).selected_
    ['worst radius', 'worst concave points']
    """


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
        The penalty is capped at this multiple of alpha.
    l1_ratio : float
        The share of the penalty that is a plain lasso, and is not capped.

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
        engine = Engine(problem, self._full_recipe(sample))
        order = np.argsort(alphas, kind="stable")
        rising = adaptive.spike_slab_path(engine, alphas[order], slab, variance, mixing)
        fits = [rising[position] for position in np.argsort(order)]
        fixed = {"noise_variance_": variance, "slab_": slab}
        solutions = []
        for solution, (_, weight) in zip(self._solutions(engine, alphas, [p for p, _ in fits]), fits, strict=True):
            engine.penalty = penalties.spike_slab(slab, weight, problem.observations / variance)
            penalty = engine.penalty_at(solution.setting["alpha"], solution.columns, solution.coefficients)
            solution = replace(solution, attributes=solution.attributes | fixed | {"mixing_": weight})
            solutions.append(solution.with_penalty(problem, penalty))
        return solutions

    def _notes(self) -> list[str]:
        return STATIONARY
