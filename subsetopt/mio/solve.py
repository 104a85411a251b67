"""The MIP solvers behind the common signature: start, presolve, model, and runners-up."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from subsetopt.constraints.kinds import Row, stack
from subsetopt.constraints.refit import without_unneeded
from subsetopt.constraints.rows import Constraints
from subsetopt.core.certificate import Outcome, Start
from subsetopt.core.clock import Clock
from subsetopt.core.duplicates import Duplicates, without_redundant
from subsetopt.core.problem import Problem, Refit
from subsetopt.errors import GapWarning, InfeasibleError, InputError
from subsetopt.heuristics.local_search import LocalSearch
from subsetopt.heuristics.starts import Guess, first_start, lasso_starts, repaired
from subsetopt.mio.backend import find_solver
from subsetopt.mio.feasible import UndecidedError, find_model, nearest_allowed
from subsetopt.mio.parameters import check_parameters
from subsetopt.mio.presolve import LEAST_TYPICAL
from subsetopt.mio.session import Session
from subsetopt.mio.trust import check_trust
from subsetopt.numerics.arrays import Ints
from subsetopt.numerics.jit.waiting import working_time
from subsetopt.numerics.threads import single_blas_thread
from subsetopt.search.settings import Settings

PATH_GRACE = (0.05, 0.5)  # a path's starts may overrun its limit by as much again, but within these seconds


def _begin(session: Session) -> None:
    """Give a session its warm start, made feasible if there are side constraints."""
    problem, k, settings, clock = session.problem, session.k, session.settings, session.clock
    began = working_time()
    support, start = first_start(LocalSearch(problem, clock), k, settings.start, problem.include)
    warm_starts = {start.name: support} if start else {}
    if settings.start == "auto" and k > len(problem.include) and not clock.expired:
        warm_starts |= lasso_starts(problem, k, clock.share(0.02))
    ordered = list(warm_starts)
    if len(ordered) > 1:
        ordered.sort(key=lambda name: float(f"{problem.refit(warm_starts[name]).value:.10e}"))
    support = warm_starts[ordered[0]] if ordered else support
    session.offer(support)
    broken = session.lower_bound_of(support) == np.inf
    if constraints := settings.constraints:
        if session.best is None:
            for trial in (nearest_allowed(problem, constraints, k, support), problem.include):
                if trial is not None:
                    session.offer(trial)
        if session.best and settings.start == "auto":
            local = LocalSearch(problem, clock.share(0.05, 1.0), constraints=constraints)
            session.offer(min(local.descend(session.best.support, k), local.descend(problem.include, k)).support)
    if start and session.best:
        seconds = max(working_time() - began, start.seconds)
        name = repaired(ordered[0], settings.start, k) if broken else ordered[0]
        session.start = Start(name, session.value, seconds, accepted=False)  # until a solver is handed it
        session.start_support = session.best.support


def candidates(problem: Problem, constraints: Constraints | None, everything: bool = False) -> Ints:
    """Return the free features. Constant ones count only with constraints, which may need them, or `everything`."""
    if constraints is not None or everything:
        return np.setdiff1d(np.flatnonzero(problem.allowed), problem.include)
    return np.flatnonzero(problem.candidates)


def first_model(session: Session, free: Ints, clock: Clock, known: Sequence[Refit] = ()) -> None:
    """Leave the session with a feasible model, or raise. The search for one may take all of `clock`."""
    with clock.interruptible():
        _begin(session)
    for fit in known:
        session.adopt(fit)
    if session.best is None:
        session.offer(session.problem.include)
    if session.best is None:
        find_model(session, free, clock)


def _may_improve(session: Session) -> bool:
    """Return whether a solver whose bound is not trusted may still improve on the warm start."""
    settings = session.settings
    on_request = settings.raw or settings.solver_options or settings.start != "auto"
    return bool(on_request or settings.constraints or session.additions or not session.problem.loss.quadratic)


def check_backend(settings: Settings) -> None:
    """Refuse a solver that is not there, or settings that would not reach it."""
    if settings.backend not in ("highs", "scip"):
        solver = find_solver(settings.backend)
        if settings.threads > 1 and "threads" not in solver.config:
            raise InputError(f"n_jobs cannot be passed to {settings.backend!r}. Use solver_options.")
    check_parameters(settings)


def prove(session: Session, free: Ints, trusted: bool) -> None:
    """Presolve and solve. A model that was scaled for a far worse incumbent than it found is built again."""
    settings, clock = session.settings, session.clock
    with clock.interruptible():
        while session.best and session.value > 0 and not clock.expired:
            reduction = session.reduce(free, session.value, session.best.support, clock.share(0.4))
            session.credit(reduction)
            if (reduction.picks <= 0 or not len(reduction.free)) and not session.additions:  # one selection at most
                session.offer(reduction.included)
                session.lower_bound = max(
                    session.lower_bound, min(session.lower_bound_of(reduction.included), reduction.threshold)
                )
                break
            if not (session.closed and settings.presolve) and (trusted or _may_improve(session)):
                session.record()
                session.run(partial(session.formulate, reduction), trusted)
            if (
                session.closed
                or session.refuted
                or session.out_of_nodes
                or max(session.value, LEAST_TYPICAL) > reduction.typical / 2
            ):
                break
        session.challenge()


def _outcome(session: Session) -> Outcome:
    """Return the outcome without redundant features. With no constraints, duplicates give way to the first copy."""
    outcome = session.outcome()
    problem = session.problem
    constraints = session.settings.constraints
    assert session.best is not None
    if constraints is not None:
        fit = without_unneeded(problem, constraints, session.best)
        return replace(outcome, support=fit.support, fit=fit)
    support = Duplicates(problem).prefer_first(without_redundant(problem, session.best).support)
    return outcome if support == outcome.support else replace(outcome, support=support, fit=None)


def _with_runners_up(problem: Problem, best: Outcome, settings: Settings, clock: Clock, trusted: bool) -> Outcome:
    """Solve again and again for subsets of the winner's size, ruling out those already found."""
    first = best.support
    unlisted = Outcome(first, best.bound, k=settings.n_best)
    found = [first]
    size = len(first)
    ones = np.ones(problem.features)
    fits = []
    proved = True
    if isinstance(settings.start, Guess):  # it was for the winner
        settings = replace(settings, start="auto")
    while len(found) < settings.n_best:
        if clock.expired:
            proved = False
            break
        rows: list[Row] = [(dict.fromkeys(range(problem.features), 1.0), size, size)]
        rows += [(dict.fromkeys(support, 1.0), -np.inf, size - 1) for support in found]
        others = Constraints(stack(rows, ones), stack([], np.ones(problem.X.count)), problem.owner)
        others = settings.constraints.joined(others) if settings.constraints else others
        session = Session(problem, size, replace(settings, constraints=others), clock)
        free = candidates(problem, others)
        try:
            first_model(session, free, clock)
        except InfeasibleError:
            unlisted = replace(unlisted, bound=np.inf)
            break
        except (UndecidedError, KeyboardInterrupt):
            proved = False
            break
        prove(session, free, trusted)
        assert session.best is not None
        proved &= session.closed
        last = _outcome(session)
        unlisted = replace(unlisted, bound=max(unlisted.bound, last.bound), nodes=unlisted.nodes + last.nodes)
        found.append(session.best.support)
        fits.append(session.best)
    if not proved:
        message = (
            "The search left a gap or stopped early, so the runners-up are the best found, not proved the next best."
        )
        warnings.warn(message, GapWarning, stacklevel=2)
    runners_up = tuple(sorted(fits, key=lambda fit: fit.value))
    return replace(best, runners_up=runners_up, unlisted=replace(unlisted, reason=clock.reason))


