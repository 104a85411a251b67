"""Cox's proportional hazards, with strata and Efron's or Breslow's handling of ties.

Rows are gone through from the latest time to the earliest, so each risk set is the one before and a *block* of rows
with one time. For the r-th of d tied events, each of them counts 1 - r / d in the risk set, or 1 under Breslow's rule.
Sums over a risk set are carried as means under its risks, so that nothing overflows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from subsetopt.errors import InputError, check_choice, listing
from subsetopt.losses.base import Likelihood, Loss, Response, Values
from subsetopt.losses.registry import loss_classes
from subsetopt.losses.smooth import DUAL, MASS, OWN, SmoothLoss
from subsetopt.numerics.arrays import Floats, Ints

# Rows of the layout. A block runs from START[b] to START[b + 1] in ORDER, events first.
ORDER, START, EVENTS, FRESH, BLOCKS = range(5)  # FRESH: it is the first of its stratum. BLOCKS: their number
SHARE = OWN  # of each row in the risk of its own block's risk set
# By block: the share of the earlier blocks in that risk, and that of the events; over its events with f = r / d and
# q = 1 / (1 - f * TIED), the mean weight times the sums of q, f q, q^2, f q^2 and f^2 q^2.
KEPT, TIED, Q, FQ, QQ, FQQ, FFQQ = range(OWN + 1, OWN + 8)

TIE = 1.5e-8  # as in R's coxph, but of a time or of the times' range, whichever is less
TIE_NEAR_ZERO = 1e-12  # of the median time, for a difference of two numbers that should be 0


def tied_times(times: Floats) -> Floats:
    """The times, with each run of them that differ only by rounding set to its least.

    Whole numbers are exact, and a long chain of close times, such as timestamps, is no tie.
    """
    distinct, place = np.unique(times, return_inverse=True)
    tolerance = TIE * np.minimum(distinct, np.ptp(distinct)) + TIE_NEAR_ZERO * np.median(distinct)
    whole = distinct == np.round(distinct)
    continues = (np.diff(distinct) <= tolerance[1:]) & ~(whole[1:] & whole[:-1])
    begins = np.append(True, ~continues)
    run = np.cumsum(begins) - 1
    first = distinct[begins][run]
    last = distinct[np.append(~continues, True)][run]
    return np.asarray(np.where(last - first <= 2 * tolerance, first, distinct)[place])


def check_survival_columns(y: Floats) -> None:
    if y.ndim != 2 or y.shape[1] not in (2, 3):
        raise InputError(
            "The cox loss needs two columns as its target, or three.",
            "Give the time and the event, or the start, the stop and the event.",
            "Use --target TIME,EVENT or --target START,STOP,EVENT.",
        )


def _times(y: Floats) -> Floats:
    """Return the columns before the event's, with near ties made exact."""
    given = y[:, :-1]
    least = min(given.min(), 0.0)
    times = tied_times(given.ravel() - least).reshape(given.shape) + least
    if len(times.T) == 2 and (is_empty := times[:, 1] <= times[:, 0]).any():
        start, stop = given[is_empty.argmax()]
        raise InputError(f"Row {is_empty.argmax()} stops at {stop:g}, which is not after its start at {start:g}.")
    return times


