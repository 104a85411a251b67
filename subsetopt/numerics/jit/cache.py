"""The disk cache of compiled kernels, which processes can share and whose failure never ends a fit.

Numba's own cache numbers a function's signatures in an index that has no lock, so two processes can give one number to
two signatures. Here there is no index. Each signature has its own file, which is replaced atomically.
"""

import hashlib
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from numba.core.serialize import dumps


class _SignatureFiles:
    """Stores each compiled signature of one function beside its key, so that it cannot be taken for another."""

    def __init__(self, folder: str, prefix: str, source_stamp: Any) -> None:
        self.folder = Path(folder)
        self.prefix = prefix
        self.source_stamp = source_stamp

    def _path(self, key: Any) -> Path:
        digest = hashlib.sha256(repr((numba.__version__, key)).encode()).hexdigest()
        return self.folder / f"{self.prefix}.{digest[:16]}.nbc"

    def load(self, key: Any) -> Any:
        """Return the code that was saved under this key, or None if it is missing, stale or damaged."""
        try:
            source_stamp, saved_key, code = pickle.loads(self._path(key).read_bytes())
        except Exception:  # unpickling a damaged file can raise anything
            return None
        return code if source_stamp == self.source_stamp and saved_key == key else None

    def save(self, key: Any, code: Any) -> None:
        temporary = self.folder / f"{uuid.uuid4().hex}.tmp"
        try:
            temporary.write_bytes(dumps((self.source_stamp, key, code)))
            temporary.replace(self._path(key))
        finally:
            temporary.unlink(missing_ok=True)

    def flush(self) -> None:
        for path in self.folder.glob(f"{self.prefix}.*.nbc"):
            path.unlink(missing_ok=True)


def _also_read_only(locator: Any) -> Any:
    """Let one of Numba's locators take a folder that cannot be written, as in an image, if it holds the function."""

    class Locator(locator):
        def __init__(self, function: Callable[..., Any], file: str) -> None:
            super().__init__(function, file)
            self.pattern = f"*.{function.__qualname__.rpartition('.')[2]}-*.nbc"

        def ensure_cache_path(self) -> None:
            try:
                super().ensure_cache_path()
            except OSError:
                if not any(Path(self.get_cache_path()).glob(self.pattern)):
                    raise

    return Locator


class _Locating(caching.CompileResultCacheImpl):
    _locator_classes = tuple(
        map(
            _also_read_only,
            (caching.UserProvidedCacheLocator, caching.InTreeCacheLocator, caching.UserWideCacheLocator),
        )
    )


class KernelCache(caching.FunctionCache):
    """The cache of one kernel. Creating it raises RuntimeError if no folder holds the kernel or can be written."""

    _impl_class = _Locating

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file: Any = _SignatureFiles(self.cache_path, self._impl.filename_base, source_stamp)

    @property
    def place(self) -> str:
        """Where the caches of all kernels are, in words."""
        folder = Path(self.cache_path)
        return "beside the package" if folder.name == "__pycache__" else f"in {folder.parent}"

    def holds_code(self) -> bool:
        """Is there a file for any signature?"""
        return any(self._cache_file.folder.glob(f"{self._cache_file.prefix}.*.nbc"))

    def save_overload(self, sig: Any, data: Any) -> None:
        """Save the compiled code if the disk takes it. If it does not, the next process compiles the kernel again."""
        with suppress(OSError):
            super().save_overload(sig, data)
