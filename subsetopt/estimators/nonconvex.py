"""Nonconvex penalties. A fit is a stationary point, reached along the path from the empty model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from subsetopt.core.solution import Solution
from subsetopt.errors import InputError, check_choice, check_number
from subsetopt.estimators.base import Classifier, Regressor, Sample, parameters
from subsetopt.estimators.penalized import PenalizedModel, check_alphas
from subsetopt.numerics.arrays import Floats
from subsetopt.penalized import adaptive, penalties
from subsetopt.penalized.engine import Engine
from subsetopt.penalized.working import Point

STATIONARY = ["a stationary point of a nonconvex objective, not a proved optimum"]


@parameters
class NonconvexModel(PenalizedModel):
    """`method` is "cd" for coordinate descent, or local linear approximation from the lasso at the
    same alpha: "one_step" for one reweighting, "lla" for as many as it takes to settle.
    """

    method: str = "cd"

    def _points(self, engine: Engine, alphas: Floats) -> list[Point]:
        method = check_choice("method", self.method, ("cd", "one_step", "lla"))
        if method == "cd":
            return super()._points(engine, alphas)
        if self._is_square_root() or engine.penalty.convex or isinstance(self, HardRidge):
            raise InputError(f"method={method!r} needs a continuous concave penalty and a loss other than 'sqrt'.")
        penalty, engine.penalty = engine.penalty, penalties.lasso()
        starts, engine.penalty = engine.solve(alphas), penalty
        steps = 1 if method == "one_step" else 2000
        return [engine.reweighted(alpha, start, steps) for alpha, start in zip(alphas, starts, strict=True)]

    def _notes(self) -> list[str]:
        return STATIONARY


@parameters
class _MCP(NonconvexModel):
    concavity: float = 3.0

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        return {"penalty": penalties.mcp(self.concavity)}


@parameters
class MCP(Regressor, _MCP):
    """The minimax concave penalty: its slope falls from alpha to 0 at |s * b| = concavity * alpha.

    With loss="sqrt" the level is alpha times the fit's own sqrt(RSS / n), and alpha has the default of `SqrtLasso`.
    """

    loss: str = "squared"

    _losses: ClassVar[tuple[str, ...]] = ("squared", "sqrt")


@parameters
class MCPClassifier(Classifier, _MCP):
    """`MCP` with the logistic or hinge loss."""


@parameters
class _SCAD(NonconvexModel):
    concavity: float = 3.7

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        return {"penalty": penalties.scad(self.concavity)}


@parameters
class SCAD(Regressor, _SCAD):
    """The slope is alpha up to |s * b| = alpha, and falls to 0 at concavity * alpha.

    `loss` is "squared", "sqrt" (as in `MCP`), "absolute" or "quantile".
    """

    loss: str = "squared"
    quantile: float = 0.5

    _losses: ClassVar[tuple[str, ...]] = ("squared", "sqrt", "absolute", "quantile")


@parameters
class SCADClassifier(Classifier, _SCAD):
    """`SCAD` with the logistic or hinge loss."""


@parameters
class Bridge(Regressor, NonconvexModel):
    """alpha * sum |s * b|^exponent, for an exponent in (0, 2]. From 1 on it is convex."""

    exponent: float = 0.5

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        return {"penalty": penalties.bridge(self.exponent)}

    def _notes(self) -> list[str]:
        return STATIONARY if self.exponent < 1 else []


@parameters
class HardRidge(Regressor, NonconvexModel):
    """The ridge, and alpha^2 / (2 (1 + ridge)) for each nonzero: hard thresholding at alpha, then shrinkage."""

    loss: str = "squared"

    _losses: ClassVar[tuple[str, ...]] = ("squared", "sqrt")

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        return {"penalty": penalties.hard(self.ridge)}


@parameters
class SICA(Regressor, NonconvexModel):
    """alpha * (a + 1) t / (a + t) with t = |s * b| and a = `concavity`: l0 as a falls to 0, l1 as it grows."""

    concavity: float = 1.0

    def _recipe(self, sample: Sample) -> dict[str, Any]:
        return {"penalty": penalties.sica(self.concavity)}


@parameters
class CappedL1(Regressor, NonconvexModel):
    """alpha * ((1 - l1_ratio) * min(t, concavity * alpha) + l1_ratio * t), with t = |s * b|."""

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
    alpha, slab : float or None
        By default 4 sigma / sqrt(n) and sigma / n.
    mixing : float or None
        The slab's prior weight. By default it adapts to the number of nonzeros; it ends as `mixing_`.
    noise_variance : float or None
        sigma^2. By default it is estimated, from a refit of the square-root lasso.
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
