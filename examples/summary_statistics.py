"""Fine-mapping with no individual's data: the causal variants of a region, from correlations alone."""

import numpy as np
import pandas as pd

import subsetopt

# What a study would publish: the correlations among 60 linked variants and a trait, in 20,000 people.
random = np.random.default_rng(0)
linkage = 0.95 ** np.abs(np.subtract.outer(range(60), range(60)))
alleles = random.multivariate_normal(np.zeros(60), linkage, (2, 20_000)) > 0.5
people = pd.DataFrame(alleles.sum(axis=0)).add_prefix("rs")
people["trait"] = 0.12 * people.rs14 - 0.1 * people.rs41 + random.standard_normal(20_000)
correlations = people.corr()

sums = subsetopt.CrossProducts.from_covariance(correlations, n=20_000, target="trait")
tuned = subsetopt.Tuned(subsetopt.BestSubset(), by="ebic", within=6).fit(sums)
print("chosen:", *tuned.selected_)
print(tuned.criterion_certificate_)
print(tuned.rivals_[["features", "delta", "weight"]])
