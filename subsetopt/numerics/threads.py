"""The threads of BLAS."""

import threading
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

FEW_COLUMNS = 100  # on fewer, more BLAS threads only add CPU time to a factorisation


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


class _BlasLimit:
    """Limits BLAS to one thread. The limit is process-wide, so its first user sets it and its last lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limiter: Any = None

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.limiter = _controller().limit(limits=1, user_api="blas")
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self.limiter.restore_original_limits()


_BLAS_LIMIT = _BlasLimit()


def single_blas_thread() -> AbstractContextManager[None]:
    """Keep BLAS to the calling thread, so that the search's own threads have the cores."""
    return _BLAS_LIMIT
