"""Cross products, which stand in for the rows of a least-squares problem."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from subsetopt.data.covariance import moments_of_covariance, square
from subsetopt.data.encoding import as_frame, named_frame
from subsetopt.data.origin import Origin
from subsetopt.data.rows import check_target
from subsetopt.data.tally import VALUE, Tally, WeightRange
from subsetopt.errors import InputError, check_count, listing, suggestion
from subsetopt.numerics.threads import FEW_COLUMNS, single_blas_thread


def needs_rows(what: str) -> InputError:
    return InputError(
        f"{what} needs the rows themselves, which cross products do not hold.",
        option_advice="The table is too large to hold, so it was read as cross products. Use a sample of its rows.",
    )


def _names(given: Any) -> tuple[str, ...]:
    return tuple(map(str, given)) if isinstance(given, Iterable) and not isinstance(given, str) else (str(given),)


def _check_present(role: str, wanted: Iterable[str], names: Collection[str]) -> None:
    for name in wanted:
        if name not in names:
            raise InputError(f"{role} names {name!r}, which is no column. {suggestion(name, names)}")


@dataclass(frozen=True)
class Summing:
    """How each batch of a table is summed up."""

    targets: tuple[str, ...]
    weights: str | None = None
    offset: str | None = None
    exclude: tuple[str, ...] = ()
    folds: int = 1
    seed: int = 0
    imputed: Collection[str] = ()  # the columns whose missing numbers are filled in with their mean

    def __call__(self, batch: Any, position: int) -> CrossProducts | None:
        """Return the sums of the batch at this position, or None if it has no row."""
        frame = as_frame(batch.to_pandas() if type(batch).__module__.startswith("pyarrow") else batch)
        if frame is None:
            raise InputError(f"Each batch must be a frame with named columns; got {type(batch).__name__}.")
        if not len(frame):
            return None
        frame = named_frame(frame)
        others = {"weights": self.weights, "offset": self.offset}
        roles = {"target": self.targets, "exclude": self.exclude} | {role: [n] for role, n in others.items() if n}
        for role, names in roles.items():
            _check_present(role, names, frame.columns)
        features = tuple(frame.columns.drop([name for names in roles.values() for name in names]))
        if not features:
            raise InputError(f"The table has no feature besides {listing(frame.columns)}.")
        weights = self._numbers(frame, self.weights) if self.weights else None
        if weights is not None and (weights < 0).any():
            raise InputError(f"The weight {self.weights!r} is negative in row {frame.index[weights.argmin()]}.")
        offset = self._numbers(frame, self.offset) if self.offset else 0.0
        kept = frame[list(features)].assign(**{name: self._numbers(frame, name) - offset for name in self.targets})
        if self.folds == 1:
            parts = {0: Tally.of_frame(kept, weights, self.imputed)}
        else:
            random = np.random.default_rng([self.seed, position])
            fold_of = random.permutation((np.arange(len(frame)) + position) % self.folds)
            members = {fold: fold_of == fold for fold in np.unique(fold_of).tolist()}
            parts = {
                fold: Tally.of_frame(kept[rows], None if weights is None else weights[rows], self.imputed)
                for fold, rows in members.items()
            }
        return CrossProducts(features, self.targets, parts, Origin(offset=self.offset, has_offset=bool(self.offset)))

    @staticmethod
    def _numbers(frame: pd.DataFrame, name: str) -> Any:
        values = frame[name]
        if values.hasnans:
            raise InputError(f"Column {name!r} has NaN in row {values.isna().idxmax()}. Drop such rows first.")
        return check_target(values, len(frame), f"Column {name!r}")


def _sum(parts: Iterable[CrossProducts | None]) -> CrossProducts | None:
    total = None
    for part in filter(None, parts):
        total = part if total is None else total + part
    return total


def _of_partitions(table: Any, summing: Summing) -> CrossProducts | None:
    """Sum up each partition of a Dask DataFrame where it lies, and add the sums in a tree."""
    from dask import delayed

    level = [delayed(summing.__call__)(part, position) for position, part in enumerate(table.to_delayed())]
    while len(level) > 1:
        level = [delayed(_sum)(level[start : start + 8]) for start in range(0, len(level), 8)]
    return level[0].compute()  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False, repr=False)
class CrossProducts:
    """All that least squares needs of a table, in memory that does not grow with its rows.

    Give it to `fit` or `path` in place of X and y. Those of different rows of one table add, by + or `sum`. See
    docs/large.md.

    Attributes
    ----------
    features, targets : tuple of str
    n_rows : int
        The rows of positive weight.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from subsetopt import BestSubset, Tuned
    >>> table = load_diabetes(as_frame=True).frame
    >>> sums = CrossProducts.from_batches([table[:200], table[200:]], target="target")
    >>> Tuned(BestSubset(), by="bic").fit(sums).selected_
    ['sex', 'bmi', 'bp', 's3', 's5']
    """

    features: tuple[str, ...]
    targets: tuple[str, ...]
    parts: Mapping[int, Tally]  # by fold
    origin: Origin = field(default_factory=Origin)
    as_given: bool = False  # they come from a covariance matrix, and not from rows
    has_means: bool = True
    fills: Mapping[str, str] = field(default_factory=dict)  # the level that stood in for a factor's missing values

    @staticmethod
    def from_batches(
        frames: Any,
        target: str | Sequence[str],
        *,
        weights: str | None = None,
        offset: str | None = None,
        exclude: str | Sequence[str] = (),
        folds: int = 1,
        random_state: int = 0,
    ) -> CrossProducts:
        """Sum up a table that comes in batches of rows, by updating a QR factor.

        Parameters
        ----------
        frames : any iterable of pandas or polars frames or Arrow batches; one frame; or a Dask DataFrame
            Text and categorical columns are factors, and a batch need not have every level.
        target : the name of a column, or several
        weights, offset : the name of a column, or None
        exclude : names
            Columns to leave out, such as an identifier.
        folds : int
            Deal the rows at random into this many parts, so that `Tuned` can cross-validate.
        random_state : int
            Of that deal.
        """
        summing = Summing(
            _names(target),
            weights,
            offset,
            _names(exclude),
            check_count("folds", folds, 1),
            check_count("random_state", random_state),
        )
        if hasattr(frames, "to_delayed"):
            sums = _of_partitions(frames, summing)
        elif isinstance(frames, str) or not (isinstance(frames, Iterable) or hasattr(frames, "columns")):
            raise InputError(
                f"from_batches takes frames, not a {type(frames).__name__}. For a file, give "
                "pd.read_csv(path, chunksize=200_000) or pyarrow.parquet.ParquetFile(path).iter_batches()."
            )
        else:
            sums = summed([frames] if hasattr(frames, "columns") else frames, summing)
        if sums is None:
            raise InputError("The batches hold no row.")
        return sums

    @staticmethod
    def from_covariance(covariance: Any, n: int, target: str | Sequence[str], means: Any = None) -> CrossProducts:
        """Take the sample covariance matrix of the features and the target, which has the divisor n - 1.

        Parameters
        ----------
        covariance : a frame with the same names on its rows and columns, as `DataFrame.cov` gives
            It must be symmetric and positive semidefinite. A correlation matrix gives standardised coefficients.
        n : int
            The number of rows behind it.
        target : the name of a column, or several
        means : a Series or dict by name, a number for each column, or None
            Without them the intercept is 0, as it is for centred data.
        """
        matrix = square(covariance)
        names = list(matrix.columns)
        targets = _names(target)
        _check_present("target", targets, names)
        features = tuple(name for name in names if name not in targets)
        if not features:
            raise InputError(f"The matrix has no feature besides {listing(targets)}.")
        moments = moments_of_covariance(matrix, check_count("n", n, 2), targets, means)
        tally = Tally(tuple((name, VALUE) for name in names), moments, None, WeightRange.of(None, n))
        return CrossProducts(features, targets, {0: tally}, as_given=True, has_means=means is not None)

    @staticmethod
    def of_folds(folds: Sequence[CrossProducts]) -> CrossProducts:
        """Return the sum of these, each of which stays a fold of its own."""
        return reduce(operator.add, (replace(sums, parts={fold: sums.whole}) for fold, sums in enumerate(folds)))

    @cached_property
    def whole(self) -> Tally:
        return reduce(operator.add, self.parts.values())

    @property
    def n_rows(self) -> int:
        return sum(part.weights.rows for part in self.parts.values())

    def __add__(self, other: Any) -> CrossProducts:
        if not isinstance(other, CrossProducts):
            return NotImplemented
        if (self.targets, self.origin.offset) != (other.targets, other.origin.offset):
            raise InputError(
                f"Cross products add only if they have the same target and offset; the targets are "
                f"{listing(self.targets)} and {listing(other.targets)}."
            )
        if odd := set(self.features) ^ set(other.features):
            raise InputError(f"The parts must have the same columns, but only some have {listing(sorted(odd))}.")
        if not (self.has_means and other.has_means):
            raise InputError("Covariance matrices add only with their means, since those may differ. Give means.")
        parts = dict(self.parts)
        for fold, part in other.parts.items():
            parts[fold] = parts[fold] + part if fold in parts else part
        return replace(self, parts=parts, as_given=self.as_given or other.as_given, fills={**self.fills, **other.fills})

    def __radd__(self, other: Any) -> CrossProducts:
        return self if other == 0 else NotImplemented  # `sum` starts from 0

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise needs_rows("This")

    def __repr__(self) -> str:
        folds = f", in {len(self.parts)} folds" if len(self.parts) > 1 else ""
        return (
            f"CrossProducts of {self.n_rows:,} rows{folds}: {len(self.features):,} features and the target "
            f"{listing(self.targets)}"
        )


def summed(batches: Iterable[Any], summing: Summing) -> CrossProducts | None:
    """Sum up these batches in turn. Returns None if they hold no row."""
    total = None
    for position, batch in enumerate(batches):
        with single_blas_thread() if len(getattr(batch, "columns", ())) < FEW_COLUMNS else nullcontext():
            total = _sum([total, summing(batch, position)])
    return total


def as_sums(X: Any) -> CrossProducts | None:
    """Return X if it is cross products, their sum by folds if it is a list of them, and otherwise None."""
    if isinstance(X, list | tuple) and X and all(isinstance(part, CrossProducts) for part in X):
        return CrossProducts.of_folds(X)
    return X if isinstance(X, CrossProducts) else None


def refuse_sums(X: Any, what: str) -> None:
    if as_sums(X):
        raise needs_rows(what)
