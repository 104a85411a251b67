"""The perspective bound.

Let Q = G - D be positive semidefinite, with D diagonal and positive. For any point g, write
slope = c - Q g and w_j = slope_j^2 / D_j. Then for any price >= 0, a model that adds at most r free
features to the included ones has a value of at least

    1 - g'Q g - sum of w over included columns - r * price - sum over free features of (w - price)+,

because b'Q b >= 2 g'Q b - g'Q g, and what is left separates by coordinate. So the bound holds however
rough g is. Coordinate descent on the Boolean relaxation only makes it tight.
"""

from typing import Any

import numpy as np

from subsetopt.numerics.arrays import EPS, Floats, Ints
from subsetopt.numerics.compiled import index, inlined, kernel
from subsetopt.numerics.lanes import higher, if_above, load, lower, magnitude, spread, store, strides, total
from subsetopt.search.kernels.state import POINT, PULL, SLOPE, STATE, WORTH

# Rows of the constants: D, its root and its inverse, Q's diagonal and its inverse, 1 / G_jj, and
# the rate at which a feature's share of a pick grows with its pull.
D, ROOT_D, INVERSE_D, Q, INVERSE_Q, INVERSE_G, EASE = range(7)


def constants(gram: Floats, diagonal: Floats, widths: Ints) -> Floats:
    """Precompute the constants of the bound that depend on D alone. Padding columns get harmless values."""
    size = len(diagonal)
    rows = np.ones((7, len(gram)))
    whole = np.maximum(gram.diagonal()[:size], diagonal)  # a saturated loss may leave a column no curvature
    rest = np.maximum(whole - diagonal, 1e-12 * whole)
    rows[:, :size] = (diagonal, np.sqrt(diagonal), 1 / diagonal, whole - diagonal, 1 / rest, 1 / whole, diagonal / rest)
    if (firsts := np.flatnonzero(widths)).size < size:
        rows[EASE, firsts] = widths[firsts] / np.add.reduceat(rest / diagonal, firsts)
    return rows


@inlined
def _fold(values: Floats, widths: Ints) -> None:
    """Sum each feature's columns into its first."""
    for j in range(len(widths)):
        for other in range(j + 1, j + widths[j]):
            values[j] += values[other]
            values[other] = 0.0


@inlined
def _pulls(level: Floats, fixed: Floats, widths: Ints, grouped: bool, pull: Floats) -> None:
    """Write to `pull` the square root of each free feature's w, as it would be with its part of g set to zero."""
    for start in strides(0, len(pull)):
        target = load(level[SLOPE], start) + load(fixed[Q], start) * load(level[POINT], start)
        value = magnitude(target) * load(fixed[ROOT_D], start) * load(fixed[INVERSE_D], start)
        value = if_above(load(level[STATE], start), 0.0, value, 0.0)
        store(pull, start, value * value if grouped else value)
    if grouped:
        _fold(pull, widths)
        for j in range(len(pull)):
            pull[j] = np.sqrt(pull[j])


@inlined
def _next_price(pull: Floats, ease: Floats, fewest: int, picks: int, chord: float, price: float) -> float:
    """A damped Newton step towards the price at which the features' shares add up to the picks.

    Where from `fewest` picks on each lowers the cutoff by `chord`, that is the best price, unless the shares then fall
    outside the range of picks.
    """
    level = 1.0 / np.sqrt(price)
    shares = spread(0.0)
    rate = spread(0.0)
    for start in strides(0, len(pull)):
        gain = load(pull, start) * load(ease, start)
        share = gain * level - load(ease, start)
        shares += lower(higher(share, 0.0), 1.0)
        rate += if_above(share, 0.0, if_above(share, 1.0, 0.0, gain), 0.0)
    excess = total(shares)
    damping = level * total(rate) + 0.5
    for_most = 1.0 / (level * (1.0 + min(max((picks - excess) / damping, -0.3), 0.5))) ** 2
    for_fewest = 1.0 / (level * (1.0 + min(max((fewest - excess) / damping, -0.3), 0.5))) ** 2
    return max(for_most, min(chord, for_fewest), 1e-200)


