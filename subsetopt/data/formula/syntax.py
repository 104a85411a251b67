"""R's grammar: from a formula's tokens to a syntax tree, and back to text.

The tree says nothing of meaning. `algebra` reads its signs as operations on terms, and `expressions` as arithmetic.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from subsetopt.data.formula.tokens import Token
from subsetopt.errors import InputError

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# An operator with a higher number binds more tightly. The order is that of R's ?Syntax.
PRECEDENCE = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(COMPARISONS, 4),
    **dict.fromkeys(("+", "-"), 5),
    **dict.fromkeys(("*", "/"), 6),
    **dict.fromkeys(("%%", "%/%", "%in%"), 7),
    ":": 8,
    "^": 10,
}
PREFIX_PRECEDENCE = {"!": 3, "+": 9, "-": 9}
MAX_NESTING = 130  # keeps every walk of a syntax tree within Python's limit of recursion
END = Token("mark", "")


@dataclass(frozen=True)
class Prefix:
    operator: str
    operand: Node


@dataclass(frozen=True)
class Infix:
    """A run of operators of one precedence, which apply from left to right. So a long sum is no deep tree."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]


@dataclass(frozen=True)
class Parenthesized:
    inner: Node


class Argument(NamedTuple):
    name: str | None
    value: Node


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple[Argument, ...]


@dataclass(frozen=True)
class Vector:
    """Python's spelling of c(1, 2), which is [1, 2] or (1, 2)."""

    items: tuple[Node, ...]
    brackets: str


Node = Token | Prefix | Infix | Parenthesized | Call | Vector


class _Parser:
    """A parser by precedence climbing."""

    def __init__(self, tokens: Sequence[Token], precedence: Mapping[str, int]) -> None:
        self.tokens = [*tokens, END, END]
        self.precedence = precedence
        self.position = 0
        self.nesting = 0

    @property
    def current(self) -> Token:
        return self.tokens[self.position]

    def _take(self) -> Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def _accept(self, mark: str) -> bool:
        found = self.current.is_mark(mark)
        self.position += found
        return found

    def _error(self, cause: str) -> InputError:
        nearby = self.tokens[max(self.position - 10, 0) : self.position + 1]
        return InputError(f"The formula cannot be read at {' '.join(map(str, nearby)).strip()}: {cause}.")

    def _unexpected(self) -> InputError:
        """Explain why the current token cannot follow a complete operand."""
        if self.current == END:
            return self._error("it does not close a parenthesis")
        if self.current.kind == "mark":
            return self._error(f"{self.current} is out of place")
        return InputError(
            f"The formula has no sign between {self.tokens[self.position - 1]} and {self.current}. Join terms with +, "
            "and put a name that has spaces in backticks."
        )

    def _current_precedence(self) -> int:
        """Return the current token's precedence, or 0 if it is not a binary operator."""
        return self.precedence.get(self.current.value, 0) if self.current.kind == "mark" else 0

    def whole(self) -> Node:
        node = self._expression()
        if self.current != END:
            raise self._unexpected()
        return node

    def _expression(self, weakest: int = 1) -> Node:
        """Read up to the first operator whose precedence is below `weakest`."""
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise InputError(f"The formula is nested more than {MAX_NESTING} deep. Compute that part in the table.")
        node = self._operand()
        while (precedence := self._current_precedence()) >= weakest:
            operands = [node]
            operators: list[str] = []
            while self._current_precedence() == precedence:
                if operators and self.current.value in COMPARISONS:
                    raise self._error("comparisons do not chain, so join them with &")
                operators.append(self._take().value)
                groups_from_right = operators[-1] == "^"
                operands.append(self._expression(precedence if groups_from_right else precedence + 1))
            node = Infix(tuple(operands), tuple(operators))
        self.nesting -= 1
        return node

    def _operand(self) -> Node:
        if self.current.is_mark(*PREFIX_PRECEDENCE):
            operator = self._take().value
            return Prefix(operator, self._expression(PREFIX_PRECEDENCE[operator]))
        if self._accept("["):
            return Vector(self._items("]"), "[]")
        if self._accept("("):
            items = self._items(")")
            ends_in_comma = self.tokens[self.position - 2].is_mark(",")
            return Parenthesized(items[0]) if len(items) == 1 and not ends_in_comma else Vector(items, "()")
        if self.current.kind == "mark":
            raise self._error("a name or a number is missing")
        token = self._take()
        if token.kind == "name" and self._accept("("):
            return Call(token.value, self._arguments(")", may_be_named=True))
        return token

    def _items(self, closing: str) -> tuple[Node, ...]:
        return tuple(argument.value for argument in self._arguments(closing, may_be_named=False))

    def _arguments(self, closing: str, may_be_named: bool) -> tuple[Argument, ...]:
        arguments = []
        while not self._accept(closing):
            name = None
            if may_be_named and self.current.kind != "mark" and self.tokens[self.position + 1].is_mark("="):
                name = self._take().value
                self._take()
            arguments.append(Argument(name, self._expression()))
            if not self._accept(",") and not self.current.is_mark(closing):
                raise self._unexpected()
        return tuple(arguments)


def parse(tokens: Sequence[Token], precedence: Mapping[str, int] = PRECEDENCE) -> Node:
    return _Parser(tokens, precedence).whole()


def without_parentheses(node: Node) -> Node:
    while isinstance(node, Parenthesized):
        node = node.inner
    return node


def spelled(node: Node) -> str:
    """Return the node's text with standard spacing. It has the parentheses that were written, and no others."""
    if isinstance(node, Token):
        return str(node)
    if isinstance(node, Prefix):
        return node.operator + spelled(node.operand)
    if isinstance(node, Parenthesized):
        return f"({spelled(node.inner)})"
    if isinstance(node, Call):
        arguments = [(f"{name}=" if name else "") + spelled(value) for name, value in node.arguments]
        return f"{node.function}({', '.join(arguments)})"
    if isinstance(node, Vector):
        opening, closing = node.brackets[0], node.brackets[1]
        comma = "," if opening == "(" and len(node.items) == 1 else ""
        return opening + ", ".join(map(spelled, node.items)) + comma + closing
    pieces = [spelled(node.operands[0])]
    for operator, operand in zip(node.operators, node.operands[1:], strict=True):
        pieces.append(operator if operator in ("^", ":") else f" {operator} ")
        pieces.append(spelled(operand))
    return "".join(pieces)
