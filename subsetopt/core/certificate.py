"""Certificates, and the one function that calls anything optimal."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from subsetopt.errors import GapWarning
from subsetopt.numerics.arrays import Support
from subsetopt.numerics.tolerances import REFUTED

if TYPE_CHECKING:  # reading a saved certificate loads no solver
    from subsetopt.core.clock import Clock
    from subsetopt.core.problem import Refit

SHARE_OF_OBJECTIVE = "share of the objective"  # a measure of the distance between rivals
VERDICTS = {
    "optimal": "proved optimal",
    "time_limit": "stopped at the time limit",
    "node_limit": "stopped at the node limit",
    "interrupted": "interrupted",
    "open": "not proved optimal",
}


class Event(NamedTuple):
    """The state of a solve at one moment."""

    seconds: float
    best: float
    bound: float


class Start(NamedTuple):
    """The warm start that a solve began from."""

    name: str
    objective: float
    seconds: float
    accepted: bool | None = True  # did the solver take it as its incumbent? None if that is not known


class Headway(NamedTuple):
    """How far a search has come whose bound is still 0."""

    ruled_out: float  # the share of the subsets
    seconds_left: float | None  # at the pace so far; None if there is none

    def __str__(self) -> str:
        share = f"{100 * self.ruled_out:.3g}%" if self.ruled_out < 0.999 else "over 99.9%"
        if self.seconds_left is None:
            return f"{share} of the subsets are ruled out"
        return f"{share} of the subsets are ruled out, and at this pace the rest take {duration(self.seconds_left)}"


def duration(seconds: float) -> str:
    units = {"years": 365 * 86400, "days": 86400, "hours": 3600, "minutes": 60}
    unit = next((unit for unit, length in units.items() if seconds >= 2 * length), "s")
    count = float(f"{seconds / units.get(unit, 1):.2g}")
    return f"about {count:,.0f} {unit}" if 10 <= count < 1e7 else f"about {count:g} {unit}"


@dataclass(frozen=True)
class Sources:
    """Who proved what on a MIP route. Each bound is None if there was none, and `lower_bound` is the largest.

    Attributes
    ----------
    solver : float or None
        The MIP solver's own bound, on the model that it was given. None also if it was distrusted.
    root : float or None
        The best that the solver reached before it branched. None also if the backend does not tell.
    relaxation : float or None
        The convex relaxation's, with no feature fixed.
    presolve : float or None
        The bound after features were fixed, or where there was only one selection.
    nodes, solves : int
        The solver's nodes, and how often it was run.
    fixed : int
        The features that presolve fixed in or out.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True)
    >>> sources = BestSubset(k=2, solver="big_m", raw=True).fit(X, y).certificate_.sources
    >>> round(sources.solver, 1), sources.relaxation, sources.fixed
    (1602.6, None, 0)
    """

    solver: float | None = None
    root: float | None = None
    relaxation: float | None = None
    presolve: float | None = None
    nodes: int = 0
    solves: int = 0
    fixed: int = 0

    def scaled(self, unit: float, most: float) -> Sources:
        """Return these bounds in the user's units, each capped at `most`."""

        def convert(bound: float | None) -> float | None:
            return None if bound is None else float(min(max(bound, 0.0), most) * unit)

        return replace(
            self,
            solver=convert(self.solver),
            root=convert(self.root),
            relaxation=convert(self.relaxation),
            presolve=convert(self.presolve),
        )

    def __str__(self) -> str:
        bounds = {
            "solver": self.solver,
            "its root": self.root,
            "relaxation": self.relaxation,
            "presolve": self.presolve,
        }
        parts = [f"{name} {bound:.8g}" for name, bound in bounds.items() if bound is not None]
        if self.solver is None:
            parts.insert(0, "none from the solver" if self.solves else "the solver did not run")
        return f"bounds: {', '.join(parts)}" + (f" (features fixed: {self.fixed:,})" if self.fixed else "")


@dataclass(frozen=True)
class Outcome:
    """What a solver hands back, in the problem's own scale."""

    support: Support
    bound: float
    reason: str = "open"  # the status if a gap is left
    nodes: int = 0
    history: tuple[Event, ...] = ()  # timed by `working_time`, whichever share of the call's clock the solver had
    start: Start | None = None
    runners_up: tuple[Refit, ...] = ()
    solver: str = "native"
    k: int = 0
    fit: Refit | None = None  # the support's QR refit if it is at hand, or its refit under side constraints
    constrained: bool = False  # does the bound hold only under side constraints?
    sources: Sources | None = None
    score: float = math.inf  # of the best subset that the native search found
    pool: Sequence[Any] = ()  # for a list: its members, the best first. `bound` is then for all other subsets
    unlisted: Outcome | None = (
        None  # with runners-up: the `bound` on the others of their size, and as `k` the count wanted
    )
    headway: Headway | None = None
    finished: bool = True  # did that search close all its nodes?


