"""One variable of a formula, such as log(dose + 1), as a tree that holds only what is listed here.

Nothing is compiled or run, so a formula can be read from a file that a stranger wrote.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from subsetopt.data.formula.syntax import (
    Argument,
    Call,
    Infix,
    Node,
    Parenthesized,
    Prefix,
    Vector,
    parse,
    spelled,
    without_parentheses,
)
from subsetopt.data.formula.tokens import CONSTANTS, Token, quoted, tokens_of
from subsetopt.data.reader.names import match
from subsetopt.errors import InputError, listing, suggestion

MAX_DEPTH = 60  # keeps every walk of an expression within Python's limit of recursion
CONTRASTS = ("Treatment", "Sum", "Poly", "Helmert", "Diff")  # patsy's; those of R start with contr.
WORDS = {
    **CONSTANTS,
    "T": True,
    "F": False,
    "NULL": None,
    "pi": math.pi,
}  # the last four give way to a column of that name


class Signature(NamedTuple):
    """A function's arguments, in the positions that R gives them."""

    parts: tuple[str, ...] | None  # those that vary by row; None for any number of them
    options: tuple[str, ...] = ()  # the constant ones that may follow
    keywords: tuple[str, ...] = ()  # constant ones that must be named, since R has another in their position


ONE = Signature(("x",))
ANY = Signature(None)
FUNCTIONS = {
    **dict.fromkeys(("I", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sin", "cos", "floor"), ONE),
    **dict.fromkeys(("mean", "median", "sd", "min", "max", "center", "offset", "as.numeric"), ONE),
    **dict.fromkeys(("pmin", "pmax", "cbind", "strata"), ANY),
    "log": Signature(("x",), ("base",)),
    "round": Signature(("x",), ("digits",)),
    "interaction": Signature(None, keywords=("sep", "drop")),
    "scale": Signature(("x",), ("center", "scale")),
    "ifelse": Signature(("test", "yes", "no")),
    "poly": Signature(("x",), ("degree", "raw")),
    "bs": Signature(("x",), ("df", "knots", "degree", "intercept", "Boundary.knots")),
    "ns": Signature(("x",), ("df", "knots", "intercept", "Boundary.knots")),
    "C": Signature(("x",), ("ref", "levels")),
    "factor": Signature(("x",), ("levels", "labels"), keywords=("ref",)),
    "relevel": Signature(("x",), ("ref",)),
    "cut": Signature(("x",), ("breaks", "labels", "include.lowest", "right")),
    "Surv": Signature(("time", "event")),
}
COUNTING_PROCESS = Signature(("time", "time2", "event"))  # Surv(start, stop, event)
SYNONYMS = {"as.factor": "factor", "as.double": "as.numeric", "minimum": "pmin", "maximum": "pmax", "where": "ifelse"}
PREFIXES = {"-": "negative", "+": "positive", "!": "!"}
SWITCHES = ("raw", "intercept", "include.lowest", "right", "drop")  # the options that are TRUE or FALSE
REPEATABLE = ("+", "-", "*", "/", "&", "|")  # a run of one of these is one expression with many parts
# For functions of other R packages: the way out in Python, and at the command line if it differs there.
ALTERNATIVES = {
    "rcs": ("A restricted cubic spline with k knots is ns(x, df=k - 1), such as ns(x, df=3) for rcs(x, 4).",),
    **dict.fromkeys(("s", "pspline"), ("No smoothness is estimated here. Use a natural spline, such as ns(x, df=4).",)),
    "ordered": ("For grades, write factor(y, levels=c(...)), and use the ordinal loss.",),
    "cluster": (
        "Give its column as row_groups to intervals, validate or stability, and as groups to Tuned.fit.",
        "Name its column with --row-groups.",
    ),
}


@dataclass(frozen=True)
class Expression:
    text: str  # the same for two that differ only in spacing
    head: str  # "column", "constant", an operator or a function
    value: Any = None  # the column's name, or the constant
    parts: tuple[Expression, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The name that results show, which for a column has no backticks."""
        return str(self.value) if self.head == "column" else self.text

    def walk(self) -> Iterator[Expression]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.walk() if node.head == "column"))


def column(name: str) -> Expression:
    return Expression(quoted(name), "column", name)


def function_of(call: Call) -> str:
    """Return the called function's name as `FUNCTIONS` spells it."""
    name = re.sub(r"^(np\.|numpy\.|\w+::)", "", call.function)
    return SYNONYMS.get(name, name)


def _is_contrast(name: str) -> bool:
    return name in CONTRASTS or name.startswith("contr.")


def _constant(node: Node) -> Any:
    """Evaluate a constant: a number, a string, a boolean, a tuple of those, or None for NULL."""
    node = without_parentheses(node)
    if isinstance(node, Token):
        if node.kind in ("number", "text"):
            return float(node.value) if node.kind == "number" else node.value
        if node.value in WORDS:
            return WORDS[node.value]
    elif isinstance(node, Prefix) and node.operator == "-":
        if isinstance(value := _constant(node.operand), float):
            return -value
    elif isinstance(node, Vector):
        return _concatenated(node.items)
    elif isinstance(node, Call) and function_of(node) == "c" and not any(name for name, _ in node.arguments):
        return _concatenated([value for _, value in node.arguments])
    raise InputError(
        f"The formula has {spelled(node)} where it needs a number, a text in quotes, TRUE, FALSE or c(...)."
    )


def _concatenated(items: Collection[Node]) -> tuple[Any, ...]:
    values: list[Any] = []
    for value in map(_constant, items):
        if isinstance(value, tuple):
            values.extend(value)
        elif value is not None:
            values.append(value)
    return tuple(values)


def _reference(node: Node) -> Any:
    """Read a reference level, also as patsy and formulaic give it: Treatment("a"), or contr.treatment(base="a")."""
    name = function_of(node) if isinstance(node, Call) else spelled(node)
    arguments = node.arguments if isinstance(node, Call) else ()
    if name in ("Treatment", "contr.treatment") and len(arguments) < 2:
        return _constant(arguments[0].value) if arguments else None
    if _is_contrast(name):
        raise InputError(f'A factor is coded against a reference level, not by {spelled(node)}. Give ref="level".')
    return _constant(node)


def _matched_arguments(call: Call, parts: tuple[str, ...], signature: Signature) -> dict[str, Node]:
    """Match the arguments as R does: the named ones first, and the others to the positions that are left."""
    given = {name: value for name, value in call.arguments if name is not None}
    unnamed = [value for name, value in call.arguments if name is None]
    vacant = [name for name in (*parts, *signature.options) if name not in given]
    given.update(zip(vacant, unnamed, strict=False))
    known = (*parts, *signature.options, *signature.keywords)
    if len(given) != len(call.arguments) or not set(parts) <= set(given) <= set(known):
        by_name = f" Give {listing(signature.keywords)} by name." if signature.keywords else ""
        raise InputError(
            f"The formula has {spelled(call)}, but the arguments of {function_of(call)} are {listing(known)}.{by_name}"
        )
    return given


def _call(call: Call) -> Expression:
    name = function_of(call)
    if name not in FUNCTIONS:
        advice = ALTERNATIVES.get(name) or (suggestion(name, FUNCTIONS, len(FUNCTIONS)),)
        raise InputError(f"A formula has no function {name!r}.", *advice)
    signature = COUNTING_PROCESS if name == "Surv" and len(call.arguments) > 2 else FUNCTIONS[name]
    parts = signature.parts
    if parts is None:
        count = sum(argument.name is None for argument in call.arguments) or 1
        parts = tuple(f"x{place + 1}" for place in range(count))
    given = _matched_arguments(call, parts, signature)
    options = {}
    for option, node in given.items():
        if option not in parts:
            value = _reference(node) if option == "ref" else _constant(node)
            if value is not None:  # NULL leaves an argument at its default
                options[option] = value
    return Expression(spelled(call), name, parts=tuple(_tree(given[part]) for part in parts), options=options)


def _operation(node: Infix) -> Expression:
    if ":" in node.operators:
        raise InputError(f"A formula cannot compute {spelled(node)}. Multiply with *, and list values with c(...).")
    result = _tree(node.operands[0])
    start = 0
    while start < len(node.operators):
        operator = node.operators[start]
        end = start + 1
        while operator in REPEATABLE and node.operators[end : end + 1] == (operator,):
            end += 1
        operands = node.operands[start + 1 : end + 1]
        text = spelled(Infix(node.operands[: end + 1], node.operators[:end]))
        if operator == "%in%":
            result = Expression(text, operator, _constant(operands[0]), (result,))
        else:
            result = Expression(text, operator, parts=(result, *map(_tree, operands)))
        _check_depth(result)
        start = end
    return result


def _tree(node: Node) -> Expression:
    node = without_parentheses(node)
    if isinstance(node, Call):
        return _call(node)
    if isinstance(node, Infix):
        return _operation(node)
    if isinstance(node, Prefix):
        return Expression(spelled(node), PREFIXES[node.operator], parts=(_tree(node.operand),))
    if isinstance(node, Token) and node.kind == "quoted":
        return column(node.value)
    if isinstance(node, Token) and (value := _constant(node)) is not None:
        return Expression(spelled(node), "constant", value)
    raise InputError(f"A formula cannot compute {spelled(node)}.")


def _check_depth(expression: Expression) -> None:
    level = [expression]
    for _ in range(MAX_DEPTH):
        level = [part for node in level for part in node.parts]
        if not level:
            return
    raise InputError(f"A variable of the formula is nested more than {MAX_DEPTH} deep. Compute it in the table.")


def _is_column(token: Token, columns: Collection[str]) -> bool:
    if token.kind != "name":
        return token.kind == "quoted"
    if token.value in CONSTANTS:
        return False
    return token.value in columns or not (token.value in WORDS or _is_contrast(token.value))


def _resolved(node: Node, columns: Collection[str]) -> Node:
    """Spell each column's name as the table does, and mark it as quoted."""
    if isinstance(node, Token):
        return Token("quoted", match(node.value, columns, "The formula")) if _is_column(node, columns) else node
    if isinstance(node, Prefix):
        return replace(node, operand=_resolved(node.operand, columns))
    if isinstance(node, Parenthesized):
        return replace(node, inner=_resolved(node.inner, columns))
    if isinstance(node, Infix):
        return replace(node, operands=tuple(_resolved(operand, columns) for operand in node.operands))
    if isinstance(node, Call) and (function_of(node) in FUNCTIONS):
        arguments = [Argument(name, _resolved(value, columns)) for name, value in node.arguments]
        return replace(node, arguments=tuple(arguments))
    return node  # constants, or a call that is going to be refused


def expression_of(node: Node, columns: Collection[str]) -> Expression:
    """Read one variable, whose names are matched with these columns of a table."""
    node = without_parentheses(node)
    if isinstance(node, Token) and node.kind == "name":  # a name that stands alone is a column, whatever it is
        node = Token("quoted", node.value)
    expression = _tree(_resolved(node, columns))
    _check_depth(expression)
    return expression


def read_expression(text: str, columns: Collection[str]) -> Expression:
    return expression_of(parse(tokens_of(text)), columns)


def check_switches(expression: Expression) -> None:
    """Refuse anything but a boolean for an option such as `right`. It is most often a misplaced argument."""
    for node in expression.walk():
        for option in SWITCHES:
            if node.options.get(option, False) not in (False, True):
                raise InputError(f"The formula has {node.text}, but {option} must be TRUE or FALSE.")
