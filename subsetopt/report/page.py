"""Figures as files, and one self-contained HTML page."""

from __future__ import annotations

import base64
import io
import os
import warnings
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

from subsetopt.data.files import replacing, write_text
from subsetopt.errors import InputError
from subsetopt.report.text import Summary, printable

IMAGES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px; }
th, td { padding: .2rem .7rem; border-bottom: 1px solid #dde1e6; vertical-align: top; }
td:last-child { overflow-wrap: anywhere; }
p { margin: .4rem 0; }
p:has(> b) { margin-top: 1.8rem; font-size: 17px; }
section { overflow-x: auto; margin-bottom: 1.5rem; }
img { max-width: 100%; width: 50rem; }
"""


def check_image_name(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in IMAGES:
        raise InputError(f"Cannot write the plot {path}: the name must end in one of {', '.join(IMAGES)}.")


def _render(figure: Any, target: Any, kind: str) -> None:
    import matplotlib.pyplot as plt

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(target, format=kind, dpi=130)
    plt.close(figure)


def write_figure(figure: Any, path: str | os.PathLike[str]) -> None:
    check_image_name(path)
    with replacing(path) as scratch:
        _render(figure, scratch, scratch.suffix[1:].lower())


def write_page(path: str | os.PathLike[str], title: str, tables: Sequence[Summary], figures: Sequence[Any]) -> None:
    """Write the tables and figures as one HTML page, which has no script and refers to no other file."""
    sections = [table.html for table in tables]
    for figure in figures:
        caption = figure.get_suptitle() or figure.axes[0].get_title("left") or figure.axes[0].get_xlabel()
        _render(figure, image := io.BytesIO(), "png")
        sections.append(
            f'<img alt="{escape(caption)}" src="data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}">'
        )
    title = escape(printable(title))
    body = "".join(f"<section>{section}</section>\n" for section in sections)
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{title}</title>'
    head, body = f"<head>{head}<style>{STYLE}</style></head>", f"<body><h1>{title}</h1>\n{body}</body>"
    write_text(path, f'<!doctype html>\n<html lang="en">{head}\n{body}</html>\n')
