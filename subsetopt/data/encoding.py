"""From a user's table to a matrix of numbers, the same way at fitting and at prediction."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from subsetopt.data.factors import Factor, column_factor
from subsetopt.data.origin import Origin
from subsetopt.errors import InputError, listing, suggestion
from subsetopt.numerics.arrays import Bools, Floats, Ints, Table, indices

MAX_CELLS = 2_000_000_000  # of a dense design matrix built from a frame: 16 GB
SMALL_CELLS = 4_000_000  # up to here a dense matrix is cheap, and its arithmetic is the quicker
SPARSE_SHARE = 0.1  # a larger one is kept sparse if at most this share of it has to be stored

Fill = float | str  # what stands in for a missing value: a number, or a factor's level
Entries = tuple[Ints, Ints, Floats]  # rows, design columns and values
PARENTS = "subsetopt.parents"  # in a frame's attrs: JSON text, from a column's name to those that it is made of


@dataclass(frozen=True)
class Encoding:
    """The table's features, and the design columns that each becomes.

    A factor has one indicator per level, less the first level if there is an intercept. An excluded
    text column has no levels and no design column.
    """

    count: int
    given_names: tuple[str, ...] | None  # None for an array
    factors: Mapping[int, Factor]  # by feature
    drop_first: bool = True
    fills: Mapping[int, Fill] = field(default_factory=dict)  # by feature; in any other a missing value is an error
    new_levels: str = "error"
    min_level_rows: int = 1
    parents: Mapping[int, tuple[int, ...]] = field(default_factory=dict)  # of each feature whose making is known
    formula: Any = None  # a `Formula`, if the features are its terms
    origin: Origin = field(default_factory=Origin)

    @cached_property
    def levels(self) -> Mapping[int, tuple[str, ...]]:
        """The levels of each feature that is a factor."""
        return {feature: factor.levels for feature, factor in self.factors.items()}

    @property
    def named_fills(self) -> dict[str, Fill]:
        """The values that replace missing ones, by column name."""
        return {self.name(feature): fill for feature, fill in self.fills.items()}

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.given_names or tuple(f"x{j}" for j in range(self.count))

    @cached_property
    def name_array(self) -> Any:
        return np.array(self.names, dtype=object)

    def name(self, feature: int) -> str:
        return self.given_names[feature] if self.given_names else f"x{feature}"

    def indicators(self, feature: int) -> tuple[str, ...]:
        return self.levels[feature][self.drop_first :]

    @cached_property
    def feature_of(self) -> Ints:
        """The feature behind each design column."""
        widths = np.ones(self.count, dtype=np.int64)
        for feature in self.levels:
            widths[feature] = len(self.indicators(feature))
        return np.repeat(np.arange(self.count), widths)

    def first_column(self, feature: int) -> int:
        return int(np.searchsorted(self.feature_of, feature))

    def column_name(self, column: int) -> str:
        feature = int(self.feature_of[column])
        if feature not in self.levels:
            return self.name(feature)
        position = column - self.first_column(feature)
        return f"{self.name(feature)}={self.indicators(feature)[position]}"

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def locate(self, features: Any, role: str) -> Ints:
        """Positions of features given by name, by index or as a mask."""
        if features is None:
            return indices([])
        single = isinstance(features, str) or not isinstance(features, Iterable)
        items = [features] if single else list(features)
        if _is_mask(items):
            if len(items) != self.count:
                raise InputError(f"{role} is a mask of {len(items)} entries for {self.count} features.")
            return np.flatnonzero(items)
        return indices(list(dict.fromkeys(self._position(item, role) for item in items)))

    def locate_columns(self, features: Any, role: str) -> list[int]:
        """The design columns of these features, or the one that is named like "Region=West"."""
        if isinstance(features, str) and features not in self._positions:
            named = [column for column in self._own_columns() if self.column_name(column) == features]
            if named:
                return named
        return np.flatnonzero(np.isin(self.feature_of, self.locate(features, role))).tolist()

    def _own_columns(self) -> Iterable[int]:
        """The design columns that may have a name other than their feature's."""
        return np.flatnonzero(np.isin(self.feature_of, list(self.levels))).tolist()

    def _position(self, item: Any, role: str) -> int:
        if isinstance(item, Integral):
            if not 0 <= int(item) < self.count:
                raise InputError(f"{role} has the index {item}, but features run from 0 to {self.count - 1}.")
            return int(item)
        if not isinstance(item, str) or item not in self._positions:
            raise InputError(f"{role} names {item!r}, which is no feature. {suggestion(str(item), self.names)}")
        return self._positions[item]

    def labels_in(self, frame: pd.DataFrame) -> tuple[str, ...] | None:
        """Return the features' names if this frame's columns are to be matched by name, or None if by position."""
        ours = self.given_names or tuple(map(str, range(self.count)))
        theirs = _names(frame)
        return ours if (self.given_names and theirs) or set(ours) <= set(map(str, frame.columns)) else None

    def target(self, X: Table, given: Any) -> Any:
        """Return the target of these rows. Only a formula finds it in X."""
        return given

    def class_order(self, classes: Any) -> Any:
        """Put these sorted classes in the order that a formula's left side states, if any."""
        return classes

    def offset(self, X: Table, given: Any) -> Any:
        """The offset of these rows: the given one, or else the column that the fit had."""
        if given is not None or not self.origin.has_offset or isinstance(X, Encoded):
            return given
        return self.origin.offset_in(as_frame(X))

    def prediction_offset(self, X: Table, given: Any) -> Any:
        """Return the offset of rows that a fitted model predicts."""
        return self.offset(X, given)

    def strata(self, X: Table, given: Any) -> Any:
        frame = None if self.origin.strata is None or given is not None else as_frame(X)
        return given if frame is None else frame.get(self.origin.strata)

    def clusters(self, X: Table, given: Any) -> Any:
        return given

    def weighed(self, raw: Raw, weights: Floats | None) -> Self:
        """Return a copy that records each level's weighted share of these rows."""
        shared = {place: self.factors[place].weighed(codes, weights) for place, codes in raw.codes.items()}
        return replace(self, factors={**self.factors, **shared})

    def with_every_level(self) -> Self:
        """Return a copy without the levels' shares, so that no level is predicted by the average effect."""
        return replace(self, factors={place: replace(factor, shares=()) for place, factor in self.factors.items()})

    def design_columns(self, used: Bools) -> Ints:
        """Return the design columns of these features, less those that the model's other terms make redundant."""
        return np.flatnonzero(used[self.feature_of])

    def refilled(self, part: Encoded, weights: Floats | None) -> Encoded:
        """Return these rows with missing numbers imputed by the weighted means of the same rows."""
        fills = dict(self.fills)
        for feature, gaps in part.gaps.items():
            fills[feature] = known_mean(np.where(gaps, np.nan, part.column(self.first_column(feature))), weights)
        return replace(part, encoding=replace(self, fills=fills), matrix=part.filled(fills))

    def _reads_otherwise(self, table: Encoded, raw: Raw) -> bool:
        """Decide whether these rows must be encoded again, because one has a level that the training rows lacked."""
        return any(self.factors[place].lacks(codes) for place, codes in raw.codes.items())

    def matrix(self, X: Table, model: str = "the model", used: Bools | None = None) -> Any:
        """Encode new rows. A frame's columns are matched by name, in any order.

        Only the columns of the `used` features are to be relied on, and so a new level in another is no error.
        """
        if isinstance(X, Encoded):
            if X.raw is None or not self._reads_otherwise(X, X.raw):
                return X.under(self)
            X = X.raw.frame
        return self._from_table(X, model, np.ones(self.count, dtype=bool) if used is None else used)

    def _from_table(self, X: Table, model: str, used: Bools) -> Any:
        frame = as_frame(X)
        if frame is None and (self.levels or self.fills) and not sparse.issparse(X):
            frame = pd.DataFrame(np.asarray(X, dtype=object)).infer_objects()
        if frame is not None and (labels := self.labels_in(frame)):
            frame = frame.rename(columns=str)
            needed = [name for j, name in enumerate(labels) if self.levels.get(j) != ()]
            if missing := [name for name in needed if name not in frame.columns]:
                raise InputError(f"X lacks the column {listing(missing)}, which {model} was fitted with.")
            frame = frame.reindex(columns=list(labels))
        table = _as_array(X) if frame is None else frame
        if table.shape[1] != self.count:
            raise InputError(
                f"X has {table.shape[1]} features, but {model} is expecting {self.count} features as input."
            )
        return self._finite(table if frame is None else self._from_frame(frame, used))

    def _filled(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.copy(deep=False) if self.fills else frame
        for feature, fill in self.fills.items():
            values = frame.iloc[:, feature]
            if values.hasnans and feature in self.levels:
                frame.isetitem(feature, np.where(values.isna(), fill, values.to_numpy(object)))
            elif values.hasnans:
                frame.isetitem(feature, np.where(values.isna(), fill, _numbers(values, self.name(feature))))
        return frame

    def _from_frame(self, frame: pd.DataFrame, used: Bools) -> Any:
        frame = self._filled(frame)
        dtypes = list(frame.dtypes)
        shape = (len(frame), len(self.feature_of))
        stored = sum(
            frame.iloc[:, feature].array.npoints if _is_sparse(dtype) else len(frame)
            for feature, dtype in enumerate(dtypes)
        )
        if not _stays_sparse(shape, stored) and not self.levels and all(dtype.kind in "biuf" for dtype in dtypes):
            native = all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in dtypes)
            return frame.to_numpy() if native else frame.to_numpy(np.float64, na_value=np.nan)
        return assemble(self._entries(frame, used), shape, stored)

    def _entries(self, frame: pd.DataFrame, used: Bools) -> Iterator[Entries]:
        """Yield each feature's matrix entries. A dense numeric column keeps its zeros, so that it can be centred."""
        for feature, first in enumerate(np.searchsorted(self.feature_of, np.arange(self.count))):
            values = frame.iloc[:, feature]
            name = self.name(feature)
            if feature in self.factors:
                factor = self.factors[feature]
                if factor.levels and used[feature]:
                    rows, levels, shares = factor.entries(factor.codes(values, name, self.new_levels))
                    kept = levels >= self.drop_first
                    yield rows[kept], first + levels[kept] - self.drop_first, shares[kept]
            elif _is_sparse(values.dtype):
                rows = values.array.sp_index.to_int_index().indices
                yield rows, np.full(len(rows), first), values.array.sp_values.astype(np.float64)
            else:
                yield np.arange(len(frame)), np.full(len(frame), first), _numbers(values, name)

    def _finite(self, matrix: Any) -> Any:
        values = matrix.data if sparse.issparse(matrix) else matrix
        if values.dtype.kind != "f" or not values.size or np.isfinite([values.min(), values.max()]).all():
            return matrix
        if sparse.issparse(matrix):
            entries = matrix.tocoo()
            first = np.flatnonzero(~np.isfinite(entries.data))[0]
            row, column, value = entries.row[first], entries.col[first], entries.data[first]
        else:
            row, column = np.argwhere(~np.isfinite(matrix))[0]
            value = matrix[row, column]
        raise InputError(
            f"X has {'NaN' if np.isnan(value) else 'infinity'} in column {self.column_name(column)!r}, "
            f"row {row}. Drop or fill in such rows first."
        )


