"""What a verified claim says, in words. Every name in it is the data's own."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from subsetopt.checker.format import CLAIM
from subsetopt.checker.reading import Numbers, Role
from subsetopt.data.encoding import Encoding
from subsetopt.data.factors import Factor
from subsetopt.data.reader.numbers import number
from subsetopt.errors import listing

MOST_SHOWN = 8  # rules or groups
MOST_NAMES = 50


def names_of(claim: dict[str, Any], features: Iterable[int]) -> tuple[str, ...]:
    """Return the names of the table's features behind these solver features, each of which may be a group."""
    chosen = set(features)
    return tuple(name for name, group in zip(claim["features"], claim["groups"], strict=True) if group in chosen)


def subsets_in_words(claim: dict[str, Any], most_rank: float) -> str:
    subsets = (
        "all subsets of any size" if claim["largest"] is None else f"all subsets of size {claim['largest']} or less"
    )
    fields = {"hold": claim["include"], "lack": claim["exclude"]}
    limits = [
        f"{verb} {listing(names_of(claim, features), MOST_NAMES)}" for verb, features in fields.items() if features
    ]
    if most_rank < float("inf"):
        limits.append(f"have at most {int(most_rank)} independent columns")
    if claim["rules"]:
        limits.append("meet the rules")
    return f"{subsets} that {' and '.join(limits)}" if limits else subsets


def _exactly(value: float) -> str:
    """Return the shortest text that reads back as this number. A limit of 1.9999999 must not be shown as 2."""
    return repr(float(value)).removesuffix(".0")


def _first_few(items: list[Any], in_words: Callable[[Any], str]) -> str:
    more = f"; and {len(items) - MOST_SHOWN:,} more in {CLAIM}" if len(items) > MOST_SHOWN else ""
    return "; ".join(map(in_words, items[:MOST_SHOWN])) + more


def _named(word: str, role: Role) -> str:
    return f"{word} as given" if role.name is None else f"{word} {role.name!r}"


def _weights_in_words(numbers: Numbers, role: Role) -> str:
    """Describe the weights. Their kind is stated, and checked, only under a criterion, which alone depends on it."""
    claim = numbers.claim
    words = _named("weights", role)
    if claim["criterion"] and claim["weights_are_counts"]:
        words += f", taken as counts, so n is {_exactly(numbers.weights.sum())}"
    elif claim["criterion"]:
        words += f", taken as relative, so n is {len(numbers.weights)}"
    if weightless := claim["rows"] - len(numbers.weights):
        words += f"; {weightless:,} rows have no weight and are left out"
    return words


def _holds_numbers(factor: Factor) -> bool:
    """Decide whether all levels are numbers, ignoring (other) and (missing), which subsetopt adds."""
    levels = [level for level in (*factor.levels, *factor.pooled) if level not in ("(other)", "(missing)")]
    return all(number(level, ".") is not None or number(level, ",") is not None for level in levels)


def _factors_in_words(encoding: Encoding) -> list[str]:
    """Name every factor, and first those that a reader of the table would take for numbers."""
    of_numbers: list[str] = []
    others: list[str] = []
    for place, factor in encoding.factors.items():
        if factor.levels:  # an excluded one has none
            name = encoding.formula.variables[place].name if encoding.formula else encoding.name(place)
            reference = f", reference {factor.levels[0]!r}" if encoding.drop_first else ""
            words = f"{name!r} ({len(factor.levels):,} levels{reference})"
            (of_numbers if _holds_numbers(factor) else others).append(words)
    headings = {"numbers that are taken as factors": of_numbers, "factors": others}
    return [f"{heading}: {', '.join(factors)}" for heading, factors in headings.items() if factors]


def _without_slack(weight: float) -> float:
    """The solver lowers a rule's weights by a relative 1e-12, so that rounding bars no subset. Undo that for display.

    A weight is only ever raised, so the bound covers every subset that meets the rule as it is shown.
    """
    return max(weight, float(f"{weight:.11g}"))


def _rule_in_words(rule: list[Any], members: dict[int, list[str]]) -> str:
    """Write a constraint as text. A group goes by the name of its first member."""
    features, weights, limit = rule
    names = [members[feature][0] for feature in features]
    if len(features) == 2 and min(weights) < 0 <= limit < max(weights) and sum(weights) <= 0:
        return " requires ".join(map(repr, names if weights[0] > 0 else names[::-1]))
    terms = [
        f"{'-' if weight < 0 else '+'}{_exactly(abs(weight))} {name!r}"
        for name, weight in zip(names, map(_without_slack, weights), strict=True)
    ]
    return f"{' '.join(terms)} <= {_exactly(limit)}"


def settings_in_words(numbers: Numbers) -> tuple[str, ...]:
    """Return a line for everything else that bears on what is proved."""
    claim = numbers.claim
    members: dict[int, list[str]] = {}
    for name, group in zip(claim["features"], claim["groups"], strict=True):
        members.setdefault(group, []).append(name)

    lines = [f"{_named('target', numbers.target_role)}, {len(claim['features']):,} features, {claim['rows']:,} rows"]
    if claim["formula"] is not None:
        lines.append(f"formula {claim['formula']!r}")
    if numbers.unused:
        lines.append(f"columns that are not offered: {listing(numbers.unused, MOST_NAMES)}")
    lines += _factors_in_words(numbers.encoding)
    if numbers.offset_role is not None:
        lines.append(_named("offset", numbers.offset_role))
    if numbers.weights_role is not None:
        lines.append(_weights_in_words(numbers, numbers.weights_role))
    if claim["ridge"]:
        lines.append(f"ridge {_exactly(claim['ridge'])}" + ("" if claim["standardize"] else " in original units"))
    if claim["criterion"] == "gic":
        lines.append(f"penalty {_exactly(claim['penalty'])}")
    if not claim["intercept"]:
        lines.append("no intercept")
    if claim["min_level_rows"] > 1:
        lines.append(f"levels of fewer than {claim['min_level_rows']} rows are pooled")
    if claim["blank"]:
        blank = [claim["columns"][column] for column in claim["blank"]]
        lines.append(f"columns that are left out: {listing(blank, MOST_NAMES)}")
    if groups := [names for names in members.values() if len(names) > 1]:
        lines.append(f"groups: {_first_few(groups, listing)}")
    if claim["rules"]:
        lines.append(f"rules: {_first_few(claim['rules'], lambda rule: _rule_in_words(rule, members))}")
    return tuple(lines)
