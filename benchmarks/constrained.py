"""Problems with side constraints."""

import numpy as np
import pandas as pd
from cases import frame

from subsetopt import constraints as c


def stock_index(assets=100, days=500):
    """Returns that share a market and sectors, and a weighted mean of them all."""
    random = np.random.default_rng(1)
    sectors = 0.006 * random.standard_normal((days, 10))
    market = 0.01 * random.standard_normal((days, 1)) * random.uniform(0.6, 1.4, assets)
    returns = market + sectors[:, np.arange(assets) % 10] + 0.014 * random.standard_normal((days, assets))
    weights = random.lognormal(size=assets)
    return pd.DataFrame(returns).add_prefix("asset"), returns @ weights / weights.sum()


def constrained_cases():
    """A description, the data, and the parameters of `BestSubset`."""
    diabetes, meats, ames, index = frame("diabetes64"), frame("meats"), frame("ames"), stock_index()
    terms, assets = list(diabetes[0]), list(index[0])
    standardised = (diabetes[0] / diabetes[0].std(), diabetes[1])
    costs = 1 + np.arange(ames[0].shape[1]) * 7 % 10
    long_only = [c.Sign(assets), c.LinearCoefficients(dict.fromkeys(assets, 1), 1, 1)]
    yield "diabetes, 64 terms, k=10, hierarchy", diabetes, {"k": 10, "constraints": [c.Hierarchy()]}
    yield "the same, k=12, no coefficient negative", diabetes, {"k": 12, "constraints": [c.Sign(terms)]}
    yield "the same, standardised, k=6, all within 5", standardised, {"k": 6, "constraints": [c.Bounds(terms, -5, 5)]}
    yield "meats, k=5, correlations up to 0.999", meats, {"k": 5, "constraints": [c.MaxCorrelation(0.999)]}
    yield "Ames, k=6, a budget", ames, {"k": 6, "constraints": [c.Budget(costs, 20)]}
    yield "100 assets, k=10, long only, sum 1", index, {"k": 10, "constraints": long_only, "fit_intercept": False}
