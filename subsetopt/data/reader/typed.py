"""Formats that store each column's name and type: Parquet, Feather, Stata, SPSS, SAS, R and ARFF."""

import io
import re
import warnings
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from subsetopt.data.encoding import as_frame
from subsetopt.data.reader import limits
from subsetopt.data.reader.cells import Cells, as_text, spell
from subsetopt.data.reader.names import tidy
from subsetopt.data.reader.reading import Reading
from subsetopt.data.reader.source import decode
from subsetopt.data.reader.table import Table, assemble
from subsetopt.errors import InputError

VALUE_LABELS = "value_labels"  # in a frame's attrs: each column's labels, by code


def _from_batches(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> pd.DataFrame:
    """Collect a file's batches while they are within the limits. Compressed data grows as it is read."""
    kept = []
    cells = size = 0
    for batch in batches:
        kept.append(batch)
        cells += batch.num_rows * batch.num_columns
        size += batch.nbytes
        limits.check_cells(cells)
        limits.check_bytes(size, "The unpacked file")
    table = pa.Table.from_batches(kept, schema)
    table.validate(full=True)
    return table.to_pandas(date_as_object=False)


def _parquet(data: bytes) -> pd.DataFrame:
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.BufferReader(data))
    limits.check_cells(file.metadata.num_rows * file.metadata.num_columns)
    return _from_batches(file.iter_batches(batch_size=4096), file.schema_arrow)


def _feather(data: bytes) -> pd.DataFrame:
    if data.startswith(b"FEA1"):  # the first version, which is never compressed
        return pd.read_feather(io.BytesIO(data))
    file = pa.ipc.open_file(pa.BufferReader(data))
    return _from_batches(map(file.get_batch, range(file.num_record_batches)), file.schema)


def _readstat(function: str, data: bytes, **options: Any) -> pd.DataFrame:
    import pyreadstat

    read = partial(getattr(pyreadstat, function), **options)
    _, metadata = read(io.BytesIO(data), metadataonly=True)
    limits.check_cells((metadata.number_rows or 0) * metadata.number_columns)
    frame, metadata = read(io.BytesIO(data), dates_as_pandas_datetime="disable_datetime_conversion" not in options)
    kinds = metadata.readstat_variable_types
    if times := [name for name in frame if kinds[name] == "double" and frame[name].dtype == object]:
        frame[times] = read(io.BytesIO(data), usecols=times, disable_datetime_conversion=True)[0]  # as seconds
    for name, kind in kinds.items():
        if kind == "float" and frame[name].dtype.kind == "f":
            frame[name] = frame[name].astype(np.float32)  # so that 0.1 is spelled as it was typed
    frame.attrs[VALUE_LABELS] = metadata.variable_value_labels
    return frame


def _sas_transport(data: bytes) -> pd.DataFrame:
    """Read a SAS transport file. It names no encoding, so its text is kept as bytes by way of Latin-1."""
    if data.count(b"HEADER RECORD*******MEMB") > 1:
        raise InputError("The SAS transport file holds several tables. Save the one that you need by itself.")
    frame = _readstat("read_xport", data, encoding="LATIN1", disable_datetime_conversion=True)
    return frame.map(lambda cell: cell.encode("latin-1") if isinstance(cell, str) else cell)


def _rds(data: bytes) -> pd.DataFrame:
    import rdata

    constructors = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": lambda days, _: pd.to_datetime(days, unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(seconds, unit="s"),
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="rdata")  # about classes, such as a tibble, that it reads as plain
        frame = rdata.read_rds(io.BytesIO(data), constructor_dict=constructors)
    if not isinstance(frame, pd.DataFrame):
        raise InputError("The R file holds no data frame. Save one with saveRDS(as.data.frame(x), file).")
    return frame


