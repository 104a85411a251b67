"""Squares and interactions."""

from __future__ import annotations

import json
import re
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from subsetopt.data.encoding import PARENTS, Encoding, Fill, encode, named_frame
from subsetopt.data.factors import NEW_LEVELS, Factor
from subsetopt.data.rows import check_weights
from subsetopt.errors import InputError, check_choice, listing
from subsetopt.numerics.arrays import Table

MAX_CELLS = 250_000_000  # 2 GB, and the fit needs a second copy


class QuadraticTerms(TransformerMixin, BaseEstimator):
    """Add the squares ("a^2") and products ("a:b") of centred columns, so that a shift of units changes nothing.

    A two-valued column is not squared. Factors of more than two levels, constant columns and those
    named in `exclude` pass through and enter no product; an estimator's `formula` has products of any factors.

    Parameters
    ----------
    exclude : names, indices or a boolean mask
        Features that enter no square or product.
    new_levels : {"error", "average"}
        For a level that was neither seen nor declared. With "average" its part stands at its centre.

    Attributes
    ----------
    terms_ : dict from each new column's name to the names of its two parts
    centres_ : dict from each part's name to its mean
    levels_ : dict from the name of each part that is a factor to its two levels, coded 0 and 1
    declared_ : dict from the name of each such part to its declared levels that had no rows
    left_out_ : list of the factors that enter no product because they have more than two levels
    fills_ : dict from a part's name to what stands in for its missing values; empty, unless loaded with a model

    Examples
    --------
    >>> table = pd.DataFrame({"dose": [1, 2, 3], "treated": [0, 1, 1]})
    >>> QuadraticTerms().fit_transform(table).columns.tolist()
    ['dose', 'treated', 'dose^2', 'dose:treated']
    """

    def __init__(self, exclude: Any = None, new_levels: str = "error") -> None:
        self.exclude = exclude
        self.new_levels = new_levels

    def fit(self, X: Table, y: Any = None, sample_weight: Any = None) -> Self:
        check_choice("new_levels", self.new_levels, NEW_LEVELS)
        frame = named_frame(X)
        self.feature_names_in_ = frame.columns.to_numpy(object)
        self.n_features_in_ = frame.shape[1]
        table = encode(frame, True, self.exclude)
        weights = check_weights(sample_weight, len(frame))
        encoding = table.encoding
        skipped = set(table.encoding.locate(self.exclude, "exclude").tolist())
        self.centres_: dict[str, float] = {}
        self.levels_: dict[str, tuple[str, ...]] = {}
        self.fills_: dict[str, Fill] = {}
        self.left_out_ = [encoding.name(feature) for feature, levels in encoding.levels.items() if len(levels) > 2]
        self.declared_ = {encoding.name(feature): factor.declared for feature, factor in encoding.factors.items()}
        squared = []
        for column, feature in enumerate(encoding.feature_of.tolist()):
            if feature in skipped or (feature in encoding.levels and len(encoding.levels[feature]) != 2):
                continue
            values, name = table.column(column), encoding.name(feature)
            distinct = len(np.unique(values[weights > 0]))
            if distinct > 1:
                self.centres_[name] = float(np.average(values, weights=weights))
                if feature in encoding.levels:
                    self.levels_[name] = encoding.levels[feature]
                if distinct > 2:
                    squared.append(name)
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

    def factor(self, part: str) -> Factor:
        centre = self.centres_[part]
        return Factor(tuple(self.levels_[part]), (1 - centre, centre), self.declared_.get(part, ()))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The table's columns, and then the terms."""
        check_is_fitted(self)
        if input_features is not None and list(input_features) != list(self.feature_names_in_):
            raise InputError(f"input_features is not equal to feature_names_in_: {listing(self.feature_names_in_)}.")
        return np.array([*self.feature_names_in_, *self.terms_], dtype=object)

    def transform(self, X: Table) -> pd.DataFrame:
        """The table with its terms. Its `attrs` say what each column is made of, for `Hierarchy`."""
        check_is_fitted(self)
        frame = named_frame(X)
        if set(frame.columns) == set(self.feature_names_in_):  # set_output names the columns by their position
            frame = frame[list(self.feature_names_in_)]
        result = pd.concat([frame, self._products(frame)], axis=1) if self.terms_ else frame
        plain = [name for name in frame.columns if not re.search(r"[:*]|\^2$", name)]  # not the user's own products
        # As text, since pandas copies attrs deeply at every step.
        result.attrs = {**frame.attrs, PARENTS: json.dumps(dict.fromkeys(plain, ()) | self.terms_)}
        return result

    def _products(self, frame: pd.DataFrame) -> pd.DataFrame:
        names = tuple(self.centres_)
        factors = {position: self.factor(name) for position, name in enumerate(names) if name in self.levels_}
        fills = {position: self.fills_[name] for position, name in enumerate(names) if name in self.fills_}
        encoding = Encoding(len(names), names, factors, fills=fills, new_levels=self.new_levels)
        matrix = encoding.matrix(frame, "QuadraticTerms")
        centred = matrix - np.array(list(self.centres_.values()))
        parts = dict(zip(names, centred.T, strict=True))
        products = np.empty((len(self.terms_), len(frame)))
        for product, (one, other) in zip(products, self.terms_.values(), strict=True):
            np.multiply(parts[one], parts[other], out=product)
        return pd.DataFrame(products.T, frame.index, list(self.terms_), copy=False)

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
        smaller = QuadraticTerms(new_levels=self.new_levels)
        smaller.feature_names_in_ = self.feature_names_in_
        smaller.n_features_in_ = self.n_features_in_
        smaller.declared_ = self.declared_
        smaller.left_out_ = self.left_out_
        smaller.terms_ = {name: self.terms_[name] for name in terms if name in self.terms_}
        smaller.centres_ = {part: self.centres_[part] for parts in smaller.terms_.values() for part in parts}
        smaller.levels_ = {name: levels for name, levels in self.levels_.items() if name in smaller.centres_}
        smaller.fills_ = {name: fill for name, fill in self.fills_.items() if name in smaller.centres_}
        return smaller
