"""Structured records whose fields are attributes, in kernels and in Python alike."""

from operator import itemgetter
from typing import Any

import numpy as np


def _field(name: str) -> property:
    def assign(record: Any, value: Any) -> None:
        record[name] = value

    return property(itemgetter(name), assign)


def record_type(fields: list[tuple[str, str]]) -> np.dtype[Any]:
    """Return the dtype with these fields. Those of `numpy.record` take ten times as long to read."""
    scalar = type("Record", (np.void,), {name: _field(name) for name, _ in fields})
    return np.dtype((scalar, np.dtype(fields, align=True)))
