"""What the options make of a table's columns."""

from __future__ import annotations

from dataclasses import dataclass

from subsetopt.cli.notices import notice
from subsetopt.cli.table_options import TableOptions
from subsetopt.cli.terms import excluded_terms, factor_columns, typed_terms
from subsetopt.data.formula.parsing import Formula, columns_of, names_in, parse_formula
from subsetopt.data.reader.libsvm import SparseTable
from subsetopt.data.reader.names import match, match_all, split_lists
from subsetopt.data.reader.table import Table
from subsetopt.errors import InputError, listing


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The table's columns, by what the options make of them."""

    targets: list[str]
    weights: str | None
    offset: str | None
    strata: str | None
    clusters: str | None
    row_groups: str | None
    features: list[str]
    factors: list[str]
    unwanted_terms: list[str]
    formula: Formula | None

    @property
    def fixed(self) -> list[str]:
        """The columns in which no missing value is filled in."""
        named = [*self.targets, *filter(None, (self.weights, self.offset, self.strata, self.clusters, self.row_groups))]
        of_formula = [*self.formula.row_columns, *factor_columns(self.formula)[1]] if self.formula else []
        return list(dict.fromkeys([*named, *of_formula]))

    @property
    def text(self) -> list[str]:
        """The columns that are read as text. As numbers, long labels of clusters would run together."""
        clusters = self.clusters or (self.formula and self.formula.clusters)
        in_terms = columns_of(self.formula.variables) if self.formula else []
        return [*self.factors, clusters] if clusters and clusters not in in_terms else self.factors


def data_columns(table: Table | SparseTable, named: list[str]) -> list[str]:
    """Print the table's notices and return its columns, less the row labels unless they are `named`."""
    for message in table.notices:
        notice(message)
    if table.labels is None or table.labels in named:
        return list(table.names)
    notice(f"The first column ({table.labels!r}) is taken for row labels and left out. --include makes it a feature.")
    return [name for name in table.names if name != table.labels]


def roles_of(table: Table | SparseTable, options: TableOptions) -> Roles:
    names = table.names
    targets = match_all(options.target, names, "--target")
    given = {"--weights": options.weights, "--offset": options.offset, "--strata": options.strata}
    given |= {"--clusters": options.clusters, "--row-groups": options.row_groups}
    found = [None if name is None else match(name, names, role) for role, name in given.items()]
    weights, offset, strata, clusters, row_groups = found
    fixed = [
        *targets,
        *filter(None, (weights, offset, strata, clusters, None if row_groups == clusters else row_groups)),
    ]
    typed = split_lists(options.exclude, names)
    terms = typed_terms(options, names)
    excluded = [match(name, names, "--exclude") for name in typed if name not in terms]
    for name in fixed:
        if fixed.count(name) > 1 or (name in targets and name in excluded):
            role = "target" if name in targets else "weights, offset, strata, clusters or row groups"
            raise InputError(f"{name!r} is the {role}, so it cannot also be excluded or have another role.")
    factors = match_all(options.factor, names, "--factor")
    named = [*fixed, *excluded, *factors, *split_lists(options.include, names)]
    if options.formula is not None:
        named += [name for side in names_in(options.formula) for name in side]
    others = {*fixed, *excluded}
    formula = None
    features = [name for name in data_columns(table, named) if name not in others]
    if options.formula is not None:
        formula = parse_formula(options.formula, names, features)
        if both := [name for name in targets if name in formula.names]:
            raise InputError(f"{listing(both)} is the target, so it cannot also be a term of the formula.")
        if formula.strata and strata:
            raise InputError("The formula has strata(), so leave out --strata.")
        if formula.clusters and clusters:
            raise InputError(f"The formula has (1 | {formula.clusters}), so leave out --clusters.")
        features = formula.columns
        terms = excluded_terms(formula, excluded, terms)
    if not features:
        raise InputError(
            f"The table has no column besides {listing(fixed)}. Its cells must be split by commas, semicolons, tabs, "
            "bars or spaces."
        )
    factors = [name for name in factors if name in features]
    return Roles(
        targets=targets,
        weights=weights,
        offset=offset,
        strata=strata,
        clusters=clusters,
        row_groups=row_groups,
        features=features,
        factors=factors,
        unwanted_terms=terms,
        formula=formula,
    )


def wanted_names(options: TableOptions) -> list[str]:
    """Return the names to look for in the header. One with a comma may be one column or several."""
    if not options.target and options.formula is not None:
        return names_in(options.formula)[0]
    return list(dict.fromkeys(name for item in options.target for name in (item, *item.split(","))))
