"""Declaring an estimator's parameters, each of which is described once."""

from __future__ import annotations

import inspect
import re
from dataclasses import dataclass, fields
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")

_SECTION = re.compile(r"^(?=\w+\n-{3,}\n)", re.MULTILINE)
_ENTRY = re.compile(r"^(\w+) : .*(?:\n    .*)*", re.MULTILINE)
_HEADING = "Parameters\n----------\n"


def _list_all_parameters(kind: Any) -> None:
    """Extend the docstring's section of parameters with the inherited ones."""
    summary, *sections = _SECTION.split(inspect.cleandoc(kind.__doc__ or ""))
    parameter_section = "".join(section for section in sections if section.startswith(_HEADING))
    kind._own_entries = {entry[1]: entry[0] for entry in _ENTRY.finditer(parameter_section)}
    entries: dict[str, str] = {}
    for ancestor in kind.__mro__:
        for name, entry in vars(ancestor).get("_own_entries", {}).items():
            entries.setdefault(name, entry)
    positional = [field.name for field in fields(kind) if not field.kw_only]
    listed = "\n".join(entries[name] for name in dict.fromkeys([*positional, *entries]) if name in entries)
    rest = [section.strip() for section in sections if not section.startswith(_HEADING)]
    kind.__doc__ = "\n\n".join([summary.strip(), _HEADING + listed, *rest])


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters(cls: type[T]) -> type[T]:
    """Turn annotated class attributes into an estimator's parameters."""
    kind = dataclass(repr=False, eq=False, kw_only=True)(cls)
    _list_all_parameters(kind)
    return kind
