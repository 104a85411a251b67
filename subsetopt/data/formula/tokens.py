"""The words of a formula."""

from __future__ import annotations

import re
from typing import NamedTuple

from subsetopt.errors import InputError

CONSTANTS = {"TRUE": True, "True": True, "FALSE": False, "False": False, "Inf": float("inf"), "np.inf": float("inf")}
_OTHER_SPELLINGS = {"}": ")", "**": "^"}
_TOKEN = re.compile(
    r"""(?P<quoted>`(?:[^`]|``)*`)
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))
    | (?P<name>[\w.]+(?:::[\w.]+)?)
    | (?P<mark>\*\*|[=!<>]=|%in%|%%|%/%|[-+*/^:~(),=<>!&|\[\]{}])
    | (?P<stray>\S)""",
    re.VERBOSE,
)


class Token(NamedTuple):
    kind: str  # "name", "quoted" for a name in backticks, "text", "number" or "mark"
    value: str  # without its quotes

    def is_mark(self, *marks: str) -> bool:
        return self.kind == "mark" and self.value in marks

    def __str__(self) -> str:
        if self.kind == "text":
            return f"'{self.value}'" if '"' in self.value else f'"{self.value}"'
        return quoted(self.value) if self.kind == "quoted" else self.value


def quoted(name: str) -> str:
    """A column's name as a formula spells it."""
    plain = re.fullmatch(r"[^\W\d][\w.]*", name) and name not in CONSTANTS
    return name if plain else "`" + name.replace("`", "``") + "`"


def tokens_of(text: str) -> list[Token]:
    tokens = []
    for found in _TOKEN.finditer(text):
        kind = str(found.lastgroup)
        value = found[0]
        if kind == "stray":
            advice = "Close its quote." if value in "`'\"" else "Put a column's name in backticks if it holds one."
            raise InputError(f"The formula has a stray {value!r} at character {found.start() + 1}. {advice}")
        if kind == "quoted":
            tokens.append(Token(kind, value[1:-1].replace("``", "`")))
        elif kind == "text":
            tokens.append(Token(kind, value[1:-1]))
        elif value == "{":  # formulaic's spelling of I()
            tokens += [Token("name", "I"), Token("mark", "(")]
        else:
            tokens.append(Token(kind, _OTHER_SPELLINGS.get(value, value)))
    return tokens
