"""A file that is too large to hold, summed up as cross products while it is read."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain

import pandas as pd

from subsetopt.cli.checks import check_features, check_finite, check_spellings, check_stray_words
from subsetopt.cli.data import Data, load_data, table_parameters
from subsetopt.cli.files import reading_of
from subsetopt.cli.missing import LEVEL, MissingCount, fillable, say_what_is_filled
from subsetopt.cli.notices import notice
from subsetopt.cli.outcome import as_numbers, as_target, as_weights
from subsetopt.cli.roles import Roles, roles_of, wanted_names
from subsetopt.cli.table_options import TableOptions
from subsetopt.core.clock import Clock
from subsetopt.core.progress import Progress
from subsetopt.data.cross_products import CrossProducts, Summing, summed
from subsetopt.data.factors import level_order
from subsetopt.data.origin import Origin
from subsetopt.data.reader.limits import WAY_OUT, TooLarge
from subsetopt.data.reader.names import match_all
from subsetopt.data.reader.stream import Stretches, can_stream, stretches
from subsetopt.data.reader.table import Table
from subsetopt.data.tally import MOST_COLUMNS
from subsetopt.errors import InputError, check_count
from subsetopt.losses.registry import make_loss
from subsetopt.saved import Saved


@dataclass(frozen=True)
class Job:
    """What a command wants of the table."""

    loss: str
    needs_rows: str | None = None  # the option that cross products cannot serve
    folds: int = 1
    seed: int = 0
    verbose: bool = False


class _Batches:
    """The usable rows of each stretch of a file, checked as those of a whole table are."""

    def __init__(self, first: Table, roles: Roles, options: TableOptions) -> None:
        self.roles = roles
        self.names = [*roles.features, *roles.fixed]
        self.said: set[str] = set(first.notices)
        frame = self._frame(first, roles.factors)
        features = frame[roles.features]
        check_finite(frame)
        check_features(features, roles.factors)
        self.text = list(features.select_dtypes(exclude=["number", "bool", "category"]))
        self.numbers = list(features.select_dtypes(include=["number", "bool"]))
        self.filled = fillable(features, options.missing)
        self.missing = MissingCount(options.missing, self.filled, roles.fixed)

    def _frame(self, table: Table, text: list[str]) -> pd.DataFrame:
        frame = table.frame(self.names, text, codes=self.roles.fixed)
        for message in chain(table.notices, table.missing_value_notices(frame)):
            if message not in self.said:
                self.said.add(message)
                notice(message)
        return frame

    def _usable(self, table: Table) -> pd.DataFrame:
        roles = self.roles
        frame = self._frame(table, self.text)
        for name, dtype in frame.dtypes[self.numbers].items():
            if dtype.kind not in "biuf":
                check_stray_words(name, frame[name], holds_numbers=True)
        rows = self.missing.usable(frame)
        check_finite(rows)
        columns = {name: as_target(rows[[name]], make_loss("squared")) for name in roles.targets}
        columns |= {roles.weights: as_weights(rows[roles.weights])} if roles.weights else {}
        columns |= {roles.offset: as_numbers(rows[roles.offset], "offset")} if roles.offset else {}
        for name in set(self.filled).difference(self.numbers):
            if (column := rows[name]).hasnans:
                is_closed = isinstance(column.dtype, pd.CategoricalDtype) and LEVEL not in column.cat.categories
                columns[name] = (column.cat.add_categories(LEVEL) if is_closed else column).fillna(LEVEL)
        return rows.assign(**columns)

    def of(self, tables: Stretches, progress: Progress) -> Iterator[pd.DataFrame]:
        for table, share in tables:
            yield self._usable(table)
            progress.show(f"read {self.missing.rows:,} rows, {share:.0%} of the file")

    def finished(self, sums: CrossProducts) -> CrossProducts:
        """Check each factor's levels, now that all are known, and put them in the order that a whole table has."""
        fills = {}
        for name, table in sums.whole.levels.items():
            known = table.drop(LEVEL, errors="ignore")
            if name in self.roles.factors:
                order = sorted(known.index)
            else:
                order = list(level_order(known, name, sums.n_rows))
                check_spellings(name, pd.Series(known.index, known["first"]))
            if LEVEL in table.index:
                order.append(LEVEL)
                fills[name] = LEVEL
            sums = replace(sums, parts={fold: part.ordered(name, order) for fold, part in sums.parts.items()})
        say_what_is_filled(self.missing.filled_counts, list(fills))
        return replace(sums, fills=fills)


def _read_ahead(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Yield each batch while a second thread reads the next."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


def _streamed(path: str, options: TableOptions, job: Job, refusal: str) -> Data:
    tables = stretches(path, reading_of(options, wanted_names(options), verbatim=bool(options.factor)))
    first, share = next(tables)
    roles = roles_of(first, options)
    if len(roles.features) >= MOST_COLUMNS:
        raise InputError(f"{refusal} It has too many columns to be read as cross products. {WAY_OUT}")
    chosen = {
        "include": match_all(options.include, roles.features, "--include"),
        "groups": [match_all([group], roles.features, "--group") for group in options.group],
    }
    notice(f"{refusal} It is read in batches, as cross products.")
    batches = _Batches(first, roles, options)
    imputed = set(batches.filled).intersection(batches.numbers)
    summing = Summing(tuple(roles.targets), roles.weights, roles.offset, (), job.folds, job.seed, imputed)
    progress = Progress(Clock(), job.verbose or None)
    try:
        sums = summed(_read_ahead(batches.of(chain([(first, share)], tables), progress)), summing)
    finally:
        progress.clear()
    batches.missing.settle()
    assert sums is not None
    return Data(
        X=batches.finished(sums),
        y=None,
        weight=None,
        per_row={},
        row_groups=None,
        target=", ".join(roles.targets),
        used=batches.missing.left,
        dropped=batches.missing.rows - batches.missing.left,
        options=table_parameters(options) | {name: value for name, value in chosen.items() if value},
        expansion=None,
        fills={},
        origin=Origin(options.tokens, roles.offset),
    )


def _what_needs_rows(options: TableOptions, job: Job) -> str | None:
    given = {
        f"--loss {job.loss}": job.loss not in ("squared", "sqrt"),
        "--formula": options.formula,
        "--degree 2": options.degree == 2,
        "--clusters": options.clusters,
        "--strata": options.strata,
        "--row-groups": options.row_groups,
        "--random-slopes": options.random_slopes,
    }
    return next((option for option, value in given.items() if value), job.needs_rows)


def load_any_size(path: str, options: TableOptions, job: Job, saved: Saved | None = None) -> Data:
    """Read a file as `load_data` does or, if it is past the limits and the job allows, as cross products."""
    try:
        return load_data(path, options, job.loss, saved)
    except TooLarge as error:
        refusal = error.cause
    if not can_stream(path):
        raise InputError(f"{refusal} Only Parquet and delimited text, in a file, can be read in batches. {WAY_OUT}")
    if option := _what_needs_rows(options, job):
        raise InputError(f"{refusal} Past that it is read as cross products, but {option} needs the rows. {WAY_OUT}")
    check_count("--folds", job.folds, 1)
    check_count("--seed", job.seed)
    return _streamed(path, options, job, refusal)
