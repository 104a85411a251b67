"""The semidefinite relaxation under a smooth loss.

A *round* takes the terms and the centre that the latest models predict to be best, forms the damped model there,
bounds it as least squares, and checks that the bound holds for the loss. Most nodes take one or two.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.numerics.arrays import EPS, Floats, Ints
from subsetopt.search.semidefinite import node as kernel
from subsetopt.search.semidefinite.centre import Centre, Modeller
from subsetopt.search.semidefinite.gram import Gram
from subsetopt.search.semidefinite.limits import Counts
from subsetopt.search.semidefinite.quadratic import relaxed_centre
from subsetopt.search.semidefinite.relaxation import Dual, Relaxation
from subsetopt.search.semidefinite.state import EXCLUDED, INCLUDED, TERM
from subsetopt.search.smooth.block import SearchBlock

WARM_ROUNDS = 3
COLD_ROUNDS = 10
# In units of count. Past any of these, the node's full model is fitted afresh.
HIGHEST_CENTRE = 5.0  # its loss above the limit
FARTHEST_CENTRE = 3.0  # what a better one may gain
MOST_OMITTED = 0.2  # the growth in the loss of the rows that are left out
WORTH_BRANCHING = 0.4  # in units of count: a feature with no term that seems to gain less waits until it is fixed
WORK_RATIO = 0.8  # the time of a fit's multiplications, over that of the kernel's
ROUND_WORK = 1.5e6  # for its bookkeeping
SOLVING = kernel.BOUND_ONLY | kernel.BY_TERMS


class SmoothRelaxation(Relaxation):
    """`gram` only gives the features their ranks, and the values a scale. A dual's `centre` is a `Centre`."""

    def __init__(self, gram: Gram, counts: Counts, block: SearchBlock, clock: Clock) -> None:
        self.modeller = Modeller(block, gram.features, gram.scale, clock)
        super().__init__(gram, counts, self.modeller.starts)
        self.clock = clock
        self._status["margin"] = self.modeller.model.margin
        self._noise = np.zeros(self._size)

    def _predicted(self, start: Dual, cutoffs: Floats) -> Dual:
        """Return the best terms for the undamped model that the damped one allows, with their relaxed solution."""
        centre = start.centre
        models = centre.models
        _, dual = self._bound_node(start, cutoffs, SOLVING, models.grams, models.roles, self._noise)
        dual.centre = Centre(centre.coefficients.copy(), centre.damping)
        if dual.value > -np.inf:
            relaxed_centre(*self._workspace, models.grams[0], models.scales, dual.centre.coefficients)
        return dual

    def _on_damped(self, start: Dual, cutoffs: Floats, flags: int) -> tuple[int, Dual]:
        model = self.modeller.model
        return self._bound_node(start, cutoffs, flags, model.grams[1:], model.roles, self._noise)

    def _rounds(self, start: Dual, cutoffs: Floats, ceiling: float) -> tuple[int, Dual]:
        """Take rounds until one settles something, or another is not worth it. The value is -inf if none holds.

        A warm start has a ceiling on its centre's loss, and fails early where a fit of the full model would do better.
        """
        modeller = self.modeller
        is_warm = ceiling < np.inf
        for left in reversed(range(WARM_ROUNDS if is_warm else COLD_ROUNDS)):
            self.work += ROUND_WORK
            predicted = self._predicted(start, cutoffs)
            surplus = max(-self.deficit, 0.0) / predicted.tau
            if not modeller.form_damped(predicted.centre, self.gram.scale * (ceiling + 2 * surplus)):
                break
            verdict, dual = self._on_damped(predicted, cutoffs, SOLVING)
            if dual.value == -np.inf:
                return verdict, dual
            excess, gain = modeller.check(self._workspace)
            holds = excess < np.inf
            deficit = self.deficit + dual.tau * excess * (1 + 1e-9)
            if deficit < 0:
                return kernel.CLOSED, dual
            is_astray = dual.tau * gain > FARTHEST_CENTRE or (left == 0 and self.deficit < 0)
            if gain == np.inf or (is_warm and not holds and is_astray):
                break
            accepted = start.centre.models.accepted if holds or not modeller.leave_out_stubborn_rows() else np.inf
            centre = Centre(predicted.centre.coefficients, modeller.next_damping, modeller.models(accepted))
            is_last = left == 0 or self.clock.expired or dual.tau * (gain + excess) < deficit
            if holds or is_last:
                modeller.model.grams[1, -1, -1] -= excess if holds else 0.0
                flags = kernel.BY_TERMS | kernel.KEEP_POINT | (0 if holds else kernel.BRANCH_ONLY)
                verdict, checked = self._on_damped(dual, cutoffs, flags)
                if is_last or verdict in (kernel.CLOSED, kernel.FIXED):
                    return verdict, replace(checked, centre=centre)
            start = replace(dual, centre=centre)
        return kernel.FAILED, start

    def _least_tau(self, limits: Floats) -> float:
        """Return 1 over the most that a count can be worth. A node that is far from closing would send tau to 0."""
        if len(limits) > 1 and limits[1] < limits[0]:
            return float(1 / (limits[0] - limits[1]))
        explained = self.modeller.problem.at_null.value / self.gram.scale - limits[-1]
        return float(max(len(limits) - 1, 1) / max(explained, 1e-6))

    def _solved(self, start: Dual, cutoffs: Floats) -> tuple[int, Dual, Dual]:
        """Return the verdict, the point of the last round, and one whose bound holds in case that has none."""
        limits = self._limits_of(cutoffs)
        spent = int(self._weights[start.states == INCLUDED].sum())
        if (least := max(start.low, spent)) > min(start.high, len(limits) - 1):
            return kernel.CLOSED, start, start
        self._status["least_tau"] = least_tau = self._least_tau(limits)
        if start.centre is None:
            start = replace(start, tau=least_tau, value=-np.inf, centre=Centre(np.zeros(self._size)))
        self.modeller.go_to(start.states, start.centre)
        if start.centre.models is not None:
            verdict, dual = self._rounds(start, cutoffs, limits[least] + HIGHEST_CENTRE / start.tau)
            if verdict != kernel.FAILED:
                return verdict, dual, start
        limit = self.gram.scale * limits[least]
        full, centre = self.modeller.fit_in_full(start.centre, limit)
        if full >= limit:
            return kernel.CLOSED, start, start
        if not self.modeller.form_damped(centre, np.inf):
            return kernel.FAILED, start, start
        value = max(start.value, (start.tau * full / self.gram.scale + spent) * (1 - 4 * EPS))
        start = replace(start, value=value, centre=centre._replace(models=self.modeller.models(np.inf)))
        return *self._rounds(start, cutoffs, np.inf), start

    def solve(self, start: Dual, cutoffs: Floats, flags: int) -> tuple[int, Dual]:
        """Bound the node, its included features alone too."""
        verdict, dual, fallback = self._solved(start, cutoffs)
        self.work += WORK_RATIO * self.modeller.take_work()
        if verdict in (kernel.CLOSED, kernel.FAILED):
            return verdict, fallback
        termless = self.modeller.termless(dual.centre.models, start.states)
        if dual.value == -np.inf:
            point = dual.point * np.sqrt(fallback.tau / dual.tau)
            dual = replace(dual, point=point, tau=fallback.tau, value=fallback.value)
        elif (unaffordable := termless & (self._weights > self.deficit * (1 + 16 * EPS))).any():
            dual.states[unaffordable] = EXCLUDED  # including one adds its whole weight to the bound
            verdict = kernel.FIXED
        if verdict == kernel.FIXED:
            return verdict, self.child(dual, dual.states)
        if termless.any():
            worths = self.modeller.worths(dual.centre.models, termless) * dual.tau / self.gram.scale
            if verdict == kernel.OPEN or worths.max() > WORTH_BRANCHING:
                return int(np.flatnonzero(termless)[worths.argmax()]), dual
        return verdict, dual

    def tightest(self, start: Dual, known: Floats, cutoffs: Floats) -> Dual:
        """Return the point as it is, since its tau is never far below the one that suits the gap."""
        return start

    def child(self, dual: Dual, states: Ints) -> Dual:
        """The models serve the child too, unless it excludes a column with no term, or rows should come back."""
        child = super().child(dual, states)
        child.centre = dual.centre
        models = dual.centre.models
        roles = self.modeller.leaving_roles(models, states)
        omits_too_much = dual.tau * (models.omitted - models.accepted) > MOST_OMITTED * self.gram.scale
        if len(roles) and (omits_too_much or (roles != TERM).any()):
            child.centre = dual.centre._replace(models=None)
        return child

    def portable(self, dual: Dual) -> Dual:
        return replace(dual, centre=dual.centre and Centre(dual.centre.coefficients))
