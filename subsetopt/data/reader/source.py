"""The bytes of a file or of standard input, unpacked."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
from pathlib import PurePosixPath
from typing import Any

from subsetopt.data.reader import limits
from subsetopt.errors import InputError, listing

ZIP = b"PK\x03\x04"
PART = 1 << 22  # bytes that are read at a time from a stream of unknown length
PACKERS: dict[str, tuple[bytes, Any]] = {
    "gzip": (rb"\x1f\x8b", gzip),
    "bzip2": (rb"BZh[1-9]1AY&SY", bz2),
    "xz": (rb"\xfd7zXZ\x00", lzma),
}


def _within_limit(stream: Any, what: str) -> bytes:
    content = io.BytesIO()
    while part := stream.read(PART):
        limits.check_bytes(content.tell() + len(part), what)
        content.write(part)
    return content.getvalue()


def _member(archive: zipfile.ZipFile, name: str | None) -> str:
    """Return the archive's only file, ignoring hidden ones, or else the one that is named."""
    files = [
        entry.filename
        for entry in archive.infolist()
        if not entry.is_dir() and not PurePosixPath(entry.filename).name.startswith(".")
    ]
    if len(files) == 1:
        return files[0]
    if name is None or name not in files:
        raise InputError(f"The zip archive holds {listing(files) or 'no file'}. Choose the table with --sheet.")
    return name


def _unzipped(data: bytes, member: str | None) -> bytes:
    with limits.reporting_damage("workbook or zip archive"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        if {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):  # an .xlsx or .ods workbook
            limits.check_bytes(sum(part.file_size for part in archive.infolist()), "The unpacked workbook")
            return data
        with archive.open(_member(archive, member)) as stream:
            return _within_limit(stream, "The unpacked file")


def read_bytes(path: str | os.PathLike[str], member: str | None = None) -> bytes:
    """Read a file, and unpack it if its content shows it is compressed. `member` chooses a file of a zip archive."""
    if path == "-":
        data = _within_limit(sys.stdin.buffer, "Standard input")
    else:
        limits.check_bytes(os.path.getsize(path), str(path))
        with open(path, "rb") as file:
            data = file.read() if os.path.isfile(path) else _within_limit(file, str(path))
    for kind, (signature, packer) in PACKERS.items():
        if re.match(signature, data):
            with limits.reporting_damage(f"{kind} file"), packer.open(io.BytesIO(data)) as stream:
                return _within_limit(stream, "The unpacked file")
    return _unzipped(data, member) if data.startswith(ZIP) else data


def decode(data: bytes) -> str:
    """Decode bytes by their byte-order mark if there is one, else as UTF-8 if valid, else as Windows-1252."""
    from bs4 import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
