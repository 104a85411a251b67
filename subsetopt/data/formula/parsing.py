"""From a formula's text to its target, its terms, and what else it says of each row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

from subsetopt.data.formula.algebra import Expansion, variables_in
from subsetopt.data.formula.expressions import Expression, check_switches, column, expression_of
from subsetopt.data.formula.margins import Margins
from subsetopt.data.formula.syntax import parse
from subsetopt.data.formula.tokens import Token, tokens_of
from subsetopt.data.reader.names import match
from subsetopt.errors import InputError, listing
from subsetopt.losses.base import Loss

RECODINGS = ("factor", "C", "relevel")


@dataclass(frozen=True, kw_only=True)
class Formula:
    text: str
    target: Expression | None
    variables: tuple[Expression, ...]
    terms: tuple[tuple[int, ...], ...]  # the variables that each multiplies
    offsets: tuple[Expression, ...]
    strata: tuple[Expression, ...]
    intercept: bool
    clusters: str | None = None  # the column of a random intercept

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(":".join(self.variables[variable].name for variable in term) for term in self.terms)

    @property
    def row_columns(self) -> list[str]:
        """The columns that the target, the offsets, the strata and the clusters are read from."""
        columns = columns_of([*filter(None, [self.target]), *self.offsets, *self.strata])
        return columns if self.clusters in (None, *columns) else [*columns, str(self.clusters)]

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*columns_of(self.variables), *self.row_columns]))

    @property
    def outcome_name(self) -> str | None:
        """The left side's name, less a call that only orders or labels its classes."""
        if self.target is None:
            return None
        return str((self.target.parts[0] if self.target.head in RECODINGS else self.target).name)

    def scale_note(self, loss: Loss) -> str | None:
        """A note that predictions are on a transformed scale, or None if the target is not transformed."""
        if self.target is None or self.target.head in ("column", "Surv", *RECODINGS):
            return None
        is_plain = not loss.quadratic or all(part.head == "column" for part in self.target.parts)
        if self.target.head == "cbind" and is_plain:
            return None
        return f"Predictions are of {self.target.text}, and are not transformed back."

    def notes(self, loss: Loss) -> list[str]:
        """The notes on offsets and scale that are needed to compute a prediction from the coefficients."""
        offsets = [f"The offset {node.text} is added to the linear predictor." for node in self.offsets]
        return [*offsets, *filter(None, [self.scale_note(loss)])]

    def check_loss(self, loss: Loss) -> None:
        if self.target is None or (self.target.head == "Surv") == loss.survival:
            return
        if loss.survival:
            raise InputError(f"The cox loss needs Surv(time, event) on the formula's left, not {self.target.text}.")
        raise InputError(f"{self.target.text} is for the cox loss.", "Set loss='cox'.", "Add --loss cox.")

    def parents(self) -> Margins:
        return Margins(self.variables, self.terms)


def columns_of(expressions: Iterable[Expression]) -> list[str]:
    return list(dict.fromkeys(name for expression in expressions for name in expression.columns))


def _sides(text: str) -> tuple[list[Token], list[Token]]:
    if not isinstance(text, str):
        raise InputError(f"formula must be text, such as 'y ~ a + b'; got {text!r}.")
    tokens = tokens_of(text)
    tildes = [place for place, token in enumerate(tokens) if token.is_mark("~")]
    if len(tildes) > 1:
        raise InputError("The formula has more than one ~.")
    return (tokens[: tildes[0]], tokens[tildes[0] + 1 :]) if tildes else ([], tokens)


def _names(tokens: list[Token]) -> list[str]:
    pairs = pairwise([*tokens, Token("mark", "")])
    return [token.value for token, after in pairs if token.kind in ("name", "quoted") and not after.is_mark("(", "=")]


def names_in(text: str) -> tuple[list[str], list[str]]:
    """Return the possible column names on each side of a formula, before there is a table to match them with."""
    left, right = _sides(text)
    return _names(left), _names(right)


def _random_intercept(tokens: list[Token]) -> tuple[list[Token], str | None]:
    """Split off a term such as (1 | hospital). Return the other tokens, and its column's name or None."""
    depth = 0
    opening = [Token("mark", "("), Token("number", "1"), Token("mark", "|")]
    for start, token in enumerate(tokens):
        before = tokens[:start]
        term = tokens[start : start + 5]
        after = tokens[start + 5 :]
        is_term = len(term) == 5 and term[:3] == opening and term[3].kind in ("name", "quoted") and term[4].is_mark(")")
        is_added = (not before or before[-1].is_mark("+")) and (not after or after[0].is_mark("+", "-"))
        if depth == 0 and is_term and is_added:
            rest = before[:-1] + after
            if not rest:
                raise InputError("The formula has no terms to choose among besides its random intercept.")
            return rest, term[3].value
        depth += token.is_mark("(") - token.is_mark(")")
    return tokens, None


def parse_formula(text: str, columns: Collection[str], spare: Sequence[str] | None = None) -> Formula:
    """Parse a formula. The dot stands for the `spare` columns, by default all, less the formula's `row_columns`."""
    left, right = _sides(text)
    right, clusters = _random_intercept(right)
    if not right:
        raise InputError(f"The formula {text!r} has no terms to choose among.")
    columns = dict.fromkeys(columns)  # for quick lookups
    clusters = None if clusters is None else match(clusters, columns, "The formula")
    read = partial(expression_of, columns=columns)
    right_side = parse(right)
    target = read(parse(left)) if left else None
    written = [read(variable) for variable in variables_in(right_side)]
    for variable in filter(None, [target, *written]):
        check_switches(variable)
    special = [variable for variable in written if variable.head in ("offset", "strata")]
    taken = {*columns_of([*filter(None, [target]), *special]), clusters}
    expansion = Expansion(read, [column(name) for name in (columns if spare is None else spare) if name not in taken])
    products = expansion.terms(right_side)
    apart = [term[0] for term in products if len(term) == 1 and term[0] in special]
    products = [term for term in products if len(term) > 1 or term[0] not in special]
    if not products:
        raise InputError(f"The formula {text!r} has no terms to choose among.")
    variables = {variable.text: variable for term in products for variable in term}
    for variable in special:
        if variable.text in variables or (variable.head == "offset" and variable not in apart):
            raise InputError(f"{variable.text} must be a term of its own in the formula, and be added to the others.")
    if target and target.text in variables:
        raise InputError(f"{target.text} is on both sides of the formula.")
    places = {spelling: place for place, spelling in enumerate(variables)}
    formula = Formula(
        text=text,
        target=target,
        variables=tuple(variables.values()),
        terms=tuple(tuple(places[variable.text] for variable in term) for term in products),
        offsets=tuple(part for variable in apart if variable.head == "offset" for part in variable.parts),
        strata=tuple(part for variable in apart if variable.head == "strata" for part in variable.parts),
        intercept=expansion.intercept,
        clusters=clusters,
    )
    if repeated := [name for name, count in Counter(formula.names).items() if count > 1]:
        raise InputError(f"{listing(repeated)} is both a term of the formula and a column's name. Rename the column.")
    return formula
