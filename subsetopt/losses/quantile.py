"""Quantile regression."""

from dataclasses import dataclass

import numpy as np

from subsetopt.errors import check_number
from subsetopt.losses.absolute import Absolute
from subsetopt.losses.base import Likelihood, Response, Values


@dataclass(frozen=True)
class Quantile(Absolute):
    """The pinball loss: `quantile` times a positive residual, and 1 - `quantile` times a negative one.

    Its likelihood is the asymmetric Laplace distribution's.
    """

    quantile: float = 0.5

    name = "quantile"
    scores = ("pinball", "mse", "mae")

    def __post_init__(self) -> None:
        check_number("quantile", self.quantile, 0, 1 - 1e-9, strict=True)

    def box(self, y: Values) -> tuple[Values, Values]:
        return np.full(y.shape, self.quantile - 1), np.full(y.shape, self.quantile)

    def likelihood(self, response: Response, observations: float) -> Likelihood:
        constant = 2 - 2 * np.log(self.quantile * (1 - self.quantile))
        return Likelihood(constant, 2.0, logarithmic=True, extra_parameters=1)
