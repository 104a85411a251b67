"""From a user's table to a matrix of numbers, the same way at fitting and at prediction."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from subsetopt.data.factors import level_codes, levels_of
from subsetopt.errors import InputError, listing, suggestion
from subsetopt.numerics.arrays import Bools, Floats, Ints, Table, indices

MAX_CELLS = 2_000_000_000  # of a dense design matrix built from a frame: 16 GB
SMALL_CELLS = 4_000_000  # up to here a dense matrix is cheap, and its arithmetic is the quicker
SPARSE_SHARE = 0.1  # a larger one is kept sparse if at most this share of it has to be stored

Fill = float | str  # what stands in for a missing value: a number, or a factor's level


@dataclass(frozen=True)
class Encoding:
    """The table's features, and the design columns that each becomes.

    A factor has one indicator per level, less the first level if there is an intercept. An excluded
    text column has no levels and no design column.
    """

    count: int
    given_names: tuple[str, ...] | None  # None for an array
    levels: Mapping[int, tuple[str, ...]]  # by feature, for factors
    drop_first: bool = True
    fills: Mapping[int, Fill] = field(default_factory=dict)  # by feature; in any other a missing value is an error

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
        """Positions of features given by name, by index or as a boolean mask."""
        if features is None:
            return indices([])
        single = isinstance(features, str) or not isinstance(features, Iterable)
        items = [features] if single else list(features)
        if items and all(isinstance(item, bool | np.bool_) for item in items):
            if len(items) != self.count:
                raise InputError(f"{role} is a mask of {len(items)} entries for {self.count} features.")
            return np.flatnonzero(items)
        return indices(list(dict.fromkeys(self._position(item, role) for item in items)))

    def locate_columns(self, features: Any, role: str) -> list[int]:
        """The design columns of these features, or the one that is named like "Region=West"."""
        if isinstance(features, str) and features not in self._positions:
            indicators = np.flatnonzero(np.isin(self.feature_of, list(self.levels))).tolist()
            if named := [column for column in indicators if self.column_name(column) == features]:
                return named
        return np.flatnonzero(np.isin(self.feature_of, self.locate(features, role))).tolist()

    def _position(self, item: Any, role: str) -> int:
        if isinstance(item, Integral):
            if not 0 <= int(item) < self.count:
                raise InputError(f"{role} has the index {item}, but features run from 0 to {self.count - 1}.")
            return int(item)
        if not isinstance(item, str) or item not in self._positions:
            raise InputError(f"{role} names {item!r}, which is no feature. {suggestion(str(item), self.names)}")
        return self._positions[item]

    def labels_in(self, frame: pd.DataFrame) -> tuple[str, ...] | None:
        """Our features' labels, if this frame is to be matched by them and not by position."""
        ours, theirs = self.given_names or tuple(map(str, range(self.count))), _names(frame)
        return ours if (self.given_names and theirs) or set(ours) <= set(map(str, frame.columns)) else None

    def matrix(self, X: Table, model: str = "the model") -> Any:
        """Encode new rows. A frame's columns are matched by name, in any order."""
        if isinstance(X, Encoded):
            return X.filled(self.fills)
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
        return self._finite(table if frame is None else self._from_frame(frame))

    def _filled(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.copy(deep=False) if self.fills else frame
        for feature, fill in self.fills.items():
            values = frame.iloc[:, feature]
            if values.hasnans and feature in self.levels:
                frame.isetitem(feature, np.where(values.isna(), fill, values.to_numpy(object)))
            elif values.hasnans:
                frame.isetitem(feature, np.where(values.isna(), fill, _numbers(values, self.name(feature))))
        return frame

    def _from_frame(self, frame: pd.DataFrame) -> Any:
        frame = self._filled(frame)
        dtypes, cells = list(frame.dtypes), len(frame) * len(self.feature_of)
        stored = sum(
            frame.iloc[:, feature].array.npoints if _is_sparse(dtype) else len(frame)
            for feature, dtype in enumerate(dtypes)
        )
        if cells > SMALL_CELLS and stored <= SPARSE_SHARE * cells:
            return self._sparse(frame)
        if not self.levels and all(dtype.kind in "biuf" for dtype in dtypes):
            native = all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in dtypes)
            return frame.to_numpy() if native else frame.to_numpy(np.float64, na_value=np.nan)
        if cells > MAX_CELLS:
            raise InputError(
                f"The factors make {len(self.feature_of):,} design columns of {len(frame):,} rows, past the "
                f"limit of {MAX_CELLS:,} cells. Exclude the factors with most levels."
            )
        matrix = np.zeros((len(frame), len(self.feature_of)), order="F")
        for rows, columns, values in self._entries(frame):
            matrix[rows, columns] = values
        return matrix

    def _sparse(self, frame: pd.DataFrame) -> Any:
        rows, columns, values = map(np.concatenate, zip(*self._entries(frame), strict=True))
        places = (rows.astype(np.int32), columns.astype(np.int32))  # scikit-learn refuses 64-bit indices
        return sparse.csc_array((values, places), shape=(len(frame), len(self.feature_of)))

    def _entries(self, frame: pd.DataFrame) -> Iterator[tuple[Ints, Ints, Floats]]:
        """For each feature, the rows, design columns and values of its entries.

        A dense column of numbers keeps its zeros, so that it can be stored centred.
        """
        for feature, first in enumerate(np.searchsorted(self.feature_of, np.arange(self.count))):
            values, name = frame.iloc[:, feature], self.name(feature)
            if feature in self.levels:
                codes = np.full(len(frame), -1)
                if self.levels[feature]:
                    codes = level_codes(values, self.levels[feature], name) - self.drop_first
                rows = np.flatnonzero(codes >= 0)
                yield rows, first + codes[rows], np.ones(len(rows))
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


