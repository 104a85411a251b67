"""Following the records, to see that every subset ends in a node that is closed."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from subsetopt.checker import bounds
from subsetopt.checker.format import Record, Step
from subsetopt.checker.nodes import MOST_COLUMNS, Arguments, Node
from subsetopt.checker.semidefinite import Terms
from subsetopt.errors import ProofError
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.caching import weak_method

MOST_MOVES, MOST_WAITING = 1_000_000, 5_000_000  # steps from the root to a node; nodes that are held at once

Move = Callable[[Node, bool], Node]  # the flag asks for balls in place of floating point


class Trail(NamedTuple):
    """A node, which is None once it is known to be empty, and the moves that led to it."""

    node: Node | None
    move: Move | None = None
    before: Trail | None = None
    length: int = 0


class _Reader:
    """A reader of the arguments of a record's steps."""

    def __init__(self, record: Record) -> None:
        self.codes: Iterator[int] = iter(record.codes.tolist())
        self.numbers = record.numbers
        self.used = 0

    def indices(self, count: int, end: int) -> Ints:
        values = np.array(list(islice(self.codes, count)), dtype=np.int64)
        if len(values) < count or not ((values >= 0) & (values < end)).all():
            raise ProofError("A step is cut short, or names a feature, column or size that there is not.")
        return values

    def index(self, end: int) -> int:
        return int(self.indices(1, end)[0])

    def listed(self, end: int) -> Ints:
        return self.indices(self.index(end + 1), end)

    def number(self) -> float:
        self.used += 1
        if self.used > len(self.numbers):
            raise ProofError("A step lacks its numbers.")
        return float(self.numbers[self.used - 1])

    def valued(self, end: int) -> tuple[Ints, Floats]:
        places = self.listed(end)
        self.used += len(places)
        if self.used > len(self.numbers) or len(np.unique(places)) < len(places):
            raise ProofError("A step lacks its numbers, or names a column twice.")
        return places, self.numbers[self.used - len(places) : self.used]