@inlined
def _sweep(gram: Floats, level: Floats, fixed: Floats, widths: Ints, pull: Floats, price: float) -> int:
    """One round of coordinate descent on the relaxation at this price; returns the number of moves."""
    point = level[POINT]
    slope = level[SLOPE]
    root = np.sqrt(price)
    moves = 0
    shrink = -1.0
    for j in range(len(widths)):
        state = level[STATE, j]
        if widths[j] > 0:
            shrink = -1.0 if widths[j] == 1 else max(1.0 - root / (pull[j] + 1e-300), 0.0)
        if point[j] == 0 and (state == 0 or (state > 0 and shrink < 0 and pull[j] < root)):
            continue
        target = slope[j] + fixed[Q, j] * point[j]
        size = abs(target) * fixed[INVERSE_G, j] if state != 0 else 0.0
        if state > 0:
            excess = abs(target) - root * fixed[ROOT_D, j] if shrink < 0 else abs(target) * shrink
            size = min(size, max(excess, 0.0) * fixed[INVERSE_Q, j])
        new = np.copysign(size, target)
        change = new - point[j]
        if change != 0:
            row = gram[j]
            for start in strides(0, len(slope)):
                store(slope, start, load(slope, start) - change * load(row, start))
            slope[j] += change * fixed[D, j]
            point[j] = new
            moves += 1
    return moves


@inlined
def _bound(
    start_slope: Floats, level: Floats, fixed: Floats, widths: Ints, grouped: bool, worth: Floats, node: Any
) -> float:
    """The bound at the current point and price, less a margin for the rounding in the slope."""
    loss, exposure = spread(0.0), spread(0.0)
    for start in strides(0, len(worth)):
        state, point, slope = load(level[STATE], start), load(level[POINT], start), load(level[SLOPE], start)
        ratio = if_above(magnitude(state), 0.0, slope * load(fixed[INVERSE_D], start), 0.0)
        loss += point * (load(start_slope, start) - slope) + if_above(0.0, state, slope * ratio, 0.0)
        exposure += magnitude(point) + 2.0 * magnitude(ratio)
        store(worth, start, if_above(state, 0.0, slope * ratio, 0.0))
    if grouped:
        _fold(worth, widths)
    for start in strides(0, len(worth)):
        loss += higher(load(worth, start) - node.price, 0.0)
    spent = total(loss) + node.picks * node.price
    reach = 1.0 + total(exposure)
    return 1.0 - spent - EPS * (len(worth) + node.updates) * (reach + abs(spent))


@kernel
def relax(
    gram: Floats,
    start_slope: Floats,
    level: Floats,
    fixed: Floats,
    widths: Ints,
    grouped: bool,
    scratch: Floats,
    node: Any,
    cutoff: float,
    fewest: int,
    chord: float,
    sweeps: int,
) -> float:
    """Improve the node's point until the bound reaches the cutoff or stops closing in on it.

    The cutoff is that of all the node's picks. It is higher by `chord` for each pick less, down to `fewest`.
    Returns the bound for all picks; `scratch[WORTH]` and `node.price` are the values that go with it.
    """
    bound = -np.inf
    shortfall = np.inf
    for done in range(sweeps):
        _pulls(level, fixed, widths, grouped, scratch[PULL])
        node.price = _next_price(scratch[PULL], fixed[EASE], fewest, node.picks, chord, node.price)
        node.updates += _sweep(gram, level, fixed, widths, scratch[PULL], node.price)
        bound = _bound(start_slope, level, fixed, widths, grouped, scratch[WORTH], node)
        previous = shortfall
        shortfall = cutoff - bound + max(chord - node.price, 0.0) * (node.picks - fewest)
        if shortfall <= 0 or (done > 0 and 0 <= (previous - shortfall) * 3 < shortfall):
            break
    return bound


@kernel
def relax_for(
    gram: Floats,
    start_slope: Floats,
    level: Floats,
    fixed: Floats,
    widths: Ints,
    grouped: bool,
    scratch: Floats,
    nodes: Any,
    cutoff: float,
    rounds: int,
) -> float:
    """Call `relax` for some rounds, or until the bound reaches the cutoff."""
    bound = -np.inf
    for _ in range(rounds):
        node = nodes[0]
        bound = relax(
            gram, start_slope, level, fixed, widths, grouped, scratch, node, cutoff, node.picks, 0.0, index(2)
        )
        if bound >= cutoff:
            break
    return bound
