"""The leaf scan: every pair or triple of free columns, most of them without being looked at.

With A, c and rss those of the node and T = rss - cutoff, a set S fails to beat the cutoff exactly
when M = A - c c' / T is positive definite on S. Scale M to a unit diagonal. Then a pair needs
|M_ij| >= 1 and, by Gershgorin's theorem, a triple needs some |M_ij| >= 1/2. Where such heavy pairs
are few, only they are extended to triples. This holds at any rank, so it also prunes when p > n.
"""

import numpy as np

from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.compiled import index, inlined, kernel
from subsetopt.numerics.lanes import WIDTH, if_above, load, lower, magnitude, not_above, spread, store, strides, total
from subsetopt.search.kernels.incumbents import REDUNDANT, offer
from subsetopt.search.kernels.state import CORRELATION, NORM, STATE, Incumbents, Leaves, Tree

FINISHED, IMPROVED, GAVE_UP = -1, -2, -3  # or else a column that the scan cannot start with
HEAVY = 0.499
SCALE, SLACK, RAMP, SWEPT = 0, 1, 2, 3  # rows of `Leaves.rows`; RAMP is 0, 1, 2, ...
SAFE = 1e100


@inlined
def _compact(tree: Tree, leaves: Leaves, depth: int, room: float) -> int:
    """Gather the free columns' scaled Cholesky rows, y's last. Return a column that fails alone, if any."""
    level = tree.levels[depth]
    swept = tree.nodes[depth].swept
    count = 0
    root = 1.0 / np.sqrt(room)
    for j in range(level.shape[1]):
        if level[STATE, j] > 0:
            target = level[CORRELATION, j] * root
            pivot = level[NORM, j] - target * target
            if not pivot > 0:
                return j
            scale = 1.0 / np.sqrt(pivot)
            leaves.free[count] = j
            leaves.rows[SCALE, count] = scale
            leaves.rows[SWEPT + swept, count] = target * scale
            count += 1
    for t in range(swept):
        for i in range(count):
            leaves.rows[SWEPT + t, i] = tree.swept[t, np.uintp(leaves.free[i])] * leaves.rows[SCALE, i]
    return FINISHED


@inlined
def _fill(tree: Tree, leaves: Leaves, count: int, terms: int) -> float:
    """Form M below its diagonal, with zeros after; return the number of heavy pairs."""
    rows = leaves.rows
    count_of_heavy = 0.0
    for i in range(count):
        source = tree.gram[leaves.free[i]]
        target = leaves.matrix[i]
        for j in range(i):
            target[j] = source[np.uintp(leaves.free[j])]
        heavy = spread(0.0)
        for start in strides(0, i + 1):
            entry = load(target, start) * load(rows[SCALE], start) * rows[SCALE, i]
            for t in range(SWEPT, SWEPT + terms):
                entry -= rows[t, i] * load(rows[t], start)
            entry = if_above(float(i), load(rows[RAMP], start), entry, 0.0)
            store(target, start, entry)
            heavy += if_above(magnitude(entry), HEAVY, 1.0, 0.0)
        count_of_heavy += total(heavy)
    return count_of_heavy