def _is_mask(items: list[Any]) -> bool:
    """Decide whether the items are a mask: booleans, or too many zeros and ones to be distinct indices."""
    if not items or not all(isinstance(item, Real | np.bool_) and item in (0, 1) for item in items):
        return False
    return len(items) > 2 or all(isinstance(item, bool | np.bool_) for item in items)


def _stays_sparse(shape: tuple[int, int], stored: int) -> bool:
    cells = shape[0] * shape[1]
    return cells > SMALL_CELLS and stored <= SPARSE_SHARE * cells


def assemble(entries: Iterable[Entries], shape: tuple[int, int], stored: int) -> Any:
    """Build a matrix from about `stored` entries. It is sparse if it is large and they are few."""
    if _stays_sparse(shape, stored):
        nothing = (indices([]), indices([]), np.empty(0))
        rows, columns, values = map(np.concatenate, zip(nothing, *entries, strict=True))
        places = (rows.astype(np.int32), columns.astype(np.int32))  # scikit-learn refuses 64-bit indices
        return sparse.csc_array((values, places), shape=shape)
    if shape[0] * shape[1] > MAX_CELLS:
        raise InputError(
            f"The factors make {shape[1]:,} design columns of {shape[0]:,} rows, past the "
            f"limit of {MAX_CELLS:,} cells. Exclude the factors with most levels."
        )
    matrix = np.zeros(shape, order="F")
    for rows, columns, values in entries:
        matrix[rows, columns] = values
    return matrix


