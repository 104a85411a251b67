"""What least squares needs of some rows of a table: the moments of its columns, its levels, and its weights' range."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from subsetopt.data.encoding import Encoding, known_mean
from subsetopt.data.factors import count_levels
from subsetopt.data.weights import are_whole
from subsetopt.errors import InputError, listing
from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.moments import Moments

MOST_COLUMNS = 5_000  # with an indicator for each level; the factor takes memory as their square
BATCH_CELLS = 10_000_000  # that are expanded into indicators at a time

VALUE, GAP = 0, 1  # in place of a level: a column's numbers, and the indicator of where they are missing
Key = tuple[str, str | int]  # a stored column: the table's column, and a level of it


class WeightRange(NamedTuple):
    """The rows of positive weight."""

    rows: int = 0
    least: float = np.inf
    most: float = 0.0
    log_sum: float = 0.0
    whole: bool = True

    @staticmethod
    def of(weights: Floats | None, rows: int) -> WeightRange:
        if weights is None:
            return WeightRange(rows, 1.0, 1.0)
        kept = weights[weights > 0]
        extremes = kept.min(initial=np.inf), kept.max(initial=0.0)
        return WeightRange(len(kept), *extremes, float(np.log(kept).sum()), are_whole(kept))

    def joined(self, other: WeightRange) -> WeightRange:
        extremes = min(self.least, other.least), max(self.most, other.most)
        return WeightRange(self.rows + other.rows, *extremes, self.log_sum + other.log_sum, self.whole and other.whole)

    @property
    def witnesses(self) -> Floats:
        """A few weights that are of the same kind as all of them; see `weighting_of`."""
        return np.array([self.least, self.most] if self.whole else [self.least, self.most, 0.5])


def _sparse_rows(rows: list[dict[int, float]], width: int) -> Any:
    ends = np.cumsum([0, *map(len, rows)])
    places = np.array([place for row in rows for place in row], dtype=np.int64)
    values = np.array([value for row in rows for value in row.values()], dtype=float)
    return sparse.csr_array((values, places, ends), shape=(len(rows), width))


def _check_width(count: int, levels: Mapping[str, pd.DataFrame]) -> None:
    if count <= MOST_COLUMNS:
        return
    cause = f"Cross products take {MOST_COLUMNS:,} columns at most, with one for each level, but there are {count:,}."
    if not levels:
        raise InputError(cause)
    widest = max(levels, key=lambda name: len(levels[name]))
    raise InputError(
        f"{cause} Column {widest!r} has {len(levels[widest]):,} levels.", "Exclude it.", "Leave it out with --exclude."
    )


@dataclass(frozen=True)
class Tally:
    """The sums of some rows. Tallies of one table add, whichever levels each has met."""

    keys: tuple[Key, ...]
    weighted: Moments
    unweighted: Moments | None  # of the rows of positive weight; None if no weights were given
    weights: WeightRange
    levels: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # by factor; see `count_levels`
    fills: Mapping[str, float] = field(default_factory=dict)  # the mean that stands in for a column's missing numbers

    @staticmethod
    def of_frame(frame: pd.DataFrame, weights: Floats | None, imputed: Collection[str] = ()) -> Tally:
        """Sum up a frame, whose text columns are factors. Only the `imputed` columns may lack numbers."""
        levels, codes, fills = {}, {}, {}
        numbers: dict[Key, Any] = {}
        for name, values in frame.items():
            if values.dtype.kind not in "biuf":
                levels[name], codes[name] = count_levels(values, name, weights)
                continue
            column = (
                values.to_numpy() if isinstance(values.dtype, np.dtype) else values.to_numpy(float, na_value=np.nan)
            )
            if name in imputed:
                fills[name] = known_mean(column.astype(float), weights)
                if (gaps := np.isnan(column)).any():
                    column = np.where(gaps, np.float64(fills[name]), column)
                    numbers[name, GAP] = gaps
            if not (finite := np.isfinite(column)).all():
                row = finite.argmin()
                kind = "NaN" if np.isnan(column[row]) else "infinity"
                raise InputError(f"Column {name!r} has {kind} in row {frame.index[row]}. Drop or fill in such rows.")
            numbers[name, VALUE] = column
        met = {name: np.flatnonzero(table["rows"]) for name, table in levels.items()}
        keys = (*numbers, *((name, level) for name in levels for level in levels[name].index[met[name]]))
        _check_width(len(keys), levels)

        def moments(under: Floats | None) -> Moments:
            step = max(BATCH_CELLS // len(keys), 4 * len(keys))
            total = None
            for rows in (slice(start, start + step) for start in range(0, len(frame), step)):
                indicators = [codes[name][rows] == code for name in levels for code in met[name]]
                columns = [*(column[rows] for column in numbers.values()), *indicators]
                more = Moments.of_rows(columns, None if under is None else under[rows])
                total = more if total is None else total + more
            assert total is not None
            return total

        unweighted = None if weights is None else moments(1.0 * (weights > 0))
        return Tally(keys, moments(weights), unweighted, WeightRange.of(weights, len(frame)), levels, fills)

    @property
    def total(self) -> float:
        """The rows' weight, which is exact if it is a count."""
        return float(round(self.weighted.total)) if self.weights.whole else self.weighted.total

    def _combination(self, key: Key, places: Mapping[Key, int], fills: Mapping[str, Any]) -> dict[int, float]:
        """Express a column in the stored ones, with another value in its gaps."""
        name, level = key
        row = {places[key]: 1.0} if key in places else {}
        if level == VALUE and (name, GAP) in places and name in fills:
            row[places[name, GAP]] = fills[name] - self.fills[name]
        return row

    def _mapped(self, rows: list[dict[int, float]]) -> tuple[Moments, Moments | None]:
        mix = _sparse_rows(rows, len(self.keys))
        return self.weighted.mapped(mix), self.unweighted and self.unweighted.mapped(mix)

    def _aligned(self, keys: tuple[Key, ...], fills: Mapping[str, float]) -> Tally:
        if keys == self.keys and not any(level == GAP for _, level in keys):
            return self
        places = {key: place for place, key in enumerate(self.keys)}
        weighted, unweighted = self._mapped([self._combination(key, places, fills) for key in keys])
        return replace(self, keys=keys, weighted=weighted, unweighted=unweighted)

    def _known_weight(self, name: str) -> float:
        if (name, GAP) not in self.keys:
            return self.weighted.total
        return self.weighted.total * (1 - self.weighted.origin[self.keys.index((name, GAP))])

    def _pooled_fill(self, other: Tally, name: str) -> float:
        ours, theirs = self._known_weight(name), other._known_weight(name)
        return self.fills[name] + (other.fills[name] - self.fills[name]) * theirs / (ours + theirs or 1.0)

    def _check_alike(self, other: Tally) -> None:
        ours, theirs = ({name for name, _ in tally.keys} for tally in (self, other))
        if ours != theirs:
            raise InputError(f"The parts must have the same columns, but only some have {listing(ours ^ theirs)}.")
        for name in self.levels.keys() ^ other.levels.keys():
            words = (self if name in self.levels else other).levels[name]
            word = words.index[words["rows"] > 0][0]
            raise InputError(
                f"Column {name!r} holds numbers, but row {words['first'][word]} has {word!r}.",
                "Correct that cell, or give the column the same dtype in every batch.",
                "Correct or empty that cell, leave the column out with --exclude, or name it with --factor.",
            )

    def __add__(self, other: Tally) -> Tally:
        self._check_alike(other)
        keys = tuple(dict.fromkeys([*self.keys, *other.keys]))
        levels = {name: _joined_levels(table, other.levels[name]) for name, table in self.levels.items()}
        _check_width(len(keys), levels)
        fills = {name: self._pooled_fill(other, name) for name in self.fills}
        ours, theirs = self._aligned(keys, fills), other._aligned(keys, fills)
        unweighted = None
        if ours.unweighted or theirs.unweighted:
            unweighted = (ours.unweighted or ours.weighted) + (theirs.unweighted or theirs.weighted)
        weights = self.weights.joined(other.weights)
        return Tally(keys, ours.weighted + theirs.weighted, unweighted, weights, levels, fills)

    def ordered(self, name: str, order: list[str]) -> Tally:
        """Return a copy in which a factor has these levels, declared in this order."""
        table = self.levels[name].reindex(order, fill_value=0).assign(declared=True)
        return replace(self, levels={**self.levels, name: table})

    def encoded(self, encoding: Encoding, targets: tuple[str, ...]) -> tuple[Moments, Moments | None]:
        """Return the weighted and the unweighted moments of an encoding's design columns, and then of the targets."""
        places = {key: place for place, key in enumerate(self.keys)}
        fills = encoding.named_fills
        rows: list[dict[int, float]] = []
        for feature, name in enumerate(encoding.names):
            if encoding.levels.get(feature) == ():
                continue
            if not (name in self.levels if feature in encoding.factors else (name, VALUE) in places):
                kind = "levels" if feature in encoding.factors else "numbers"
                raise InputError(f"The cross products lack a column {name!r} of {kind}, which the fit had.")
            if feature not in encoding.factors:
                rows.append(self._combination((name, VALUE), places, fills))
                continue
            factor = encoding.factors[feature]
            met = self.levels[name].query("rows > 0")
            codes = factor.codes(pd.Series(met.index, met["first"]), name, encoding.new_levels)
            indicators: list[dict[int, float]] = [{} for _ in factor.levels]
            for stored, level, share in zip(*factor.entries(codes), strict=True):
                indicators[level][places[name, met.index[stored]]] = share
            rows += indicators[encoding.drop_first :]
        return self._mapped([*rows, *({places[name, VALUE]: 1.0} for name in targets)])


def _joined_levels(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    ways = {"rows": "sum", "weight": "sum", "first": "first", "declared": "all"}
    return pd.concat([ours, theirs]).groupby(level=0, sort=False).agg(ways)
