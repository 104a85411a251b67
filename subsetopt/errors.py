"""Errors, warnings and the checks of plain parameters."""

import math
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """The data or a parameter cannot be used. The message names the cause."""


class InfeasibleError(InputError):
    """No model satisfies the constraints."""


class SeparationError(InputError):
    """Some features split the classes, so the logistic loss has no minimum."""


class GapWarning(UserWarning):
    """A solve ended without proving its answer optimal."""


def check_number(name: str, value: Any, low: float = 0.0, high: float = math.inf, *, strict: bool = False) -> float:
    """Return `value` if it is finite and within [low, high]; `strict` also refuses `low` itself."""
    real = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not real or not low <= value <= high or (strict and value == low):
        limits = f"{'above' if strict else 'at least'} {low:g}"
        limits += f" and at most {high:g}" if high < math.inf else ""
        raise InputError(f"{name} must be a finite number, {limits}; got {value!r}.")
    return float(value)


def check_count(name: str, value: Any, low: int = 0) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < low:
        raise InputError(f"{name} must be a whole number, at least {low}; got {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def listing(names: Iterable[Any], most: int = 8) -> str:
    """Quoted names for a message, cut short if there are many."""
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def suggestion(name: str, known: Collection[str], most: int = 8) -> str:
    close = get_close_matches(name, list(known)[:5000], n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Known: {listing(known, most)}."
