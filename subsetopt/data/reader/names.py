"""Columns' names as they are stored, and as people type them."""

import re
import unicodedata
from collections.abc import Collection

from subsetopt.errors import InputError, listing, suggestion

ROW_LABELS = ("", "Unnamed: 0", "...1", "rownames", "row.names")  # what pandas and R write above them


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip().strip("\ufeff\u200b").strip()


def key(name: str) -> str:
    """Normalise a column's name, so that case, spacing and underscores do not matter."""
    return " ".join(tidy(name).casefold().replace("_", " ").split())


def term_key(name: str) -> tuple[str, ...]:
    """Normalise a term's name, so that b:log(a,2) equals log(a, 2):b."""
    return tuple(sorted(_split(re.sub(r"[\s`'\"]", "", name).replace("**", "^"), ":")))


def _split(text: str, mark: str) -> list[str]:
    """Split the text at each mark outside parentheses, or at every mark if those do not pair up."""
    parts: list[str] = []
    for piece in text.split(mark):
        if parts and parts[-1].count("(") > parts[-1].count(")"):
            parts[-1] += mark + piece
        else:
            parts.append(piece)
    return parts if text.count("(") == text.count(")") else text.split(mark)


def numbered(count: int) -> list[str]:
    """The names of a table that has no header."""
    return [f"V{position}" for position in range(1, count + 1)]


def match(name: str, names: Collection[str], role: str, lack: str = "the table has no such column") -> str:
    """The column that a typed name stands for: the exact one, or the only one that differs in case or spacing."""
    if name in names:
        return name
    close = [other for other in names if key(other) == key(name)]
    if not close and re.search("[(:`]", name):
        close = [other for other in names if term_key(other) == term_key(name)]
    if len(close) == 1:
        return close[0]
    hint = f"It could be {listing(close)}." if close else suggestion(name, names)
    raise InputError(f"{role} names {name!r}, but {lack}. {hint}")


def split_lists(typed: Collection[str], names: Collection[str]) -> list[str]:
    """Flatten an option's comma-separated lists, keeping the commas within a column's name or a term."""
    known = set(map(key, names)) if typed else set()
    return [part for item in typed for part in ([item] if key(item) in known else _split(item, ","))]


def match_all(typed: Collection[str], names: Collection[str], role: str) -> list[str]:
    return [match(name, names, role) for name in split_lists(typed, names)]
