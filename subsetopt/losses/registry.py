"""Every loss by its name."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

from subsetopt.errors import check_choice
from subsetopt.losses.base import QUADRATIC, Loss


def _descendants(kind: type[Loss]) -> Iterator[type[Loss]]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


@cache
def loss_classes() -> list[type[Loss]]:
    """Return every class, also those that are another form of a named one."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    return list(_descendants(Loss))


@cache
def losses() -> dict[str, type[Loss]]:
    named = [kind for kind in loss_classes() if "name" in vars(kind)]
    return {kind.name: kind for kind in sorted(named, key=lambda kind: (kind.family != QUADRATIC, kind.name))}


@cache
def loss_names(families: tuple[str, ...], classifies: bool) -> tuple[str, ...]:
    """Return the names of the classification losses, or else the regression losses, of these families."""
    return tuple(name for name, kind in losses().items() if kind.family in families and kind.classifies == classifies)


def make_loss(name: str, parameters: Mapping[str, Any] | None = None, among: Collection[str] | None = None) -> Loss:
    """The named loss, with those of these parameters that it has."""
    kind = losses()[check_choice("loss", name, losses() if among is None else among)]
    given = parameters or {}
    return kind(**{field.name: given[field.name] for field in fields(kind) if field.name in given})