@dataclass(frozen=True)
class Certificate:
    """How far a model can be from the best one.

    Attributes
    ----------
    objective : float
        From a fresh refit of the model's features, or for a penalised fit that of its coefficients.
    lower_bound : float
        No feasible subset has a lower objective.
    gap : float
        (objective - lower_bound) / objective, and 0 for an exact fit.
    status : {"optimal", "time_limit", "node_limit", "interrupted", "open"}
        "optimal" if and only if the gap is within `gap_tol`.
    seconds, nodes
        The effort spent, compilation excluded.
    history : tuple of Event
        Seconds, best objective and bound, as the solve went on.
    start : Start or None
        The warm start's name, objective and seconds, and `accepted`: whether the solver took it, or None if unknown.
    sources : Sources or None
        On a MIP route, the solver's own bounds apart from presolve's and the relaxation's.
    solver : str
    features : tuple of str
        The features that the certificate is about.
    covers : str
        The subsets that `lower_bound` holds for, in words.
    better, better_objective
        From `certify`: the features and objective of a better subset, if one was found.
    headway : Headway or None
        If the native search stopped with a bound of 0: the share of the subsets that is `ruled_out`, and an estimate of
        the `seconds_left`.
    refitted : bool
        True from `certify`, whose certificate is about a model's features once they are refitted as best subset
        fits them. It says nothing of that model's own coefficients or objective.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> proof = BestSubset(k=2).fit(X, y).certificate_
    >>> proof.status, round(proof.lower_bound, 1), proof.covers
    ('optimal', 1602.6, 'all subsets of size 2 or less')
    """

    objective: float
    lower_bound: float
    gap: float
    status: str
    seconds: float
    nodes: int
    history: tuple[Event, ...] = field(default=(), repr=False)
    start: Start | None = field(default=None, repr=False)
    solver: str = "native"
    features: tuple[str, ...] = ()
    better: tuple[str, ...] | None = None
    better_objective: float | None = None
    covers: str = ""
    sources: Sources | None = field(default=None, repr=False)
    refitted: bool = False
    headway: Headway | None = field(default=None, repr=False)

    @property
    def proved(self) -> bool:
        return self.status == "optimal"

    def __str__(self) -> str:
        verdict = "not optimal" if self.status == "open" and self.better is not None else VERDICTS[self.status]
        if self.refitted:
            verdict = f"the subset, refitted: {verdict}"
        text = (
            f"{verdict}: objective {self.objective:.8g}, lower bound {self.lower_bound:.8g}, "
            f"gap {percent(self.gap)} ({self.seconds:.2f} s, {self.nodes:,} nodes)"
        )
        if self.headway:
            text += f"\n{self.headway}"
        if self.covers:
            text += f"\nthe bound covers {self.covers}"
        if self.sources:
            text += f"\n{self.sources}"
        if self.better is not None:
            kind = "fit" if self.covers.startswith("all coefficients") else "subset"
            text += f"\nbetter {kind}, objective {self.better_objective:.8g}: {', '.join(self.better)}"
        return text


@dataclass(frozen=True)
class CriterionCertificate:
    """How far a model's criterion can be from the best over subsets of all sizes.

    Attributes
    ----------
    criterion : str
    score : float
        The chosen model's.
    bound : float
        No subset that is covered scores better.
    status : {"optimal", "time_limit", "interrupted", "open"}
        "optimal" if the gap is within `gap_tol`. That is relative to the loss where the criterion takes its logarithm,
        as under least squares, and otherwise to the part of the score that differs between subsets.
    covers : str
    seconds, nodes
    solver : str
        Who proved the bound. It is the native search, also where a MIP solver gave the best subset of each size.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset, Tuned
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> proof = Tuned(BestSubset(), by="bic").fit(X, y).criterion_certificate_
    >>> proof.status, round(proof.bound, 2), proof.covers
    ('optimal', 4822.9, 'all subsets of any size')
    """

    criterion: str
    score: float
    bound: float
    status: str
    covers: str
    seconds: float
    nodes: int
    solver: str = "native"

    @property
    def distance(self) -> float:
        """The absolute difference between the score and the bound."""
        return abs(self.score - self.bound)

    @property
    def proved(self) -> bool:
        return self.status == "optimal"

    def __str__(self) -> str:
        return (
            f"{VERDICTS[self.status]}: {self.criterion} {self.score:.8g}, bound {self.bound:.8g} "
            f"({self.seconds:.2f} s, {self.nodes:,} nodes)\nthe bound covers {self.covers}"
        )


