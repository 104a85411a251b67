"""Errors, warnings and the checks of plain parameters."""

import math
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """The data or a parameter cannot be used. The message names the cause.

    Parameters
    ----------
    message : str
        The cause.
    advice, option_advice : str
        The way out in Python, and at the command line if it differs there.

    Examples
    --------
    >>> error = InputError("'id' looks like an identifier.", "Exclude it.", "Leave it out with --exclude.")
    >>> print(error)
    'id' looks like an identifier. Exclude it.
    >>> error.at_command_line
    "'id' looks like an identifier. Leave it out with --exclude."
    """

    def __init__(self, message: str, advice: str = "", option_advice: str = "") -> None:
        super().__init__(f"{message} {advice}" if advice else message)
        self.at_command_line = f"{message} {option_advice}" if option_advice else str(self)


class InfeasibleError(InputError):
    """No model satisfies the constraints.

    Examples
    --------
    >>> issubclass(InfeasibleError, InputError)
    True
    """


class SeparationError(InputError):
    """Some features split the classes, so the logistic loss has no minimum.

    Examples
    --------
    >>> from subsetopt import BestSubsetClassifier
    >>> BestSubsetClassifier(k=1).fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    subsetopt.errors.SeparationError: Perfect separation: 'x0' can split the classes...
    """


class ProofError(InputError):
    """A proof file does not prove its claim for these data. The message gives the reason.

    Examples
    --------
    >>> issubclass(ProofError, InputError)
    True
    """


class GapWarning(UserWarning):
    """A solve ended without proving its answer optimal.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", GapWarning)  # accept nothing but a proof
    """


def unstated_weights() -> InputError:
    """The error for a result that depends on what the weights stand for, where they could be of either kind."""
    choices = (
        "Give {0} if they multiply the log likelihood as they stand, so that n is their total: repeated rows, the "
        "trials behind a proportion, or the exposure behind a rate. Give {1} if only their ratios matter, so that n "
        "is the number of rows: survey weights, precisions or class weights."
    )
    return InputError(
        "This result depends on what the weights stand for, and their values do not tell.",
        choices.format("weight_kind='counts'", "weight_kind='relative'")
        + " Under Tuned it goes on the inner estimator, as in Tuned(BestSubset(weight_kind='counts')).",
        choices.format("--weight-kind counts", "--weight-kind relative"),
    )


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
