"""Checking a subset on the data. The bounds only ever rule subsets out; this alone lets one in."""

from subsetopt.constraints.callbacks import allows, constrained_bound
from subsetopt.numerics.arrays import Ints
from subsetopt.numerics.compiled import inlined, kernel
from subsetopt.numerics.qr import least_squares
from subsetopt.numerics.tolerances import ROUGH_REFIT
from subsetopt.search.kernels.state import Incumbents

REJECTED, ACCEPTED, REDUNDANT = 0, 1, 2  # what became of a subset
CLOSE_CALLS = 256  # entries for subsets that may beat the cutoff, but whose refit is too rough to tell
PATIENCE = 16  # subsets that wait for a refit under constraints on coefficients use up a task's budget


@inlined
def limit(incumbents: Incumbents, size: int, rank: int) -> float:
    """The value that a subset of this size, and of at least this rank, must be below to be of interest."""
    by_size = incumbents.by_size[size]
    by_rank = incumbents.by_rank[max(rank - incumbents.ledger.redundant, 0)]
    return (by_size.cutoff - by_size.charge - by_rank.charge) / (
        by_size.factor * by_rank.factor * incumbents.ledger.scale
    )


@inlined
def _score(incumbents: Incumbents, value: float, size: int, rank: int) -> float:
    by_size, by_rank = incumbents.by_size[size], incumbents.by_rank[rank]
    return value * by_size.factor * by_rank.factor + by_size.charge + by_rank.charge


@kernel
def _gather(incumbents: Incumbents, features: Ints) -> int:
    """List the rows of the data that these features and the fixed ones hold, with y after them."""
    count = 0
    target = len(incumbents.data) - 1
    for row in range(target - incumbents.ledger.fixed, target):
        incumbents.columns[count] = row
        count += 1
    for feature in features:
        for row in range(feature, feature + incumbents.widths[feature]):
            incumbents.columns[count] = row
            count += 1
    incumbents.columns[count] = target
    return count


@inlined
def _last_is_dependent(incumbents: Incumbents, count: int) -> bool:
    """Did the latest fit, which had `count` columns, find the last one linearly dependent on the others?"""
    return count > 0 and incumbents.notes[1, count - 1] == 0


@kernel
def _solve(incumbents: Incumbents, count: int) -> tuple[float, float, int]:
    """Fit the listed columns, and remember what the last one depends on if it is dependent."""
    incumbents.effort.work += 3.0 * (count + 2) ** 2 * (incumbents.data.shape[1] + 30)
    columns = incumbents.columns[: count + 1]
    fit = least_squares(
        incumbents.data, incumbents.traits[0], incumbents.traits[1], columns, incumbents.work, incumbents.notes
    )
    if _last_is_dependent(incumbents, count):
        circuit = incumbents.circuits[incumbents.ledger.circuits % len(incumbents.circuits)]
        shares = incumbents.notes[2, :count]
        incumbents.ledger.circuits += 1
        shares[-1], top, size = 1.0, 0.0, 0
        for share in shares:
            top = max(top, abs(share))
        for i in range(count):
            # A column with a slight share is needed, but is not itself explained by the others.
            if abs(shares[i]) > 1e-14:
                size += 1
                circuit[size] = columns[i] if abs(shares[i]) > 1e-3 * top else ~columns[i]
        circuit[0] = size
    return fit


@kernel
def _known_dependent(incumbents: Incumbents, count: int) -> bool:
    """Does the last listed column belong to a known dependent set that is listed in full?"""
    last = incumbents.columns[count - 1]
    known = min(incumbents.ledger.circuits, len(incumbents.circuits))
    incumbents.effort.work += 100.0 + 10.0 * known
    for circuit in incumbents.circuits[:known]:
        whole, involved = True, False
        for member in circuit[1 : circuit[0] + 1]:
            involved |= member == last
        if involved:
            for member in circuit[1 : circuit[0] + 1]:
                listed = False
                for column in incumbents.columns[:count]:
                    listed |= column == max(member, ~member)
                whole &= listed
            if whole:
                return True
    return False


@kernel
def is_dependent(incumbents: Incumbents, features: Ints, column: int) -> bool:
    """Is this column of the last feature in the span of the columns before it?"""
    count = _gather(incumbents, features) - (features[-1] + incumbents.widths[features[-1]] - 1 - column)
    incumbents.columns[count] = len(incumbents.data) - 1
    if _known_dependent(incumbents, count):
        return True
    _solve(incumbents, count)
    return _last_is_dependent(incumbents, count)


@kernel
def _worst_entry(incumbents: Incumbents, first: int, count: int, key: int) -> int:
    """Return the slot of the highest score among these entries, or -1 if one of them is the subset with this key."""
    incumbents.effort.work += 3.0 * count
    worst = first
    for slot in range(first, first + count):
        if incumbents.entries[slot].key == key:
            return -1
        if incumbents.entries[slot].score > incumbents.entries[worst].score:
            worst = slot
    return worst


