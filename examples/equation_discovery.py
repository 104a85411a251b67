"""The equations of the Lorenz system, found from a noisy trajectory among all terms up to the fifth degree."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import subsetopt


def lorenz(_, state):
    x, y, z = state
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


times = np.arange(0, 20, 0.01)
states = solve_ivp(lorenz, (0, 20), (-8, 7, 27), t_eval=times, rtol=1e-9).y
rates = lorenz(0, states) + np.random.default_rng(0).standard_normal(states.shape)

named = dict(zip("xyz", states, strict=True))
terms = [term for degree in range(1, 6) for term in combinations_with_replacement("xyz", degree)]
library = pd.DataFrame({"".join(term): np.prod([named[name] for name in term], axis=0) for term in terms})

for name, rate in zip("xyz", rates, strict=True):
    tuned = subsetopt.Tuned(subsetopt.BestSubset(k=6, fit_intercept=False), by="ebic").fit(library, rate)
    parts = zip(tuned.coef_[tuned.support_], tuned.selected_, strict=True)
    print(f"d{name}/dt =", *(f"{value:+.2f} {term}" for value, term in parts), f"({tuned.certificate_.status})")
