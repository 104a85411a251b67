"""Reading a CSV file, against pandas.read_csv: python benchmarks/reading.py. Exits 1 if a target is missed.

Each reader runs in a fresh process, in turns, and its best of three runs counts. Memory is the growth of the
process's peak resident size, so it needs Linux.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from subsetopt import read_table

READERS = {"subsetopt": read_table, "pandas": pd.read_csv}
MOST_TIME = 2  # times pandas
MOST_TIME_WITH_TEXT = 1.5
MOST_MEMORY = 5  # times the array
MOST_GROWTH = 13  # of the time, for ten times the rows
# Rows, columns, the format of a number, and whether a column of text is added.
TABLES = {
    "17 digits, a tenth of the rows": (10_000, 100, "%.17g", False),
    "17 digits": (100_000, 100, "%.17g", False),
    "2 decimals": (100_000, 100, "%.2f", False),
    "tall": (1_000_000, 10, "%.6g", False),
    "wide": (500, 20_000, "%.6g", False),
    "with a text column": (100_000, 100, "%.6g", True),
}


def write(path, rows, columns, spelling, text):
    values = np.random.default_rng(0).normal(size=(rows, columns))
    header = ",".join(f"x{column}" for column in range(columns))
    line = ",".join([spelling] * columns)
    if text:
        header, line = f"{header},kind", f"{line},word"
    np.savetxt(path, values, fmt=line, header=header, comments="")


def status(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(reader, path, small):
    READERS[reader](small)  # what a reader imports on first use is not counted
    before, wall, cpu = status("VmRSS"), time.perf_counter(), time.process_time()
    frame = READERS[reader](path)
    result = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu, "bytes": status("VmHWM") - before}
    print(json.dumps(result | {"sum": frame.select_dtypes("number").to_numpy().sum()}))


def compare(path, small):
    runs = {reader: [] for reader in READERS}
    for _ in range(3):
        for reader, own in runs.items():
            done = subprocess.run([sys.executable, __file__, reader, path, small], capture_output=True, check=True)
            own.append(json.loads(done.stdout))
    ours, theirs = (pd.DataFrame(own).min() for own in runs.values())
    assert np.isclose(ours["sum"], theirs["sum"], rtol=1e-9), "the readers disagree"
    return ours, theirs


def main():
    print("| table | rows x columns | MB | CPU s | pandas | wall s | pandas | memory / array |\n" + "|---" * 8 + "|")
    cpu, missed = {}, []
    with tempfile.TemporaryDirectory() as folder:
        path, small = Path(folder, "table.csv"), Path(folder, "small.csv")
        write(small, 10, 2, "%g", text=False)
        for name, (rows, columns, spelling, text) in TABLES.items():
            write(path, rows, columns, spelling, text)
            ours, theirs = compare(path, small)
            cpu[name], memory = ours["cpu"], ours["bytes"] / (8 * rows * columns)
            print(
                f"| {name} | {rows:,} x {columns:,} | {path.stat().st_size / 1e6:.0f} | {ours['cpu']:.2f} | "
                f"{theirs['cpu']:.2f} | {ours['wall']:.2f} | {theirs['wall']:.2f} | {memory:.1f} |",
                flush=True,
            )
            slow = ours["cpu"] > (MOST_TIME_WITH_TEXT if text else MOST_TIME) * theirs["cpu"]
            if rows * columns == 10**7 and (slow or memory > MOST_MEMORY):
                missed.append(name)
    growth = cpu["17 digits"] / cpu["17 digits, a tenth of the rows"]
    print(f"\nTen times the rows take {growth:.1f} times the CPU time.")
    if growth > MOST_GROWTH:
        missed.append("ten times the rows")
    return f"Missed: {', '.join(missed)}" if missed else 0


if __name__ == "__main__":
    sys.exit(measure(*sys.argv[1:]) if sys.argv[1:] else main())