def _too_late(clock: Clock) -> bool:
    """Return whether the time limit and its grace have passed, leaving no time even for another warm start."""
    return clock.interrupted or clock.elapsed > clock.limit + float(np.clip(clock.limit, *PATH_GRACE))


def _sketch(problem: Problem, sizes: Sequence[int], settings: Settings, clock: Clock) -> dict[int, Refit]:
    """For a loss with slow refits, find a heuristic model of each size, with one refit each, before any proof."""
    fits: dict[int, Refit] = {}
    if not problem.loss.quadratic and len(sizes) > 1 and settings.start == "auto":
        local = LocalSearch(problem.squares, clock)
        support = problem.include
        with clock.interruptible():
            for k in sizes:
                if fits and _too_late(clock):
                    break
                support = local.descend(support, k).support if k > len(support) else support
                fits[k] = problem.refit(support)
    return fits


def solve(problem: Problem, sizes: Sequence[int], settings: Settings, clock: Clock) -> list[Outcome]:
    """The best subset for each size. On a path, sizes that the constraints make infeasible are left out."""
    check_backend(settings)
    free = candidates(problem, settings.constraints)
    trusted = False
    outcomes: list[Outcome] = []
    smaller: list[Refit] = []  # the model of the size before, which is feasible for this one too
    with single_blas_thread():
        sketches = _sketch(problem, sizes, settings, clock)
        with clock.interruptible():
            trusted = not clock.expired and check_trust(problem, sizes[-1], settings)
        for position, k in enumerate(sizes):
            session = Session(problem, k, settings, clock.share(min(1.0, 2 / (len(sizes) - position + 1))))
            known = [*smaller, sketches[k]] if k in sketches else smaller
            if _too_late(clock) or (clock.expired and k in sketches):
                for fit in known:
                    session.adopt(fit)
            try:
                if session.best is None:
                    first_model(session, free, clock, known)
            except InfeasibleError:
                if k == sizes[-1]:
                    raise
                continue
            prove(session, free, trusted)
            outcome = _outcome(session)
            if settings.n_best > 1:
                outcome = _with_runners_up(problem, outcome, settings, session.clock, trusted)
            outcomes.append(outcome)
            smaller = [session.best] if session.best else []
    return outcomes
