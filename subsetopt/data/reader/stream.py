"""A Parquet or delimited file of any length, as one table for each stretch of its rows."""

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from subsetopt.data.reader import limits
from subsetopt.data.reader.delimited import as_plain_text, find_layout, read_body
from subsetopt.data.reader.libsvm import looks_like_libsvm
from subsetopt.data.reader.opening import OLE
from subsetopt.data.reader.reading import Reading, Stretch
from subsetopt.data.reader.source import PACKERS, ZIP
from subsetopt.data.reader.table import Table
from subsetopt.data.reader.typed import FORMATS, table_of_frame

STRETCH_CELLS = 2_000_000
STRETCH_BYTES = 16_000_000
LEAST_ROWS = 1_000  # in a stretch, since each of its columns has a fixed cost
START_BYTES = 1 << 16  # show the format

Stretches = Iterator[tuple[Table, float]]  # each with the share of the file that is read by then


def _unpacked(file: Any) -> Any:
    start = file.peek(START_BYTES)
    return next((packer.open(file) for signature, packer in PACKERS.values() if re.match(signature, start)), file)


def can_stream(path: str) -> bool:
    """Is this a Parquet file, or delimited text that may be compressed? A pipe cannot be read a second time."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file, limits.reporting_damage("file"):
        stream = _unpacked(file)
        start = stream.read(START_BYTES)
        kinds = [kind for kind, signature, _ in FORMATS if re.match(signature, start)]
        is_text = not (kinds or start.startswith((ZIP, OLE)) or looks_like_libsvm(start))
        return is_text or (kinds == ["Parquet"] and stream is file)


def _columns_with_nulls(metadata: Any) -> set[str]:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(place) for group in groups for place in range(group.num_columns))
    return {chunk.path_in_schema for chunk in chunks if chunk.is_stats_set and chunk.statistics.null_count}


def _parquet_stretches(path: str, reading: Reading) -> Stretches:
    from pyarrow import parquet

    stretch = Stretch()
    with (
        limits.reporting_damage("Parquet file"),
        parquet.ParquetFile(path, buffer_size=1 << 18, pre_buffer=False) as file,
    ):
        rows = file.metadata.num_rows
        # Booleans with a missing value are levels, and so must be in the stretches that have none.
        truths = {field.name for field in file.schema_arrow if field.type == pa.bool_()}
        worded = truths & _columns_with_nulls(file.metadata) if truths else set()
        for batch in file.iter_batches(max(STRETCH_CELLS // file.metadata.num_columns, LEAST_ROWS)):
            batch.validate(full=True)
            frame = batch.to_pandas(date_as_object=False, split_blocks=True)
            end = stretch.rows_before + len(frame)
            stretch = replace(stretch, is_last=end == rows)
            yield table_of_frame(frame, "Parquet", replace(reading, stretch=stretch), worded), end / rows
            stretch = replace(stretch, rows_before=end)


def _end_of_rows(data: bytes) -> int:
    """Return where the last whole row ends. A line break between quotes ends none, unless no other is near."""
    last = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
    end, is_quoted = last, b'"' in data and data.count(b'"', 0, last) % 2
    while is_quoted and 0 < end > last - START_BYTES:
        before = data.rfind(b"\n", 0, end - 1) + 1
        is_quoted ^= data.count(b'"', before, end) % 2
        end = before
    return last if is_quoted or not end else end


def _whole_rows(stream: Any) -> Iterator[tuple[bytes, bool]]:
    """Yield runs of whole rows, each with whether it is the last. That one is long enough to hold any closing notes."""
    data = stream.read(STRETCH_BYTES)
    while len(ahead := stream.read(STRETCH_BYTES)) >= STRETCH_BYTES:
        if end := _end_of_rows(data):
            yield data[:end], False
        limits.check_bytes(len(data) - end, "One row of the file")
        data = data[end:] + ahead
    yield data + ahead, True


def _text_stretches(path: str, reading: Reading) -> Stretches:
    stretch = Stretch()
    layout = None
    size = os.path.getsize(path)
    with open(path, "rb") as file, limits.reporting_damage("text file"):
        stream = _unpacked(file)
        if stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            stream = codecs.EncodedFile(stream, "utf-8", "utf-16")
        for data, is_last in _whole_rows(stream):
            stretch = replace(stretch, is_last=is_last)
            here = replace(reading, stretch=stretch)
            text = as_plain_text(data, is_last)
            delimiter, header = layout or find_layout(text, here)
            table = read_body(text, delimiter, header, here)
            yield table, file.tell() / size
            stretch = replace(stretch, rows_before=int(table.places[-1]))
            layout = delimiter, replace(header, start=stretch.rows_before + 1, notices=[])


def stretches(path: str, reading: Reading) -> Stretches:
    """Yield the tables of a file that `can_stream`. The first has the header, and only the last has closing rows."""
    with open(path, "rb") as file:
        is_parquet = re.match(FORMATS[0][1], file.read(START_BYTES))
    return (_parquet_stretches if is_parquet else _text_stretches)(path, reading)
