"""The proportional odds model: a row's grade is k or lower with the log odds threshold_k - f.

The thresholds are solved for inside the loss, which leaves a convex function of the fitted values with no intercept.
A row of grade k adds three terms, none of them negative:

    log(1 + exp(f - threshold_k))  +  log(1 + exp(threshold_{k-1} - f))  -  log(1 - exp(-gap_k)),

where gap_k is the distance of the two thresholds. The first two are logistic. The third has the rate
m = 1 / (exp(gap_k) - 1), whose u is -(1 + m) times the gap's change. A change of the fitted values takes the thresholds
along by their Newton equations, which are tridiagonal.
"""

from typing import Any

import numpy as np

from subsetopt.losses.base import Likelihood, Loss, Response, Values
from subsetopt.losses.logistic import Logistic
from subsetopt.losses.smooth import DUAL, MASS, OWN, SmoothLoss
from subsetopt.numerics.arrays import Floats, Ints

GRADE, GRADES = range(2)  # rows of the layout: each row's grade from 0, and their number
# By row, for the upper and then the lower term: its curvature, 0 if it is left out, and the chance that it charges for.
CURVATURE, CHANCE = OWN, OWN + 2
# By threshold, where the gap is the one below it: its place, the weight of the grade, the rate m (0 if it is left out)
# and its curvature, the Hessian's pivot, and scratch.
THRESHOLD, WEIGHT, RATE, LINK, PIVOT, STEP, SHIFT, OTHER_SHIFT = range(OWN + 4, OWN + 12)
MOST_STEPS = 300
FIRST_RADIUS = 4.0


def log_probabilities(thresholds: Floats, linear: Floats) -> Floats:
    """Return the logarithm of each grade's probability, along a new last axis."""
    above = np.append(thresholds, np.inf) - linear[..., None]
    below = np.append(-np.inf, thresholds) - linear[..., None]
    gaps = np.diff(thresholds, prepend=-np.inf, append=np.inf)
    return np.asarray(np.log(-np.expm1(-gaps)) - np.logaddexp(0.0, -above) - np.logaddexp(0.0, below))