class Walk:
    """A replay of the search tree. A branching splits a node; any other step removes only what it can rule out."""

    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments
        self.features = len(arguments.widths)
        self.leaves = 0
        self.waiting: dict[tuple[int, int], Trail] = {(-1, 0): self._checked(Trail(arguments.root))}
        self.perspective: Callable[[], bounds.Perspective | None] = lambda: None
        self.perspective_size = 0

    def _checked(self, trail: Trail) -> Trail:
        return Trail(None) if trail.node is None or self.arguments.is_empty(trail.node) else trail

    def _after(self, trail: Trail, move: Move) -> Trail:
        if trail.length > MOST_MOVES:
            raise ProofError(f"A node takes more steps than the limit of {MOST_MOVES:,}.")
        return (
            trail
            if trail.node is None
            else self._checked(Trail(move(trail.node, False), move, trail, trail.length + 1))
        )

    def _precisely(self, trail: Trail) -> Node:
        """Replay a node's moves in ball arithmetic, since rounding error in one may have left too much open."""
        moves = []
        while trail.move and trail.before:
            moves.append(trail.move)
            trail = trail.before
        node = self.arguments.root
        for move in reversed(moves):
            node = node if self.arguments.is_empty(node) else move(node, True)
        return node

    def _closes(self, node: Node, precise: bool) -> bool:
        arguments = self.arguments
        if arguments.is_empty(node := arguments.beyond_the_held(node)) or arguments.holds_a_redundant_feature(node):
            return True
        return arguments.is_empty(arguments.drop(node, precise))

    def close(self, trail: Trail, cause: str) -> None:
        self.leaves += 1
        if trail.node is None or self._closes(trail.node, False) or self._closes(self._precisely(trail), True):
            return
        held = trail.node.size
        free = int(trail.node.free.sum())
        raise ProofError(f"{cause}: no bound rules out the node that holds {held} features and leaves {free} free.")

    def _branch(self, feature: int, holding: bool, node: Node, _: bool) -> Node:
        if not node.free[feature]:
            return node if node.held[feature] == holding else node.settling(len(node.lower_bounds))
        only = np.arange(self.features) == feature
        return node.fixing(forced=only) if holding else node.fixing(barred=only)

    def _up_to(self, size: int, node: Node, _: bool) -> Node:
        return replace(node, lower_bounds=np.where(np.arange(len(node.lower_bounds)) > size, np.inf, node.lower_bounds))

    def _of_ranks(self, least: int, most: int, node: Node, _: bool) -> Node:
        return replace(node, least_rank=max(node.least_rank, least), most_rank=min(node.most_rank, most))

    def _diagonal(self, included: Ints, columns: Ints, shares: Floats) -> bounds.Perspective | None:
        """Build the perspective relaxation for a recorded diagonal. It also covers columns that `included` spans."""
        arguments = self.arguments
        held = np.isin(np.arange(self.features), included)
        basis = arguments.basis(held).columns
        live = ~arguments.data.constant[columns]
        if len(columns) > MOST_COLUMNS or not live.all():
            return None
        covered = np.isin(np.arange(len(arguments.owner)), columns) | held[arguments.owner]
        for column in arguments.columns_of(np.isin(np.arange(self.features), arguments.owner[columns])):
            covered[column] = covered[column] or len(arguments.spans.basis(np.append(basis, column)).columns) == len(
                basis
            )
        return bounds.perspective(arguments.data, included, basis, covered, columns, shares)

    def _at_point(
        self, frame: Callable[[], bounds.Perspective | None], point: tuple[Ints, Floats], node: Node, _: bool
    ) -> Node:
        found = frame()
        used = self.arguments.columns_of(node.held | node.free)
        applies = found is not None and node.held[found.included].all() and found.covered[used].all()
        return self.arguments.separate(node, found.at(*point)) if found and applies else node

    def _terms(self, reader: _Reader) -> Terms:
        data = self.arguments.data
        counts_rank = bool(reader.index(2))
        features = reader.listed(self.features)
        weights = reader.indices(len(features), data.y + 1)
        columns, entries = reader.valued(data.y)
        if len(np.unique(features)) < len(features):
            raise ProofError("A step names a feature twice.")
        vector = np.zeros(data.y)
        vector[columns] = entries * np.sqrt(np.maximum(1 - data.ridges[columns], 0.0))  # they are for unit columns
        return Terms(counts_rank, features, weights, vector, reader.number())

    def _argument(self, step: int, reader: _Reader) -> Move:
        arguments = self.arguments
        if step == Step.DROP:
            return arguments.drop
        if step == Step.RULES:
            return lambda node, _: arguments.follow_rules(node)
        if step == Step.SCAN:
            size = reader.index(self.features + 4)
            return lambda node, _: arguments.scan(node, size)
        if step == Step.PERSPECTIVE:
            return partial(self._at_point, self.perspective, reader.valued(self.perspective_size))
        if step == Step.RIDGE:
            point = reader.valued(len(arguments.owner))
            return lambda node, _: arguments.separate(node, bounds.ridge_bound(arguments.data, *point))
        if step == Step.SEMIDEFINITE:
            return partial(arguments.apply_terms, self._terms(reader))
        raise ProofError(f"It has a step of the unknown kind {step}.")

    def _follow(self, number: int, record: Record) -> None:
        if record.origin not in self.waiting:
            raise ProofError(f"Record {number} goes on with a node that no record before it has left.")
        reader = _Reader(record)
        stack = deque([self.waiting.pop(record.origin)])
        deferred = 0
        for step in reader.codes:
            if len(stack) + len(self.waiting) > MOST_WAITING:
                raise ProofError(f"It keeps more nodes open than the limit of {MOST_WAITING:,}.")
            if not stack:
                raise ProofError(f"Record {number} goes on after its last node.")
            if step == Step.BRANCH:
                feature = reader.index(self.features)
                trail = stack.pop()
                stack += [self._after(trail, partial(self._branch, feature, holding)) for holding in (False, True)]
            elif step == Step.SPLIT:
                size = reader.index(self.features + 1)
                trail = stack.pop()
                stack.append(self._after(trail, lambda node, _, size=size: node.settling(size)))  # type: ignore[misc]
                stack.append(self._after(trail, partial(self._up_to, size)))
            elif step == Step.SPLIT_RANK:
                rank = reader.index(self.arguments.data.y + 1)
                if not self.arguments.scores.name:
                    raise ProofError("It splits a node by rank, but has no criterion.")
                trail = stack.pop()
                ranges = (rank + 1, Node.most_rank), (0, rank)
                stack += [self._after(trail, partial(self._of_ranks, *ends)) for ends in ranges]
            elif step == Step.CLOSE:
                self.close(stack.pop(), f"Record {number} closes a node without cause")
            elif step in (Step.DEFER, Step.DEFER_OLDEST):
                self.waiting[number, deferred] = stack.pop() if step == Step.DEFER else stack.popleft()
                deferred += 1
            elif step == Step.DIAGONAL:
                included = reader.listed(self.features)
                (columns, shares) = reader.valued(len(self.arguments.owner))
                self.perspective = cache(partial(weak_method(self._diagonal), included, columns, shares))
                self.perspective_size = len(columns)
            else:
                stack.append(self._after(stack.pop(), self._argument(step, reader)))
        if stack:
            raise ProofError(f"Record {number} ends with a node that is neither closed nor deferred.")

    def follow(self, records: Iterable[Record]) -> int:
        """Replay the records and return the number of leaves. A node that no record takes up must close as it is."""
        for number, record in enumerate(records):
            self._follow(number, record)
        for trail in self.waiting.values():
            self.close(trail, "The records do not cover every subset")
        return self.leaves