@inlined
def _mirror(leaves: Leaves, count: int, i: int) -> None:
    """Complete row i of M to the right of its diagonal."""
    row = leaves.matrix[i]
    for j in range(i + 1, count):
        row[j] = leaves.matrix[j, i]
    for j in range(count, -(-count // WIDTH) * WIDTH):
        row[j] = 0.0


@inlined
def _set_slack(leaves: Leaves, i: int, end: int) -> None:
    """Store in SLACK the diagonal of M once column i is swept out."""
    for start in strides(0, end):
        entry = load(leaves.matrix[i], start)
        store(leaves.rows[SLACK], start, 1.0 - entry * entry)


@inlined
def _any_third(first: Floats, second: Floats, slack: Floats, ramp: Floats, j: int, end: int) -> bool:
    """Could some column before `end` complete the pair whose rows these are? The innermost loop."""
    link = first[j]
    pivot = 1.0 - first[j] * first[j]
    least = spread(1.0)
    whole = end - end % WIDTH
    for start in strides(0, whole):
        entry = load(second, start) - link * load(first, start)
        least = lower(least, pivot * load(slack, start) - entry * entry)
    fails = not_above(least, 0.0)
    if whole < end:
        entry = load(second, whole) - link * load(first, whole)
        minor = pivot * load(slack, whole) - entry * entry
        fails |= not_above(if_above(float(end), load(ramp, whole), minor, 1.0), 0.0)
    return fails


@inlined
def _offer_thirds(tree: Tree, incumbents: Incumbents, leaves: Leaves, depth: int, i: int, j: int, end: int) -> None:
    """Check on the data each set that M could not rule out. With end = 0, that is the pair alone."""
    ledger = incumbents.ledger
    node = tree.nodes[depth]
    first = leaves.matrix[i]
    second = leaves.matrix[j]
    chosen = tree.chosen[: node.chosen + 3]
    chosen[-3], chosen[-2] = leaves.free[i], leaves.free[j]
    pivot = 1.0 - first[j] * first[j]
    if not pivot > 0 and offer(incumbents, chosen[:-1]) == REDUNDANT:
        return
    improvements = ledger.improvements
    for third in range(end):
        entry = second[third] - first[j] * first[third]
        slack = 1.0 - first[third] * first[third]
        if third in (i, j) or (pivot > 0 and pivot * slack - entry * entry > 0):
            continue
        if pivot > 0 and not (slack > 0 and abs(second[third]) < 1):
            continue  # this triple holds a failing pair, and is checked with that pair
        chosen[-1] = leaves.free[third]
        offer(incumbents, chosen)
        if ledger.improvements > improvements + 2:
            return


@kernel
def _next_suspect(
    leaves: Leaves, count: int, first_row: int, first: int, triples: bool, sparse: bool
) -> tuple[int, int, int]:
    """Scan the pairs from (i, j) on, with j < i, and their triples: all of them, or those of the heavy pairs.

    Returns the first pair that is not ruled out, and the column before which its thirds end. If there is none, i is
    the count.
    """
    threshold = (HEAVY if sparse else -1.0) if triples else 1.0 - 1e-12
    slack = leaves.rows[SLACK]
    for i in range(first_row, count):
        row = leaves.matrix[i]
        has_slack = False
        for start in range(first, i, WIDTH):
            if not not_above(threshold, magnitude(load(row, start))):
                continue
            for j in range(start, min(start + WIDTH, i)):
                if abs(row[j]) < threshold:
                    continue
                failing = not 1.0 - row[j] * row[j] > 0
                end = (count if sparse or failing else j) if triples else 0
                if end > j:
                    for k in (i, j):
                        if leaves.matrix[k, k] == 0:
                            _mirror(leaves, count, k)
                            leaves.matrix[k, k] = 1e-100  # marks the row as complete
                if triples and not has_slack:
                    _set_slack(leaves, i, count if sparse else i)
                    has_slack = True
                kept = slack[j]
                if sparse:
                    slack[i] = slack[j] = SAFE
                suspect = failing or _any_third(row, leaves.matrix[j], slack, leaves.rows[RAMP], j, end)
                if sparse:
                    slack[j] = kept
                if suspect:
                    return i, j, end
        first = 0
    return count, 0, 0


@kernel
def scan(tree: Tree, incumbents: Incumbents, leaves: Leaves, depth: int, picks: int, room: float) -> int:
    """Search a node for the additions of up to two or three single columns that gain more than `room`."""
    ledger = incumbents.ledger
    effort = tree.effort
    node = tree.nodes[depth]
    obstacle = _compact(tree, leaves, depth, room)
    if obstacle != FINISHED:
        return obstacle
    count, improvements = node.free, ledger.improvements
    heavy = _fill(tree, leaves, count, node.swept + 1)
    sparse = 8 * heavy < count * count
    cost = 0.0 if picks == 2 else 3.0 * (count + 40) * (heavy if sparse else count * count / 6)
    effort.work += count * (count + 30) * (4.0 + node.swept / 2)
    if cost > 2e9:
        return GAVE_UP  # too long to go without a look at the clock
    budget = effort.budget
    effort.budget = max(budget, effort.work)
    i = index(1)
    j = index(-1)
    while True:
        i, j, end = _next_suspect(leaves, count, i, j + 1, picks == 3, sparse)
        if i == count:
            break
        _offer_thirds(tree, incumbents, leaves, depth, i, j, end)
        if ledger.improvements > improvements or effort.work > 3 * effort.budget:
            effort.budget = budget
            return IMPROVED if ledger.improvements > improvements else GAVE_UP
    effort.budget = budget
    effort.work += cost
    return FINISHED