@dataclass(frozen=True)
class Cox(SmoothLoss):
    """Minus the log partial likelihood, less its value for a perfect ordering. y holds a time and an event's code."""

    ties: str = "efron"

    name = "cox"
    scores = ("deviance", "concordance")
    ratio = "hazard ratio"
    sums_over_rows = False
    target_columns = 2
    survival, has_intercept, extreme_rows = True, False, "rows that have no event, or all the earliest"

    def __post_init__(self) -> None:
        check_choice("ties", self.ties, ("efron", "breslow"))

    @property
    def breslow(self) -> float:
        """The response's parameter: 1 under Breslow's rule, and 0 under Efron's."""
        return float(self.ties == "breslow")

    def for_target(self, y: Floats) -> Loss:
        forms: dict[int, Any] = {kind.target_columns: kind for kind in loss_classes() if kind.survival}
        return forms[y.shape[1]](self.ties)

    def target(self, y: Floats) -> Floats:
        """Return the times, with near ties made exact, and an indicator that is 1 for an event."""
        event = self.event_codes(y)[-1]
        if y.shape[1] == 2 and y[:, 0].min() < 0:
            raise InputError(f"The time in row {y[:, 0].argmin()} is negative: {y[:, 0].min():g}.")
        return np.column_stack([_times(y), y[:, -1] == event])

    def event_codes(self, y: Floats) -> tuple[float, ...]:
        """Return the event codes, rising. Of two the larger is the event, as in R; a single one must not be 0."""
        check_survival_columns(y)
        if len(codes := np.unique(y[:, -1])) > 2:
            swapped = len(np.unique(y[:, 0])) <= 2
            raise InputError(
                f"The event, the target's last column, must have two values, but has {listing(codes.tolist())}. "
                + ("Are the time and the event swapped?" if swapped else "Recode it as 1 for an event and 0 otherwise.")
            )
        if not codes.any():
            raise InputError("There is no event: every row is censored, so the cox loss has nothing to fit.")
        return tuple(codes.tolist())

    def new_target(self, y: Floats, codes: tuple[float, ...]) -> Floats:
        """Code the target of new rows by the fit's event codes. If it had only events, a lower code is censored."""
        check_survival_columns(y)
        codes = codes or self.event_codes(y)  # a model that was saved before format 5 has none
        known = np.isin(y[:, -1], codes) if len(codes) > 1 else y[:, -1] <= codes[0]
        if not known.all():
            raise InputError(
                f"The event has the code {y[known.argmin(), -1]:g} in row {known.argmin()}, but the model was fitted "
                f"with {' and '.join(f'{code:g}' for code in codes)}."
            )
        return np.column_stack([_times(y), y[:, -1] == codes[-1]])

    def response(self, y: Floats, weights: Floats, strata: Ints | None = None, counts: Ints | None = None) -> Response:
        """Sort the rows into blocks of tied times within strata. A repeated event ties with its copies."""
        times, events = y.T
        strata = np.zeros(len(y), dtype=np.int64) if strata is None else strata
        order = np.lexsort((-events, -times, strata))
        fresh = np.diff(strata[order], prepend=-1) != 0
        starts = np.flatnonzero(fresh | (np.diff(times[order], prepend=np.inf) != 0))
        deaths = events if counts is None else events * counts
        count = len(starts)
        layout = np.zeros((5, len(y) + 1), dtype=np.int64)
        layout[ORDER, :-1] = order
        layout[START, : count + 1] = np.append(starts, len(y))
        layout[EVENTS, :count] = np.add.reduceat(deaths[order], starts)
        layout[FRESH, :count] = fresh[starts]
        layout[BLOCKS] = count
        return Response(np.array(events), np.array(weights), layout, self.breslow)

    def evaluate(self, response: Response, fitted: Floats, least: float, work: Floats) -> float:
        layout = response.layout
        weights = response.weights
        total = 0.0
        top = -np.inf
        risk = 0.0
        for block in range(layout[BLOCKS, 0]):
            rows = layout[ORDER, layout[START, block] : layout[START, block + 1]]
            deaths = layout[EVENTS, block]
            before = -np.inf if layout[FRESH, block] else top
            added = 0.0
            top = before
            for i in rows:
                top = max(top, fitted[i])
            earlier = risk if top == before else risk * np.exp(before - top)
            for i in rows:
                work[SHARE, i] = weights[i] * np.exp(max(fitted[i] - top, -600.0))
                added += work[SHARE, i]
            whole = earlier + added
            earlier = earlier if earlier >= least * added else 0.0
            others = earlier
            weight = 0.0
            tied = 0.0
            gain = 0.0
            for i in rows:
                if response.y[i]:
                    weight = weight + weights[i]
                    tied = tied + work[SHARE, i]
                    gain += weights[i] * (fitted[i] - top)
                elif work[SHARE, i] < least * weights[i] * whole:
                    work[SHARE, i] = 0.0
                else:
                    others += work[SHARE, i]
            risk = others + tied
            for i in rows:
                work[SHARE, i] /= risk
            work[KEPT, block], work[TIED, block] = earlier / risk, tied / risk
            total += self.tie_sums(response, work, block, deaths, weight, others / risk)
            total += weight * np.log1p(others / tied) if deaths else 0.0
            total += weight * np.log(tied / weight) - gain if deaths > 1 else max(-600.0 * weight - gain, 0.0)
        self.expect(response, work)
        return max(total, 0.0)

    def tie_sums(
        self, response: Response, work: Floats, block: int, deaths: int, weight: float, others: float
    ) -> float:
        """Fill in a block's sums, and return what its ties add to the loss. `others` is 1 - TIED."""
        total = 0.0
        for row in range(Q, FFQQ + 1):
            work[row, block] = 0.0
        for rank in range(deaths):
            each, f = weight / deaths, (1 - response.parameter) * rank / deaths
            q = 1 / (1 - f * work[TIED, block])
            total += each * np.log1p(f * others / (1 - f)) if rank else 0.0
            work[Q, block] += each * q
            work[FQ, block] += each * f * q
            work[QQ, block] += each * q * q
            work[FQQ, block] += each * f * q * q
            work[FFQQ, block] += each * f * f * q * q
        return total

    def expect(self, response: Response, work: Floats) -> None:
        """Write each row's expected number of events to MASS, and its martingale residual to DUAL."""
        layout = response.layout
        hazard = 0.0
        for block in range(layout[BLOCKS, 0] - 1, -1, -1):
            hazard += work[Q, block]
            for i in layout[ORDER, layout[START, block] : layout[START, block + 1]]:
                work[MASS, i] = work[SHARE, i] * (hazard - response.y[i] * work[FQ, block])
                work[DUAL, i] = response.weights[i] * response.y[i] - work[MASS, i]
            hazard *= work[KEPT, block]

    def curve(self, response: Response, work: Floats, change: Floats, result: Floats) -> None:
        """Write the Hessian times the change to `result`.

        The first pass leaves the mean change over each block's risk set in the block's first row of `result`.
        """
        layout = response.layout
        mean = 0.0
        for block in range(layout[BLOCKS, 0]):
            rows = layout[ORDER, layout[START, block] : layout[START, block + 1]]
            mean *= work[KEPT, block]
            for i in rows:
                mean += work[SHARE, i] * change[i]
            result[rows[0]] = mean
        carried = 0.0
        for block in range(layout[BLOCKS, 0] - 1, -1, -1):
            rows = layout[ORDER, layout[START, block] : layout[START, block + 1]]
            mean = result[rows[0]]
            tied = 0.0
            if layout[EVENTS, block] > 1:
                for i in rows:
                    tied += work[SHARE, i] * change[i] * response.y[i]
            carried += mean * work[QQ, block] - tied * work[FQQ, block]
            of_ties = mean * work[FQQ, block] - tied * work[FFQQ, block]
            for i in rows:
                result[i] = work[MASS, i] * change[i] - work[SHARE, i] * (carried - response.y[i] * of_ties)
            carried *= work[KEPT, block]

    def highest_mean(
        self, response: Response, work: Floats, block: int, deaths: int, mean: float, tied: float
    ) -> float:
        """The highest mean change that one of a block's events sees, which the first or the last does."""
        last = (1 - response.parameter) * (deaths - 1) / deaths
        return max(mean, (mean - last * tied) / (1 - last * work[TIED, block]))

    def variance(self, work: Floats, block: int, mean: float, square: float, tied: float, tied_square: float) -> float:
        """Bound the variance of the change over a block's risk set, summed over its events."""
        second = square * work[Q, block] - tied_square * work[FQ, block]
        first = mean * (mean * work[QQ, block] - 2 * tied * work[FQQ, block]) + tied * tied * work[FFQQ, block]
        return float(second * (1 + 1e-13) - first)

    def divergence(self, response: Response, work: Floats, change: Floats) -> tuple[float, float]:
        """Return an upper bound on D and the lowest u, as `losses/smooth.py` defines them.

        A rate is a row's chance to be one event, and its u is its change less the mean of that risk set.
        """
        layout = response.layout
        total = 0.0
        lowest = 0.0
        mean = 0.0
        square = 0.0
        least = np.inf
        origin = 0.0
        for block in range(layout[BLOCKS, 0]):
            kept = work[KEPT, block]
            deaths = layout[EVENTS, block]
            tied = 0.0
            tied_square = 0.0
            mean = kept * mean
            square = kept * square
            least = least if kept > 0 else np.inf
            for i in layout[ORDER, layout[START, block] : layout[START, block + 1]]:
                if work[SHARE, i] > 0:
                    origin = change[i] if least == np.inf else origin  # so that a constant change gives exactly 0
                    shifted = change[i] - origin
                    part = work[SHARE, i] * shifted
                    event = response.y[i]
                    least = min(least, shifted)
                    mean = mean + part
                    square = square + part * shifted
                    tied = tied + event * part
                    tied_square = tied_square + event * part * shifted
            if deaths:
                u = min(least - self.highest_mean(response, work, block, deaths, mean, tied), 0.0)
                total += self.variance(work, block, mean, square, tied, tied_square) * self.stretch(u)
                lowest = min(lowest, u)
        return total / 2, lowest

    def extremes(
        self, response: Response, work: Floats, low: Floats, high: Floats, lowest: Floats, stretches: Floats
    ) -> None:
        """All rows of a stratum share rates. A u is lowest where its row's change is low and its risk set's high."""
        layout = response.layout
        mean = 0.0
        least = np.inf
        u = 0.0
        first = 0
        for block in range(layout[BLOCKS, 0]):
            kept = work[KEPT, block]
            tied = 0.0
            mean *= kept
            least = least if kept > 0 else np.inf
            end = layout[START, block + 1]
            for i in layout[ORDER, layout[START, block] : end]:
                if work[SHARE, i] > 0:
                    least = min(least, low[i])
                    mean += work[SHARE, i] * high[i]
                    tied += work[SHARE, i] * high[i] * response.y[i]
            if layout[EVENTS, block]:
                u = min(u, least - self.highest_mean(response, work, block, layout[EVENTS, block], mean, tied))
            if block + 1 == layout[BLOCKS, 0] or layout[FRESH, block + 1]:
                for i in layout[ORDER, first:end]:
                    lowest[i] = u
                    stretches[i] = self.stretch(u)
                first = end
                u = 0.0

    def baseline(self, response: Response, work: Floats, fitted: Floats, y: Floats) -> tuple[Any, Any, Any]:
        """For each stratum: its times of events, the cumulative hazard there, and its last time.

        It is not compiled.
        """
        layout = response.layout
        count = response.layout[BLOCKS, 0]
        times = y[:, 0]
        first = layout[ORDER, layout[START, :count]]
        steps = (
            work[Q, :count] * work[SHARE, first] / response.weights[first] * np.exp(-np.maximum(fitted[first], -600))
        )
        strata = np.split(np.arange(count), np.flatnonzero(layout[FRESH, :count])[1:])
        ends = [float(times[first[blocks[0]]]) for blocks in strata]
        strata = [blocks[layout[EVENTS, blocks] > 0][::-1] for blocks in strata]
        return [times[first[blocks]] for blocks in strata], [np.cumsum(steps[blocks]) for blocks in strata], ends

    def mean(self, fitted: Values) -> Values:
        """The risk, relative to a row whose features are all at their means."""
        return np.exp(fitted)

    def tied_events(self, response: Response) -> tuple[Ints, Floats]:
        """Return the number and the weight of the events at each time in each stratum."""
        layout = response.layout
        count = layout[BLOCKS, 0]
        weights = np.add.reduceat((response.weights * response.y)[layout[ORDER, :-1]], layout[START, :count])
        return layout[EVENTS, :count], weights

    def likelihood(self, response: Response, observations: float) -> Likelihood:
        deaths, weights = self.tied_events(response)
        deaths = np.ones(len(deaths)) if self.breslow else np.maximum(deaths, 1)
        perfect = xlogy(weights, observations * weights / deaths) + weights / deaths * gammaln(deaths + 1)
        return Likelihood(2 * float(perfect.sum()), informative=float(weights.sum()))
