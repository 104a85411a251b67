"""What the pictures share: colours, axes, and labels in which users' text stays text."""

from __future__ import annotations

from itertools import takewhile
from typing import Any

from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from subsetopt.report.text import printable

BLUE, ORANGE, GREY, PALE = "#2a6ebb", "#d9730d", "#b8bec6", "#f1f3f5"
MOST_ROWS = 100


def label(name: str, most: int = 34) -> str:
    """A name as plain text that Matplotlib will not read as mathematics, shortened in the middle."""
    name = printable(str(name))
    return (name if len(name) <= most else f"{name[: most // 2]}…{name[-most // 2 + 1 :]}").replace("$", r"\$")


def labels(names: list[str]) -> list[str]:
    """Shortened names that can still be told apart: if they would clash, the words that all share go first."""
    if len(set(map(label, names))) == len(set(names)):
        return [label(name) for name in names]
    words = [name.split(" ") for name in names if len(name) > 34]
    columns = (zip(*(name_words[::step] for name_words in words), strict=False) for step in (1, -1))
    head, tail = (len(list(takewhile(lambda column: len(set(column)) == 1, from_one_end))) for from_one_end in columns)
    cores = [
        " ".join(name.split(" ")[head : -tail or None]) if len(name) > 34 and (head or tail) else name for name in names
    ]
    cores = [core if core == name else f"{name[:12]}…{core}…" for core, name in zip(cores, names, strict=True)]
    most = next((most for most in (34, 48) if len({label(core, most) for core in cores}) == len(set(names))), 64)
    return [label(core, most) for core in cores]


def axes(ax: Any, height: float = 4.2, width: float = 7.5) -> Any:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def number_axis(axis: Any) -> None:
    """Limit an axis to so few ticks that long numbers, such as prices, do not run together."""
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def ratio_axis(ax: Any, name: str) -> None:
    """Make the "x" or the "y" axis logarithmic, with plain numbers as labels."""
    ax.set(**{f"{name}scale": "log"})
    axis = getattr(ax, f"{name}axis")
    low, high = getattr(ax, f"get_{name}lim")()
    if high / low < 3:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def name_rows(ax: Any, names: list[str]) -> None:
    points = ax.get_position().height * ax.figure.get_figheight() * 72 / max(len(names), 1)
    ax.set_yticks(range(len(names)), labels(names), fontsize=min(9, 0.9 * points))
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)


def legend(ax: Any, handles: Any, names: Any) -> None:
    """Draw a legend to the right of the axes. A leading space keeps names that start with an underscore."""
    names = [" " + name for name in labels([str(name) for name in names])]
    ax.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
