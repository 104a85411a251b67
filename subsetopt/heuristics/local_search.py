"""Local search by additions, removals and swaps of whole features, for any model, size penalty and constraints."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subsetopt.constraints.propagation import FREE, IN, OUT, Rules, propagate, rules_of
from subsetopt.constraints.refit import within_limits
from subsetopt.constraints.relaxed import with_equalities
from subsetopt.constraints.rows import Constraints
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Model, Problem
from subsetopt.core.size_penalty import SizePenalty
from subsetopt.heuristics import tableau
from subsetopt.heuristics.gram_scorer import TABU_STEPS
from subsetopt.heuristics.moves import Moves, MoveScorer
from subsetopt.heuristics.scorers import GRAM_LIMIT, IntervalScorer, needs_surrogate, scorer_for
from subsetopt.numerics.arrays import Ints, Support, as_support, indices, largest
from subsetopt.numerics.tolerances import IMPROVEMENT, TIED_CHANGE, TIED_SCORE

QUICK_FITS = 3  # neighbours that are fitted at one step, unless the search is thorough
CONSTRAINED_FITS = 8  # the same under constraints, for each feature that may leave
WORKING_SET = 200  # features that one pass over wide data adds to the working set
MOST_PASSES = 8  # over wide data, or of a new surrogate, in one descent

# The work of the steps, in multiplications of the compiled search. It only shares out time, the same way in every run.
STEP_WORK = 5e5
FIT_WORK = 3e5


class Scored(NamedTuple):
    score: float  # infinite for a subset that the constraints forbid
    support: Support


class LocalSearch:
    """Improves subsets of one problem. Without a size penalty, a subset's score is its value.

    A `thorough` search makes the best move at each step, as stepwise selection must. Otherwise it takes shortcuts that
    end at a local optimum or close to one. An instance is for one thread.

    Attributes
    ----------
    work
        The multiplications so far, roughly.
    """

    def __init__(
        self,
        problem: Problem,
        clock: Clock,
        size_penalty: SizePenalty | None = None,
        constraints: Constraints | None = None,
        thorough: bool = False,
    ) -> None:
        self.problem = problem
        self.clock = clock
        self.size_penalty = size_penalty
        self.constraints = constraints
        self.thorough = thorough
        self.work = 0.0
        self._fits_every_move = False
        self._constrained_scores: dict[Support, float] = {}

    @cached_property
    def scorer(self) -> MoveScorer:
        problem = self.problem
        if problem.loss.quadratic and problem.nuisance is not None and self.thorough:
            return IntervalScorer(problem, self.clock)
        if problem.model is Model.SQUARES:
            problem = with_equalities(problem, self.constraints)
        return scorer_for(problem, self.clock, stable=self.thorough and self.size_penalty is None)

    @cached_property
    def _rules(self) -> Rules:
        assert self.constraints is not None
        every = np.arange(self.problem.features)
        return rules_of(self.constraints, (), every, every, self.problem.features)

    def _score(self, value: float, size: int, rank: int) -> float:
        return value if self.size_penalty is None else float(self.size_penalty.score(value, size, rank))

    def _count_fit(self, support: Support) -> None:
        problem = self.problem
        columns = len(support) * problem.X.count / problem.features + 4
        self.work += problem.refit_passes * (FIT_WORK + problem.X.rows * columns**2 / 2)

    def scored(self, support: Support) -> Scored:
        self._count_fit(support)
        if self.constraints is None:
            value, rank = self.scorer.move_to(support)
            return Scored(self._score(value, len(support), rank), support)
        if support not in self._constrained_scores:
            fit = None
            if self.constraints.allows(support):
                fit = within_limits(self.problem, self.constraints, self.problem.refit_until(support, self.clock))
            self._constrained_scores[support] = self._score(fit.value, len(support), fit.rank) if fit else math.inf
        return Scored(self._constrained_scores[support], support)

    def completed(self, support: Support, k: int) -> Support | None:
        """Add the features that the constraints then force. None if no allowed subset of k or fewer holds these."""
        if self.constraints is None:
            return support
        problem = self.problem
        states = np.where(problem.candidates | (problem.allowed & self.constraints.may_need_redundant), FREE, OUT)
        states[list(support)] = IN
        if len(support) > k or not propagate(self._rules, states, k - len(support)):
            return None
        return as_support(np.flatnonzero((self._rules.states != FREE) & (self._rules.states != OUT)))

    def _most_fits(self, size: int, swap: bool) -> float:
        if self._fits_every_move:
            return math.inf
        if self.thorough and not swap:
            return self.scorer.affordable_fits()
        if self.constraints is not None and self.scorer.exact:
            return CONSTRAINED_FITS * (1 + size * swap)
        return QUICK_FITS

    def _fitted(self, moves: Moves, move: int, support: Support, below: float) -> Scored:
        if self.constraints is not None:
            return self.scored(support)
        self._count_fit(support)
        rank = int(moves.ranks[move])
        cutoff = below if self.size_penalty is None else float(self.size_penalty.limit(below, len(support), rank))
        return Scored(self._score(self.scorer.value_of(support, cutoff), len(support), rank), support)

    def _ranked_moves(self, support: Support, add: bool, drop: bool, swap: bool) -> tuple[Moves, np.ndarray]:
        self.scorer.move_to(support)
        moves = self.scorer.moves(add, drop, swap)
        X = self.problem.X
        is_swept = self.problem.loss.quadratic and X.count <= GRAM_LIMIT
        self.work += STEP_WORK + 200 * len(moves.values)
        self.work += X.count**2 if is_swept else X.entries * min(X.count / 4, 15 + len(support) * swap / 2)
        if self.size_penalty is None:
            return moves, moves.values
        return moves, self.size_penalty.score(moves.values, moves.sizes(support), moves.ranks)

    def best_move(
        self,
        current: Scored,
        below: float = math.inf,
        *,
        add: bool = False,
        drop: bool = False,
        swap: bool = False,
        k: int | None = None,
    ) -> Scored | None:
        """Return the best neighbour by these kinds of move, if it scores below `below`.

        Given `k`, a move brings in the features that it forces. Otherwise it is skipped if it breaks a constraint.
        """
        moves, estimates = self._ranked_moves(current.support, add, drop, swap)
        if not len(estimates):
            return None
        if self.scorer.exact and self.constraints is None:
            least = estimates.min()
            tolerance = TIED_CHANGE * abs(least - current.score) + TIED_SCORE * least
            move = int(np.argmax(estimates <= least + min(tolerance, TIED_CHANGE * max(least, current.score))))
            return Scored(float(estimates[move]), moves.applied(move, current.support)) if least < below else None
        best = None
        fits = self._most_fits(len(current.support), swap)
        for move in np.argsort(estimates, kind="stable").tolist():
            if self.scorer.bounds_values and estimates[move] >= below:  # constraints only raise a value
                break
            support: Support | None = moves.applied(move, current.support)
            if k is not None and support is not None:
                support = self.completed(support, k)
            if support is None or support == current.support or not self._allows(support):
                continue
            neighbour = self._fitted(moves, move, support, below)
            if neighbour.score < below * (1 - IMPROVEMENT):
                best = neighbour
                below = neighbour.score
            fits -= 1
            takes_first = self._fits_every_move or (swap and self.constraints is not None and not self.thorough)
            if fits <= 0 or self.clock.overdue or (takes_first and best is not None):
                break
        return best

    def _allows(self, support: Support) -> bool:
        return self.constraints is None or self.constraints.allows(support)

    def walk(self, start: Support, add: bool) -> Iterator[Scored]:
        """Yield the start, and then the best addition or removal each time, whether or not it lowers the score."""
        current: Scored | None = self.scored(start)
        while current is not None:
            yield current
            current = self.best_move(current, add=add, drop=not add)

    def resize(self, support: Support, k: int) -> Support:
        """Step backward or forward to k features. Forward steps end early if the time is up or nothing helps."""
        grows = len(support) < k
        for step in self.walk(support, add=grows):
            if len(step.support) == k or (grows and self.clock.overdue):
                break
        return step.support

    def first_allowed(self, start: Support, k: int) -> Scored:
        """Add promising features until the constraints hold. The score is infinite if they never do."""
        support = self.completed(start, k)
        while support is not None and self.scored(support).score == math.inf and not self.clock.overdue:
            moves, estimates = self._ranked_moves(support, add=True, drop=False, swap=False)
            ranked = moves.entering[np.argsort(estimates, kind="stable")]
            redundant = np.setdiff1d(np.flatnonzero(self.problem.allowed), [*ranked, *support])
            larger = (self.completed(as_support((*support, feature)), k) for feature in (*ranked, *redundant))
            support = next(filter(None, larger), None)
        return self.scored(start if support is None else support)

    def grow(self, start: Support, k: int) -> Scored:
        """Add the best feature each time, with those that it forces, while that lowers the score."""
        current = self.first_allowed(start, k)
        while len(current.support) < k and current.score < math.inf and not self.clock.overdue:
            larger = self.best_move(current, current.score * (1 - IMPROVEMENT), add=True, k=k)
            if larger is None:
                break
            current = larger
        return current

    def descend(self, start: Support, k: int) -> Scored:
        """Reach a local optimum of at most k features from a start that holds the included ones."""
        problem = self.problem
        k = min(k, problem.features)
        if self.constraints is not None:
            allowed = self.first_allowed(start if len(start) <= k else problem.include, k)
            return allowed if allowed.score == math.inf else self._descend_by_moves(allowed, k)
        if needs_surrogate(problem):
            reached = self._descend_on_surrogates(start if len(start) <= k else problem.include, k)
            return self._descend_by_moves(reached, k) if self.thorough and not problem.has_slow_refits else reached
        if self._is_wide and not self.thorough:
            return self._descend_on_working_sets(start, k)
        if self._is_compiled:
            self.work += STEP_WORK + 20.0 * k * k * problem.X.count
            return Scored(*tableau.descend(problem, start, k))
        return self._descend_by_moves(self.scored(start), k)

    @property
    def _is_wide(self) -> bool:
        problem = self.problem
        is_absorbed = problem.model is Model.ABSORBED_FACTOR
        return problem.X.count > GRAM_LIMIT and problem.features > 4 * WORKING_SET and not is_absorbed

    @property
    def _is_compiled(self) -> bool:
        """Does the compiled descent take this search? It knows only least squares on single columns."""
        is_plain = self.size_penalty is None and self.constraints is None and not self.thorough
        return is_plain and self.problem.model is Model.SQUARES and not self.problem.grouped

    def _descend_by_moves(self, current: Scored, k: int) -> Scored:
        """Make improving moves until a local optimum is reached. Swaps are tried last, since they cost most."""
        while len(current.support) > k:
            current = self.best_move(current, drop=True) or self.scored(self.problem.include)
        for _ in range(20 * (k + 5)):  # rough scores could lead round in a circle
            below = current.score * (1 - IMPROVEMENT)
            better = self.best_move(current, below, add=len(current.support) < k, drop=True, k=k)
            if better is None and not self.clock.expired:
                better = self.best_move(current, below, swap=True, k=k)
            current = better or current
            if better is None or self.clock.overdue:
                break
        return current

    def _descend_on_surrogates(self, start: Support, k: int) -> Scored:
        """Descend on the surrogate at the current subset, for as long as a refit confirms a lower score."""
        problem = self.problem
        is_late = self.clock.interrupted or (self.clock.overdue and start != problem.include)
        if problem.has_slow_refits and is_late:
            return Scored(math.inf, start)
        current = self.scored(start)
        for _ in range(MOST_PASSES):
            surrogate, scale = problem.surrogate(problem.refit_until(current.support, self.clock))
            size_penalty = self.size_penalty and self.size_penalty.of_scaled(scale)
            inner = LocalSearch(surrogate, self.clock, size_penalty)
            trial = self.scored(inner.descend(current.support, k).support)
            self.work += inner.work + surrogate.X.entries * min(surrogate.X.count, WORKING_SET) / 4
            if not trial.score < current.score:
                break
            current = trial
            if current.score == 0 or self.clock.expired:
                break
        return current

    def _most_correlated(self, support: Support, count: int) -> Ints:
        """Return the subset together with the features that are most correlated with its residual."""
        problem = self.problem
        correlations = problem.per_feature(problem.X.correlate(problem.residual(problem.refit(support))) ** 2)
        return np.union1d(largest(np.where(problem.candidates, correlations, -1.0), count), indices(support))

    def _improving(self, current: Scored, k: int) -> Ints:
        """Return the features whose addition or swap would score lowest, from one scan of all, if any of them gains."""
        moves, estimates = self._ranked_moves(current.support, add=len(current.support) < k, drop=False, swap=True)
        best = largest(-estimates, WORKING_SET)
        is_better = len(best) > 0 and estimates[best[0]] < current.score * (1 - IMPROVEMENT)
        return moves.entering[best] if is_better else indices([])

    def _descend_among(self, working: Ints, support: Support, k: int) -> Scored:
        inner = _NarrowSearch(self.problem.restricted(working), self.clock, self.size_penalty)
        score, inside = inner.descend(as_support(np.searchsorted(working, support)), k)
        self.work += inner.work + 4 * STEP_WORK + inner.problem.X.entries * (20 + len(working) / 4)
        return Scored(score, as_support(working[list(inside)]))

    def _descend_on_working_sets(self, support: Support, k: int) -> Scored:
        """Descend among a few features, which are renewed from the residual until the subset stays the same."""
        working = indices(support)
        for _ in range(MOST_PASSES):
            count = WORKING_SET + (k if self.size_penalty is None else len(support))
            kept = working if len(working) < 3 * count else indices(support)
            working = np.union1d(kept, self._most_correlated(support, count))
            self.work += 4.0 * self.problem.X.entries
            current = self._descend_among(working, support, k)
            previous = support
            support = current.support
            if support == previous or self.clock.expired:
                break
        return current

    def _descend_by_scans(self, current: Scored, k: int) -> Scored:
        """Descend among a few features, which are renewed from a scan of all swaps until none of those gains."""
        working = indices(current.support)
        while not self.clock.expired and len(entering := self._improving(current, k)):
            kept = working if len(working) < 3 * WORKING_SET else indices(current.support)
            working = np.union1d(kept, entering)
            better = self._descend_among(working, current.support, k)
            if not better.score < current.score * (1 - IMPROVEMENT):
                break
            current = better
        return current

    @property
    def _scans(self) -> bool:
        return self._is_wide and self.constraints is None and not needs_surrogate(self.problem)

    def explore(self, start: Support, k: int, random: np.random.Generator) -> Scored:
        """Descend from this start, after a tabu search where the model has a quick one. Wide data get all swaps."""
        problem = self.problem
        if self._scans:
            return self._descend_by_scans(self._descend_on_working_sets(start, k), k)
        if self.size_penalty is not None and self.constraints is None and not needs_surrogate(problem):
            start = self.scorer.tabu(start, k, self.size_penalty, random)
            self.work += TABU_STEPS * (3.0 * problem.X.count + 400) * problem.X.count
        return self.descend(start, k)

    def polish(self, start: Support, k: int) -> Scored:
        """Descend until no addition, removal or swap improves the subset, or the time is up."""
        self._fits_every_move = True
        return (self._descend_by_scans if self._scans else self._descend_by_moves)(self.scored(start), k)


class _NarrowSearch(LocalSearch):
    """The search within a working set, however large that is."""

    @property
    def _is_wide(self) -> bool:
        return False
