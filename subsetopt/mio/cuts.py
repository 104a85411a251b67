"""Cuts on the value as a function of the selection z: value >= constant - slopes'z.

With a ridge, or a diagonal lifted into one, every dual vector gives such a cut, and the residual of a
support gives one that is exact there (Bertsimas and Van Parys, 2020). With or without one, the value
never falls when features are removed, which gives a cut that is exact on any design.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subsetopt.core.problem import Refit
from subsetopt.mio.presolve import Reduction
from subsetopt.numerics.arrays import Floats, Support, as_support, indices
from subsetopt.search.bounds.relaxation import worths

GROW_LIMIT = 100  # features, up to which a support is grown before it is cut off


class Cut(NamedTuple):
    constant: float
    slopes: Floats  # over the reduction's features

    def at(self, z: Floats) -> float:
        return float(self.constant - self.slopes @ z)


class Cutter:
    """Makes the cuts of one reduced problem. `lower_bound` bounds the values of a support and its subsets from below,
    under any side constraints, and `best` gives the incumbent's value.
    """

    def __init__(
        self, reduction: Reduction, lower_bound: Callable[[Support], float], best: Callable[[], float]
    ) -> None:
        self.reduction = reduction
        self.lower_bound = lower_bound
        self.best = best
        self.lifted = reduction.lifted
        self.features = self.places = indices(reduction.features)
        self.held = np.isin(self.features, reduction.included)
        if self.lifted and 2 * len(self.features) < reduction.problem.features:  # spare each cut a pass over the rest
            self.lifted = replace(self.lifted, problem=self.lifted.problem.restricted(self.features))
            self.places = np.arange(len(self.features))

    def _tidy(self, constant: float, slopes: Floats) -> Cut:
        """Tighten a cut's slopes by the lower bound, and fold tiny ones, which solvers drop, into its constant."""
        constant = constant - slopes[self.held].sum()
        slopes = np.where(self.held, 0.0, slopes)
        if not constant > self.reduction.lower_bound:
            return Cut(0.0, np.zeros(len(slopes)))
        slopes = np.minimum(slopes, constant - self.reduction.lower_bound)
        tiny = slopes < 1e-9 * self.reduction.typical
        constant -= np.sort(slopes[tiny])[::-1][: self.reduction.picks].sum()
        return Cut(float(constant), np.where(tiny, 0.0, slopes))

    def from_residual(self, residual: Floats) -> Cut:
        assert self.lifted is not None
        problem, offset, factor = self.lifted.problem, self.lifted.offset, self.lifted.factor
        constant, worth = worths(problem, residual, tuple(self.places[self.held].tolist()))
        return self._tidy(offset + factor * constant, factor * problem.per_feature(worth)[self.places])

    def at_point(self, z: Floats) -> Cut | None:
        """The tangent of the Boolean relaxation at z, where each feature's ridge is divided by its z."""
        if self.lifted is None:
            return None
        problem = self.lifted.problem
        used = z > 1e-7
        shares = np.ones(problem.features)
        shares[self.places[used]] = z[used]
        part = replace(problem, scale=problem.scale / np.sqrt(shares[problem.owner]))
        return self.from_residual(part.dual_source(part.refit(tuple(self.places[used].tolist()))))

    def _monotone(self, support: Support, value: float) -> Cut:
        value = min(value, 2 * self.reduction.threshold)
        return self._tidy(value, np.where(np.isin(self.features, support), 0.0, np.inf))

    def _grow(self, fit: Refit, target: float) -> tuple[Support, float]:
        """Add features, the least useful first, for as long as the lower bound stays at the target or above."""
        problem = self.reduction.problem
        scores = problem.per_feature(problem.X.correlate(problem.residual(fit)) ** 2)
        waiting = [
            int(feature) for feature in self.features[np.argsort(scores[self.features])] if feature not in fit.support
        ]
        batch = max(1, len(waiting) // 3)
        while waiting:
            trial = problem.refit(as_support([*fit.support, *waiting[:batch]]))
            if trial.lower_bound >= target and problem.covers_subsets(trial):
                fit = trial
                waiting = waiting[batch:]
            elif batch == 1:
                waiting = waiting[1:]
            else:
                batch //= 2
        return fit.support, fit.lower_bound

    def at_support(self, support: Support) -> list[Cut]:
        """Return cuts, at least one of which attains this support's lower bound."""
        problem = self.reduction.problem
        lower_bound = self.lower_bound(support)
        z = np.isin(self.features, support) * 1.0
        best = min(self.best(), self.reduction.threshold)
        cuts = [cut] if (cut := self.at_point(z)) else []
        weak = cut is None or np.count_nonzero(cut.constant - cut.slopes @ z - cut.slopes * (1 - z) < best) > len(z) / 4
        if cut is None or cut.constant - cut.slopes @ z < lower_bound * (1 - 1e-8):
            cuts.append(self._monotone(support, lower_bound))
        slow = not problem.loss.quadratic and cut is not None
        if weak and not slow and len(self.features) <= GROW_LIMIT and lower_bound > best:
            fit = problem.refit(support)
            if fit.lower_bound > best:
                cuts.append(self._monotone(*self._grow(fit, best)))
        return cuts
