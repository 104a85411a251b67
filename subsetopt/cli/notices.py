"""What a command says beside its result."""

import sys

from subsetopt.report.text import printable


def notice(message: str) -> None:
    print(f"subsetopt: {printable(message)}", file=sys.stderr)
