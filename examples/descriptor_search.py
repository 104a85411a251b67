"""The best two of thousands of generated descriptors for a property of 80 materials, with the next best pairs."""

from itertools import combinations

import numpy as np
import pandas as pd

import subsetopt

random = np.random.default_rng(0)
measured = pd.DataFrame(random.uniform(1, 3, (80, 6)), columns=["r1", "r2", "m", "e", "q", "v"])
energy = 2 * abs(measured.r1 - measured.r2) / measured.v - measured.e * measured.q / measured.m**2
energy += 0.02 * random.standard_normal(80)

simple = dict(measured.items())
simple |= {f"{name}^2": values**2 for name, values in measured.items()}
simple |= {f"sqrt({name})": np.sqrt(values) for name, values in measured.items()}
paired = {}
for (one, a), (other, b) in combinations(simple.items(), 2):
    paired |= {f"{one}*{other}": a * b, f"({one}+{other})": a + b, f"|{one}-{other}|": abs(a - b)}
descriptors = pd.DataFrame({f"{top}/{bottom}": a / b for top, a in paired.items() for bottom, b in simple.items()})

print(subsetopt.BestSubset(k=2, n_best=5).fit(descriptors, energy).summary())
