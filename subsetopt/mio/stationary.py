"""The global minimum under a piecewise quadratic penalty, as a mixed-integer linear program (Liu, Yao and Li, 2016).

A binary variable chooses each coefficient's piece, and rows make the point stationary there. At such a point the
quadratic terms of the objective equal linear ones. A coefficient on a piece of one point need not be stationary, so it
has a multiplier, which a big-M ties to that piece.
"""

from __future__ import annotations

import warnings

import numpy as np
import pyomo.environ as pyo

from subsetopt.core.certificate import Event, Outcome, Sources
from subsetopt.core.clock import Clock
from subsetopt.core.problem import Refit
from subsetopt.errors import GapWarning, InputError, listing
from subsetopt.mio.backend import Options
from subsetopt.mio.formulations import OutOfTime, linear
from subsetopt.mio.parameters import unsafe_options
from subsetopt.mio.session import backend_for
from subsetopt.numerics.arrays import Bools, Floats, Support
from subsetopt.numerics.jit.waiting import working_time
from subsetopt.numerics.tolerances import MIP_SLACK
from subsetopt.penalized.pieces import CONSTANT, HIGH, LINEAR, LOW, QUADRATIC
from subsetopt.penalized.problem import PenalizedSquares
from subsetopt.search.settings import Settings

MOST_COLUMNS = 500
LARGEST_M = 100.0  # on columns and y of unit length; a larger one lets a solver's tolerances hide a piece
LARGEST_ENTRY = 1e3
SLACK = 1.01  # on each M
LEAST_VALUE = 1e-3  # of the objective, below which those tolerances are more than the gap
SCALE = 100.0  # of the incumbent's objective in the model
SPARE_PULL = 1e-3


def _reach(problem: PenalizedSquares, gram: Floats, value: float) -> Floats:
    """Return two rows, between which are the coefficients of every model that is below this value."""
    pieces = problem.pieces
    box = np.array([pieces.clipped(np.full(len(gram), end)) for end in (-np.inf, np.inf)])
    used = np.flatnonzero(box.any(axis=0))
    part = gram[np.ix_(used, used)]
    if len(used) and np.linalg.eigvalsh(part)[0] > 1e-10:
        inverse = np.linalg.inv(part)
        centre = inverse @ problem.correlations[used]
        room = value - problem.y @ problem.y + centre @ problem.correlations[used]
        radius = SLACK * np.sqrt((max(room, 0.0) + 1e-6) * inverse.diagonal())
        box[0, used] = np.maximum(box[0, used], centre - radius)
        box[1, used] = np.minimum(box[1, used], centre + radius)
    if not np.abs(box).max(initial=0.0) <= LARGEST_M:
        raise InputError(
            "The mixed-integer formulation needs modest bounds on the coefficients, but the columns are too collinear "
            "or the given bounds too far out. Give a ridge or tighter Bounds, or use the native search."
        )
    return box


def _possible_pieces(problem: PenalizedSquares, value: float, pulls: Floats) -> tuple[Floats, Bools]:
    """Return the table of pieces, and which can hold a minimum below this value. The rows of the others are 0.

    That leaves only modest numbers, as a solver's tolerances need: no slope is above the loss's largest, and no
    concavity above its curvature. A point's penalty is a constant.
    """
    pieces = problem.pieces
    table = pieces.table.copy()
    box = _reach(problem, problem.gram, value)[:, pieces.column]
    table[:, LOW] = np.maximum(table[:, LOW], box[0])
    table[:, HIGH] = np.minimum(table[:, HIGH], box[1])
    table[pieces.is_point, QUADRATIC:] = np.outer(pieces.cheapest[pieces.is_point], [0, 0, 1])
    slopes = 2 * table[:, [QUADRATIC]] * table[:, [LOW, HIGH]] + table[:, [LINEAR]]
    is_possible = (table[:, LOW] <= table[:, HIGH]) & (pieces.cheapest <= SLACK * value)
    is_possible &= (slopes.min(axis=1) <= pulls) & (slopes.max(axis=1) >= -pulls)
    is_possible &= SLACK * problem.gram.diagonal()[pieces.column] + table[:, QUADRATIC] >= 0
    table[~is_possible] = 0.0
    if not max(np.abs(table).max(), problem.gram.diagonal().max(initial=0.0)) <= LARGEST_ENTRY:
        raise InputError(
            "The columns' scales differ too much for a MIP solver's tolerances. Standardise them, or use the native "
            "search."
        )
    return table, is_possible


