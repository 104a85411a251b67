"""What uneven sample weights may hide in rounding: a difference between columns, or the errors on the light rows."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from subsetopt.core.absorbed_factor import absorb_factor
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Problem
from subsetopt.core.rank_guard import RankGuard
from subsetopt.core.squares import Squares
from subsetopt.losses.squared import Squared
from subsetopt.numerics.arrays import Floats, Ints, Support, as_support, indices
from subsetopt.numerics.columns import standardize
from subsetopt.numerics.tolerances import DAMPING_RIDGE, MILD_SHRINKAGE, SAFE_RISK

QUICK_CELLS = 1e7
MARGIN = 2.0  # times the resolution, so that a difference at its very edge raises no alarm


def _is_independent(problem: Problem) -> bool:
    columns = problem.usable_columns
    if not problem.can_analyse(columns):
        return False
    analysis = problem.rank_analysis
    risk = problem.resolution[columns[analysis.basis] * problem.outputs] @ analysis.inverse_distances
    return bool(not len(analysis.spare) and risk < SAFE_RISK)


class WeightGuard:
    """Checks a problem before its search. `may_absorb` says whether the solver may use `absorb_factor`.

    Attributes
    ----------
    hidden
        Features that the weights may make look constant or collinear. A solver's bound holds only if there is none.
    """

    def __init__(self, problem: Problem, clock: Clock, may_absorb: bool = False) -> None:
        self.problem = problem
        reduction = problem.source.reduction
        weights = np.sqrt(reduction.weights[:2]) if reduction else problem.root_weights
        self.shrinkage = float(weights.min() / weights.max())
        self.is_even = self.shrinkage * MARGIN >= 1
        columns = indices([]) if self.is_even else self._hidden_columns(clock, may_absorb)
        self.hidden: Support = as_support(problem.owner[columns * problem.outputs])

    @cached_property
    def _unweighted(self) -> Problem:
        """The design columns under equal weights, with no target and no ridge."""
        problem = self.problem
        source = problem.source
        errors: Floats | float = 0.0
        if reduction := source.reduction:
            count = len(source.columns)
            source = replace(source, matrix=reduction.unweighted[:, :count], target=reduction.unweighted[:, count:])
            errors = source.scaling.errors * source.scaling.inverse
        rows = len(source.target)
        weights = np.full(rows, 1 / rows)
        columns, scaling = standardize(source.matrix, weights, problem.centred)
        return problem.as_kind(
            Squares,
            loss=Squared(),
            X=columns,
            y=np.zeros(rows),
            owner=problem.owner[:: problem.outputs],
            norms=(scaling.length > 0) * 1.0,
            scale=np.zeros(columns.count),
            resolution=np.append(MARGIN * (scaling.resolution + errors), 0.0),
            root_weights=np.sqrt(weights),
            source=replace(source, scaling=scaling),
            contrasts=np.ones((1, 1)),
            ridge=0.0,
            length=1.0,
        )

    def _hidden_in(self, weighted: Problem, reference: Problem) -> Ints:
        """Return the design columns that are hidden in one form of the problem."""
        in_table = reference.source.columns
        units = (weighted.source.scaling.length * reference.source.scaling.inverse)[in_table]

        def in_reference_units(columns: Ints) -> tuple[Floats, Floats]:
            block = weighted.X.plain.take(columns) * units[columns, None]
            return block, weighted.resolution[columns * weighted.outputs] * units[columns]

        return in_table[RankGuard(reference).hidden(self.shrinkage, in_reference_units)]

    def _hidden_columns(self, clock: Clock, may_absorb: bool) -> Ints:
        problem = self.problem
        allowed = np.flatnonzero(problem.allowed[problem.owner[:: problem.outputs]])
        usable = problem.usable_columns
        if len(constant := np.setdiff1d(allowed, usable, assume_unique=True)):
            varies = (self._unweighted.norms[constant] > 0) & (self._unweighted.resolution[constant] < 1)
            if varies.any():
                return constant[varies]
        if problem.ridges[usable * problem.outputs].min(initial=np.inf) >= DAMPING_RIDGE:
            return indices([])
        absorbed = absorb_factor(problem) if may_absorb else None
        if absorbed is not None and (reference := absorb_factor(self._unweighted)) is not None:
            without = self._hidden_in(absorbed.factor_cases.without, reference.factor_cases.without)
            return np.union1d(without, self._hidden_in(absorbed.factor_cases.within, reference.factor_cases.within))
        weighted = problem.squares.compressed(clock)
        if clock.expired and weighted.X.entries > QUICK_CELLS:  # there is no time to check, or to prove anything
            return usable
        return indices([]) if _is_independent(weighted) else self._hidden_in(weighted, self._unweighted.compressed())

    def fakes_exact_fit(self, support: Support) -> bool:
        """Return whether a subset whose weighted residual is lost in rounding plainly misses the light rows."""
        if self.shrinkage >= MILD_SHRINKAGE or not self.problem.loss.in_units_of_y:
            return False
        even = self._unweighted
        targets, scaling = standardize(even.source.target.reshape(even.X.rows, -1), even.weights, even.centred)
        for target, of_target in zip(targets.take(slice(None)), scaling.resolution, strict=True):
            resolution = np.append(even.resolution[:-1] / MARGIN, of_target) / MILD_SHRINKAGE
            problem = replace(even, y=target, resolution=resolution)
            if (absorb_factor(problem) or problem).refit(support).value > 0:
                return True
        return False
