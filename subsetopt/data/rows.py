"""The rows of one call: an encoded table with its target and weights, and the checks of those."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from subsetopt.data.clusters import check_clusters
from subsetopt.data.encoding import Encoded, as_frame
from subsetopt.data.formula.values import labels_of
from subsetopt.data.grades import declared_grades
from subsetopt.data.origin import column_name, offset_name
from subsetopt.data.weights import check_weights
from subsetopt.errors import InputError
from subsetopt.losses.base import Loss
from subsetopt.numerics.arrays import Floats, Ints, Table

if TYPE_CHECKING:  # checking a proof loads no Numba
    from subsetopt.core.source import Reduction


class CheckedTarget(NamedTuple):
    """The target and the weights as one loss reads them."""

    values: Floats
    weight: Floats | None  # with any class weights
    classes: Any
    weighting: str  # see `weighting_of`


@dataclass(frozen=True)
class Rows:
    """A table with its target and weights, which can be cut into folds."""

    table: Encoded
    y: Any
    weight: Floats | None = None
    offset: Floats | None = None
    strata: Any = None
    clusters: Any = None  # their labels as text, as are the strata's
    targets: tuple[str, ...] = ()  # the names of y's columns, if it has several
    estimates: Mapping[str, Any] = field(default_factory=dict)  # of the loss's parameters, made once from all rows
    names: Mapping[str, str] = field(default_factory=dict)  # that y, the weight and the offset came with
    checked_targets: dict[str, CheckedTarget] = field(default_factory=dict, init=False)  # a cache for these rows

    reduction: ClassVar[Reduction | None] = None  # see `ReducedRows`

    @staticmethod
    def of(
        table: Encoded, y: Any, weight: Any = None, offset: Any = None, strata: Any = None, clusters: Any = None
    ) -> Rows:
        count = table.shape[0]
        values = as_target(y, count)
        names = getattr(y, "columns", [f"y{place}" for place in range(values.shape[-1])]) if values.ndim > 1 else ()
        given = {"y": y, "weight": weight, "offset": offset}
        weight = None if weight is None else check_weights(weight, count)
        return Rows(
            table=table if weight is None else table.weighed(weight),
            y=values,
            weight=weight,
            offset=None if offset is None else check_offset(offset, count),
            strata=None if strata is None else check_strata(strata, count),
            clusters=None if clusters is None else check_clusters(clusters, count),
            targets=tuple(map(str, names)),
            names={
                role: argument.name
                for role, argument in given.items()
                if isinstance(getattr(argument, "name", None), str)
            },
        )

    @staticmethod
    def read(
        table: Encoded, X: Table, y: Any, weight: Any, offset: Any, strata: Any = None, clusters: Any = None
    ) -> Rows:
        """Build the rows for the `table` that X was encoded as, taking from X the columns that a formula names."""
        encoding = table.encoding
        per_row = encoding.offset(X, offset), encoding.strata(X, strata), encoding.clusters(X, clusters)
        return Rows.of(table, encoding.target(X, y), weight, *per_row)

    def remembering(self, X: Table, y: Any, offset: Any, strata: Any, loss: Loss) -> Rows:
        """Return a copy whose encoding records how to read the offset, strata, events and grades of other rows.

        What an earlier fit has recorded is kept.
        """
        encoding = self.table.encoding
        origin = encoding.origin
        if offset is None and strata is None and loss.has_intercept:
            return self
        frame = as_frame(X)
        holds_formula_offset = isinstance(X, Encoded) and encoding.formula and encoding.formula.offsets
        if offset is not None and not origin.has_offset and not holds_formula_offset:
            origin = replace(origin, has_offset=True, offset=offset_name(frame, offset))
        origin = replace(origin, strata=origin.strata or column_name(frame, strata))
        if loss.survival and not origin.event_codes:
            origin = replace(origin, event_codes=loss.event_codes(check_target(self.y, len(self))))
        if loss.orders_classes and not origin.grades:
            origin = replace(origin, grades=declared_grades(encoding, X, y))
        return replace(self, table=replace(self.table, encoding=replace(encoding, origin=origin)))

    def like(
        self, X: Table, y: Any = None, weight: Any = None, offset: Any = None, strata: Any = None, clusters: Any = None
    ) -> Rows:
        """Encode other rows in the same way as these."""
        encoding = self.table.encoding
        if offset is not None:
            encoding.prediction_offset(X, offset)  # refuses one that would be counted twice
        return Rows.read(Encoded(encoding, encoding.matrix(X)), X, y, weight, offset, strata, clusters)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def _by_row(self) -> Encoded:
        matrix = self.table.matrix
        return replace(self.table, matrix=matrix.tocsr()) if sparse.issparse(matrix) else self.table

    def take(self, kept: Ints) -> Rows:
        per_row = (self.weight, self.offset, self.strata, self.clusters)
        weight, offset, strata, clusters = (None if column is None else column[kept] for column in per_row)
        table = self._by_row.rows(kept, weight)
        return replace(
            self, table=table, y=self.y[kept], weight=weight, offset=offset, strata=strata, clusters=clusters
        )

    def weight_of(self, kept: Ints) -> float:
        return float(self.weights[kept].sum())

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else self.weight


def _survival_columns(y: Any) -> Any:
    """The time and the event of a structured array, as scikit-survival has them."""
    events = [name for name in y.dtype.names if y.dtype[name].kind == "b"]
    if len(y.dtype.names) != 2 or len(events) != 1:
        raise InputError(f"A structured y needs a boolean field for the event and one for the time; got {y.dtype}.")
    (time,) = set(y.dtype.names) - set(events)
    return np.column_stack([y[time], y[events[0]]])


def as_target(y: Any, rows: int) -> Any:
    """Check y's shape, and return it as a vector or as a matrix of two columns or more."""
    if y is None:
        raise InputError("This method requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise InputError("y must be dense, not a sparse matrix.")
    values = np.asarray(y)
    values = _survival_columns(values) if values.dtype.names else values
    if values.ndim != 1 and not (values.ndim == 2 and values.shape[1] > 1):
        values = column_or_1d(values, warn=True)
    if len(values) != rows:
        raise InputError(f"X has {rows} rows but y has {len(values)}: inconsistent numbers of samples.")
    return values


def check_target(y: Any, rows: int, name: str = "y") -> Floats:
    values = as_target(y, rows)
    if values.dtype.kind in "cmM":
        raise InputError(f"{name} must hold real numbers, not {values.dtype}. Complex data not supported.")
    try:
        target = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        advice = "For classes use a classifier, or --loss logistic." if name == "y" and values.ndim == 1 else ""
        raise InputError(f"{name} must hold numbers: {error}.", advice) from error
    if not np.isfinite(target).all():
        place = tuple(np.argwhere(~np.isfinite(target))[0])
        kind = "NaN" if np.isnan(target[place]) else "infinity"
        raise InputError(f"{name} has {kind} in row {place[0]}. Drop or fill in such rows first.")
    return target


def check_offset(offset: Any, rows: int) -> Floats:
    if isinstance(offset, str):
        raise InputError(f"offset takes the values of a column, such as frame[{offset!r}], and not its name.")
    if np.shape(offset) != (rows,):
        raise InputError(f"offset has shape {np.shape(offset)}, but X has {rows} rows.")
    return check_target(offset, rows, "offset")


def new_offset(offset: Any, rows: int) -> Floats:
    """The offset of rows to predict. One number stands for all, as 0 does for a rate per unit of exposure."""
    return check_offset(np.full(rows, offset) if isinstance(offset, Real) else offset, rows)


def check_strata(strata: Any, rows: int) -> Any:
    """Check the stratum labels and return them as text."""
    if np.shape(strata) != (rows,):
        raise InputError(f"strata has shape {np.shape(strata)}, but needs one label for each of {rows} rows.")
    labels = pd.Series(np.asarray(strata))
    if labels.hasnans:
        raise InputError(f"strata has a missing value in row {labels.isna().idxmax()}. Drop such rows first.")
    return (labels_of(labels) if labels.dtype.kind == "f" else labels).to_numpy(str)


def class_codes(classes: Any, labels: Any) -> Ints:
    """The place of each label among the classes, which need not be sorted."""
    order = np.argsort(classes)
    return np.asarray(order[np.searchsorted(classes, labels, sorter=order)])