@dataclass(frozen=True)
class Encoded:
    """A table that is already encoded, so that all folds of it share one set of levels.

    Where numbers were missing, each set of rows fills them with its own means, and a model that is applied to
    the rows puts in those that it was fitted with. So no fold sees a mean of its held-out rows.
    """

    encoding: Encoding
    matrix: Any
    gaps: Mapping[int, Bools] = field(default_factory=dict)  # by feature, the rows whose number was missing
    given_sparse: bool = False  # as opposed to made so from a frame

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.encoding.count

    def column(self, column: int) -> Floats:
        if sparse.issparse(self.matrix):
            return np.asarray(self.matrix[:, [column]].toarray().ravel(), dtype=np.float64)
        return np.asarray(self.matrix[:, column], dtype=np.float64)

    def rows(self, kept: Ints, weights: Floats | None = None) -> Encoded:
        """`weights` are those of the kept rows."""
        part = Encoded(self.encoding, self.matrix[kept], {feature: gaps[kept] for feature, gaps in self.gaps.items()})
        if not part.gaps:
            return part
        fills = dict(self.encoding.fills)
        for feature, gaps in part.gaps.items():
            values = part.column(self.encoding.first_column(feature))
            fills[feature] = known_mean(np.where(gaps, np.nan, values), weights)
        return Encoded(replace(self.encoding, fills=fills), part.filled(fills), part.gaps)

    def filled(self, fills: Mapping[int, Fill]) -> Any:
        """The matrix with these values in its gaps."""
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


def encode(X: Table, intercept: bool = True, exclude: Any = None, fills: Mapping[str, Fill] | None = None) -> Encoded:
    """Learn a table's encoding and apply it. `fills` is by column name, and a factor's must be among its values."""
    if isinstance(X, Encoded):
        return X
    frame = as_frame(X)
    if frame is None:
        matrix = _as_array(X)
        encoding = Encoding(matrix.shape[1], None, {})
        return Encoded(encoding, encoding._finite(matrix), given_sparse=sparse.issparse(matrix))
    if 0 in frame.shape:
        raise InputError(f"X has {frame.shape[0]} rows and {frame.shape[1]} columns; it needs one of each.")
    names = Encoding(frame.shape[1], _names(frame), {})
    excluded = set(names.locate(exclude, "exclude").tolist())
    levels = {
        feature: () if feature in excluded else levels_of(frame.iloc[:, feature], names.name(feature))
        for feature, dtype in enumerate(frame.dtypes)
        if dtype.kind not in "biuf"
    }
    by_feature = {names._positions[name]: fill for name, fill in (fills or {}).items()}
    gaps = {feature: frame.iloc[:, feature].isna().to_numpy() for feature in by_feature if feature not in levels}
    encoding = Encoding(names.count, names.given_names, levels, intercept, by_feature)
    matrix = encoding._finite(encoding._from_frame(frame))
    return Encoded(encoding, matrix, {feature: rows for feature, rows in gaps.items() if rows.any()})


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


def _holds_decimals(values: pd.Series) -> bool:
    if values.dtype != object:
        return values.dtype.type is Decimal
    known = values.dropna()
    return all(isinstance(v, Decimal | Real) for v in known) and any(isinstance(v, Decimal) for v in known)


def _with_decimals_as_floats(frame: pd.DataFrame) -> pd.DataFrame:
    """Databases hand numbers over as `Decimal` objects. `frame` is a copy, whose columns may be replaced."""
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O" and _holds_decimals(frame.iloc[:, position]):
            values = frame.iloc[:, position].to_numpy(object, na_value=np.nan)
            frame.isetitem(position, values.astype(np.float64))
    return frame


def _is_sparse(dtype: Any) -> bool:
    return isinstance(dtype, pd.SparseDtype) and dtype.kind in "biuf" and dtype.fill_value == 0


def _names(frame: pd.DataFrame) -> tuple[str, ...] | None:
    """The labels as text, or None for the 0, 1, 2, ... of a frame that was given none."""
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
