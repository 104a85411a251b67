"""Formats that store each column's name and type: Parquet, Feather, Stata and SAS."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from subsetopt.data.encoding import as_frame
from subsetopt.data.reader import limits
from subsetopt.data.reader.cells import Cells, as_text, spell
from subsetopt.data.reader.names import check_names, tidy
from subsetopt.data.reader.reading import Reading
from subsetopt.data.reader.source import decode
from subsetopt.data.reader.table import Table, assemble
from subsetopt.errors import InputError

XPORT_ZERO = 16.0**-65  # what pandas makes of a zero in a SAS transport file


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    """A named index is made of columns like any others. One without a name holds row labels."""
    check_names([tidy(name) for name in table.column_names])
    table.validate(full=True)
    frame = table.to_pandas(date_as_object=False)
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named:
        return frame.reset_index(named)
    if frame.index.names == [None] and not isinstance(frame.index, pd.RangeIndex):
        return frame.reset_index(names="", allow_duplicates=True)
    return frame


def _parquet(data: bytes) -> pd.DataFrame:
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.BufferReader(data))
    groups = [file.metadata.row_group(group) for group in range(file.metadata.num_row_groups)]
    limits.check_cells(sum(group.column(j).num_values for group in groups for j in range(group.num_columns)))
    limits.check_bytes(sum(group.total_byte_size for group in groups), "The unpacked file")
    batches, size = [], 0
    for batch in file.iter_batches(batch_size=4096):  # repeated text is stored once, and grows as it is read
        batches.append(batch)
        size += batch.get_total_buffer_size()
        limits.check_bytes(size, "The unpacked file")
    return _from_arrow(pa.Table.from_batches(batches, file.schema_arrow))


def _feather(data: bytes) -> pd.DataFrame:
    file = pa.ipc.open_file(pa.BufferReader(data))
    batches, cells, size = [], 0, 0
    for position in range(file.num_record_batches):
        batches.append(file.get_batch(position))
        cells, size = cells + batches[-1].num_rows * batches[-1].num_columns, size + batches[-1].nbytes
        limits.check_cells(cells)
        limits.check_bytes(size, "The unpacked file")
    return _from_arrow(pa.Table.from_batches(batches, file.schema))


def _first_feather(data: bytes) -> pd.DataFrame:
    """The format that R's package feather writes, which is never compressed."""
    return pd.read_feather(io.BytesIO(data))


def _stata(data: bytes) -> pd.DataFrame:
    frame = pd.read_stata(io.BytesIO(data))
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and not all(isinstance(level, str) for level in dtype.categories):
            frame[name] = frame[name].astype(object)  # numbers of which only some have a label, such as 99 "refused"
    return frame


def _all_rows(reader: Any, rows: int, columns: int) -> pd.DataFrame:
    limits.check_cells(rows * columns)
    frame = reader.read()
    if len(frame) != rows:
        raise InputError(f"The SAS file is damaged: only {len(frame):,} of its {rows:,} rows can be read.")
    return frame


def _sas(data: bytes) -> pd.DataFrame:
    with pd.read_sas(io.BytesIO(data), format="sas7bdat", iterator=True, encoding=None) as reader:
        return _all_rows(reader, reader.row_count, reader.column_count)


def _sas_transport(data: bytes) -> pd.DataFrame:
    if data.count(b"HEADER RECORD*******MEMBER") > 1:
        raise InputError("The SAS transport file holds several tables. Save the one that you need by itself.")
    with pd.read_sas(io.BytesIO(data), format="xport", iterator=True, encoding=None) as reader:
        # The file is padded with blanks to a multiple of 80 bytes. pandas counts blank text as padding, and loses rows.
        used = max(len(data.rstrip(b" ")), len(data) - 79) - reader.record_start
        reader.nobs = math.ceil(used / reader.record_length)
        return _all_rows(reader, reader.nobs, len(reader.columns)).replace(XPORT_ZERO, 0.0)


FORMATS: list[tuple[str, bytes, Callable[[bytes], pd.DataFrame]]] = [
    ("Parquet", rb"PAR1", _parquet),
    ("Feather", rb"ARROW1", _feather),
    ("Feather", rb"FEA1", _first_feather),
    ("Stata", rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", _stata),
    ("SAS", rb"\x00{12}\xc2\xea\x81\x60", _sas),
    ("SAS", rb"HEADER RECORD\*{7}LIB", _sas_transport),
]


def _cells(values: pd.Series) -> Cells:
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype) or dtype.kind in "mM":
        return Cells(typed=values.array)
    if dtype.kind in "biu" and not values.hasnans:
        whole = values.to_numpy(getattr(dtype, "numpy_dtype", dtype))
        if dtype.kind == "b" or (np.abs(whole) >= 2**53).any():  # floats would round long identifiers
            return Cells(typed=whole)
    if dtype.kind in "biuf":
        return Cells(typed=values.to_numpy(np.float32 if dtype == np.float32 else np.float64, na_value=np.nan))
    items: Any = values.to_numpy(object, na_value=None)
    if not all(item is None or isinstance(item, str) or not pd.api.types.is_list_like(item) for item in items):
        return Cells(typed=items)
    decoded = {item: decode(item) for item in set(items) if isinstance(item, bytes) and item}
    spelled = [decoded.get(item, "") if isinstance(item, bytes) else spell(item) for item in items]
    return Cells(as_text(spelled), literal=True)


def read_typed(data: bytes, reading: Reading) -> Table | None:
    """None if the file is of none of these formats."""
    for kind, signature, read in FORMATS:
        if re.match(signature, data) and b"\0" in data:  # a text file may start with the same letters
            if reading.header is False:
                raise InputError(f"A {kind} file names its columns, so --no-header does not apply.")
            with limits.reporting_damage(f"{kind} file"):
                frame = as_frame(read(data))
                assert frame is not None
                limits.check_cells(frame.size)
                columns = [_cells(values) for _, values in frame.items()]
            names = [tidy(str(name)) for name in frame.columns]
            return assemble(names, columns, np.arange(1, len(frame) + 1), reading)
    return None