class StationaryPoints:
    """The Pyomo model, in `model`. It leaves out the points that are not below the incumbent's value.

    Its variables have an entry for each piece: `z` chooses it, `part` is the coefficient if it is chosen, and
    `multiplier` is 0 unless it is a point.
    """

    def __init__(self, problem: PenalizedSquares, incumbent: Refit) -> None:
        if problem.X.count > MOST_COLUMNS:
            raise InputError(f"The formulation takes at most {MOST_COLUMNS} columns. Use the native search.")
        self.problem = problem
        self.scale = SCALE / max(incumbent.value, LEAST_VALUE)
        pieces = problem.pieces
        gram = problem.gram
        pulls = (2 * SLACK * np.sqrt(gram.diagonal() * incumbent.value) + SPARE_PULL)[pieces.column]
        table, is_possible = _possible_pieces(problem, incumbent.value, pulls)
        self.table = table
        lows = table[:, LOW]
        highs = table[:, HIGH]
        most = pulls * (pieces.is_point & is_possible)
        self.model = model = pyo.ConcreteModel()
        every = range(len(table))
        model.z = pyo.Var(every, domain=pyo.Binary, bounds=lambda _, k: (0, int(is_possible[k])))
        model.part = pyo.Var(every, bounds=lambda _, k: (min(lows[k], 0.0), max(highs[k], 0.0)))
        model.multiplier = pyo.Var(every, bounds=lambda _, k: (-most[k], most[k]))
        model.b = pyo.Var(range(len(gram)))
        z, part, multiplier, b = (list(group.values()) for group in (model.z, model.part, model.multiplier, model.b))
        model.rows = rows = pyo.ConstraintList()
        for k in every:
            rows.add(part[k] >= lows[k] * z[k])
            rows.add(part[k] <= highs[k] * z[k])
            if most[k]:
                rows.add(multiplier[k] >= -most[k] * z[k])
                rows.add(multiplier[k] <= most[k] * z[k])
        for j in range(len(gram)):
            own = slice(pieces.starts[j], pieces.starts[j + 1])
            rows.add(sum(z[own]) == 1)
            rows.add(b[j] == sum(part[own]))
            slope = linear(table[own, LINEAR], z[own]) + linear(2 * table[own, QUADRATIC], part[own])
            rows.add(linear(2 * gram[j], b) + slope + sum(multiplier[own]) == 2 * problem.correlations[j])
        value = problem.y @ problem.y - linear(problem.correlations, b) + linear(table[:, CONSTANT], z)
        value += linear(table[:, LINEAR] / 2, part) - linear(lows * pieces.is_point / 2, multiplier)
        model.objective = pyo.Objective(expr=self.scale * value)

    def load(self, fit: Refit) -> None:
        """Set the variables to a stationary point, as a warm start."""
        problem = self.problem
        point = problem.point_of(fit)
        chosen = problem.pieces.holding(point)
        table = self.table[chosen]
        gradient = 2 * (problem.gram @ point - problem.correlations + table[:, QUADRATIC] * point) + table[:, LINEAR]
        values = np.zeros((3, len(problem.pieces.table)))
        values[:, chosen] = np.ones(len(point)), point, -gradient * problem.pieces.is_point[chosen]
        model = self.model
        for group, row in zip((model.z, model.part, model.multiplier, model.b), (*values, point), strict=True):
            group.set_values(dict(enumerate(row.tolist())), skip_validation=True)

    def support(self) -> Support:
        """Return the pieces that the variables choose."""
        pieces = self.problem.pieces
        chosen = np.array([variable.value > 0.5 for variable in self.model.z.values()])
        chosen[pieces.holding(pieces.origin)[pieces.origin == 0]] = False
        return tuple(np.flatnonzero(chosen).tolist())


def solve(problem: PenalizedSquares, known: list[Support], settings: Settings, clock: Clock) -> Outcome:
    """Solve the formulation from the best of the known supports, and refit what the solver finds."""
    best = min((problem.refit(support) for support in ((), *known)), key=lambda fit: fit.value)
    formulation = StationaryPoints(problem, best)
    scale = formulation.scale
    history = [Event(working_time(), best.value, 0.0)]
    is_trusted = best.value >= LEAST_VALUE and not unsafe_options(settings)

    def note(value: float, bound: float) -> None:
        event = Event(working_time(), min(value / scale, history[-1].best), max(bound / scale, 0.0) * is_trusted)
        if event[1:] != history[-1][1:]:
            history.append(event)

    options = Options(
        settings.gap_tol / 2,
        settings.verbose == 2,
        on_progress=note,
        seed=settings.seed,
        user_options=settings.solver_options,
    )
    formulation.load(best)
    try:
        backend = backend_for(formulation, options, clock, settings.backend)
        backend.node_limit = settings.node_limit
        answer = backend.solve(warm=True)
    except OutOfTime:
        return Outcome(best.support, 0.0, clock.reason, solver="big_m", fit=best)
    except InputError:
        raise
    except Exception as error:  # PySCIPOpt raises no narrower class
        warnings.warn(
            f"The solver failed ({error}), so nothing is proved. Use the native search.", GapWarning, stacklevel=2
        )
        return Outcome(best.support, 0.0, solver="big_m", fit=best)
    for values in answer.solutions:
        backend.load(values)
        best = min(best, problem.refit(formulation.support()), key=lambda fit: fit.value)
    if not (is_trusted := is_trusted and best.value >= LEAST_VALUE):
        names = unsafe_options(settings)
        cause = f"under solver_options {listing(names)}" if names else "for so close a fit"
        warnings.warn(f"The solver's bound is not used, since it may not hold {cause}.", GapWarning, stacklevel=2)
        history = [event._replace(bound=0.0) for event in history]
    bound = (answer.bound - MIP_SLACK) / scale if is_trusted and np.isfinite(answer.bound) else None
    root = answer.root / scale if bound is not None and np.isfinite(answer.root) else None
    sources = Sources(solver=bound, root=root, nodes=answer.nodes, solves=1)
    hit_node_limit = not answer.finished and not clock.expired and settings.node_limit is not None
    reason = "node_limit" if hit_node_limit else clock.reason
    return Outcome(
        best.support, bound or 0.0, reason, answer.nodes, tuple(history), solver="big_m", fit=best, sources=sources
    )
