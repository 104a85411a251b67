"""Files in the format of libsvm, kept sparse. The label is the column y, and the feature 7 is x7."""

import io
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from subsetopt.data.reader import limits
from subsetopt.data.reader.cells import Cells
from subsetopt.data.reader.reading import Reading
from subsetopt.errors import InputError
from subsetopt.numerics.arrays import Ints

MAX_FEATURES = 2_000_000
_VALUE = rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
# Comments, and rows that hold only a label, may come before the first row with a feature.
_START = re.compile(
    rb"(?:[ \t]*+(?:#.*+|%s)?[ \t\r]*+\n)*+[ \t]*%s[ \t]+(?:qid:\d+[ \t]+)?\d+:%s(?:\s|$)" % (_VALUE, _VALUE, _VALUE)
)


def looks_like_libsvm(data: bytes) -> bool:
    return _START.match(data) is not None


@dataclass(frozen=True)
class SparseTable:
    """A libsvm table with the interface of `Table`, which also gives columns as one sparse matrix."""

    positions: dict[str, int]
    entries: Any  # compressed columns, of which the first is the label
    places: Ints
    blanks: tuple[()] = ()
    labels: None = None
    notices: list[str] = field(default_factory=list)

    @property
    def names(self) -> Collection[str]:
        return self.positions.keys()

    def value_labels(self, names: Collection[str]) -> dict[str, Mapping[float, str]]:
        return {}

    def with_value_labels(self, labels: Mapping[str, Mapping[float, str]]) -> "SparseTable":
        return self

    def matrix(self, names: Sequence[str]) -> Any:
        return self.entries[:, [self.positions[name] for name in names]]

    def _column(self, name: str) -> Any:
        return self.matrix([name]).toarray().ravel()

    def frame(
        self, names: Sequence[str], text: Collection[str] = (), witnesses: Collection[str] = (), dense: bool = False
    ) -> pd.DataFrame:
        """Return these columns as a frame. Features have a sparse type unless `dense` is set."""
        columns = {}
        for name in names:
            if name in text:
                columns[name] = Cells(typed=self._column(name)).spelled()
            elif dense or name == "y":
                columns[name] = self._column(name)
            else:
                columns[name] = pd.arrays.SparseArray(self._column(name), fill_value=0.0)
        return pd.DataFrame(columns, index=self.places)

    def spelled(self, names: Sequence[str]) -> pd.DataFrame:
        return self.frame(names, text=names)

    def missing_value_notices(self, frame: pd.DataFrame) -> list[str]:
        return []


def read_libsvm(data: bytes, reading: Reading) -> SparseTable | None:
    """Read a libsvm file, or return None for another format. A wanted feature that never occurs is zero."""
    if not looks_like_libsvm(data):
        return None
    from sklearn.datasets import load_svmlight_file

    if reading.na is not None or reading.skip_rows:
        raise InputError("A libsvm file has no missing values and no header, so --na and --skip-rows do not apply.")
    limits.check_cells(data.count(b":") + data.count(b"\n"))
    with limits.reporting_damage("libsvm file"):
        matrix, label = load_svmlight_file(io.BytesIO(data), zero_based=True)  # so that x7 is 7 in every file
    if not np.isfinite(matrix.data).all() or not np.isfinite(label).all():
        raise InputError("The libsvm file holds NaN or infinity. Correct or delete those entries.")
    wanted = [int(name[1:]) for name in reading.keys if re.fullmatch(r"x[0-9]{1,9}", name)]
    last = max([matrix.shape[1] - 1, *wanted])
    if last > MAX_FEATURES:
        raise InputError(f"Feature {last:,} is past the limit of {MAX_FEATURES:,} features. {limits.WAY_OUT}")
    matrix.resize(len(label), last + 1)
    first = 0 if 0 in wanted or (matrix.indices == 0).any() else 1
    positions = {"y": 0} | {f"x{index}": index + 1 for index in range(first, last + 1)}
    entries = sparse.hstack([sparse.csc_array(label[:, None]), matrix.tocsc()], format="csc")
    return SparseTable(positions, entries, np.arange(1, len(label) + 1))