@kernel
def _enter(incumbents: Incumbents, slot: int, features: Ints, key: int, score: float) -> None:
    entry = incumbents.entries[slot]
    entry.score = score
    entry.key = key
    entry.size = len(features)
    for column in range(incumbents.subsets.shape[1]):
        incumbents.subsets[slot, column] = False
    for feature in features:
        incumbents.subsets[slot, feature] = True


@inlined
def _defer(incumbents: Incumbents, features: Ints, key: int, lower_bound: float) -> None:
    """Queue the subset for a precise refit. If the queue is full, the subset that is left out caps the global bound."""
    first = len(incumbents.entries) - CLOSE_CALLS
    slot = _worst_entry(incumbents, first, CLOSE_CALLS, key)
    if slot < 0:
        return
    worst = incumbents.entries[slot]
    lost, size = (worst.score, worst.size) if lower_bound < worst.score else (lower_bound, len(features))
    incumbents.by_size[size].unresolved = min(incumbents.by_size[size].unresolved, lost)
    if lower_bound < worst.score:
        _enter(incumbents, slot, features, key, lower_bound)
    if slot > first + CLOSE_CALLS // 2:  # end the task before the entries run out
        incumbents.effort.work += incumbents.effort.budget


@inlined
def _collect(incumbents: Incumbents, features: Ints, lower_bound: float) -> None:
    """Add a subset to the solution pool. Spare entries hold those that turn up before the task has ended."""
    ledger = incumbents.ledger
    by_size = incumbents.by_size[len(features)]
    if ledger.collected < len(incumbents.entries):
        _enter(incumbents, ledger.collected, features, ledger.key, lower_bound)
        ledger.collected += 1
    else:
        by_size.unresolved = min(by_size.unresolved, lower_bound)
    if ledger.collected >= ledger.basket:
        incumbents.effort.work += incumbents.effort.budget


@inlined
def _lower_cutoffs(incumbents: Incumbents, ranking: int) -> None:
    """Tighten the cutoffs of this ranking and of those for larger sizes, after it has got a new incumbent."""
    cutoff = incumbents.entries[ranking].score * incumbents.ledger.keep
    for by_size in incumbents.by_size:
        if by_size.ranking >= ranking:
            by_size.cutoff = min(by_size.cutoff, cutoff)


@kernel
def offer(incumbents: Incumbents, features: Ints) -> int:
    """Refit a subset, and keep it if it beats the cutoff."""
    ledger = incumbents.ledger
    size = len(features)
    by_size = incumbents.by_size[size]
    key = ledger.key
    ledger.deficient = True
    if not allows(incumbents.side, features):
        incumbents.effort.work += 300.0
        return REJECTED
    for feature in features:
        key ^= incumbents.keys[feature]
    if ledger.basket == 0 and incumbents.entries[by_size.ranking].key == key:
        return REJECTED
    count = _gather(incumbents, features)
    if ledger.skips_redundant and size > 0 and _known_dependent(incumbents, count):
        return REDUNDANT
    wanted = limit(incumbents, size, count - ledger.fixed) * ledger.scale
    constrained = constrained_bound(incumbents.side, features, incumbents.widths, wanted)
    if constrained > max(wanted, 0.0):
        incumbents.effort.work += 5.0 * (count + 2) ** 3
        ledger.deficient = False
        return REJECTED
    value, error, rank = _solve(incumbents, count)
    score = _score(incumbents, value + error, size, rank - ledger.fixed)
    lower_bound = _score(incumbents, max(value - error, constrained, 0.0), size, rank - ledger.fixed)
    is_close_call = lower_bound < by_size.cutoff and error > ROUGH_REFIT * value
    ledger.deficient = rank < count or is_close_call  # whose last refit has the columns in another order
    if ledger.basket > 0 and lower_bound < by_size.cutoff:
        _collect(incumbents, features, lower_bound)
        return REJECTED
    if constrained >= 0:  # only a refit outside the kernel can let this subset in
        if lower_bound < by_size.cutoff:
            incumbents.effort.work += incumbents.effort.budget / PATIENCE
            _defer(incumbents, features, key, lower_bound)
        return REJECTED
    if is_close_call:
        _defer(incumbents, features, key, lower_bound)
    else:
        by_size.unresolved = min(by_size.unresolved, lower_bound)
    if score < by_size.cutoff:
        by_size.unresolved = min(
            by_size.unresolved, score
        )  # all that this prunes has only that bound if the last refit is worse
        _enter(incumbents, by_size.ranking, features, key, score)
        _lower_cutoffs(incumbents, by_size.ranking)
        ledger.improvements += 1
        return ACCEPTED
    return REDUNDANT if ledger.skips_redundant and _last_is_dependent(incumbents, count) else REJECTED
