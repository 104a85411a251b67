"""Squares and interactions."""

from __future__ import annotations

from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from subsetopt.data.encoding import Encoding, Fill, as_frame, encode
from subsetopt.data.rows import check_weights
from subsetopt.errors import InputError, listing
from subsetopt.numerics.arrays import Table

MAX_CELLS = 250_000_000  # 2 GB, and the fit needs a second copy


def _frame(X: Table) -> pd.DataFrame:
    frame = as_frame(X)
    frame = pd.DataFrame(X) if frame is None else frame
    return frame.add_prefix("x") if frame.columns.equals(pd.RangeIndex(frame.shape[1])) else frame.rename(columns=str)


class QuadraticTerms(TransformerMixin, BaseEstimator):
    """Add the squares ("a^2") and products ("a:b") of centred columns, so that a shift of units changes nothing.

    A two-valued column is not squared. Factors of more than two levels, constant columns and those
    named in `exclude` pass through and enter no product.

    Parameters
    ----------
    exclude : names, indices or a boolean mask

    Attributes
    ----------
    terms_ : dict from each new column's name to the names of its two parts
    centres_ : dict from each part's name to its mean
    levels_ : dict from the name of each part that is a factor to its two levels, coded 0 and 1
    fills_ : dict from a part's name to what stands in for its missing values; empty, unless loaded with a model

    Examples
    --------
    >>> table = pd.DataFrame({"dose": [1, 2, 3], "treated": [0, 1, 1]})
    >>> QuadraticTerms().fit_transform(table).columns.tolist()
    ['dose', 'treated', 'dose^2', 'dose:treated']
    """

    def __init__(self, exclude: Any = None) -> None:
        self.exclude = exclude

    def fit(self, X: Table, y: Any = None, sample_weight: Any = None) -> Self:
        frame = _frame(X)
        table, weights = encode(frame, True, self.exclude), check_weights(sample_weight, len(frame))
        encoding, skipped = table.encoding, set(table.encoding.locate(self.exclude, "exclude").tolist())
        self.centres_: dict[str, float] = {}
        self.levels_: dict[str, tuple[str, ...]] = {}
        self.fills_: dict[str, Fill] = {}
        squared = []
        for column, feature in enumerate(encoding.feature_of.tolist()):
            if feature in skipped or (feature in encoding.levels and len(encoding.levels[feature]) != 2):
                continue
            values, name = table.column(column), encoding.name(feature)
            distinct = len(np.unique(values[weights > 0]))
            if distinct > 1:
                self.centres_[name] = float(np.average(values, weights=weights))
                self.levels_ |= {name: encoding.levels[feature]} if feature in encoding.levels else {}
                squared += [name] * (distinct > 2)
        count = frame.shape[1] + len(squared) + len(self.centres_) * (len(self.centres_) - 1) // 2
        if count * len(frame) > MAX_CELLS or count > 1_000_000:
            raise InputError(
                f"Degree 2 would make {count:,} columns of {len(frame):,} rows, past the limit of {MAX_CELLS:,} "
                "cells or a million columns. Exclude some columns first."
            )
        self.terms_ = {f"{a}^2": (a, a) for a in squared} | {
            f"{a}:{b}": (a, b) for a, b in combinations(self.centres_, 2)
        }
        if clashes := set(self.terms_) & set(frame.columns):
            raise InputError(
                f"Degree 2 would make {listing(sorted(clashes))}, which the table has already. Rename them."
            )
        return self

    def transform(self, X: Table) -> pd.DataFrame:
        check_is_fitted(self)
        frame, names = _frame(X), tuple(self.centres_)
        if not self.terms_:
            return frame
        levels = {position: tuple(self.levels_[name]) for position, name in enumerate(names) if name in self.levels_}
        fills = {position: self.fills_[name] for position, name in enumerate(names) if name in self.fills_}
        matrix = Encoding(len(names), names, levels, fills=fills).matrix(frame, "QuadraticTerms")
        centred = matrix - np.array(list(self.centres_.values()))
        parts, products = dict(zip(names, centred.T, strict=True)), np.empty((len(self.terms_), len(frame)))
        for product, (one, other) in zip(products, self.terms_.values(), strict=True):
            np.multiply(parts[one], parts[other], out=product)
        return pd.concat([frame, pd.DataFrame(products.T, frame.index, list(self.terms_), copy=False)], axis=1)

    def column(self, part: str) -> str:
        """The design column that a part is: itself, or for a factor the indicator of its second level."""
        return f"{part}={self.levels_[part][1]}" if part in self.levels_ else part

    def formula(self, term: str) -> str:
        """What a term computes, such as "(age - 48.5)^2" for "age^2"."""
        one, other = self.terms_[term]
        return f"{self._centred(one)}^2" if one == other else f"{self._centred(one)} * {self._centred(other)}"

    def _centred(self, part: str) -> str:
        centre = self.centres_[part]
        return f"({self.column(part)} {'+' if centre < 0 else '-'} {abs(centre):.12g})"

    def restricted(self, terms: list[str]) -> QuadraticTerms:
        """The transformer that makes only those of its terms that are listed."""
        smaller = QuadraticTerms()
        smaller.terms_ = {name: self.terms_[name] for name in terms if name in self.terms_}
        smaller.centres_ = {part: self.centres_[part] for parts in smaller.terms_.values() for part in parts}
        smaller.levels_ = {name: levels for name, levels in self.levels_.items() if name in smaller.centres_}
        smaller.fills_ = {name: fill for name, fill in self.fills_.items() if name in smaller.centres_}
        return smaller
