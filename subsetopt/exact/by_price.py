"""The best subset of any size, where each feature that is not included has a price."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from subsetopt.constraints.refit import constrained_refit
from subsetopt.core.certificate import Outcome
from subsetopt.core.problem import Problem
from subsetopt.core.size_penalty import SizePenalty
from subsetopt.core.solution import Solution
from subsetopt.data.sample import Sample
from subsetopt.errors import unstated_weights
from subsetopt.exact.certified import certified, coverage, for_search, with_separation
from subsetopt.exact.feasible import feasible_sizes
from subsetopt.exact.rivals import SHARE, Rivals, RivalSearch
from subsetopt.exact.routes import run_solver
from subsetopt.exact.solve import Answer
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.numerics.arrays import Support
from subsetopt.search.driver import search
from subsetopt.search.settings import Settings
from subsetopt.search.task import Goal


def _from_sizes(sample: Sample, goals: list[Goal], settings: Settings) -> tuple[Problem, list[Outcome]]:
    """Let a MIP solver find the best subset of each size, up to where the price alone exceeds a known score."""
    plain = sample.problem
    sizes = list(range(len(plain.include), goals[0].k + 1))
    local = LocalSearch(plain, sample.clock.share(0.1), constraints=settings.constraints)
    value, known = local.first_allowed(plain.include, goals[0].k)
    sizes = [k for k in sizes if any(goal.score(0.0, k, 0) <= goal.score(value, len(known), 0) for goal in goals)]
    problem, by_size = run_solver(sample, sizes, replace(settings, n_best=1))
    fits = [outcome.fit or problem.refit(outcome.support) for outcome in by_size]
    reason = next((outcome.reason for outcome in by_size if outcome.reason != "open"), "open")
    nodes = sum(outcome.nodes for outcome in by_size)
    outcomes = []
    for goal in goals:
        _, _, best = min((goal.score(fit.value, len(fit.support), 0), k, fit) for k, fit in enumerate(fits))
        bound = min(goal.score(max(outcome.bound, 0.0), outcome.k, 0) for outcome in by_size)
        if sizes[-1] < goal.k:
            bound = min(bound, goal.score(0.0, sizes[-1] + 1, 0))
        outcomes.append(Outcome(best.support, bound, reason, nodes, solver=settings.solver, fit=best))
    return problem, outcomes


@dataclass(frozen=True)
class ByPrice:
    """Asks for the best subset under each L0 penalty in `alphas`. Rivals can be listed for one penalty only."""

    alphas: Sequence[float]

    def _best(self, sample: Sample, goals: list[Goal], settings: Settings) -> tuple[Problem, list[Outcome]]:
        if settings.solver != "native":
            return _from_sizes(sample, goals, settings)
        problem = for_search(sample, settings)
        _, feasible = feasible_sizes(problem, [goals[0].k], settings, sample.clock)
        return problem, search(problem, goals, settings, sample.clock, [feasible])

    def _certified(
        self, sample: Sample, problem: Problem, found: Outcome, alpha: float, settings: Settings
    ) -> Solution:
        outcome = replace(found, constrained=settings.constraints is not None)
        return certified(sample, problem, outcome, settings.gap_tol, {"alpha": alpha}, alpha / problem.unit)

    def _listed(self, sample: Sample, goal: Goal, best: Outcome, settings: Settings) -> tuple[Solution, Rivals]:
        problem = for_search(sample, settings)
        rival_search = RivalSearch(sample, problem, goal, SHARE, settings, goal.k)
        pool_outcome = rival_search.listing(best.support, hopeful=best.reason == "open")
        covers = coverage(sample, "subsets of any size", settings.constraints is not None)
        rivals = rival_search.rivals(pool_outcome, best.support, covers)

        def solution(support: Support) -> Solution:
            outcome = replace(best, support=support, fit=constrained_refit(problem, settings.constraints, support))
            return self._certified(sample, problem, outcome, self.alphas[0], settings)

        first, *others = (solution(member.support) for member in rivals.members[: settings.n_best])
        return replace(first, runners_up=tuple(others)), rivals

    def answer(self, sample: Sample, settings: Settings) -> Answer:
        plain = sample.problem
        largest = (int(plain.allowed.sum()),)
        goals = [
            Goal(
                largest,
                settings.keep,
                size_penalty=SizePenalty.per_feature(plain, alpha / plain.unit),
                label=f" at {alpha!r}",
            )
            for alpha in self.alphas
        ]
        if settings.within is not None or settings.n_best > 1:
            if sample.design.weighting == "unstated":  # the rivals' Akaike weights depend on n
                raise unstated_weights()
            _, (best,) = self._best(replace(sample, clock=sample.clock.cut_to(0.5)), goals, settings)
            solution, rivals = self._listed(sample, goals[0], best, settings)
            return Answer([with_separation(sample, solution)], rivals=rivals)
        problem, outcomes = self._best(sample, goals, settings)
        solutions = [
            self._certified(sample, problem, outcome, alpha, settings)
            for alpha, outcome in zip(self.alphas, outcomes, strict=True)
        ]
        return Answer([with_separation(sample, solutions[0])] if len(solutions) == 1 else solutions)
