"""The drop bound: the fit of a node's full model, and from its one Newton system a dual point for each drop.

A step that also sends a feature's coefficients towards zero leaves the equation of `core/newton/fit.py` unmet for that
feature alone. That does no harm to a model without it, whose bound even gains the unmet part times the coefficients.
"""

import numpy as np

from subsetopt.constraints.propagation import FREE, IN, OUT
from subsetopt.core.newton.fit import LOWEST, bound_of, settle, start
from subsetopt.core.newton.products import combine, divergence
from subsetopt.core.newton.state import (
    CHANGE,
    COLLINEAR,
    DEVIATION,
    INDEPENDENT,
    LINKS,
    MOVE,
    PEAK,
    POINT,
    PULL,
    SHARES,
    SPARE,
    STATUS,
    STEP,
    TRIAL,
    Fitting,
)
from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.compiled import flag, inlined, kernel
from subsetopt.numerics.triangular import multiply_gram, symmetric_residual
from subsetopt.numerics.vectors import add_multiple, assign, dot
from subsetopt.search.smooth.state import COST, GUIDE, RANK, STATE, TRIED, WHOLE, WITHOUT, Tree

HOPELESS = 0.5  # a full model this far below the limit of a fixed size is not worth fitting to the end
CAUTION = 1.25  # a drop aims at this many times the rise that is needed, since the loss is not quadratic


@kernel
def enlist(fitting: Fitting, first: int, width: int, point: Floats) -> None:
    """List some directions, starting from their entries of the point."""
    for row in range(first, first + width):
        fitting.listed[fitting.progress.count], fitting.vectors[POINT, fitting.progress.count] = row, point[row]
        fitting.progress.count += 1


@kernel
def remember(fitting: Fitting, point: Floats) -> None:
    for j in range(fitting.progress.count):
        point[fitting.listed[j]] = fitting.vectors[POINT, j]


@kernel
def _multipliers(tree: Tree, feature: int, collinear_too: bool) -> float:
    """Write to LINKS the pull that holds a feature's coefficients at zero, and return twice what that costs."""
    whole = tree.whole
    first = tree.places[feature]
    width = tree.spans[feature, 1]
    factor = tree.small
    vectors = whole.vectors
    root = whole.root
    count = whole.progress.count
    cost = 0.0
    assign(vectors[LINKS][:count], 0.0, vectors[POINT])
    pulls = vectors[LINKS][first : first + width]
    for i in range(width):
        j = first + i
        for t in range(i + 1):
            entry = dot(root[j:count, j], root[j:count, first + t]) - dot(factor[i][:t], factor[t][:t])
            factor[i, t] = entry * factor[t, t] if t < i else 1 / np.sqrt(entry) if entry > 0 else 0.0
        if vectors[STATUS, j] != INDEPENDENT or (vectors[COLLINEAR, j] > 0 and not collinear_too):
            factor[i, i] = 0.0
        pulls[i] = (vectors[POINT, j] + vectors[STEP, j] - dot(factor[i][:i], pulls[:i])) * factor[i, i]
        cost += pulls[i] ** 2
    for i in range(width - 1, -1, -1):
        pulls[i] *= factor[i, i]
        add_multiple(pulls[:i], -pulls[i], factor[i][:i])
    return cost


@inlined
def _estimate_drop(tree: Tree, depth: int, feature: int) -> None:
    """Estimate from the Newton system the cost of dropping a feature, and update the rank that it adds."""
    whole = tree.whole
    level = tree.levels[depth]
    first = tree.places[feature]
    width = tree.spans[feature, 1]
    vectors = whole.vectors
    clear = 0
    split_off = 0.0
    for j in range(first, first + width):
        clear += vectors[COLLINEAR, j] == 0
        split_off += tree.spreads[whole.listed[j]] if vectors[PEAK, j] == 0 else 0.0
    if level[STATE, feature] == IN and level[RANK, feature] > 0:  # those that the user included have none
        tree.nodes[depth].rank += max(clear - int(level[RANK, feature]), 0)
    level[RANK, feature] = max(level[RANK, feature], clear) if level[RANK, feature] > 0 else 0.0
    if level[STATE, feature] == FREE:
        if width == 1 and clear == 1:
            cost = guide = ((vectors[POINT, first] + vectors[STEP, first]) / vectors[DEVIATION, first]) ** 2
        else:
            cost = _multipliers(tree, feature, flag(False))
            guide = cost if clear == width else _multipliers(tree, feature, flag(True))
        tree.estimates[COST, feature], tree.estimates[GUIDE, feature] = (
            cost / 2,
            (guide + split_off * whole.progress.value) / 2,
        )


