"""Checking a subset on the data. The bounds only ever rule subsets out; this alone lets one in."""

from typing import Any

from subsetopt.core.arrays import Bools, Ints
from subsetopt.core.compiled import inner
from subsetopt.core.qr import BLURRED, least_squares
from subsetopt.search.state import ACCEPTED, REDUNDANT, REJECTED, Judge


@inner
def _gather(judge: Judge, run: Any, widths: Ints, features: Ints) -> int:
    """List the rows of the data that these features and the fixed ones hold, with y after them."""
    count = 0
    for row in range(len(judge.data) - 1 - run.fixed, len(judge.data) - 1):
        judge.columns[count] = row
        count += 1
    for feature in features:
        for row in range(feature, feature + widths[feature]):
            judge.columns[count] = row
            count += 1
    judge.columns[count] = len(judge.data) - 1
    return count


@inner
def _solve(judge: Judge, run: Any, count: int) -> tuple[float, float, int]:
    """Fit the listed columns, and remember what the last one depends on if it is dependent."""
    run.work += 3.0 * (count + 2) ** 2 * (judge.data.shape[1] + 30)
    columns = judge.columns[: count + 1]
    fit = least_squares(judge.data, judge.facts[0], judge.facts[1], columns, judge.work, judge.notes)
    if count > 0 and judge.notes[1, count - 1] == 0:
        circuit, shares = judge.circuits[run.circuits % len(judge.circuits)], judge.notes[2, :count]
        run.circuits += 1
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


@inner
def _known_dependent(judge: Judge, run: Any, count: int) -> bool:
    """Does the last listed column belong to a known dependent set that is listed in full?"""
    last = judge.columns[count - 1]
    for circuit in judge.circuits[: min(run.circuits, len(judge.circuits))]:
        whole, involved = True, False
        for member in circuit[1 : circuit[0] + 1]:
            involved |= member == last
        if involved:
            for member in circuit[1 : circuit[0] + 1]:
                listed = False
                for column in judge.columns[:count]:
                    listed |= column == max(member, ~member)
                whole &= listed
            if whole:
                return True
    return False


@inner
def is_dependent(judge: Judge, run: Any, widths: Ints, features: Ints, column: int) -> bool:
    """Is this column of the last feature in the span of the columns before it?"""
    count = _gather(judge, run, widths, features) - (features[-1] + widths[features[-1]] - 1 - column)
    judge.columns[count] = len(judge.data) - 1
    run.work += 100.0 + 10.0 * min(run.circuits, len(judge.circuits))
    if _known_dependent(judge, run, count):
        return True
    _solve(judge, run, count)
    return judge.notes[1, count - 1] == 0


@inner
def _store(row: Bools, features: Ints) -> None:
    for column in range(len(row)):
        row[column] = False
    for feature in features:
        row[feature] = True


@inner
def _defer(judge: Judge, run: Any, features: Ints, key: int, floor: float, cutoff: float) -> None:
    """Keep a close call in place of the least promising one. Should that one still matter, it becomes a doubt."""
    close, slot, waiting = judge.close, 0, 0
    for other in range(len(close.floors)):
        if close.keys[other] == key:
            return
        waiting += close.floors[other] < cutoff
        if close.floors[other] > close.floors[slot]:
            slot = other
    if 2 * waiting > len(close.floors):  # end the task before the slots run out
        run.work += run.budget
    run.doubt = min(run.doubt, max(floor, close.floors[slot]))
    if floor < close.floors[slot]:
        close.floors[slot], close.keys[slot] = floor, key
        _store(close.subsets[slot], features)


@inner
def offer(judge: Judge, run: Any, widths: Ints, features: Ints, complete: bool) -> int:
    """Refit a subset, and keep it if it beats the worst one kept. `complete`: it uses every pick."""
    key, run.deficient = run.key, True
    for feature in features:
        key ^= judge.keys[feature]
    worst = 0
    for slot in range(len(judge.scores)):
        if judge.subset_keys[slot] == key:
            return REJECTED
        if judge.scores[slot] > judge.scores[worst]:
            worst = slot
    count = _gather(judge, run, widths, features)
    skippable = not (run.grouped or run.keep_redundant) and len(features) > 0
    if skippable and _known_dependent(judge, run, count):
        run.work += 100.0 + 10.0 * min(run.circuits, len(judge.circuits))
        return REDUNDANT
    value, error, rank = _solve(judge, run, count)
    score, floor = (value + error) * judge.weight[rank], max(value - error, 0.0) * judge.weight[rank]
    run.deficient = rank < count
    run.work += 2.0 * len(judge.scores)
    eligible, cutoff = complete or not run.exact_size, judge.scores[worst] * run.keep
    if eligible and floor < cutoff and error > BLURRED * value:
        _defer(judge, run, features, key, floor, cutoff)
    elif eligible:
        run.doubt = min(run.doubt, floor)
    if eligible and score < cutoff:
        judge.scores[worst], judge.subset_keys[worst] = score, key
        _store(judge.subsets[worst], features)
        for kept in judge.scores:
            score = max(score, kept)
        run.cutoff = score * run.keep / run.scale
        run.improvements += 1
        return ACCEPTED
    return REDUNDANT if skippable and judge.notes[1, count - 1] == 0 else REJECTED
