"""An encoding whose features are the terms of a formula.

R codes an interaction by which of its margins the formula has. Here any of those may go unselected, so an interaction
has a column for every combination of its factors' levels. It then spans the same space with them and without them,
and any subset of the terms fits as it would if it were written out alone in R.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from subsetopt.data.encoding import Encoded, Encoding, Entries, Fill, Raw, assemble, known_mean, named_frame
from subsetopt.data.factors import UNKNOWN
from subsetopt.data.formula import outcome
from subsetopt.data.formula.parsing import Formula, columns_of
from subsetopt.data.formula.values import BASES, FACTORS, Learnt, Scope, labels_of
from subsetopt.data.reader.names import term_key
from subsetopt.data.rows import check_offset
from subsetopt.errors import InputError, listing
from subsetopt.numerics.arrays import Bools, Floats, Ints, Table

Cells = tuple[tuple[int, ...], ...]  # combinations of levels, by their codes


def filled(frame: pd.DataFrame, fills: Mapping[str, Fill]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, fill in fills.items():
        if name in frame.columns and frame[name].hasnans:
            values = np.where(frame[name].isna(), np.array(fill, dtype=object), frame[name].to_numpy(object))
            frame[name] = pd.Series(values, frame.index).infer_objects()
    return frame


@dataclass(frozen=True, kw_only=True)
class TermEncoding(Encoding):
    """The encoding of a formula's terms. `factors` and `widths` are keyed by variable, `fills` by column index."""

    formula: Formula
    widths: Mapping[int, int]  # of the variables that are numbers
    cells: tuple[Cells, ...]  # of each term; one with no factor has a single, empty cell
    learnt: Learnt
    text_columns: tuple[str, ...]  # those that held no numbers

    @cached_property
    def levels(self) -> Mapping[int, tuple[str, ...]]:
        alone = {place: term[0] for place, term in enumerate(self.formula.terms) if len(term) == 1}
        return {place: self.factors[variable].levels for place, variable in alone.items() if variable in self.factors}

    @property
    def named_fills(self) -> dict[str, Fill]:
        return {self.formula.columns[place]: fill for place, fill in self.fills.items()}

    def _numeric_widths(self, feature: int) -> list[int]:
        return [self.widths[variable] for variable in self.formula.terms[feature] if variable in self.widths]

    @cached_property
    def feature_of(self) -> Ints:
        widths = [len(self.cells[feature]) * math.prod(self._numeric_widths(feature)) for feature in range(self.count)]
        return np.repeat(np.arange(self.count), widths)

    def column_name(self, column: int) -> str:
        feature = int(self.feature_of[column])
        shape = (len(self.cells[feature]), *self._numeric_widths(feature))
        cell, *positions = np.unravel_index(column - self.first_column(feature), shape)
        codes = list(self.cells[feature][cell])
        parts = []
        for variable in self.formula.terms[feature]:
            name = self.formula.variables[variable].name
            if variable in self.factors:
                parts.append(f"{name}={self.factors[variable].levels[codes.pop(0)]}")
            else:
                position = positions.pop(0)
                parts.append(f"{name}[{position + 1}]" if self.widths[variable] > 1 else name)
        return ":".join(parts)

    def has_basis(self, feature: int) -> bool:
        """Decide whether a term holds a spline or a polynomial."""
        return any(self.formula.variables[variable].head in BASES for variable in self.formula.terms[feature])

    def _redundant(self, used: Bools) -> Bools:
        """The design columns of a factor's reference level, in an interaction whose margin without it is in use."""
        terms = {frozenset(self.formula.terms[feature]) for feature in np.flatnonzero(used)}
        redundant = []
        for feature, term in enumerate(self.formula.terms):
            has_margin = [frozenset(term) - {variable} in terms for variable in term if variable in self.factors]
            for cell in self.cells[feature]:
                is_redundant = any(code == 0 and margin for code, margin in zip(cell, has_margin, strict=True))
                redundant += [is_redundant] * math.prod(self._numeric_widths(feature))
        return np.array(redundant, dtype=bool)

    @cached_property
    def implied(self) -> Bools:
        """The design columns that add nothing under hierarchy, where an interaction's margins are all in use."""
        return self._redundant(np.ones(self.count, dtype=bool))

    def design_columns(self, used: Bools) -> Ints:
        return np.flatnonzero(used[self.feature_of] & ~self._redundant(used))

    def _own_columns(self) -> Iterable[int]:
        return range(len(self.feature_of))

    def _position(self, item: Any, role: str) -> int:
        if isinstance(item, str) and item not in self._positions:
            alike = [name for name in self.names if term_key(name) == term_key(item)]
            item = alike[0] if len(alike) == 1 else item
        return super()._position(item, role)

    def _variables(self, used: Bools) -> list[int]:
        terms = [self.formula.terms[feature] for feature in np.flatnonzero(used) if self.cells[feature]]
        return list(dict.fromkeys(variable for term in terms for variable in term))

    def columns_for(self, used: Bools) -> list[str]:
        """The table's columns that these terms are made of."""
        return columns_of(self.formula.variables[variable] for variable in self._variables(used))

    def factor_columns(self, used: Bools) -> set[str]:
        """The table's columns whose values are a factor's levels in these terms, as x is in factor(x)."""
        nodes = [node for variable in self._variables(used) for node in self.formula.variables[variable].walk()]
        parts = [part for node in nodes if node.head in FACTORS and node.head != "cut" for part in node.parts]
        return {part.value for part in parts if part.head == "column"}

    def _scope(self, X: Table) -> Scope:
        return Scope(filled(named_frame(X), self.named_fills), self.learnt)

    def target(self, X: Table, given: Any) -> Any:
        if self.formula.target is None or isinstance(X, Encoded):
            return given
        found = outcome.target_of(self._scope(X), self.formula.target)
        if given is not None:
            outcome.check_same(found, given, self.formula.target)
        return found

    def class_order(self, classes: Any) -> Any:
        return classes if self.formula.target is None else outcome.class_order(self.formula.target, classes)

    def offset(self, X: Table, given: Any) -> Any:
        """Return the given offset plus the formula's. A single number for all rows replaces both."""
        given = super().offset(X, given)
        if not self.formula.offsets or isinstance(X, Encoded) or np.isscalar(given):
            return given
        found = outcome.offset_of(self._scope(X), self.formula.offsets)
        return found if given is None else found + check_offset(given, len(found))

    def prediction_offset(self, X: Table, given: Any) -> Any:
        """Refuse to add an array to the formula's offset, unless the fit did so too."""
        if not self.formula.offsets or isinstance(X, Encoded) or np.isscalar(given):
            return self.offset(X, given)
        rate = "offset=0 for a rate per unit of exposure."
        columns = columns_of(self.formula.offsets)
        if given is not None and not self.origin.has_offset:
            written = " + ".join(f"offset({node.text})" for node in self.formula.offsets)
            raise InputError(
                f"The formula has {written}, so an array given as offset would be counted on top of it.",
                f"Leave offset out and put the values in {listing(columns)} of X, or give {rate}",
            )
        present = named_frame(X).columns
        if lacking := [name for name in columns if name not in present]:
            raise InputError(
                f"X lacks the column {lacking[0]!r}, which the formula's offset needs.", f"Add it, or give {rate}"
            )
        return self.offset(X, given)

    def strata(self, X: Table, given: Any) -> Any:
        if not self.formula.strata or isinstance(X, Encoded):
            return super().strata(X, given)
        if given is not None:
            raise InputError("The formula has strata(), so no other strata can be given.")
        return outcome.strata_of(self._scope(X), self.formula.strata)

    def clusters(self, X: Table, given: Any) -> Any:
        """Return each row's cluster. New rows that lack the formula's cluster column get the given ones, if any."""
        if self.formula.clusters is None or isinstance(X, Encoded):
            return given
        frame = named_frame(X)
        name = self.formula.clusters
        if name not in frame.columns:
            return given
        if given is not None:
            raise InputError(f"The formula has (1 | {name}), so no other clusters can be given.")
        return frame[name]

    def refilled(self, part: Encoded, weights: Floats | None) -> Encoded:
        assert part.raw is not None
        frame, names = part.raw.frame, self.formula.columns
        means = {place: known_mean(frame[names[place]].to_numpy(np.float64), weights) for place in part.gaps}
        encoding = replace(self, fills={**self.fills, **means})
        return replace(part, encoding=encoding, matrix=encoding.matrix(frame))

    def _reads_otherwise(self, table: Encoded, raw: Raw) -> bool:
        return table.encoding.fills != self.fills or super()._reads_otherwise(table, raw)

    def undefined_rows(self, frame: pd.DataFrame, used: Bools) -> Iterator[tuple[str, Bools]]:
        """Yield the name of each offset and each variable of these terms, with the rows where it is undefined."""
        scope = self._scope(frame)
        for node in self.formula.offsets:
            yield node.name, ~np.isfinite(scope.numbers(node))
        yield from self.undefined_terms(frame, used)

    def undefined_terms(self, frame: pd.DataFrame, used: Bools) -> Iterator[tuple[str, Bools]]:
        """Do as `undefined_rows` does, but without the offsets."""
        scope = self._scope(frame)
        for variable in self._variables(used):
            node = self.formula.variables[variable]
            if variable in self.factors:
                yield node.name, scope.values(node).isna().to_numpy()
            else:
                yield node.name, ~np.asarray(np.isfinite(scope.block(node)).all(axis=1))

    def new_level_rows(self, frame: pd.DataFrame, used: Bools) -> Iterator[tuple[pd.Series, pd.Series]]:
        """Yield the values of each factor of these terms, and whether each is a new level."""
        scope = self._scope(frame)
        for variable in self._variables(used):
            if variable in self.factors:
                node = self.formula.variables[variable]
                labels = labels_of(scope.values(node)).rename(node.name)
                yield labels, labels.notna() & (self.factors[variable].lookup(labels) == UNKNOWN)

    def _block(self, scope: Scope, variable: int) -> Any:
        """Return a numeric variable's columns, or a factor's indicators as a sparse matrix."""
        node = self.formula.variables[variable]
        if variable in self.widths:
            block = scope.finite(node, scope.block(node))
            if block.shape[1] != self.widths[variable]:
                raise InputError(f"The model is damaged: {node.text} does not have {self.widths[variable]} columns.")
            return block
        factor = self.factors[variable]
        labels = labels_of(scope.values(node))
        if labels.hasnans:
            raise scope.undefined(node, int(labels.isna().argmax()))
        rows, levels, shares = factor.entries(factor.codes(labels, node.name, self.new_levels))
        return sparse.csr_array((shares, (rows, levels)), shape=(len(labels), len(factor.levels)))

    def _term_entries(self, feature: int, blocks: Mapping[int, Any], count: int) -> Entries:
        """Return a term's matrix entries: the row-wise product of its numeric columns and factor indicators."""
        numbers = np.ones((count, 1))
        sizes = []
        rows = np.arange(count)
        cells = np.zeros(count, dtype=np.int64)
        shares = np.ones(count)
        for variable in self.formula.terms[feature]:
            block = blocks[variable]
            if variable in self.widths:
                numbers = (numbers[:, :, None] * block[:, None, :]).reshape(count, numbers.shape[1] * block.shape[1])
            else:
                found = block[rows].tocoo()
                rows = rows[found.row]
                shares = shares[found.row] * found.data
                cells = cells[found.row] * block.shape[1] + found.col
                sizes.append(block.shape[1])
        if sizes:
            cells = pd.Index(np.ravel_multi_index(tuple(np.array(self.cells[feature]).T), sizes)).get_indexer(cells)
        kept = cells >= 0
        width = numbers.shape[1]
        columns = self.first_column(feature) + cells[kept, None] * width + np.arange(width)
        return rows[kept].repeat(width), columns.ravel(), (shares[kept, None] * numbers[rows[kept]]).ravel()

    def _from_table(self, X: Table, model: str, used: Bools) -> Any:
        scope = self._scope(X)
        blocks = {variable: self._block(scope, variable) for variable in self._variables(used)}
        count = len(scope.frame)
        entries = (
            self._term_entries(term, blocks, count) for term in np.flatnonzero(used).tolist() if self.cells[term]
        )
        stored = count * sum(math.prod(self._numeric_widths(feature)) for feature in range(self.count))
        return self._finite(assemble(entries, (count, len(self.feature_of)), stored))
