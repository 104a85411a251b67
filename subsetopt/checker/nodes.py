"""A node, which is a set of subsets, and the arguments that take subsets out of it.

Each argument only ever removes subsets that cannot refute the claim, or that leave a smaller one that does.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations

import numpy as np

from subsetopt.checker import bounds
from subsetopt.checker.columns import U
from subsetopt.checker.limits import TOLERANCE, Scores
from subsetopt.checker.rules import Rules
from subsetopt.checker.semidefinite import Semidefinite, Terms
from subsetopt.checker.spans import IndependentColumns, Spans
from subsetopt.errors import ProofError
from subsetopt.numerics.arrays import Bools, Floats, Ints
from subsetopt.numerics.caching import cached_method

MOST_COLUMNS = 7000  # in one factorisation


@dataclass(frozen=True)
class Node:
    """The subsets with all `held` features and otherwise only `free` ones."""

    held: Bools
    free: Bools
    lower_bounds: Floats  # for each size, a value that none of them is below; inf if that size is settled
    may_be_redundant: Bools  # the features that a subset may hold although they add nothing to its rank
    least_rank: int = 0  # subsets of other ranks are settled
    most_rank: int = 2**31

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.held))

    def fixing(self, forced: Bools | bool = False, barred: Bools | bool = False) -> Node:
        if np.any(np.logical_and(forced, barred)):
            return self.settling(len(self.lower_bounds))
        return replace(self, held=self.held | forced, free=self.free & ~np.logical_or(forced, barred))

    def settling(self, size: int) -> Node:
        """Return the node without its subsets of this size or less."""
        return replace(
            self, lower_bounds=np.where(np.arange(len(self.lower_bounds)) <= size, np.inf, self.lower_bounds)
        )

    def raised(self, lower_bounds: Floats) -> Node:
        """Return the node with these lower bounds for 0, 1, ... picks. The last holds for all larger numbers too."""
        picks = np.clip(np.arange(len(self.lower_bounds)) - self.size, 0, len(lower_bounds) - 1)
        return replace(self, lower_bounds=np.fmax(self.lower_bounds, lower_bounds[picks]))


class Arguments:
    """The pruning rules. `owner` has each column's feature; `precise` uses ball arithmetic in the drop bound."""

    def __init__(self, spans: Spans, owner: Ints, rules: Rules, scores: Scores, bound: float, root: Node) -> None:
        self.spans = spans
        self.data = spans.data
        self.rules = rules
        self.scores = scores
        self.root = root
        self.columns = np.flatnonzero(~self.data.constant[:-1])
        self.columns = self.columns[np.argsort(owner[self.columns], kind="stable")]
        self.owner, self.widths = owner, np.bincount(owner[self.columns], minlength=len(root.held))
        self.limit = lru_cache(None)(lambda size, rank: scores.limit(bound, size, rank) * (1 - TOLERANCE))
        self._basis = cached_method(self._uncached_basis, 256)
        self._drops = cached_method(self._uncached_drops, 256)
        self.semidefinite = Semidefinite(self.data, owner)
        self.refutation: Bools | None = None

    def columns_of(self, features: Bools) -> Ints:
        return self.columns[features[self.owner[self.columns]]]

    def _uncached_basis(self, key: bytes) -> IndependentColumns:
        columns = self.columns_of(np.frombuffer(key, bool))
        if len(columns) > MOST_COLUMNS:
            raise ProofError(f"A step needs a fit of {len(columns):,} columns, past the limit of {MOST_COLUMNS:,}.")
        return self.spans.basis(columns)

    def basis(self, features: Bools) -> IndependentColumns:
        return self._basis(features.tobytes())

    def rank(self, features: Bools) -> int:
        """Return the rank of these features' columns, or 0 if the score does not depend on it."""
        return len(self.basis(features).columns) if self.scores.name else 0

    def _reach(self, node: Node) -> Ints:
        """Return the most rank that each number of picks can add."""
        return np.append(0, np.cumsum(np.sort(self.widths[node.free])[::-1]))

    def open_sizes(self, node: Node, extra: int = 0) -> tuple[Ints, Floats]:
        """The numbers of picks that are not ruled out, and the limit of each.

        The least subset that refutes the claim has no redundant feature unless a constraint needs it. So each pick adds
        to the rank. `extra` is any rank that is known to come on top of that.
        """
        size = node.size
        rank = self.rank(node.held) + extra
        picks = np.flatnonzero(node.lower_bounds[size : size + np.count_nonzero(node.free) + 1] < np.inf)
        redundant = int(np.count_nonzero(node.free & node.may_be_redundant))
        ranks = np.maximum(rank + np.maximum(picks - redundant, 0), node.least_rank)
        limits = np.array([self.limit(*pair) for pair in zip((size + picks).tolist(), ranks.tolist(), strict=True)])
        still_open = ~(node.lower_bounds[size + picks] >= limits) & (ranks <= node.most_rank)
        if node.least_rank > rank - extra:
            still_open &= rank - extra + self._reach(node)[picks] >= node.least_rank
        return picks[still_open], limits[still_open]

    def is_empty(self, node: Node) -> bool:
        return not len(self.open_sizes(node)[0])

    def check_subset(self, features: Bools) -> None:
        """Raise `ProofError` if this one subset is allowed and refutes the claim."""
        if not self.rules.allow(features):
            return
        columns = self.basis(features).columns
        limit = self.limit(int(features.sum()), len(columns))
        if not (bounds.value_of(self.data, columns) >= limit or self.spans.values(columns, [])[0] >= limit):
            self.refutation = features
            raise ProofError("A subset is below the bound.")

    def beyond_the_held(self, node: Node) -> Node:
        """Check the subset of the held features alone, and return the node without it."""
        if 0 in self.open_sizes(node)[0][:1]:
            self.check_subset(node.held)
        return node.settling(node.size)

    def holds_a_redundant_feature(self, node: Node) -> bool:
        """Decide whether a held feature is redundant: every subset of the node could drop it and stay allowed."""
        whole, collinear, _ = self.basis(node.held)
        suspects = node.held & ~self.root.held & ~self.rules.needed
        suspects &= (self.widths == 0) | (np.bincount(self.owner, collinear[:-1], len(suspects)) > 0)
        others = (node.held & (np.arange(len(suspects)) != feature) for feature in np.flatnonzero(suspects))
        return any(len(self.basis(subset).columns) == len(whole) for subset in others)

    def _uncached_drops(self, key: bytes, precise: bool) -> tuple[float, Floats, Ints]:
        """Return lower bounds on the value of these features and on that without each, and the rank each adds.

        Only columns outside every dependency are dropped, which can only lower a value.
        """
        columns, collinear, _ = self._basis(key)
        places = np.flatnonzero(~collinear[columns])
        features, firsts, counts = np.unique(self.owner[columns[places]], return_index=True, return_counts=True)
        drops = np.split(places, firsts[1:]) if len(places) else []
        found = None if precise else bounds.values_without(self.data, columns, drops)
        value, without = found or self.spans.values(columns, drops)
        values = np.full(len(self.widths), value)
        ranks = np.zeros(len(self.widths), np.int64)
        values[features] = np.maximum(without, value)
        ranks[features] = counts
        return value, values, ranks

    def drop(self, node: Node, precise: bool = False) -> Node:
        """Apply the drop bound: r picks lack one of the r + 1 features whose removal raises the value most."""
        value, without, ranks = self._drops((node.held | node.free).tobytes(), precise)
        node = replace(node, may_be_redundant=node.may_be_redundant & (ranks == 0))
        while True:
            node = self.beyond_the_held(node.raised(np.append(np.sort(without[node.free])[::-1], value)))
            picks, limits = self.open_sizes(node)
            if not len(picks):
                return node
            forced = node.free & (without >= limits.max())
            barred = np.zeros(len(without), dtype=bool)
            for feature in np.flatnonzero(node.free & (ranks > 1)) if self.scores.name else ():
                barred[feature] = not len(self.open_sizes(node, int(ranks[feature]) - 1)[0])
            if not (forced.any() or barred.any()):
                return node
            node = node.fixing(forced, barred)

    def separate(self, node: Node, bound: bounds.Separable) -> Node:
        """Apply a separable bound, and fix features by it: no r picks are worth more than the r largest worths."""
        worths = np.bincount(self.owner[self.columns], bound.worths[self.columns], len(self.widths))
        ordered = np.append(np.sort(worths[node.free])[::-1], 0.0)
        node = self.beyond_the_held(node)
        spent = worths[node.held].sum() + np.append(0.0, np.cumsum(ordered))
        lower_bounds = bound.constant - spent - 4 * (len(self.owner) + 8) * U * (spent + abs(bound.constant) + 1)
        node = node.raised(lower_bounds)
        picks, limits = self.open_sizes(node)
        if not len(picks):
            return node
        room = limits - lower_bounds[picks]
        forced = worths >= (ordered[picks] + room).max()
        barred = worths <= (ordered[picks - 1] - room).min()
        return node.fixing(node.free & forced, node.free & barred) if np.isfinite(room).all() else node

    def _open_ranks(self, node: Node, picks: Ints) -> tuple[Ints, Floats]:
        """Return the ranks that these numbers of picks can add, and the highest limit of each."""
        rank = self.rank(node.held)
        reach = self._reach(node)[picks]
        least = max(picks[0] - np.count_nonzero(node.free & node.may_be_redundant), node.least_rank - rank, 0)
        added = np.arange(least, min(reach[-1], node.most_rank - rank) + 1)
        sizes = node.size + picks[np.searchsorted(reach, added)]
        pairs = zip(sizes.tolist(), (rank + added).tolist(), strict=True)
        return added, np.array([self.limit(*pair) for pair in pairs])

    def apply_terms(self, terms: Terms, node: Node, precise: bool = False) -> Node:
        """Apply the semidefinite bound: settle the sizes or ranks that it rules out, and fix features by it."""
        node = self.beyond_the_held(node)
        counts, limits = self.open_sizes(node)
        if not len(counts) or (terms.counts_rank and not self.scores.name):
            return node
        if terms.counts_rank:
            counts, limits = self._open_ranks(node, counts)
        bound = self.semidefinite.bound(terms, np.flatnonzero(node.free), self.basis(node.held | node.free), precise)
        if bound is None:
            return node
        needed = (terms.tau * limits + counts) * (1 + 8 * U)
        is_open = ~(bound.value >= needed) & (limits > 0)
        if not is_open.any():
            return node.settling(len(node.lower_bounds))
        if terms.counts_rank:
            rank = self.rank(node.held)
            node = replace(node, least_rank=rank + int(counts[is_open][0]), most_rank=rank + int(counts[is_open][-1]))
        else:
            lower_bounds = node.lower_bounds.copy()
            lower_bounds[node.size + counts[~is_open]] = np.inf
            node = replace(node, lower_bounds=lower_bounds)
        deficit = (needed[is_open].max() - bound.value) * (1 + 8 * U)
        forced, barred = np.zeros((2, len(self.widths)), dtype=bool)
        forced[bound.features] = bound.without >= deficit
        barred[bound.features] = (bound.within >= deficit) | (bound.weights > counts[is_open][-1])
        return node.fixing(forced, barred)

    def follow_rules(self, node: Node) -> Node:
        while len(picks := self.open_sizes(node)[0]):
            if (found := self.rules.deduce(node.held, node.free, int(picks[-1]))) is None:
                return node.settling(len(node.lower_bounds))
            if not (found[0].any() or found[1].any()):
                break
            node = node.fixing(*found)
        return node

    def _with(self, node: Node, features: Ints | list[int]) -> Bools:
        held = node.held.copy()
        held[features] = True
        return held

    def _scan_singles(self, node: Node, limit: float) -> None:
        held = self.basis(node.held).columns
        columns = self.columns_of(node.free)
        values = np.zeros(len(self.widths))
        if len(columns):
            features, firsts = np.unique(self.owner[columns], return_index=True)
            values[features] = bounds.values_with(self.data, held, columns, firsts)
        for feature in np.flatnonzero(node.free & ~(values >= limit)).tolist():
            if not (values[feature] > 0 and values[feature] >= self._limit_with(node, feature)):
                self.check_subset(self._with(node, [feature]))

    def _limit_with(self, node: Node, feature: int) -> float:
        """Return the limit for the held features plus this one, whose columns must be independent of theirs."""
        return float(self.limit(node.size + 1, self.rank(node.held) + int(self.widths[feature])))

    def _scan_several(self, node: Node, picks: int, limit: float) -> None:
        for feature in np.flatnonzero(node.free & (self.widths != 1)):
            only = np.arange(len(self.widths)) == feature
            self.scan(node.fixing(forced=only), node.size + picks)
            node = node.fixing(barred=only)
        free = np.flatnonzero(node.free)
        if len(free) > MOST_COLUMNS:
            raise ProofError(f"A step scans the pairs of {len(free):,} columns, past the limit of {MOST_COLUMNS:,}.")
        found = bounds.suspects(self.data, self.basis(node.held).columns, self.columns_of(node.free), picks, limit)
        for places in combinations(range(len(free)), picks) if found is None else found:
            self.check_subset(self._with(node, free[list(places)]))

    def scan(self, node: Node, size: int) -> Node:
        """Enumerate the node's subsets of up to this size, if that is at most three picks away."""
        if size > node.size + 3:
            return node
        for picks, limit in zip(*self.open_sizes(node := self.beyond_the_held(node)), strict=True):
            if picks == 1 and node.size < size:
                self._scan_singles(node, limit)
            elif node.size + picks <= size:
                self._scan_several(node, int(picks), limit)
        return node.settling(size)
