"""Cross products as a few made-up rows with the same means and covariances, on which least squares runs as usual."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from subsetopt.core.source import Reduction
from subsetopt.data.cross_products import CrossProducts, needs_rows
from subsetopt.data.encoding import Encoded, Encoding, Fill
from subsetopt.data.factors import Factor, counted_factor
from subsetopt.data.rows import Rows
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.moments import Moments


def _rows_of(moments: Moments) -> Floats:
    return moments.deviations() + moments.origin


@dataclass(frozen=True, kw_only=True)
class ReducedTable(Encoded):
    """The made-up rows, which another encoding can read too."""

    sums: CrossProducts

    def under(self, encoding: Encoding) -> Any:
        return _rows_of(self.sums.whole.encoded(encoding, ())[0])


@dataclass(frozen=True, kw_only=True)
class ReducedRows(Rows):
    """The made-up rows of some cross products. What `take` and `weight_of` count are the folds of those."""

    sums: CrossProducts
    moments: Moments  # of the design columns, and then of the targets
    unweighted: Moments | None

    @staticmethod
    def learn(sums: CrossProducts, intercept: bool, exclude: Any, new_levels: str, min_level_rows: int) -> ReducedRows:
        """Learn the encoding of these cross products, as `encode` does that of a table."""
        tally = sums.whole
        names = Encoding(len(sums.features), sums.features, {})
        excluded = set(names.locate(exclude, "exclude").tolist())
        factors = {
            place: Factor(()) if place in excluded else counted_factor(tally.levels[name], name, min_level_rows)
            for place, name in enumerate(sums.features)
            if name in tally.levels
        }
        encoding = replace(
            names,
            factors=factors,
            drop_first=intercept,
            new_levels=new_levels,
            min_level_rows=min_level_rows,
            origin=sums.origin,
        )
        return ReducedRows.training(sums, encoding)

    @staticmethod
    def training(sums: CrossProducts, encoding: Encoding) -> ReducedRows:
        """Return rows to fit, whose encoding has their own shares of the levels and their own imputed means."""
        tally = sums.whole
        factors = dict(encoding.factors)
        for place, factor in factors.items():
            if factor.levels:
                met = tally.levels[encoding.name(place)].query("rows > 0")
                codes = replace(factor, shares=()).lookup(met.index.to_series())
                factors[place] = factor.weighed(codes, met["weight"].to_numpy())
        named: dict[str, Fill] = {**tally.fills, **sums.fills}
        fills = {place: named[name] for place, name in enumerate(encoding.names) if name in named}
        return ReducedRows.encoded(sums, replace(encoding, factors=factors, fills=fills), is_training=True)

    @staticmethod
    def encoded(sums: CrossProducts, encoding: Encoding, is_training: bool = False) -> ReducedRows:
        if not sums.n_rows:
            raise InputError("Every weight is zero, so no row is left.")
        moments, unweighted = sums.whole.encoded(encoding.with_every_level() if is_training else encoding, sums.targets)
        rows = _rows_of(moments)
        count = len(encoding.feature_of)
        several = len(sums.targets) > 1
        return ReducedRows(
            table=ReducedTable(encoding, rows[:, :count], sums=sums),
            y=rows[:, count:] if several else rows[:, count],
            targets=sums.targets if several else (),
            names={} if several else {"y": sums.targets[0]},
            sums=sums,
            moments=moments,
            unweighted=unweighted,
        )

    @cached_property
    def reduction(self) -> Reduction:  # type: ignore[override]
        tally = self.sums.whole
        return Reduction(
            deviations=self.moments.deviations(),
            origin=self.moments.origin,
            errors=self.moments.coarseness,
            unweighted=_rows_of(self.unweighted or self.moments),
            rows=tally.weights.rows,
            total=tally.total,
            weights=tally.weights.witnesses,
            log_weight=tally.weights.log_sum / tally.weights.rows,
            as_given=self.sums.as_given,
        )

    @property
    def folds(self) -> Ints:
        return np.array([fold for fold, part in sorted(self.sums.parts.items()) if part.weights.rows])

    def take(self, kept: Ints) -> Rows:
        parts = {fold: self.sums.parts[fold] for fold in kept.tolist()}
        return ReducedRows.training(replace(self.sums, parts=parts), self.table.encoding)

    def weight_of(self, kept: Ints) -> float:
        return sum(self.sums.parts[fold].total for fold in kept.tolist())


def held_out_sums(sums: CrossProducts, training: Rows) -> Rows:
    """Encode cross products as the rows that a model was fitted to."""
    encoding = training.table.encoding
    if encoding.formula or training.clusters is not None:
        raise needs_rows("The validation of a formula, or of a fit with clusters,")
    if sums.origin.has_offset != encoding.origin.has_offset:
        raise InputError("validation needs an offset just where the fit has one.")
    return ReducedRows.encoded(sums, encoding)


def refuse_per_row(**given: Any) -> None:
    """Refuse what comes with a value for each row, beside cross products."""
    for name, values in given.items():
        if values is None:
            continue
        if name in ("strata", "clusters"):
            raise needs_rows(f"A fit with {name}")
        raise InputError(f"Cross products hold the target, the weights and any offset already, so leave out {name}.")
