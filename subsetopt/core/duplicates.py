"""Features that are copies of one another, up to sign and units, and other features that add nothing."""

from functools import cached_property

import numpy as np

from subsetopt.core.problem import Problem, Refit
from subsetopt.numerics.arrays import Bools, Floats, Ints, Support, as_support, indices
from subsetopt.numerics.tolerances import DUPLICATE_SHARE

SPANNED_PULL = 1e-7  # a column with a larger cosine to a fit's residual is not in its span
TIED_BASIS = 1e-11  # the relative difference in value that two bases of one span may show
MOST_SUSPECTS = 20


class Duplicates:
    """Finds identical features by a fingerprint, and confirms them on the data."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.slack = problem.per_feature(problem.resolution[:-1])

    @cached_property
    def marks(self) -> Floats:
        probe = np.sin(np.arange(1.0, self.problem.X.rows + 1) ** 2)
        return self.problem.per_feature(np.abs(self.problem.X.correlate(probe / np.linalg.norm(probe))))

    def _same(self, ones: Ints, others: Ints, share: float = 1.0) -> Bools:
        problem = self.problem
        same = problem.widths[ones] == problem.widths[others]
        left, right = problem.columns_of(ones[same]), problem.columns_of(others[same])
        a, b = problem.X.take(left), problem.X.take(right)
        a -= b * np.sign(np.einsum("ij,ij->i", a, b))[:, None]
        differ = np.einsum("ij,ij->i", a, a) > (share * (problem.resolution[left] + problem.resolution[right])) ** 2
        differ |= np.abs(problem.ridges[left] - problem.ridges[right]) > 1e-14 * problem.ridges[left]
        pair = np.repeat(np.flatnonzero(same), problem.widths[ones[same]])
        same[pair[differ]] = False
        return same

    def first(self, among: Ints) -> Ints:
        """For each of the sorted features `among`, the first of them that is identical to it."""
        first = among.copy()
        waiting = np.argsort(self.marks[among], kind="stable")
        while len(waiting) > 1:
            marks, slack = self.marks[among[waiting]], self.slack[among[waiting]]
            starts = np.append(True, np.diff(marks) > slack[1:] + slack[:-1])
            if starts.all():
                break
            leaders = np.minimum.reduceat(waiting, np.flatnonzero(starts))[np.cumsum(starts) - 1]
            waiting, leaders = waiting[leaders != waiting], leaders[leaders != waiting]
            same = self._same(among[waiting], among[leaders])
            first[waiting[same]] = among[leaders[same]]
            waiting = waiting[~same]
        return first

    def are_safe(self, among: Ints, first: Ints) -> bool:
        """Can each of these features stand for its copies in every subset?

        Copies differ by rounding. Beside a third column that is nearly the same, that little is magnified.
        """
        problem = self.problem
        copies = among != first
        if self._same(among[copies], first[copies], DUPLICATE_SHARE).all():
            return True
        squares = problem.squares
        return squares.covers_subsets(squares.refit(as_support([*problem.include, *among])))

    def prefer_first(self, support: Support) -> Support:
        """Return the support with each feature replaced by its earliest duplicate that is not yet in it."""
        chosen = set(support)
        free = self.problem.candidates
        for feature in support:
            distance = np.abs(self.marks[:feature] - self.marks[feature])
            close = (distance <= self.slack[:feature] + self.slack[feature]) & free[:feature] & free[feature]
            for earlier in np.flatnonzero(close).tolist():
                if earlier not in chosen and self._same(indices([earlier]), indices([feature]))[0]:
                    chosen = chosen - {feature} | {earlier}
                    break
        return as_support(chosen)


def without_redundant(problem: Problem, fit: Refit) -> Refit:
    """Leave out features that are dependent on the others, or that an exact fit does not need."""
    if fit.value > 0 and fit.independent.all():
        return fit
    for feature in reversed(fit.support):
        if feature not in problem.include:
            smaller = problem.refit(tuple(other for other in fit.support if other != feature))
            fit = smaller if smaller.rank == fit.rank or smaller.value == 0 else fit
    return fit


def with_earliest_basis(problem: Problem, fit: Refit) -> Refit:
    """Exchange features for earlier ones while the span stays the same, so that rounding does not decide such a tie."""
    if problem.ridge > 0 or fit.value == 0 or not fit.support:
        return fit
    residual = problem.residual(fit)
    pulls = problem.per_feature(np.abs(problem.X.correlate(residual)))
    may_be_spanned = problem.candidates & (pulls <= SPANNED_PULL * np.linalg.norm(residual))
    may_be_spanned[list(fit.support)] = False
    suspects = np.flatnonzero(may_be_spanned[: fit.support[-1]])[:MOST_SUSPECTS].tolist()
    if not suspects:
        return fit
    squares = problem.squares if problem.loss.smooth else problem
    support = fit.support
    rank = squares.refit(support).rank
    for earlier in suspects:
        larger = {*support, earlier}
        if squares.refit(as_support(larger)).rank == rank:
            later = (feature for feature in reversed(support) if feature > earlier and feature not in problem.include)
            others = (as_support(larger - {feature}) for feature in later)
            support = next((other for other in others if squares.refit(other).rank == rank), support)
    exchanged = fit if support == fit.support else problem.refit(support)
    return exchanged if abs(exchanged.value - fit.value) <= TIED_BASIS * fit.value else fit
