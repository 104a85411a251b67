"""Numbers as people spell them."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from subsetopt.numerics.arrays import Floats

MARKS = (".", ",")
_CURRENCY = "[$¢£¥\u20a0-\u20bf]"
_DRESSED = re.compile(
    rf"(?P<bracket>\()?(?P<sign>[-+]?)\s*{_CURRENCY}?\s*(?P<inner_sign>[-+]?)"
    r"(?P<digits>[\d.,' \u2019]*\d[.,]?(?:[eE][-+]?\d+)?)"
    rf"\s*(?:(?P<percent>%)|{_CURRENCY})?(?(bracket)\))"
)
_PLAIN = re.compile(r"-?[0-9]+\.?[0-9]*")  # most numbers, which need no closer look
_LONGEST = 400  # characters; anything longer is prose


def _digits(mark: str, other: str) -> re.Pattern[str]:
    group = f"[{other}' \u2019]"
    thousands = rf"[1-9]\d{{0,2}}({group}\d{{3}})+"
    lakhs = rf"[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    return re.compile(rf"(\d*|{thousands}|{lakhs})([{mark}]\d*)?([eE][-+]?\d+)?")


_DIGITS = {".": _digits(".", ","), ",": _digits(",", ".")}


def _in_plain_signs(cell: str) -> str:
    """Normalise wide digits, spaces and the minus sign to their ordinary forms. Superscripts are kept."""
    signs = (sign if unicodedata.category(sign) == "No" else unicodedata.normalize("NFKC", sign) for sign in cell)
    return "".join(signs).replace("\u2212", "-")


def number(cell: str, mark: str) -> float | None:
    """The value of a cell under one decimal mark. It may have thousands marks, a currency or a percent sign."""
    if len(cell) > _LONGEST:
        return None
    parts = _DRESSED.fullmatch(cell if cell.isascii() else _in_plain_signs(cell))
    if parts is None:
        return float(cell) if re.fullmatch(r"[-+]?inf(inity)?", cell.lower()) else None
    if not _DIGITS[mark].fullmatch(parts["digits"]):
        return None
    value = float(re.sub(rf"[^\d{mark}eE+-]", "", parts["digits"]).replace(",", "."))
    if parts["bracket"] or "-" in (parts["sign"], parts["inner_sign"]):
        value = -value
    return value / 100 if parts["percent"] else value


def is_number(cell: str | float) -> bool:
    """Decide whether a cell is a number under either decimal mark."""
    if not isinstance(cell, str) or _PLAIN.fullmatch(cell):
        return True
    return any(number(cell.strip(), mark) is not None for mark in MARKS)


def numbers(text: pa.Array, mark: str) -> Floats:
    """Return the value of each cell, and NaN where it is null or no number."""
    if mark == "." or not pc.any(pc.match_substring(text, ".")).as_py():
        plain = text if mark == "." else pc.replace_substring(text, ",", ".")
        with suppress(pa.ArrowInvalid):
            plain[:100].cast(pa.float64())  # a cast that fails is slow, so most columns of words fail on these
            return np.asarray(plain.cast(pa.float64()).to_numpy(zero_copy_only=False))
    coded = text.fill_null("").dictionary_encode()
    distinct = np.array([number(cell, mark) for cell in coded.dictionary.to_pylist()], dtype=float)
    return distinct[coded.indices.to_numpy()]


def telling_cell(text: pa.Array) -> tuple[str, str]:
    """Return the decimal mark that the first cell with only one reading needs, and that cell.

    If no cell needs a mark, it is empty, and the cell is the first with two readings, such as 1,234, or is empty too.
    """
    ambiguous = ""
    for cell in map(str, text.filter(pc.or_(pc.match_substring(text, "."), pc.match_substring(text, ",")))):
        possible = [mark for mark in MARKS if number(cell, mark) is not None]
        if len(possible) == 1:
            return possible[0], cell
        if possible and not ambiguous:
            ambiguous = cell
    return "", ambiguous
