"""Poisson regression, for counts."""

import numpy as np
from scipy.special import gammaln, logsumexp, xlogy

from subsetopt.errors import InputError
from subsetopt.losses.base import Likelihood, Response, Values
from subsetopt.losses.smooth import RowLoss
from subsetopt.numerics.arrays import Floats


class Poisson(RowLoss):
    """Half the deviance of a count y whose mean is exp(f)."""

    name = "poisson"
    scores = ("deviance", "mse", "mae")
    ratio = "rate ratio"
    extreme_rows = "rows whose counts are all 0"
    fixes_variance = True

    def row(self, y: float, fitted: float, parameter: float) -> tuple[float, float, float, float]:
        mean = self.exp(min(max(fitted, -600.0), 300.0))
        beyond = y * max(-600.0 - fitted, 0.0)  # past the range of exp, the loss goes on as a line
        return (self.gap(y, mean) if y > 0 else mean) + beyond, y - mean, mean, 1.0

    def level(self, response: Response, fitted: Floats) -> float:
        return float(np.log(response.weights @ response.y) - logsumexp(fitted, b=response.weights))

    def gap(self, y: float, mean: float) -> float:
        """mean - y - y log(mean / y), which keeps its digits where the two are close."""
        ratio = mean / y
        return y * (ratio - 1 - self.log(ratio))

    def target(self, y: Floats) -> Floats:
        if (super().target(y) < 0).any():
            raise InputError(
                f"The {self.name} loss needs counts, but row {y.argmin()} has the negative value {y.min():g}."
            )
        if not y.any():
            raise InputError(f"Every count in y is 0, so the {self.name} loss has no minimum.")
        return y

    def curvature_at(self, count: float) -> float:
        """Return the loss's second derivative in a row that fits this count."""
        return count

    def normalised(self, response: Response) -> tuple[Response, float]:
        """Rescale the counts by the power of two nearest to the curvature at their median. That is exact."""
        curvature = self.curvature_at(float(np.median(response.y[response.y > 0])))
        unit = float(2.0 ** np.round(np.log2(curvature)))
        return response._replace(y=response.y / unit, parameter=response.parameter * unit), unit

    def mean(self, fitted: Values) -> Values:
        return np.exp(fitted)

    def likelihood(self, response: Response, observations: float) -> Likelihood:
        y = response.y
        return Likelihood(2 * float(response.weights @ (y - xlogy(y, y) + gammaln(y + 1))))
