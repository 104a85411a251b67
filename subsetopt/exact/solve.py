"""The one certified solve. Estimators, `Tuned`, `certify` and `compare` all put their question to it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from subsetopt.core.certificate import CriterionCertificate
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.exact.certified import certified, may_absorb_factor, until_separation
from subsetopt.exact.rivals import Rivals
from subsetopt.exact.routes import run_solver
from subsetopt.exact.time_budget import within_time_budget
from subsetopt.numerics.jit.kernel import Policy
from subsetopt.search.cluster import connected
from subsetopt.search.settings import Settings
from subsetopt.search.subgradient import boolean_relaxation


class Answer(NamedTuple):
    solutions: list[Solution]  # each with its certificate
    criterion: CriterionCertificate | None = None
    rivals: Rivals | None = None


class Question(Protocol):
    """What a subset scores, and which ones are wanted."""

    def answer(self, sample: Sample, settings: Settings) -> Answer: ...


def solve(sample: Sample, question: Question, settings: Settings) -> Answer:
    """Answer within the sample's time. Ctrl-C ends that time, so it too leaves models with valid gaps."""
    Policy.fits += 1
    connection = nullcontext() if settings.scheduler is None else connected(settings.scheduler)
    with connection as client, sample.clock.trapping():
        may_absorb = settings.solver == "native" and may_absorb_factor(sample, settings)
        sample = within_time_budget(sample, settings.constraints, may_absorb)
        if sample.too_slow:  # the nodes of this search say nothing of the whole one
            settings = replace(settings, checkpoint=None)
        return question.answer(sample, replace(settings, scheduler=client))


@dataclass(frozen=True)
class BySize:
    """The best subset of at most k features, for each of these rising sizes."""

    sizes: Sequence[int]

    def answer(self, sample: Sample, settings: Settings) -> Answer:
        problem, outcomes = run_solver(sample, self.sizes, settings)
        outcomes = [replace(outcome, constrained=settings.constraints is not None) for outcome in outcomes]
        solutions = (certified(sample, problem, outcome, settings.gap_tol, {"k": outcome.k}) for outcome in outcomes)
        return Answer(list(until_separation(sample, solutions)))


@dataclass(frozen=True)
class ByRelaxation:
    """For each size, the Boolean relaxation's bound and the subset that rounding it gives."""

    sizes: Sequence[int]
    iterations: int
    tolerance: float | None

    def answer(self, sample: Sample, settings: Settings) -> Answer:
        solutions = []
        for position, k in enumerate(self.sizes):
            clock = sample.clock.share(1 / (len(self.sizes) - position))
            outcome = boolean_relaxation(sample.problem, k, self.iterations, self.tolerance, clock)
            solutions.append(certified(sample, sample.problem, outcome, settings.gap_tol, {"k": k}))
        return Answer(solutions)