class Ordinal(SmoothLoss):
    """Minus the log likelihood at the best thresholds. y numbers the grades from 0, and has each."""

    name = "ordinal"
    scores = ("deviance", "auc", "error_rate")
    ratio = "odds ratio"
    classifies = orders_classes = True
    has_intercept = sums_over_rows = False
    most_curvature = 0.5
    extreme_rows = "the rows of the lowest or the highest grades"

    def for_classes(self, classes: Any) -> Loss:
        return self if len(classes) > 2 else Logistic()

    def encode(self, codes: Ints, count: int) -> Floats:
        return 1.0 * codes

    def response(self, y: Floats, weights: Floats, strata: Ints | None = None, counts: Ints | None = None) -> Response:
        return Response(np.array(y), np.array(weights), np.array([y, np.full(len(y), y.max() + 1)], dtype=np.int64))

    def terms(self, response: Response, fitted: Floats, least: float, is_sticky: bool, work: Floats) -> float:
        """Return the loss at the thresholds in place, and set up their Newton equations, with the step in SHIFT.

        With `is_sticky`, a term that is left out stays so. Thresholds that are out of order give infinity.
        """
        count = response.layout[GRADES, 0] - 1
        total = 0.0
        for k in range(count):
            work[PIVOT, k] = work[SHIFT, k] = 0.0
        for i in range(len(response.y)):
            work[DUAL, i] = work[MASS, i] = 0.0
            for side in range(2):
                k = response.layout[GRADE, i] - side
                if not 0 <= k < count or (is_sticky and work[CURVATURE + side, i] == 0):
                    work[CURVATURE + side, i] = 0.0
                    continue
                sign = 1.0 - 2 * side
                margin = sign * (work[THRESHOLD, k] - fitted[i])
                odds = self.exp(-min(abs(margin), 700.0))
                chance = (odds if margin > 0 else 1.0) / (1 + odds)
                weight = response.weights[i] if chance >= least else 0.0
                work[CHANCE + side, i], work[CURVATURE + side, i] = chance, weight * odds / (1 + odds) ** 2
                work[DUAL, i] -= sign * weight * chance
                work[MASS, i] += work[CURVATURE + side, i]
                work[SHIFT, k] += sign * weight * chance
                work[PIVOT, k] += work[CURVATURE + side, i]
                total += weight * (self.log1p(odds) + max(-margin, 0.0))
        work[RATE, 0] = work[LINK, 0] = 0.0
        for k in range(1, count):
            gap = work[THRESHOLD, k] - work[THRESHOLD, k - 1]
            if not gap > 0:
                return np.inf
            rate = 1 / np.expm1(min(gap, 700.0))
            rate = 0.0 if rate < least or (is_sticky and work[RATE, k] == 0) else rate
            work[RATE, k], work[LINK, k] = rate, work[WEIGHT, k] * rate * (1 + rate)
            work[SHIFT, k] += work[WEIGHT, k] * rate
            work[SHIFT, k - 1] -= work[WEIGHT, k] * rate
            total += work[WEIGHT, k] * np.log1p(rate)
        carried = 0.0  # what the thresholds below add to a pivot; this form subtracts nothing
        for k in range(count):
            link = work[LINK, k + 1] if k + 1 < count else 0.0
            own = work[PIVOT, k] + carried
            work[PIVOT, k] = max(own + link, 1e-300)
            carried = own * (link / work[PIVOT, k])
        self.solve_thresholds(response, work, SHIFT)
        return total

    def solve_thresholds(self, response: Response, work: Floats, row: int) -> None:
        count = response.layout[GRADES, 0] - 1
        for k in range(1, count):
            work[row, k] += work[LINK, k] / work[PIVOT, k - 1] * work[row, k - 1]
        for k in range(count - 1, -1, -1):
            pull = work[LINK, k + 1] * work[row, k + 1] if k + 1 < count else 0.0
            work[row, k] = (work[row, k] + pull) / work[PIVOT, k]

    def place_thresholds(self, response: Response, fitted: Floats, work: Floats) -> None:
        """Start from the thresholds that are best where all rows have the mean fitted value."""
        grades = response.layout[GRADES, 0]
        whole, mean, below = 0.0, 0.0, 0.0
        for k in range(grades):
            work[WEIGHT, k] = 0.0
        for i in range(len(response.y)):
            work[WEIGHT, response.layout[GRADE, i]] += response.weights[i]
            whole, mean = whole + response.weights[i], mean + response.weights[i] * fitted[i]
        for k in range(grades - 1):
            below, above = below + work[WEIGHT, k], 0.0
            for higher in range(k + 1, grades):
                above += work[WEIGHT, higher]
            work[THRESHOLD, k] = mean / whole + np.log(below / above)

    def longest_shift(self, response: Response, work: Floats) -> float:
        """The largest move of a threshold in the Newton step, or of a gap in the units of its u."""
        longest = 0.0
        for k in range(response.layout[GRADES, 0] - 1):
            of_gap = (1 + work[RATE, k]) * abs(work[SHIFT, k] - work[SHIFT, k - 1]) if work[RATE, k] > 0 else 0.0
            longest = max(longest, abs(work[SHIFT, k]), of_gap)
        return longest

    def evaluate(self, response: Response, fitted: Floats, least: float, work: Floats) -> float:
        """Solve for the thresholds by Newton's method: first with every term, and then without the negligible ones.

        The dual is of use only at the solution, so the value is infinite if that is not reached.
        """
        count = response.layout[GRADES, 0] - 1
        self.place_thresholds(response, fitted, work)
        for k in range(count):
            work[STEP, k] = 0.0
        value, radius, length, longest = np.inf, FIRST_RADIUS, 0.0, np.inf
        is_reduced = False
        for _ in range(MOST_STEPS):
            new = self.terms(response, fitted, least if is_reduced else 0.0, is_reduced, work)
            if not new <= value * (1 + 1e-12) and not is_reduced:  # go half of the step back
                length /= 2
                radius = length * longest
                for k in range(count):
                    work[THRESHOLD, k] -= length * work[STEP, k]
                continue
            before, value, longest = longest, new, self.longest_shift(response, work)
            is_settled = longest < 1e-14 or (before < 1e-7 and length == 1) or value < 1e-30
            if is_settled and (is_reduced or not self.has_negligible_term(response, least, work)):
                return value
            length = 0.0 if is_settled else min(1.0, (0.9 if is_reduced else radius) / longest)
            radius = max(radius, 2 * length * longest)
            is_reduced = is_reduced or is_settled
            for k in range(count):
                work[STEP, k] = work[SHIFT, k]
                work[THRESHOLD, k] += length * work[STEP, k]
        return np.inf

    def has_negligible_term(self, response: Response, least: float, work: Floats) -> bool:
        found = False
        for side in range(2):
            for i in range(len(response.y)):
                found = found or (work[CURVATURE + side, i] > 0 and work[CHANCE + side, i] < least)
        for k in range(1, response.layout[GRADES, 0] - 1):
            found = found or work[RATE, k] < least
        return found

    def follow(self, response: Response, work: Floats, change: Floats, origin: float, row: int) -> None:
        """Write to a row of `work` how the thresholds follow a change less the origin. They rise with every entry."""
        for k in range(response.layout[GRADES, 0] - 1):
            work[row, k] = 0.0
        for i in range(len(response.y)):
            for side in range(2):
                if work[CURVATURE + side, i] > 0:
                    work[row, response.layout[GRADE, i] - side] += work[CURVATURE + side, i] * (change[i] - origin)
        self.solve_thresholds(response, work, row)

    def origin_of(self, response: Response, work: Floats, change: Floats) -> float:
        """The change of a row that counts, so that a constant change gives exactly 0."""
        for i in range(len(response.y)):
            if work[MASS, i] > 0:
                return float(change[i])
        return 0.0

    def curve(self, response: Response, work: Floats, change: Floats, result: Floats) -> None:
        origin = self.origin_of(response, work, change)
        self.follow(response, work, change, origin, SHIFT)
        for i in range(len(response.y)):
            total = 0.0
            for side in range(2):
                if work[CURVATURE + side, i] > 0:
                    shift = work[SHIFT, response.layout[GRADE, i] - side]
                    total += work[CURVATURE + side, i] * (change[i] - origin - shift)
            result[i] = total

    def logistic_rates(self, chance: float, side: int, change: float) -> tuple[float, float]:
        """Return the lowest u and the stretch of a logistic term, for a change of f less that of its threshold."""
        towards = -change if side else change
        rise, fall = (1 - chance) * towards, -chance * towards
        return min(rise, fall), (1 - chance) * self.stretch(rise) + chance * self.stretch(fall)

    def gap_rates(self, rate: float, change: float) -> tuple[float, float]:
        """Return the same for a gap's term. Its dual's curvature has a second factor, 1 / (1 + m)."""
        u = -(1 + rate) * change
        return u, self.stretch(u) / min(1.0, max(1 - rate * change, 1e-9))

    def divergence(self, response: Response, work: Floats, change: Floats) -> tuple[float, float]:
        origin = self.origin_of(response, work, change)
        self.follow(response, work, change, origin, SHIFT)
        total, lowest = 0.0, 0.0
        for i in range(len(response.y)):
            for side in range(2):
                if work[CURVATURE + side, i] > 0:
                    step = change[i] - origin - work[SHIFT, response.layout[GRADE, i] - side]
                    u, stretch = self.logistic_rates(work[CHANCE + side, i], side, step)
                    total, lowest = total + work[CURVATURE + side, i] * step * step * stretch, min(lowest, u)
        for k in range(1, response.layout[GRADES, 0] - 1):
            if work[RATE, k] > 0:
                step = work[SHIFT, k] - work[SHIFT, k - 1]
                u, stretch = self.gap_rates(work[RATE, k], step)
                total, lowest = total + work[LINK, k] * step * step * stretch, min(lowest, u)
        return total / 2, lowest

    def extremes(
        self, response: Response, work: Floats, low: Floats, high: Floats, lowest: Floats, stretches: Floats
    ) -> None:
        """All rows share the thresholds, and so are one block."""
        self.follow(response, work, low, 0.0, SHIFT)
        self.follow(response, work, high, 0.0, OTHER_SHIFT)
        least, most = 0.0, 1.0
        for i in range(len(response.y)):
            for side in range(2):
                if work[CURVATURE + side, i] > 0:
                    k = response.layout[GRADE, i] - side
                    for step in (low[i] - work[OTHER_SHIFT, k], high[i] - work[SHIFT, k]):
                        u, stretch = self.logistic_rates(work[CHANCE + side, i], side, step)
                        least, most = min(least, u), max(most, stretch)
        for k in range(1, response.layout[GRADES, 0] - 1):
            if work[RATE, k] > 0:
                u, stretch = self.gap_rates(work[RATE, k], work[OTHER_SHIFT, k] - work[SHIFT, k - 1])
                least, most = min(least, u), max(most, stretch)
        for i in range(len(response.y)):
            lowest[i], stretches[i] = least, most

    def baseline(self, response: Response, work: Floats, fitted: Floats, y: Floats) -> Floats:
        """Return the thresholds."""
        return work[THRESHOLD, : response.layout[GRADES, 0] - 1].copy()

    def mean(self, fitted: Values) -> Values:
        """The odds of a higher grade, relative to those of a row whose fitted value is 0."""
        return np.exp(fitted)

    def likelihood(self, response: Response, observations: float) -> Likelihood:
        return Likelihood(0.0, extra_parameters=int(response.layout[GRADES, 0]) - 1)