@kernel
def fit_whole(tree: Tree, depth: int, limit: float) -> None:
    """Fit the included and the free features together, if there is room for them."""
    whole = tree.whole
    run = tree.run
    node = tree.nodes[depth]
    level = tree.levels[depth]
    point = tree.points[depth, WHOLE]
    count = run.intercepts + run.extras
    for feature in range(len(tree.spans)):
        tree.places[feature] = count
        count += tree.spans[feature, 1] if level[STATE, feature] != OUT else 0
        tree.estimates[COST, feature], tree.estimates[GUIDE, feature], tree.estimates[TRIED, feature] = 0.0, 0.0, np.inf
    run.fresh = True
    run.measured = False
    whole.progress.count = 0
    if count > len(whole.listed):
        return
    enlist(whole, 0 * count, run.intercepts, point)
    enlist(whole, len(point) - run.extras, run.extras, point)
    for feature in range(len(tree.spans)):
        if level[STATE, feature] != OUT:
            enlist(whole, tree.spans[feature, 0], tree.spans[feature, 1], point)
    start(whole, run.empty)
    settle(whole, limit, 1e-3 * limit if run.penalized else HOPELESS * limit, run.tolerance)
    remember(whole, point)
    node.bound = max(node.bound, whole.progress.lower_bound)
    run.measured = whole.progress.measured
    if run.measured and node.bound < limit:
        for feature in range(len(tree.spans)):
            if level[STATE, feature] != OUT:
                _estimate_drop(tree, depth, feature)


@kernel
def start_without(tree: Tree, feature: int, point: Floats) -> None:
    """Move a copy of the full model's point to where the quadratic model is least without this feature."""
    whole = tree.whole
    count = tree.whole.progress.count
    if tree.run.measured:
        _multipliers(tree, feature, flag(True))
        multiply_gram(whole.root, whole.vectors[LINKS][:count], whole.vectors[MOVE])
        for j in range(count):
            point[whole.listed[j]] = whole.vectors[POINT, j] + whole.vectors[STEP, j] - whole.vectors[MOVE, j]


@kernel
def try_drop(tree: Tree, depth: int, feature: int, rise: float) -> None:
    """Raise WITHOUT by a step that is long enough to prove this rise, or else as long as the dual point allows."""
    whole = tree.whole
    count = tree.whole.progress.count
    first = tree.places[feature]
    vectors = whole.vectors
    cells = whole.cells
    cost = _multipliers(tree, feature, flag(False))
    multiply_gram(whole.root, vectors[LINKS][:count], vectors[MOVE])
    assign(cells[SPARE], 0.0, cells[CHANGE])
    combine(whole, vectors[MOVE][:count], cells[SPARE])
    share = 1 - np.sqrt(max(1 - 2 * CAUTION * rise / cost, 0.0))
    for _ in range(2):
        assign(cells[TRIAL], 1.0, cells[CHANGE])
        add_multiple(cells[TRIAL], -share, cells[SPARE])
        spent, lowest = divergence(whole, cells[TRIAL])
        if lowest > LOWEST:
            assign(vectors[SHARES][:count], 1.0, vectors[STEP])
            add_multiple(vectors[SHARES][:count], -share, vectors[MOVE])
            symmetric_residual(vectors[PULL], whole.hessian, vectors[SHARES][:count], vectors[LINKS])
            gain = 0.0
            for j in range(first, first + tree.spans[feature, 1]):
                if vectors[COLLINEAR, j] == 0:
                    gain = gain + vectors[LINKS, j] * vectors[POINT, j]
                    vectors[LINKS, j] = 0.0
            bound = bound_of(whole, vectors[SHARES], vectors[LINKS], spent, lowest) + gain
            if bound > tree.levels[depth, WITHOUT, feature]:
                tree.levels[depth, WITHOUT, feature] = bound
            return
        share *= 0.93 * LOWEST / lowest


@inlined
def must_stay(tree: Tree, depth: int, limit: float) -> int:
    """Return a free feature that every subset below the limit must hold, or -1."""
    level = tree.levels[depth]
    estimates = tree.estimates
    progress = tree.whole.progress
    rise = limit - progress.value + progress.decrement / 2
    provable = tree.run.measured and progress.bounded
    for feature in range(len(tree.spans)):
        if level[STATE, feature] == FREE and level[WITHOUT, feature] >= limit:
            return feature
    for feature in range(len(tree.spans) if provable else 0):
        if (
            level[STATE, feature] == FREE
            and estimates[COST, feature] > rise > 0
            and estimates[TRIED, feature] > 1.3 * rise
        ):
            estimates[TRIED, feature] = rise
            try_drop(tree, depth, feature, rise)
            if level[WITHOUT, feature] >= limit:
                return feature
    return -1
