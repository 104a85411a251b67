"""Writing a file so that a crash leaves either the old one or the new one."""

import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from subsetopt.errors import InputError


def _is_stream(path: Path) -> bool:
    """Decide whether the path is a device, a pipe or an open descriptor, none of which may be replaced."""
    descriptor = path.as_posix() in ("/dev/stdout", "/dev/stderr") or path.parent.as_posix() == "/dev/fd"
    return path.exists() and (descriptor or not path.is_file())


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Refuse, before any long work, a path that could not be written afterwards."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only.")
    if not _is_stream(path) and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"Cannot write {path}: the folder {path.parent} is missing or read-only.")
    return path


@contextmanager
def _poured_into(path: Path, name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder) / name
        yield scratch
        with scratch.open("rb") as written, path.open("ab") as stream:
            shutil.copyfileobj(written, stream)


@contextmanager
def _renamed_to(path: Path, name: str) -> Iterator[Path]:
    scratch = path.with_name(name)
    old = path.stat() if path.exists() else None
    try:
        scratch.touch(0o600 if old else 0o666)  # a private file's new content is never open to others
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        if old:
            _inherit(scratch, old)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _inherit(scratch: Path, old: os.stat_result) -> None:
    """Take over the old file's group, owner and mode, as far as this user and this file system allow."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(scratch, -1, old.st_gid)
            os.chown(scratch, old.st_uid, -1)
    with suppress(OSError):
        scratch.chmod(stat.S_IMODE(old.st_mode))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same suffix in lower case, which replaces `path` if the block succeeds.

    An existing file keeps its permissions, and a device or a pipe is written to. An `OSError` names `path`.
    """
    path = check_writable(path)
    name = f".{uuid.uuid4().hex}.part{path.suffix.lower()}"
    try:
        with _poured_into(path, name) if _is_stream(path) else _renamed_to(path.resolve(), name) as scratch:
            yield scratch
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