def _arff(data: bytes) -> pd.DataFrame:
    from scipy.io import arff

    records, attributes = arff.loadarff(io.StringIO(decode(data), newline=None))
    frame = pd.DataFrame(records)
    for name in attributes:
        kind, levels = attributes[name]
        if kind == "nominal":
            frame[name] = pd.Categorical(frame[name].map(bytes.decode)).set_categories(levels)  # ? is missing
    return frame


# A text file may start with the letters of a binary format, so those signatures also ask for a NUL or a control byte.
FORMATS: list[tuple[str, bytes, Callable[[bytes], pd.DataFrame]]] = [
    ("Parquet", rb"PAR1[^\0]*+\0", _parquet),
    ("Feather", rb"(ARROW1|FEA1)[^\0]*+\0", _feather),
    ("Stata", rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", partial(_readstat, "read_dta")),
    ("SPSS", rb"\$FL[23][^\0]*+\0", partial(_readstat, "read_sav")),
    ("SAS", rb"\0{12}\xc2\xea\x81\x60", partial(_readstat, "read_sas7bdat")),
    ("SAS", rb"HEADER RECORD\*{7}LIB", _sas_transport),
    ("R", rb"X\n\0\0\0[\x02\x03]", _rds),
    ("ARFF", rb"(?i)(\xef\xbb\xbf)?(\s|%.*+)*+@relation\s", _arff),
]


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Move a named index into ordinary columns, and an unnamed one into a column of row labels."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named:
        return frame.reset_index(named)
    if frame.index.names == [None] and not isinstance(frame.index, pd.RangeIndex):
        return frame.reset_index(names="", allow_duplicates=True)
    return frame


def _cells(values: pd.Series, labels: dict[Any, str]) -> Cells:
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype) or dtype.kind in "mM":
        return Cells(typed=values.array)
    if dtype.kind in "biu" and not values.hasnans:
        whole = values.to_numpy(getattr(dtype, "numpy_dtype", dtype))
        if dtype.kind == "b" or (np.abs(whole) >= 2**53).any():  # floats would round long identifiers
            return Cells(typed=whole)
    if dtype.kind in "biuf":
        floats = values.to_numpy(np.float32 if dtype == np.float32 else np.float64, na_value=np.nan)
        return Cells(typed=floats, labels={code: label for code, label in labels.items() if not isinstance(code, str)})
    try:
        codes, items = pd.factorize(values)
    except TypeError:  # lists and records cannot be hashed
        return Cells(typed=values.to_numpy(object, na_value=None))
    spelled = [(decode(item) if item else "") if isinstance(item, bytes) else spell(item) for item in items]
    return Cells(as_text([*spelled, ""]).take(codes % (len(items) + 1)), literal=True)


def table_of_frame(frame: pd.DataFrame, kind: str, reading: Reading, worded: Collection[str] = ()) -> Table:
    """Make a table of what a library has read from a file of this kind. Plain booleans in `worded` are levels."""
    if reading.header is False:
        raise InputError(f"The {kind} file names its columns, so --no-header does not apply.")
    with limits.reporting_damage(f"{kind} file"):
        labels = frame.attrs.pop(VALUE_LABELS, {})
        frame = as_frame(_with_index_as_columns(frame))
        assert frame is not None
        frame = frame.astype({name: object for name in worded if frame[name].dtype == bool}) if worded else frame
        places = reading.stretch.rows_before + np.arange(1, len(frame) + 1)
        kept = ~np.isin(places, list(reading.skip_rows))
        frame = frame if kept.all() else frame[kept]
        columns = [_cells(values, labels.get(name, {})) for name, values in frame.items()]
    names = [tidy(str(name)) for name in frame.columns]
    return assemble(names, columns, places[kept], places, places[:0], "", reading)


def read_typed(data: bytes, reading: Reading) -> Table | None:
    """Read a file of one of the `FORMATS`, or return None if it is of none."""
    for kind, signature, read in FORMATS:
        if re.match(signature, data):
            with limits.reporting_damage(f"{kind} file"):
                frame = read(data)
            limits.check_cells(frame.size)
            return table_of_frame(frame, kind, reading)
    return None
