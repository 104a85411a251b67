"""The best subset of one size, and all of that size that come within a share of its objective."""

from __future__ import annotations

from dataclasses import dataclass, replace

from subsetopt.constraints.refit import constrained_refit
from subsetopt.core.certificate import Outcome
from subsetopt.core.clock import Clock
from subsetopt.data.sample import Sample
from subsetopt.errors import unstated_weights
from subsetopt.exact.certified import certified, coverage, for_search
from subsetopt.exact.rivals import SHARE, RivalSearch
from subsetopt.exact.solve import Answer, BySize
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.numerics.arrays import Support
from subsetopt.search.settings import Settings
from subsetopt.search.task import Goal


@dataclass(frozen=True)
class ByMargin:
    """Asks for the best subset of size k and its rivals. Any solver finds the best; the native search the rest."""

    k: int

    def answer(self, sample: Sample, settings: Settings) -> Answer:
        if sample.design.weighting == "unstated":  # the rivals' Akaike weights depend on n
            raise unstated_weights()
        first = replace(sample, clock=sample.clock.cut_to(0.5))
        (best,) = BySize([self.k]).answer(first, replace(settings, n_best=1)).solutions
        assert best.certificate is not None
        start = best.support
        constrained = settings.constraints is not None
        if len(start) < self.k and not (best.certificate.proved or constrained):  # the solver was stopped early
            start = LocalSearch(sample.problem.squares, Clock(), thorough=True).resize(start, self.k)
        size = len(start)
        settings = replace(settings, proof_log=None)
        problem = for_search(sample, settings)
        goal = Goal((size,), settings.keep, exact_size=True)
        search = RivalSearch(sample, problem, goal, SHARE, settings, size)
        pool_outcome = search.listing(start, best.certificate.proved)
        rivals = search.rivals(pool_outcome, best.support, coverage(sample, f"subsets of size {size}", constrained))
        known = Outcome(
            support=best.support,
            bound=best.certificate.lower_bound / problem.unit,
            reason="open" if best.certificate.proved else best.certificate.status,
            solver=settings.solver,
            constrained=constrained,
        )

        def fitted(support: Support) -> Outcome:
            return replace(known, support=support, fit=constrained_refit(problem, settings.constraints, support))

        if (leader := rivals.members[0].support) != best.support:
            best = certified(sample, problem, fitted(leader), settings.gap_tol, best.setting)
        others = rivals.members[1 : settings.n_best]
        runners_up = (
            certified(sample, problem, fitted(rival.support), settings.gap_tol, best.setting) for rival in others
        )
        return Answer([replace(best, runners_up=tuple(runners_up))], rivals=rivals)