@dataclass(frozen=True)
class Raw:
    """Some rows of a frame as they were given, and the codes that they have in each factor."""

    whole: pd.DataFrame
    places: Ints
    codes: Mapping[int, Ints]

    @property
    def frame(self) -> pd.DataFrame:
        return self.whole.iloc[self.places]

    def take(self, kept: Ints) -> Raw:
        return Raw(self.whole, self.places[kept], {place: codes[kept] for place, codes in self.codes.items()})


@dataclass(frozen=True)
class Encoded:
    """A table that is already encoded, so that all folds of it share one set of levels.

    Where numbers were missing, each set of rows fills them with its own means, and a model that is applied to
    the rows puts in those that it was fitted with. So no fold sees a mean of its held-out rows.
    In the same way, a level that a fold's training rows lack is predicted by the average effect in those rows.
    """

    encoding: Encoding
    matrix: Any
    gaps: Mapping[int, Bools] = field(default_factory=dict)  # by feature, the rows whose number was missing
    given_sparse: bool = False  # as opposed to made so from a frame
    raw: Raw | None = None  # kept if there are factors or terms

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.encoding.count

    def column(self, column: int) -> Floats:
        if sparse.issparse(self.matrix):
            return np.asarray(self.matrix[:, [column]].toarray().ravel(), dtype=np.float64)
        return np.asarray(self.matrix[:, column], dtype=np.float64)

    def rows(self, kept: Ints, weights: Floats | None = None) -> Encoded:
        """Return the kept rows, with level shares and imputed means recomputed under their `weights`."""
        gaps = {feature: rows[kept] for feature, rows in self.gaps.items()}
        part = Encoded(self.encoding, self.matrix[kept], gaps, raw=self.raw and self.raw.take(kept)).weighed(weights)
        return part.encoding.refilled(part, weights) if gaps else part

    def weighed(self, weights: Floats | None) -> Encoded:
        """Return a copy whose encoding records each level's weighted share of the rows."""
        return self if self.raw is None else replace(self, encoding=self.encoding.weighed(self.raw, weights))

    def blanked(self, columns: Bools) -> Encoded:
        """Return a copy with zeros in these design columns, whose coefficients are then 0."""
        if not columns.any():
            return self
        if sparse.issparse(self.matrix):
            return replace(self, matrix=self.matrix @ sparse.diags_array(1.0 * ~columns))
        return replace(self, matrix=self.matrix * ~columns)

    def under(self, encoding: Encoding) -> Any:
        """Return the matrix as a model with this encoding reads it."""
        return self.filled(encoding.fills)

    def filled(self, fills: Mapping[int, Fill]) -> Any:
        """Return the matrix with these values in place of the missing ones."""
        changed = [
            feature for feature in self.gaps if feature in fills and fills[feature] != self.encoding.fills[feature]
        ]
        matrix = self.matrix.copy() if changed else self.matrix
        for feature in changed:
            matrix[np.flatnonzero(self.gaps[feature]), self.encoding.first_column(feature)] = fills[feature]
        return matrix


