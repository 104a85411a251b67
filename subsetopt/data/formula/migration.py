"""Respelling the formula of a model that was saved before format 5, so that R's grammar reads it as it was meant.

Up to format 4, `%%` and `%/%` had the precedence of `*`, and `%in%` that of a comparison. Two arguments had other
positions than in R. Signs such as `- 1` in parentheses expanded differently. Whether a variable is a number or a factor
is in the file, and so needs no migration.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from subsetopt.data.formula.expressions import function_of
from subsetopt.data.formula.parsing import names_in, parse_formula
from subsetopt.data.formula.syntax import (
    PRECEDENCE,
    Argument,
    Call,
    Infix,
    Node,
    Parenthesized,
    Prefix,
    Vector,
    parse,
    spelled,
)
from subsetopt.data.formula.tokens import Token, quoted, tokens_of
from subsetopt.data.reader.names import key, term_key
from subsetopt.errors import InputError

FIRST_WITH_R_GRAMMAR = 5  # the version of the file format
OLD_PRECEDENCE = PRECEDENCE | {"%%": PRECEDENCE["*"], "%/%": PRECEDENCE["*"], "%in%": PRECEDENCE["=="]}
OLD_POSITIONS = {("cut", 3): "right", ("factor", 2): "ref"}


def _without_inner_vectors(node: Node) -> Node:
    """Drop nested vectors, since in old formats the inner one of `x %in% c(1, c(2, 3))` matched nothing."""
    if isinstance(node, Call):
        return replace(node, arguments=tuple(item for item in node.arguments if isinstance(item.value, Token | Prefix)))
    if isinstance(node, Vector):
        return replace(node, items=tuple(item for item in node.items if isinstance(item, Token | Prefix)))
    return node


def _explicit(node: Node) -> Node:
    """Add the parentheses and the arguments' names that keep the old meaning in R's grammar."""
    if isinstance(node, Prefix):
        return replace(node, operand=_explicit(node.operand))
    if isinstance(node, Parenthesized):
        return replace(node, inner=_explicit(node.inner))
    if isinstance(node, Call):
        arguments = [
            Argument(name or OLD_POSITIONS.get((function_of(node), position)), _explicit(value))
            for position, (name, value) in enumerate(node.arguments)
        ]
        return replace(node, arguments=tuple(arguments))
    if not isinstance(node, Infix):
        return node
    left = _explicit(node.operands[0])
    for operator, right in zip(node.operators, node.operands[1:], strict=True):
        if operator == "%in%":
            right = _without_inner_vectors(right)
        if not isinstance(left, Infix) or PRECEDENCE[left.operators[0]] > PRECEDENCE[operator]:
            left = Infix((left, _explicit(right)), (operator,))
        elif PRECEDENCE[left.operators[0]] == PRECEDENCE[operator]:
            left = Infix((*left.operands, _explicit(right)), (*left.operators, operator))
        else:
            left = Infix((Parenthesized(left), _explicit(right)), (operator,))
    return left


def _respelled(text: str) -> str:
    return spelled(_explicit(parse(tokens_of(text), OLD_PRECEDENCE)))


def _changes(stored: Mapping[str, Any]) -> dict[str, str]:
    """Return the new text of each variable that has one."""
    texts = {old: _respelled(old) for old in stored["variables"]}
    return {old: new for old, new in texts.items() if old != new}


def _replacer(changes: Mapping[str, str]) -> Callable[[str], str]:
    """Make a function that respells the variables in the name of a term or of a design column."""
    if not changes:
        return str
    alternatives = "|".join(map(re.escape, sorted(changes, key=len, reverse=True)))
    pattern = re.compile(rf"(?:^|(?<=:))(?:{alternatives})")
    return lambda name: pattern.sub(lambda found: changes[found[0]], name)


def _still_means(text: str, stored: Mapping[str, Any]) -> bool:
    """Decide whether this text still parses to the stored formula."""
    known = set(map(key, stored["columns"]))
    names = names_in(text)[1]
    removed = [name for name in names if key(name) not in known and name not in (".", "T", "F")]
    try:
        formula = parse_formula(text, [*stored["columns"], *removed], stored["columns"])
    except InputError:
        return False
    terms = [[formula.variables[variable].text for variable in term] for term in formula.terms]
    stored_terms = [[stored["variables"][variable] for variable in term] for term in stored["terms"]]
    if "." in names:  # the file does not keep the order of the table's columns
        terms.sort()
        stored_terms.sort()
    return (
        terms == stored_terms
        and formula.intercept == stored["intercept"]
        and (formula.target and formula.target.text) == stored["target"]
        and [node.text for node in formula.offsets] == stored["offsets"]
        and [node.text for node in formula.strata] == stored["strata"]
    )


def _written_out(stored: Mapping[str, Any]) -> str:
    """Return a formula that lists the stored terms one by one."""
    terms = [":".join(stored["variables"][variable] for variable in term) for term in stored["terms"]]
    terms += [f"offset({text})" for text in stored["offsets"]]
    terms += [f"strata({text})" for text in stored["strata"]]
    if stored.get("clusters") is not None:
        terms.append(f"(1 | {quoted(stored['clusters'])})")
    left = "" if stored["target"] is None else f"{stored['target']} "
    return f"{left}~ {' + '.join(terms)}{'' if stored['intercept'] else ' - 1'}"


def _migrated(stored: Mapping[str, Any]) -> dict[str, Any]:
    migrated = dict(stored)
    migrated["target"] = None if stored["target"] is None else _respelled(stored["target"])
    for role in ("variables", "offsets", "strata"):
        migrated[role] = [_respelled(text) for text in stored[role]]
    migrated["learnt"] = {_respelled(text): numbers for text, numbers in stored["learnt"].items()}
    if not _still_means(stored["text"], migrated):
        migrated["text"] = _written_out(migrated)
    return migrated


def migrated_terms(stored: Mapping[str, Any], names: Sequence[str]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return a file's `formula` object and the names of its features, as format 5 has them."""
    return _migrated(stored), tuple(map(_replacer(_changes(stored)), names))


def migrated_mentions(content: Mapping[str, Any]) -> dict[str, Any]:
    """Return a file's content with the formula and its terms respelled where the parameters and the certificate name
    them. The `formula` object is left for `migrated_terms`.
    """
    stored = content.get("formula")
    if not stored or content["version"] >= FIRST_WITH_R_GRAMMAR:
        return dict(content)
    respell = _replacer(_changes(stored))
    terms = {term_key(name): respell(name) for name in content["features"] if respell(name) != name}

    def renamed(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: renamed(item) for name, item in value.items()}
        if isinstance(value, list):
            return [renamed(item) for item in value]
        return terms.get(term_key(value), respell(value)) if isinstance(value, str) else value

    parameters = renamed(content["parameters"]) | {"formula": _migrated(stored)["text"]}
    return {**content, "parameters": parameters, "certificate": renamed(content["certificate"])}
