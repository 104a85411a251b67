"""Logistic regression on counts of successes and failures."""

import numpy as np
from scipy.special import expit, gammaln, xlogy

from subsetopt.errors import InputError
from subsetopt.losses.base import Likelihood, Response, Values
from subsetopt.losses.smooth import RowLoss
from subsetopt.numerics.arrays import Bools, Floats, Ints


class Binomial(RowLoss):
    """Half the deviance of a row's successes and failures, where a success has the log odds f.

    The response is the share of successes, and the trials multiply its weight.
    """

    name = "binomial"
    target_columns = 2
    scores = ("deviance",)
    ratio = "odds ratio"
    extreme_rows = "rows with no success or no failure"
    fixes_variance = canonical = True

    def row(self, y: float, fitted: float, parameter: float) -> tuple[float, float, float, float]:
        odds = self.exp(-min(abs(fitted), 700.0))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        share = 1 - y if fitted > 0 else y  # of the outcome that is fitted as the rarer
        excess = share - rarer
        value = share * max(abs(fitted) - 700.0, 0.0)
        value += self.deviance_term(share, rarer, excess) + self.deviance_term(1 - share, likelier, -excess)
        return value, (-excess if fitted > 0 else excess), rarer * likelier, (rarer if fitted > 0 else likelier)

    def deviance_term(self, share: float, chance: float, excess: float) -> float:
        """share * log(share / chance) - excess, which is never negative and keeps its digits where they are close."""
        if share == 0:
            return chance
        logarithm = self.log1p(-excess / share) if abs(excess) < share / 2 else self.log(chance / share)
        return max(-share * logarithm - excess, 0.0)

    def target(self, y: Floats) -> Floats:
        if y.ndim != 2 or y.shape[1] != 2:
            raise InputError(
                "The binomial loss needs two columns as its target.",
                "Give the successes and the failures. For one row per trial, use a classifier.",
                "Use --target SUCCESSES,FAILURES. For one row per trial, use --loss logistic.",
            )
        if (y < 0).any():
            row, column = np.argwhere(y < 0)[0]
            hint = " The second column counts failures, not trials." if column else ""
            raise InputError(f"Row {row} has {y[row, column]:g} {('successes', 'failures')[column]}.{hint}")
        return y

    def counted_rows(self, y: Floats) -> Bools:
        if not y.any(axis=0).all():
            raise InputError("There is no success or no failure in any row, so the binomial loss has no minimum.")
        return np.asarray(y.any(axis=1))

    def observed(self, y: Floats) -> tuple[Floats, Floats]:
        trials = y.sum(axis=1)
        return np.divide(y[:, 0], trials, out=np.zeros(len(y)), where=trials > 0), trials

    def response(self, y: Floats, weights: Floats, strata: Ints | None = None, counts: Ints | None = None) -> Response:
        """Its parameter is the mean log likelihood of the saturated model."""
        shares, trials = self.observed(y)
        terms = xlogy(y, np.column_stack([shares, 1 - shares])) - gammaln(y + 1)
        saturated = float(weights @ (gammaln(trials + 1) + terms.sum(axis=1)))
        return super().response(shares, weights * trials)._replace(parameter=saturated)

    def has_extreme_rows(self, response: Response) -> bool:
        return bool(np.isin(response.y, (0, 1)).any())

    def mean(self, fitted: Values) -> Values:
        return expit(fitted)

    def likelihood(self, response: Response, observations: float) -> Likelihood:
        return Likelihood(-2 * response.parameter)
