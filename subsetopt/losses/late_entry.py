"""Cox's loss for rows that are at risk from a start to a stop, so that the risk sets are not nested.

Each time of events in a stratum has a risk *set*, and a row is in a run of them. Sums over a set and over a run go
through a segment tree on the sets. So nothing is subtracted, and no digits are lost when a row of high risk leaves.

A row's *height* is the logarithm of its weighted risk, and a node's is the highest of the rows in all its sets. Risks
are kept in units of exp(SPAN) to a whole *power*, so that none overflows. Where a row or a node is far lower than the
node that it adds to, those rates are left out.
"""

from typing import Any

import numpy as np

from subsetopt.losses.base import Response
from subsetopt.losses.cox import FFQQ, FQ, FQQ, QQ, TIED, Cox, Q
from subsetopt.losses.smooth import DUAL, MASS, OWN
from subsetopt.numerics.arrays import Floats, Ints

# Rows of the layout. By row: its run, which stops short of the set of its own event. By set: its number of events, and
# where their rows begin in ORDER. SETS is the number of those, and STRATUM is by row.
FIRST, END, EVENTS, START, ORDER, SETS, STRATUM = range(7)
RISK, INVERSE = OWN, OWN + 1  # of each row, and one over the sum of that in each set, in the units of its power
INNER, MEAN, SQUARE, LEAST, MOST = range(FFQQ + 1, FFQQ + 6)  # scratch: the tree's inner nodes, and rows by set
HEIGHT, SET_HEIGHT, INNER_HEIGHT = range(MOST + 1, MOST + 4)  # the tree has no node 0: that place holds the cut
OF_RISKS, OF_CHANGES, OF_SQUARES, OF_LOWEST, OF_HIGHEST, OF_HEIGHTS = range(6)  # what `over_sets` gathers
SPAN = 200.0
LOWER_LEVEL = float(np.exp(-SPAN))


