"""From a file and the options to the rows, columns and target that are fitted."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from subsetopt.cli.checks import check_features, check_finite, check_stray_words
from subsetopt.cli.files import open_file
from subsetopt.cli.missing import fillable, plan_fills, usable_rows
from subsetopt.cli.notices import notice
from subsetopt.cli.outcome import as_grades, as_numbers, as_target, as_weights, check_outcome
from subsetopt.cli.roles import Roles, roles_of, wanted_names
from subsetopt.cli.table_options import Policy, TableOptions
from subsetopt.cli.terms import as_categories, check_target_options, expansion_of, factor_columns, named_features
from subsetopt.data.encoding import Encoded, Encoding, Fill, encode
from subsetopt.data.formula.learning import encode_terms
from subsetopt.data.formula.parsing import Formula
from subsetopt.data.formula.values import labels_of
from subsetopt.data.reader.libsvm import SparseTable
from subsetopt.data.reader.limits import check_cells
from subsetopt.data.reader.names import key, match, split_lists
from subsetopt.data.reader.table import Table
from subsetopt.data.terms import QuadraticTerms
from subsetopt.errors import InputError, check_count
from subsetopt.losses.base import Loss
from subsetopt.losses.registry import make_loss
from subsetopt.saved import Origin, Saved

if TYPE_CHECKING:  # checking a proof loads no Numba
    from subsetopt.data.cross_products import CrossProducts


@dataclass(frozen=True, kw_only=True)
class Data:
    X: pd.DataFrame | Encoded | CrossProducts  # encoded for a sparse file, and for a formula's terms
    y: Any
    weight: Any
    per_row: dict[str, Any]  # the offset, the strata and the clusters, where there are any
    row_groups: Any  # a label for each row, or None
    target: str
    used: int  # rows
    dropped: int
    options: dict[str, Any]  # the parameters that the table's options set; features go by their names in X
    expansion: QuadraticTerms | None
    fills: dict[str, Fill]
    origin: Origin
    formula: Formula | None = None
    has_baseline: bool = False  # the factors of a Cox or an ordinal model have a reference level in any case

    @property
    def names(self) -> Any:
        return _names(self.X)

    def features(self, intercept: bool, exclude: Any = None) -> Any:
        """X as an estimator takes it: encoded already, if there are missing values to be filled."""
        of_levels = _of_levels(self.options)
        intercept = intercept or self.has_baseline
        if self.formula is None:
            return encode(self.X, intercept, exclude, self.fills, **of_levels) if self.fills else self.X
        assert isinstance(self.X, Encoded) and self.X.raw is not None
        X = self.X
        if not intercept and X.encoding.drop_first:
            X = encode_terms(
                self.X.raw.frame, self.formula, False, self.options.get("exclude"), self.fills, **of_levels
            )
        if self.origin.offset and self.formula.offsets:  # the fit is given only their sum
            X = replace(X, encoding=replace(X.encoding, origin=Origin(offset=self.origin.offset, has_offset=True)))
        return X

    def arguments(self, model: Any) -> tuple[Any, Any, Any]:
        """Return the X, y and weights for this model's `fit`."""
        return self.features(model.fit_intercept, model.exclude), self.y, self.weight

    @property
    def note(self) -> str:
        left_out = f"; {self.dropped:,} left out for missing values" if self.dropped else ""
        return f"Target {self.target}: {self.used:,} rows used{left_out}."


def _of_levels(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: parameters[name] for name in ("new_levels", "min_level_rows") if name in parameters}


def _names(X: pd.DataFrame | Encoded | CrossProducts) -> Any:
    if isinstance(X, pd.DataFrame):
        return X.columns
    return X.encoding.names if isinstance(X, Encoded) else X.features


def _per_row(rows: pd.DataFrame, roles: Roles) -> dict[str, Any]:
    offset = {"offset": as_numbers(rows[roles.offset], "offset")} if roles.offset else {}
    labels = {"strata": roles.strata, "clusters": roles.clusters}
    return offset | {role: rows[name].to_numpy() for role, name in labels.items() if name}


def _has_clusters(options: TableOptions) -> bool:
    return options.clusters is not None or "|" in (options.formula or "")


def _coded_columns(roles: Roles, loss: Loss) -> list[str]:
    """Return the columns that must be numbers, so that a code such as 1 for "died" counts, and not its label."""
    coded = [name for name in (roles.weights, roles.offset) if name]
    if loss.survival:
        coded += roles.formula.target.columns if roles.formula and roles.formula.target else roles.targets
    return coded


