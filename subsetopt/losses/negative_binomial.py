"""Negative binomial regression, for counts that vary more than Poisson's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import betaln, xlogy

from subsetopt.errors import check_number
from subsetopt.losses.base import Likelihood, Loss, Response
from subsetopt.losses.poisson import Poisson
from subsetopt.numerics.arrays import Floats, Ints

LEAST, MOST = 1e-8, 1e4  # of an estimated dispersion


def _log_likelihoods(y: Floats, mean: Floats, dispersion: float) -> Floats:
    size = 1 / dispersion
    odds = dispersion * mean
    return np.asarray(xlogy(y, odds) - (y + size) * np.log1p(odds) - betaln(size, y + 1) - np.log(y + size))


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Half the deviance of a count y with mean m = exp(f) and variance m + dispersion * m^2."""

    dispersion: float | None = None
    estimated: bool = False

    name = "negative_binomial"
    fixes_variance = False

    def __post_init__(self) -> None:
        if self.dispersion is not None:
            check_number("dispersion", self.dispersion, strict=True)

    def row(self, y: float, fitted: float, parameter: float) -> tuple[float, float, float, float]:
        within = min(max(fitted, -600.0), 300.0)  # past the range of exp, the loss goes on as a line
        mean = self.exp(within)
        rise = 1 / (1 + parameter * mean)
        expected = (1 + parameter * y) * mean * rise  # of y + 1 / dispersion trials
        of_count = self.gap(y, expected) if y > 0 else expected
        excess = parameter * (y - mean) * rise
        rest = excess - self.log1p(excess) if excess > -0.5 else self.gap(1.0, (1 + parameter * y) * rise)
        dual = (y - mean) * rise
        return of_count + rest / parameter + dual * (within - fitted), dual, expected * rise, rise

    @property
    def needs_estimates(self) -> bool:
        return self.dispersion is None

    def estimates(self, y: Floats, weights: Floats, fit: Callable[[Loss], Floats]) -> Mapping[str, Any]:
        """Estimate the dispersion by maximum likelihood, alternating with fits of the coefficients."""
        loss = NegativeBinomial(LEAST)  # all but the Poisson loss
        logarithm = np.inf
        for _ in range(50):
            mean = np.exp(fit(loss))
            before = logarithm
            logarithm = minimize_scalar(
                lambda log_dispersion, mean: -weights @ _log_likelihoods(y, mean, np.exp(log_dispersion)),
                bounds=np.log([LEAST, MOST]),
                args=(mean,),
                options={"xatol": 1e-8},
            ).x
            loss = NegativeBinomial(float(np.exp(logarithm)))
            if abs(np.exp(logarithm) - np.exp(before)) < 1e-6 * (np.exp(logarithm) + 1 / (weights @ y)):
                break
        return {"dispersion": float(np.exp(logarithm)), "estimated": True}

    def response(self, y: Floats, weights: Floats, strata: Ints | None = None, counts: Ints | None = None) -> Response:
        assert self.dispersion is not None
        return super().response(y, weights)._replace(parameter=float(self.dispersion))

    def curvature_at(self, count: float) -> float:
        """Return the loss's second derivative in a row that fits this count. It levels off as counts grow.

        An estimated dispersion may be far below that of some subset, so the result is then capped at 1.
        """
        assert self.dispersion is not None
        curvature = count / (1 + self.dispersion * count)
        return min(curvature, 1.0) if self.estimated else curvature

    def likelihood(self, response: Response, observations: float) -> Likelihood:
        saturated = response.weights @ _log_likelihoods(response.y, response.y, response.parameter)
        return Likelihood(-2 * float(saturated), extra_parameters=int(self.estimated))
