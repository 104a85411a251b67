"""How large a table may be, and what is said of a file that cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager

from subsetopt.errors import InputError

MAX_BYTES = 500_000_000  # of the file, and of what it unpacks to
MAX_CELLS = 50_000_000
WAY_OUT = "Load it in Python by other means: the estimators take arrays of any size."


class TooLarge(InputError):
    """A table is past a limit."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, WAY_OUT)
        self.cause = cause


def check_bytes(count: int, what: str) -> None:
    if count > MAX_BYTES:
        raise TooLarge(f"{what} is past the limit of {MAX_BYTES // 10**6} MB.")


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise TooLarge(f"The table is past the limit of {MAX_CELLS:,} cells.")


@contextmanager
def reporting_damage(kind: str) -> Iterator[None]:
    """Turn whatever another library's parser raises on a damaged file into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).strip().rstrip(".")[:200] or type(error).__name__
        raise InputError(f"The {kind} is damaged, or of a kind that cannot be read: {cause}.") from error