def _cells(
    table: Table | SparseTable, roles: Roles, options: TableOptions, coded: list[str]
) -> tuple[pd.DataFrame, Encoded | None]:
    """Read the columns that have a role. Features that can stay sparse are returned apart from the frame."""
    names = list(dict.fromkeys([*roles.features, *roles.fixed]))
    if isinstance(table, Table):
        frame = table.frame(names, roles.text, codes=coded)
    elif options.degree == 1 and not roles.factors and not roles.formula:
        encoding = Encoding(len(roles.features), tuple(roles.features), {}, min_level_rows=options.min_level_rows or 1)
        return table.frame(roles.fixed, dense=True), Encoded(encoding, table.matrix(roles.features))
    else:
        check_cells(len(table.places) * len(names))
        frame = table.frame(names, roles.factors, dense=True)
    return frame.astype(dict.fromkeys(roles.factors, "category")) if roles.factors else frame, None


def _rows(frame: pd.DataFrame, roles: Roles, policy: Policy | None) -> tuple[pd.DataFrame, Any]:
    """The rows that can be used, and their weights."""
    rows = usable_rows(frame, policy, fillable(frame.drop(columns=roles.fixed), policy), roles.fixed)
    check_finite(rows)
    return rows, None if roles.weights is None else as_weights(rows[roles.weights])


def as_it_was_read(table: TableOptions, saved: Saved) -> TableOptions:
    """Fill in the options from a saved model: its missing-value tokens and policy, roles, terms and pooling."""
    fills = saved.predictor.encoding.fills.values()
    policy = table.missing
    if fills and policy is None:
        policy = "level" if all(isinstance(fill, str) for fill in fills) else "impute"
    degree = 2 if saved.expansion else table.degree
    remembered = ("na", "offset", "strata", "clusters")
    given = {name: getattr(saved.table, name) for name in remembered if getattr(table, name) is None}
    if saved.predictor.thresholds is not None and not table.grades:
        given["grades"] = labels_of(pd.Series(saved.predictor.classes)).tolist()
    if table.min_level_rows is None:
        given["min_level_rows"] = saved.predictor.encoding.min_level_rows
    if (formula := saved.predictor.encoding.formula) and table.formula is None:
        given |= {"formula": formula.text, "target": [] if formula.target else table.target}
    return replace(table, missing=policy, degree=degree, **given)


def table_parameters(options: TableOptions) -> dict[str, Any]:
    if options.min_level_rows is not None:
        check_count("--min-level-rows", options.min_level_rows, 1)
    given = {"formula": options.formula, "new_levels": options.new_levels, "min_level_rows": options.min_level_rows}
    return {name: value for name, value in given.items() if value is not None}


def _outcome(rows: pd.DataFrame, roles: Roles, terms: Encoding | None, loss: Loss) -> tuple[Any, dict[str, Any]]:
    """The target, and the offset, the strata and the clusters where there are any."""
    per_row = _per_row(rows, roles)
    if terms is None:
        return as_target(rows[roles.targets], loss), per_row
    found = {"offset": terms.offset(rows, per_row.get("offset")), "strata": terms.strata(rows, per_row.get("strata"))}
    found["clusters"] = terms.clusters(rows, per_row.get("clusters"))
    per_row = {name: values for name, values in found.items() if values is not None}
    left = terms.formula.target
    if left is None or left.head == "column":
        return as_target(rows[left.columns if left else roles.targets], loss), per_row
    return terms.target(rows, None), per_row