def known_mean(values: Floats, weights: Floats | None) -> float:
    """The mean of the values that are not NaN. With none it is 0, which leaves a constant column."""
    weights = np.ones(len(values)) if weights is None else weights
    known = ~np.isnan(values) & (weights > 0)
    if not known.any():
        return 0.0
    mean = np.average(values[known], weights=weights[known])
    return float(np.clip(mean, values[known].min(), values[known].max()))  # rounding must not make a constant vary


def _parents(frame: pd.DataFrame, names: Encoding) -> dict[int, tuple[int, ...]]:
    """Return the parents that `QuadraticTerms` recorded for each term, among the columns that the frame still has."""
    if PARENTS not in frame.attrs:
        return {}
    places = names._positions
    return {
        places[name]: tuple(places[part] for part in parts if part in places)
        for name, parts in json.loads(frame.attrs[PARENTS]).items()
        if name in places
    }


def encode(
    X: Table,
    intercept: bool = True,
    exclude: Any = None,
    fills: Mapping[str, Fill] | None = None,
    *,
    new_levels: str = "error",
    min_level_rows: int = 1,
) -> Encoded:
    """Learn a table's encoding and apply it. `fills` is by column name, and a factor's must be among its values."""
    if isinstance(X, Encoded):
        return X
    frame = as_frame(X)
    if frame is None:
        matrix = _as_array(X)
        encoding = Encoding(matrix.shape[1], None, {}, new_levels=new_levels, min_level_rows=min_level_rows)
        return Encoded(encoding, encoding._finite(matrix), given_sparse=sparse.issparse(matrix))
    if 0 in frame.shape:
        raise InputError(f"X has {frame.shape[0]} rows and {frame.shape[1]} columns; it needs one of each.")
    names = Encoding(frame.shape[1], _names(frame), {})
    excluded = set(names.locate(exclude, "exclude").tolist())
    factors, codes = {}, {}
    for feature in [feature for feature, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf"]:
        if feature in excluded:
            factors[feature] = Factor(())
        else:
            factors[feature], codes[feature] = column_factor(
                frame.iloc[:, feature], names.name(feature), min_level_rows
            )
    by_feature = {names._positions[name]: fill for name, fill in (fills or {}).items()}
    gaps = {feature: frame.iloc[:, feature].isna().to_numpy() for feature in by_feature if feature not in factors}
    encoding = replace(
        names,
        factors=factors,
        drop_first=intercept,
        fills=by_feature,
        new_levels=new_levels,
        min_level_rows=min_level_rows,
        parents=_parents(frame, names),
    )
    return Encoded(
        encoding,
        encoding._finite(encoding._from_frame(frame, np.ones(names.count, dtype=bool))),
        {feature: rows for feature, rows in gaps.items() if rows.any()},
        raw=Raw(frame, np.arange(len(frame)), codes) if codes else None,
    )


def as_frame(X: Table) -> pd.DataFrame | None:
    """A pandas view of a pandas or polars frame, and None for anything else."""
    if isinstance(X, pd.DataFrame):
        return _with_decimals_as_floats(X.infer_objects())
    if type(X).__module__.startswith("polars") and hasattr(type(X), "columns"):
        if not hasattr(X, "to_pandas"):
            raise InputError("X is a lazy frame. Call its collect() first.")
        decimals = {name: float for name, dtype in X.schema.items() if dtype.is_decimal()}
        return X.cast(decimals).to_pandas().infer_objects()
    return None


def named_frame(X: Table) -> pd.DataFrame:
    """Return any dense table as a frame with column names, which are x0, x1, ... if it had none."""
    if sparse.issparse(X):
        raise InputError("Terms are made from a frame or a dense array, not from a sparse matrix.")
    frame = as_frame(X)
    frame = pd.DataFrame(X if isinstance(X, Iterable) else np.asarray(X)).infer_objects() if frame is None else frame
    return frame.add_prefix("x") if _names(frame) is None else frame.rename(columns=str)


def _holds_decimals(values: pd.Series) -> bool:
    if values.dtype != object:
        return values.dtype.type is Decimal
    known = values.dropna()
    return all(isinstance(v, Decimal | Real) for v in known) and any(isinstance(v, Decimal) for v in known)


def _with_decimals_as_floats(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert columns of `Decimal` objects, as databases give, to floats. `frame` is changed in place."""
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O" and _holds_decimals(frame.iloc[:, position]):
            values = frame.iloc[:, position].to_numpy(object, na_value=np.nan)
            frame.isetitem(position, values.astype(np.float64))
    return frame


def _is_sparse(dtype: Any) -> bool:
    return isinstance(dtype, pd.SparseDtype) and dtype.kind in "biuf" and dtype.fill_value == 0


def _names(frame: pd.DataFrame) -> tuple[str, ...] | None:
    """Return the column labels as text, or None if they are the default 0, 1, 2, ..."""
    if frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        return None
    names = tuple(map(str, frame.columns))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is named {listing(repeated)}. Rename or drop the copies.")
    return names


def _as_array(X: Table) -> Any:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f":
        return X
    return check_array(X, accept_sparse=["csc", "csr"], ensure_all_finite=False, input_name="X")


def _numbers(values: pd.Series, name: str) -> Any:
    numbers = pd.to_numeric(values, errors="coerce")
    if (words := numbers.isna() & values.notna()).any():
        raise InputError(
            f"Column {name!r} held numbers when the model was fitted, but row {words.idxmax()} "
            f"has {values[words].iloc[0]!r}."
        )
    return numbers.to_numpy(np.float64, na_value=np.nan)
