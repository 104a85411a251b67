"""Constraints as plain data, for a saved model."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from subsetopt import constraints
from subsetopt.constraints.kinds import listed


def _plain(value: Any) -> Any:
    """Convert a value for JSON. A mapping becomes pairs, since JSON would turn a key that is an index into a name."""
    if hasattr(value, "items"):
        return {"pairs": [[key, item] for key, item in value.items()]}
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else value


def as_data(given: Any) -> list[dict[str, Any]] | None:
    items: list[Any] = listed(given)
    return [
        {"kind": type(item).__name__} | {field.name: _plain(getattr(item, field.name)) for field in fields(item)}
        for item in items
    ] or None


def _restored(kind: str, **arguments: Any) -> Any:
    if kind not in constraints.__all__:
        raise ValueError(f"there is no constraint {kind!r}")
    for name, value in arguments.items():
        if isinstance(value, dict):
            arguments[name] = {tuple(key) if isinstance(key, list) else key: item for key, item in value["pairs"]}
    return getattr(constraints, kind)(**arguments)


def from_data(stored: list[dict[str, Any]]) -> list[Any]:
    return [_restored(**item) for item in stored]