def load_data(path: str, options: TableOptions, loss: str, saved: Saved | None = None) -> Data:
    """Read a file into the data to fit. A `saved` model lends its value labels to the columns that have none."""
    check_target_options(options)
    chosen_loss, parameters = make_loss(loss), table_parameters(options)
    table = open_file(path, options, wanted_names(options), verbatim=bool(options.factor) or _has_clusters(options))
    if saved:
        table = table.with_value_labels(saved.table.value_labels)
    roles = roles_of(table, options)
    formula = roles.formula
    expansion = None
    if formula:
        formula.check_loss(chosen_loss)
    frame, sparse_features = _cells(table, roles, options, _coded_columns(roles, chosen_loss))
    for message in table.missing_value_notices(frame):
        notice(message)
    declared = [name for name in factor_columns(formula)[0] if name not in roles.fixed] if formula else []
    frame = as_categories(frame, declared)
    rows, weight = _rows(frame, roles, options.missing)
    check_features(frame.drop(columns=roles.fixed), roles.factors, declared)
    plain, fills = plan_fills(rows.drop(columns=roles.fixed), options.missing, weight)
    X: Any = sparse_features or plain
    if formula:
        whole = pd.concat([plain, rows[roles.fixed]], axis=1)
        intercept = formula.intercept or not chosen_loss.has_intercept
        X = encode_terms(whole, formula, intercept, roles.unwanted_terms, fills, **_of_levels(parameters))
    elif options.degree == 2:
        expansion = expansion_of(plain, weight, fills, roles.unwanted_terms, options)
        X = expansion.transform(plain)
    parts = None if formula else plain
    chosen = {
        "include": named_features(options.include, _names(X), "--include", parts),
        "groups": [named_features([group], _names(X), "--group", parts) for group in options.group],
        "random_slopes": options.random_slopes == ["."]
        or named_features(options.random_slopes, _names(X), "--random-slopes", parts),
        "exclude": roles.unwanted_terms if formula else None,
    }
    value_labels = table.value_labels(frame.columns)
    y, per_row = _outcome(rows, roles, X.encoding if formula else None, chosen_loss)
    outcome = rows[formula.target.columns if formula and formula.target else roles.targets]
    check_outcome(y, outcome, chosen_loss)
    if chosen_loss.orders_classes and outcome.shape[1] == 1:
        y = as_grades(y, outcome.iloc[:, 0], options.grades)
    elif options.grades:
        raise InputError("--grades goes with --loss ordinal.")
    return Data(
        X=X,
        y=y,
        weight=weight,
        per_row=per_row,
        row_groups=rows[roles.row_groups].to_numpy() if roles.row_groups else None,
        target=formula.target.name if formula and formula.target else ", ".join(roles.targets),
        used=len(rows),
        dropped=len(frame) - len(rows),
        options=parameters | {name: value for name, value in chosen.items() if value},
        expansion=expansion,
        fills=fills,
        origin=Origin(options.tokens, roles.offset, roles.strata, roles.clusters, value_labels=value_labels),
        formula=formula,
        has_baseline=not chosen_loss.has_intercept,
    )


def _first_columns(first: Data, options: TableOptions) -> tuple[list[str], list[str]]:
    """Return the columns behind the first table's features, and those of them that were read as text."""
    X: Any = first.X
    if first.formula:
        spelled = set(map(key, split_lists(options.factor, first.formula.columns)))
        converted = [name for name in factor_columns(first.formula)[0] if key(name) not in spelled]
        return first.formula.columns, [name for name in X.encoding.text_columns if name not in converted]
    if first.y is None:  # cross products
        return list(X.features), list(X.whole.levels)
    terms = first.expansion.terms_ if first.expansion else {}
    text = [] if isinstance(X, Encoded) else list(X.select_dtypes(exclude=["number", "bool"]))
    return [name for name in first.names if name not in terms], text


def load_validation(path: str, options: TableOptions, loss: str, first: Data) -> tuple[Any, ...]:
    """Read a validation table for `Tuned`, with its columns read and expanded as the first table's were.

    What a formula says of the target, the offset, the strata and the clusters is left for its encoding to find.
    """
    features, factors = _first_columns(first, options)
    table = open_file(
        path, options, [*wanted_names(options), *features], verbatim=bool(factors) or _has_clusters(options)
    )
    table = table.with_value_labels(first.origin.value_labels)
    matched = {name: match(name, table.names, "The first table") for name in features}
    roles = replace(
        roles_of(table, options), features=list(matched.values()), factors=[matched[name] for name in factors]
    )
    numeric = [name for name in roles.features if name not in roles.factors]
    frame, sparse_features = _cells(table, roles, options, [*numeric, *_coded_columns(roles, make_loss(loss))])
    for name in frame.columns.intersection(numeric):
        check_stray_words(name, frame[name])
    rows, weight = _rows(frame, roles, options.missing)
    X = sparse_features or rows[roles.features].set_axis(features, axis=1)
    X = first.expansion.transform(X) if first.expansion else X
    per_row = _per_row(rows, roles)
    y = as_target(rows[roles.targets], make_loss(loss)) if roles.targets else None
    return X, y, weight, per_row.get("offset"), per_row.get("strata"), per_row.get("clusters")
