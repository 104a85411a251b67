"""What an estimator hands to a solver."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from subsetopt.core.clock import Clock
from subsetopt.core.clustered import Clusters, Split
from subsetopt.core.problem import Problem
from subsetopt.core.weight_guard import WeightGuard
from subsetopt.data.clusters import is_identified, number_clusters
from subsetopt.data.design import Design
from subsetopt.data.rows import Rows
from subsetopt.losses.poisson import Poisson


@dataclass(frozen=True)
class Sample:
    """The data of one call, as given and as prepared, and its clock."""

    rows: Rows
    design: Design
    problem: Problem
    clock: Clock
    classes: Any = None
    clusters: Clusters | None = None  # `problem` is the one that ignores them
    profiles_dispersion: bool = False  # does each subset have its own? `problem` has one for all
    weight_guard: WeightGuard | None = None  # a certificate needs it
    too_slow: dict[int, float] = field(default_factory=dict)  # features kept out for the seconds that they would take

    def with_clusters(self) -> Sample:
        """Return the sample with its rows' clusters, whose variance is one more parameter of the likelihood."""
        design, problem = self.design, self.problem
        assert design.likelihood is not None
        labels, codes = number_clusters(self.rows.clusters[self.rows.weights > 0])
        identified = is_identified(codes, problem.source.target, problem.weights, problem.observations)
        relative = design.weighting == "relative"
        log_weight = float(np.log(problem.observations)) + problem.log_weight if relative else 0.0
        likelihood = design.likelihood._replace(extra_parameters=design.likelihood.extra_parameters + 1)
        design = replace(design, clusters=labels, likelihood=likelihood)
        return replace(self, design=design, clusters=Clusters(codes, identified, log_weight))

    def with_own_dispersions(self) -> Sample:
        """Profile the negative binomial dispersion per subset. Losses are then measured from the saturated Poisson."""
        problem = self.problem
        counts = problem.response._replace(y=problem.response.y * problem.unit)
        likelihood = Poisson().likelihood(counts, self.design.observations)._replace(extra_parameters=1)
        return replace(self, design=replace(self.design, likelihood=likelihood), profiles_dispersion=True)

    @cached_property
    def split(self) -> Split:
        assert self.clusters is not None
        return Split(self.problem, self.clusters)

    def with_weight_guard(self, may_absorb: bool = False) -> Sample:
        return replace(self, weight_guard=WeightGuard(self.problem, self.clock, may_absorb))
