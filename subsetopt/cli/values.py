"""Values that are typed as text."""

import json
from typing import Any, get_args

from cyclopts import App, ArgumentCollection

from subsetopt.errors import InputError, check_number

PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}


def parse_value(text: str) -> Any:
    """A number, a list and such in JSON's spelling, or else the text itself."""
    try:
        return json.loads("0" + text if text.startswith(".") else PYTHON_WORDS.get(text, text))
    except ValueError:
        return text


def _takes_integers(hint: Any) -> bool:
    """Decide whether a type is int, or a union, list or literal of integers."""
    return hint is int or type(hint) is int or any(map(_takes_integers, get_args(hint)))


def refuse_fractions(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Refuse a fraction for any integer option, before cyclopts rounds it. This has the form of a cyclopts config."""
    for argument in arguments:
        for token in argument.tokens if _takes_integers(argument.hint) else ():
            try:
                value = float(token.value)
            except ValueError:
                continue  # cyclopts has its own message for a word
            if not value.is_integer():
                raise InputError(f"{token.keyword or argument.name} takes a whole number; got {token.value}.")


def assignments(items: list[str], option: str) -> dict[str, str]:
    for item in items:
        if "=" not in item:
            raise InputError(f"{option} takes NAME=VALUE; got {item!r}.")
    return {name.strip().replace("-", "_"): value for name, value in (item.split("=", 1) for item in items)}


def numbers(items: list[str], option: str) -> list[float]:
    try:
        return [check_number(option, float(part)) for item in items for part in item.split(",")]
    except ValueError as error:
        raise InputError(f"{option} takes numbers that are not negative; got {', '.join(items)}.") from error