class LateEntry(Cox):
    """y holds a start, a stop and an event's code."""

    target_columns = 3

    def response(self, y: Floats, weights: Floats, strata: Ints | None = None, counts: Ints | None = None) -> Response:
        strata = np.zeros(len(y), dtype=np.int64) if strata is None else strata
        ranks = np.unique(y[:, :2], return_inverse=True)[1].reshape(-1, 2)
        starts, stops = (ranks + strata[:, None] * (ranks.max() + 1)).T  # on one axis, stratum after stratum
        died = np.flatnonzero(y[:, 2])
        died = died[np.argsort(stops[died], kind="stable")]
        sets, firsts = np.unique(stops[died], return_index=True)
        layout = np.zeros((7, len(y) + 1), dtype=np.int64)
        layout[FIRST, :-1] = np.searchsorted(sets, starts, "right")
        layout[END, :-1] = np.searchsorted(sets, stops, "right") - y[:, 2]
        layout[EVENTS, : len(sets)] = np.bincount(layout[END, died], None if counts is None else counts[died])
        layout[START, : len(sets) + 1] = np.append(firsts, len(died))
        layout[ORDER, : len(died)] = died
        layout[SETS] = len(sets)
        layout[STRATUM, :-1] = strata
        return Response(np.array(y[:, 2]), np.array(weights), layout, self.breslow)

    def power(self, height: float) -> float:
        return float(np.floor(height / SPAN + 0.5))

    def rescaling(self, work: Floats, low: float, high: float) -> float:
        """Return what takes a risk from one height's units to a higher one's, or 0 if it is left out there."""
        if high - low > work[INNER_HEIGHT, 0]:
            return 0.0
        return 1.0 if self.power(low) == self.power(high) else LOWER_LEVEL

    def height(self, work: Floats, sets: int, node: int) -> float:
        return float(work[INNER_HEIGHT, node] if node < sets else work[SET_HEIGHT, node - sets])

    def accumulate(self, work: Floats, row: int, sets: int, node: int, value: float, height: float, what: int) -> None:
        """Add a value from this height to a node of the tree whose leaves are this row, or keep the higher."""
        factor = 1.0 if what == OF_HEIGHTS else self.rescaling(work, height, self.height(work, sets, node))
        row, place = (INNER, node) if node < sets else (row, node - sets)
        if what <= OF_SQUARES:
            work[row, place] += factor * value
        elif factor > 0:
            work[row, place] = max(work[row, place], value)

    def node(self, work: Floats, row: int, sets: int, node: int, height: float) -> float:
        """Return a node's sum over its sets, as a row or a node of this height takes part in it."""
        value = work[INNER, node] if node < sets else work[row, node - sets]
        return float(value * self.rescaling(work, height, self.height(work, sets, node)))

    def over_sets(self, response: Response, work: Floats, change: Floats, what: int, row: int) -> None:
        """Gather over each set's rows, its events aside. The lowest change comes with its sign turned."""
        layout = response.layout
        sets = layout[SETS, 0]
        is_sum = what <= OF_SQUARES
        for place in range(sets):
            work[INNER, place] = work[row, place] = 0.0 if is_sum else -1e300
        for i in range(len(response.y)):
            value = work[RISK, i] if is_sum else -1.0 if what == OF_LOWEST else 1.0
            value *= 1.0 if what == OF_RISKS else change[i] * change[i] if what == OF_SQUARES else change[i]
            left, right = layout[FIRST, i] + sets, layout[END, i] + sets
            while left < right:
                if left & 1:
                    self.accumulate(work, row, sets, left, value, work[HEIGHT, i], what)
                if right & 1:
                    self.accumulate(work, row, sets, right - 1, value, work[HEIGHT, i], what)
                left, right = (left + 1) >> 1, right >> 1
        for node in range(2, 2 * sets):
            self.accumulate(work, row, sets, node, work[INNER, node >> 1], work[INNER_HEIGHT, node >> 1], what)

    def over_runs(self, response: Response, work: Floats, row: int, result: Floats) -> None:
        """Sum a row of `work` over each run."""
        layout = response.layout
        sets = layout[SETS, 0]
        for node in range(sets - 1, 0, -1):
            height = work[INNER_HEIGHT, node]
            first = self.node(work, row, sets, 2 * node, height)
            work[INNER, node] = first + self.node(work, row, sets, 2 * node + 1, height)
        for i in range(len(response.y)):
            total = 0.0
            left, right = layout[FIRST, i] + sets, layout[END, i] + sets
            while left < right:
                total += self.node(work, row, sets, left, work[HEIGHT, i]) if left & 1 else 0.0
                total += self.node(work, row, sets, right - 1, work[HEIGHT, i]) if right & 1 else 0.0
                left, right = (left + 1) >> 1, right >> 1
            result[i] = total

    def own_risk(self, response: Response, work: Floats, i: int) -> float:
        """Return an event's risk in the set of that event. It is never left out, since its slope would stay."""
        apart = self.power(work[HEIGHT, i]) - self.power(work[SET_HEIGHT, response.layout[END, i]])
        return float(work[RISK, i] if apart == 0 else work[RISK, i] * np.exp(SPAN * max(apart, -2.0)))

    def set_heights(self, response: Response, fitted: Floats, least: float, work: Floats) -> None:
        layout = response.layout
        for i in range(len(response.y)):
            work[HEIGHT, i] = fitted[i] + np.log(response.weights[i])
            work[RISK, i] = response.weights[i] * np.exp(min(fitted[i] - SPAN * self.power(work[HEIGHT, i]), 700.0))
        self.over_sets(response, work, work[HEIGHT], OF_HEIGHTS, SET_HEIGHT)
        for place in range(layout[SETS, 0]):
            work[INNER_HEIGHT, place] = work[INNER, place]
            for i in layout[ORDER, layout[START, place] : layout[START, place + 1]]:
                work[SET_HEIGHT, place] = max(work[SET_HEIGHT, place], work[HEIGHT, i])
        work[INNER_HEIGHT, 0] = min(-np.log(max(least, LOWER_LEVEL)), 0.99 * SPAN)

    def evaluate(self, response: Response, fitted: Floats, least: float, work: Floats) -> float:
        layout = response.layout
        weights = response.weights
        self.set_heights(response, fitted, least, work)
        self.over_sets(response, work, fitted, OF_RISKS, MEAN)
        value = 0.0
        for place in range(layout[SETS, 0]):
            others, tied, weight, gain = work[MEAN, place], 0.0, 0.0, 0.0
            for i in layout[ORDER, layout[START, place] : layout[START, place + 1]]:
                tied += self.own_risk(response, work, i)
                weight += weights[i]
                gain += weights[i] * (fitted[i] - SPAN * self.power(work[SET_HEIGHT, place]))
            deaths = layout[EVENTS, place]
            work[INVERSE, place], work[TIED, place] = 1 / (others + tied), tied / (others + tied)
            value += self.tie_sums(response, work, place, deaths, weight, others / (others + tied))
            if deaths == 1 and others <= tied:
                value += weight * np.log1p(others / tied)
            else:
                value += weight * np.log((others + tied) / weight) - gain
            work[MEAN, place] = work[Q, place] * work[INVERSE, place]
        self.over_runs(response, work, MEAN, work[MASS])
        for i in range(len(response.y)):
            own = layout[END, i]
            work[MASS, i] *= work[RISK, i]
            if response.y[i]:
                work[MASS, i] += self.own_risk(response, work, i) * (work[Q, own] - work[FQ, own]) * work[INVERSE, own]
            work[DUAL, i] = weights[i] * response.y[i] - work[MASS, i]
        return max(value, 0.0)

    def of_events(self, response: Response, work: Floats, change: Floats, place: int) -> tuple[float, float]:
        """Return the sums of the change and of its square over a set's events, each times its share of the risk."""
        layout = response.layout
        first, second = 0.0, 0.0
        for i in layout[ORDER, layout[START, place] : layout[START, place + 1]]:
            part = self.own_risk(response, work, i) * work[INVERSE, place] * change[i]
            first, second = first + part, second + part * change[i]
        return first, second

    def curve(self, response: Response, work: Floats, change: Floats, result: Floats) -> None:
        layout = response.layout
        self.over_sets(response, work, change, OF_CHANGES, MEAN)
        for place in range(layout[SETS, 0]):
            tied = self.of_events(response, work, change, place)[0]
            mean = work[MEAN, place] * work[INVERSE, place] + tied
            work[MEAN, place] = (mean * work[QQ, place] - tied * work[FQQ, place]) * work[INVERSE, place]
            work[SQUARE, place] = (mean * work[FQQ, place] - tied * work[FFQQ, place]) * work[INVERSE, place]
        self.over_runs(response, work, MEAN, result)
        for i in range(len(response.y)):
            own = layout[END, i]
            result[i] = work[MASS, i] * change[i] - work[RISK, i] * result[i]
            if response.y[i]:
                result[i] -= self.own_risk(response, work, i) * (work[MEAN, own] - work[SQUARE, own])

    def lowest_u(self, response: Response, work: Floats, low: Floats, high: Floats, place: int) -> float:
        """Bound a set's u from below, once MEAN and MOST are gathered of `high`, and LEAST of `low`."""
        layout = response.layout
        least, most = -work[LEAST, place], work[MOST, place]
        for i in layout[ORDER, layout[START, place] : layout[START, place + 1]]:
            least, most = min(least, low[i]), max(most, high[i])
        tied = self.of_events(response, work, high, place)[0]
        mean = work[MEAN, place] * work[INVERSE, place] + tied
        highest_mean = self.highest_mean(response, work, place, layout[EVENTS, place], mean, tied)
        return min(least - min(highest_mean, most), 0.0)  # exactly 0 for a change that is constant in the set

    def divergence(self, response: Response, work: Floats, change: Floats) -> tuple[float, float]:
        for what in range(OF_CHANGES, OF_HIGHEST + 1):
            self.over_sets(response, work, change, what, MEAN + what - OF_CHANGES)
        total, lowest = 0.0, 0.0
        for place in range(response.layout[SETS, 0]):
            tied, tied_square = self.of_events(response, work, change, place)
            mean = work[MEAN, place] * work[INVERSE, place] + tied
            square = work[SQUARE, place] * work[INVERSE, place] + tied_square
            u = self.lowest_u(response, work, change, change, place)
            total += self.variance(work, place, mean, square, tied, tied_square) * self.stretch(u)
            lowest = min(lowest, u)
        return total / 2, lowest

    def extremes(
        self, response: Response, work: Floats, low: Floats, high: Floats, lowest: Floats, stretches: Floats
    ) -> None:
        """All rows count as one block."""
        for what, row in ((OF_CHANGES, MEAN), (OF_LOWEST, LEAST), (OF_HIGHEST, MOST)):
            self.over_sets(response, work, low if what == OF_LOWEST else high, what, row)
        u = 0.0
        for place in range(response.layout[SETS, 0]):
            u = min(u, self.lowest_u(response, work, low, high, place))
        for i in range(len(response.y)):
            lowest[i], stretches[i] = u, self.stretch(u)

    def baseline(self, response: Response, work: Floats, fitted: Floats, y: Floats) -> tuple[Any, Any, Any]:
        layout = response.layout
        count = layout[SETS, 0]
        first = layout[ORDER, layout[START, :count]]
        units = SPAN * np.array([self.power(height) for height in work[SET_HEIGHT, :count]])
        steps = work[Q, :count] * work[INVERSE, :count] * np.exp(-np.maximum(units, -2 * SPAN))
        strata = [layout[STRATUM, :-1] == stratum for stratum in range(layout[STRATUM].max() + 1)]
        times, hazards = [y[first[rows[first]], 1] for rows in strata], [steps[rows[first]].cumsum() for rows in strata]
        return times, hazards, [float(y[rows, 1].max()) for rows in strata]

    def tied_events(self, response: Response) -> tuple[Ints, Floats]:
        died = response.y > 0
        weights = np.bincount(response.layout[END, :-1][died], response.weights[died])
        return response.layout[EVENTS, : len(weights)], weights