@dataclass(frozen=True)
class RivalsCertificate:
    """How far a list of rival subsets is complete.

    Attributes
    ----------
    count : int
    measure : str
        What distances from the best are measured in: a criterion, or the share of the objective.
    within : float or None
        The distance that was asked for. None if only a number of subsets was.
    complete_to : float
        Every covered subset that is closer to the first than this is listed.
    cut : bool
        More subsets are within the distance than the list may hold, so it has the best of them.
    status : {"optimal", "time_limit", "interrupted", "open"}
        "optimal" if it is proved that no subset is missing, short of any cut.
    covers : str
    nodes : int

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset, Tuned
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> proof = Tuned(BestSubset(), by="bic", within=2).fit(X, y).rivals_certificate_
    >>> proof.count, proof.complete_to, proof.proved
    (4, 2.0, True)
    """

    count: int
    measure: str
    within: float | None
    complete_to: float
    cut: bool
    status: str
    covers: str
    nodes: int

    @property
    def proved(self) -> bool:
        return self.status == "optimal"

    def __str__(self) -> str:
        models = f"{self.count:,} model{'' if self.count == 1 else 's'}"
        reach = f"{self.complete_to:.6g} of the best ({self.measure})"
        if not self.proved and self.complete_to == 0:
            text = f"{VERDICTS[self.status]}: of the list of {models} nothing is proved, not even that it has the best"
        elif not self.proved:
            text = f"{VERDICTS[self.status]}: the list of {models} is proved complete only to within {reach}"
        elif self.cut:
            text = f"the list is cut to the best {models}, and is proved complete to within {reach}"
        elif self.within is None:
            text = f"the best {models} by {self.measure}: proved that none is missing"
        else:
            text = f"{models} within {reach}: proved that none is missing"
        return f"{text}\nthe list covers {self.covers}"


def status_of(gap: float, gap_tol: float, reason: str) -> str:
    """The status of a solve that ended for this reason and left this relative gap."""
    return "optimal" if gap <= gap_tol else reason


def percent(gap: float) -> str:
    return f"{gap:.2%}" if gap >= 1e-4 else f"{gap:.0e}" if gap > 0 else "0"


def award(
    fit: Refit, outcome: Outcome, unit: float, gap_tol: float, clock: Clock, features: tuple[str, ...], covers: str = ""
) -> Certificate:
    """Build the certificate of a refitted model from a solver's bound.

    A bound that the model itself refutes, or that is not a number, is discarded.
    """
    value = float(fit.value)
    bound = float(outcome.bound)
    history = outcome.history
    sources = outcome.sources
    if not bound <= value * (1 + REFUTED):
        sources = sources and Sources(nodes=sources.nodes, solves=sources.solves, fixed=sources.fixed)
        bound = 0.0
        history = tuple(event._replace(bound=0.0) for event in history)
    bound = min(max(bound, 0.0), value)
    gap = (value - bound) / value if value > 0 else 0.0
    seconds = clock.elapsed
    events = [Event(e.seconds - clock.began, e.best * unit, min(max(e.bound, 0.0), bound) * unit) for e in history]
    return Certificate(
        objective=value * unit,
        lower_bound=bound * unit,
        gap=gap,
        status=status_of(gap, gap_tol, outcome.reason),
        seconds=seconds,
        nodes=outcome.nodes,
        history=(*events, Event(seconds, value * unit, bound * unit)),
        start=outcome.start and outcome.start._replace(objective=outcome.start.objective * unit),
        solver=outcome.solver,
        features=features,
        covers=covers,
        sources=sources and sources.scaled(unit, bound),
        headway=outcome.headway if gap == 1 else None,
    )


def warn_if_stopped(certificates: dict[str, Certificate]) -> None:
    """Warn once about the sizes that a limit or Ctrl-C left unproved."""
    stopped = {k: c for k, c in certificates.items() if c.status in ("time_limit", "node_limit", "interrupted")}
    if stopped:
        where = max(stopped, key=lambda name: stopped[name].gap)
        worst = stopped[where]
        cause = VERDICTS[worst.status].capitalize()
        more = "higher node" if worst.status == "node_limit" else "longer time"
        gap = percent(worst.gap) if len(stopped) == 1 else f"up to {percent(worst.gap)}"
        progress = f"At {where}, {worst.headway}. " if worst.headway else ""
        warnings.warn(
            f"{cause} with a gap of {gap} at {', '.join(stopped)}: the model is the best found, not proved optimal. "
            f"{progress}A {more} limit, a smaller model or a ridge narrows the gap.",
            GapWarning,
            stacklevel=4,
        )
