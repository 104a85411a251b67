"""Multinomial logistic regression, which is what the logistic loss becomes with three classes or more."""

import numpy as np
from scipy.linalg import helmert
from scipy.special import softmax

from subsetopt.losses.base import Likelihood, Loss, Response, Values
from subsetopt.losses.smooth import DUAL, MASS, OWN, SmoothLoss
from subsetopt.numerics.arrays import Floats, Ints

CHANCE = OWN  # of each class, and 0 where it is left out


class Multinomial(SmoothLoss):
    """Minus the log of the softmax probability of a row's class. y has a column of 0 and 1 for each class.

    A column's coefficients sum to zero over the classes, so that no penalty depends on a reference class.
    """

    name = "multinomial"
    scores = ("deviance", "auc", "error_rate")
    ratio = "odds ratio"
    classifies, most_curvature = True, 0.5

    def for_classes(self, classes: Values) -> Loss:
        return self

    def encode(self, codes: Ints, count: int) -> Floats:
        return np.eye(count)[codes]

    def contrasts(self, y: Floats) -> Floats:
        return np.asarray(helmert(y.shape[1]).T)

    def response(self, y: Floats, weights: Floats, strata: Ints | None = None, counts: Ints | None = None) -> Response:
        """Order the cells class by class. The layout holds the cell of each row's observed class."""
        observed = y.argmax(axis=1) * len(y) + np.arange(len(y))
        return Response(y.T.ravel(), np.tile(weights, y.shape[1]), observed[None])

    def evaluate(self, response: Response, fitted: Floats, least: float, work: Floats) -> float:
        rows = response.layout.shape[1]
        cells = len(response.y)
        total = 0.0
        for i in range(rows):
            observed = response.layout[0, i]
            top = fitted[i]
            others = 0.0
            weight = response.weights[i]
            for cell in range(i, cells, rows):
                top = max(top, fitted[cell])
            mine = np.exp(max(fitted[observed] - top, -700.0))
            for cell in range(i, cells, rows):
                odds = np.exp(max(fitted[cell] - top, -700.0))
                work[CHANCE, cell] = odds if cell != observed and odds >= least * mine else 0.0
                others += work[CHANCE, cell]
            work[CHANCE, observed] = mine if others > 0 else 0.0
            for cell in range(i, cells, rows):
                work[CHANCE, cell] /= mine + others
                work[DUAL, cell] = -weight * work[CHANCE, cell]
                work[MASS, cell] = weight * work[CHANCE, cell] * max(1 - work[CHANCE, cell], 1e-15)
            work[DUAL, observed] = weight * others / (mine + others)
            work[MASS, observed] = work[DUAL, observed] * work[CHANCE, observed]
            total += weight * (np.log1p(others / mine) + max(top - fitted[observed] - 700.0, 0.0))
        return total

    def centre(self, response: Response, work: Floats, change: Floats, row: int) -> float:
        """A row's mean change under its probabilities, less that of its own class, which keeps the digits."""
        observed_change = change[response.layout[0, row]]
        mean = 0.0
        for cell in range(row, len(response.y), response.layout.shape[1]):
            mean += work[CHANCE, cell] * (change[cell] - observed_change)
        return mean

    def curve(self, response: Response, work: Floats, change: Floats, result: Floats) -> None:
        rows = response.layout.shape[1]
        for i in range(rows):
            observed_change = change[response.layout[0, i]]
            mean = self.centre(response, work, change, i)
            for cell in range(i, len(response.y), rows):
                result[cell] = response.weights[i] * work[CHANCE, cell] * ((change[cell] - observed_change) - mean)

    def divergence(self, response: Response, work: Floats, change: Floats) -> tuple[float, float]:
        rows = response.layout.shape[1]
        total = 0.0
        lowest = 0.0
        for i in range(rows):
            observed_change = change[response.layout[0, i]]
            mean = self.centre(response, work, change, i)
            for cell in range(i, len(response.y), rows):
                u = (change[cell] - observed_change) - mean if work[CHANCE, cell] > 0 else 0.0
                total += response.weights[i] * work[CHANCE, cell] * u * u * self.stretch(u)
                lowest = min(lowest, u)
        return total / 2, lowest

    def extremes(
        self, response: Response, work: Floats, low: Floats, high: Floats, lowest: Floats, stretches: Floats
    ) -> None:
        """A class's u is lowest where its own change is low and all others are high."""
        rows = response.layout.shape[1]
        for i in range(rows):
            mean = self.centre(response, work, high, i)
            observed_change = high[response.layout[0, i]]
            u = 0.0
            for cell in range(i, len(response.y), rows):
                chance = work[CHANCE, cell]
                if chance > 0:
                    u = min(u, low[cell] - observed_change - mean + chance * (high[cell] - low[cell]))
            for cell in range(i, len(response.y), rows):
                lowest[cell] = u
                stretches[cell] = self.stretch(u)

    def mean(self, fitted: Values) -> Values:
        return softmax(fitted, axis=-1)

    def likelihood(self, response: Response, observations: float) -> Likelihood:
        return Likelihood(0.0)
