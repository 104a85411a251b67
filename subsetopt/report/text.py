"""A small table that reads well in a terminal, a notebook and a web page."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Sequence
from html import escape
from numbers import Integral, Real
from typing import Any

from rich.box import Box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table

WRAP = 70  # a last column of text is wrapped to about this width
RULED = Box("    \n    \n -  \n    \n    \n    \n    \n    \n", ascii=True)  # dashes under each heading
# The headings of scores whose differences matter, however large they are.
SCORES = re.compile(r"q?aicc?|e?bic|gic|cp|fpe|press|log_likelihood|delta|without|forced_in")


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot move the cursor or break a line."""
    return "".join(c if c.isprintable() or c == "\xa0" else c.encode("unicode_escape").decode() for c in text)


def cell(value: Any) -> str:
    if isinstance(value, Real) and not isinstance(value, Integral):
        return "" if value != value else f"{value:.6g}"
    if isinstance(value, tuple | list):
        return ", ".join(map(cell, value))
    return "" if value is None else printable(str(value))


def _cell_under(heading: str, value: Any) -> str:
    """Format a cell. A score keeps two decimals where six digits would lose them."""
    is_large_score = isinstance(value, float) and abs(value) >= 1000 and SCORES.fullmatch(heading)
    return f"{value:.2f}" if is_large_score else cell(value)


class Summary(str):
    """Plain text, with an HTML form for notebooks and reports."""

    html: str

    def __new__(cls, text: str, html: str = "") -> Summary:
        summary = super().__new__(cls, text)
        summary.html = html
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def join(*parts: Summary) -> Summary:
    return Summary("\n\n".join(parts), "\n".join(part.html for part in parts))


def _as_text(lines: list[list[str]], right: list[bool]) -> str:
    columns = [Column(name, justify="right" if end else "left") for name, end in zip(lines[0], right, strict=True)]
    columns[-1].max_width = max([WRAP, *(cell_len(word) for line in lines for word in line[-1].split())])
    grid = Table(*columns, box=RULED, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for line in lines[1:]:
        grid.add_row(*line)
    page = io.StringIO()
    plain: dict[str, Any] = {"markup": False, "emoji": False, "highlight": False, "color_system": None}
    Console(file=page, width=1_000_000, force_jupyter=False, legacy_windows=False, **plain).print(grid)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def _as_html(lines: list[list[str]], right: list[bool]) -> str:
    def row(line: list[str], tag: str) -> str:
        sides = ["right" if end else "left" for end in right]
        cells = (f'<{tag} style="text-align:{s}">{escape(t)}</{tag}>' for t, s in zip(line, sides, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    head = row(lines[0], "th") if any(lines[0]) else ""
    return f"<table>{head}{''.join(row(line, 'td') for line in lines[1:])}</table>"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]], notes: Sequence[str] = ()) -> Summary:
    """Format a table as text and as HTML, with numbers aligned right and text left."""
    values = [list(row) for row in rows]
    right = [any(isinstance(row[j], Real) for row in values) for j in range(len(header))]
    lines = [list(map(_cell_under, header, row)) for row in [list(header), *values]]
    body, grid = (_as_text(lines, right), _as_html(lines, right)) if values else ("", "")
    title = printable(title)
    notes = [printable(note) for note in notes]
    html = f"<p><b>{escape(title)}</b></p>{grid}" + "".join(f"<p>{escape(note)}</p>" for note in notes)
    return Summary("\n\n".join(filter(None, [title, body, "\n".join(notes)])), html)


def frame_table(title: str, frame: Any, notes: Sequence[str] = ()) -> Summary:
    return table(title, [str(name) for name in frame.columns], frame.itertuples(index=False), notes)
