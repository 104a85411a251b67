"""Very tall and very wide tables: python benchmarks/shapes.py. Exits 1 if a target is missed.

Each case is a whole command, from the file to the printed result, in a process of its own. It needs 3 GB of disk.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

GROUP = 1_000_000  # rows
MOST_MEGABYTES = 1000
MOST_GROWTH = 11  # of the time, for ten times the rows


def write_tall(path, rows):
    """20 correlated columns of one decimal, of which three make the target."""
    random = np.random.default_rng(0)
    names = [*(f"x{column}" for column in range(20)), "y"]
    schema = pa.schema(dict.fromkeys(names, pa.float64()))
    with (parquet.ParquetWriter if path.suffix == ".parquet" else csv.CSVWriter)(path, schema) as writer:
        for _ in range(rows // GROUP):
            X = random.standard_normal((20, GROUP))
            X[1:] += 0.5 * X[:-1]
            y = X[0] + 0.5 * X[3] - 0.01 * X[7] + random.standard_normal(GROUP)
            writer.write_table(pa.table([*X.round(1), y.round(1)], schema=schema))


def write_wide(path, columns, targets):
    """100 rows of ratios and products of three of twelve measurements' powers. No few of them make the targets."""
    random = np.random.default_rng(0)
    measured = random.uniform(1, 4, (12, 100))
    powers = np.vstack([measured**exponent for exponent in (1, 2, 0.5, -1, -0.5)])
    a, b, c = np.unravel_index(random.choice(len(powers) ** 3, columns, replace=False), (len(powers),) * 3)
    X = (powers[a] + 1.5 * powers[b]) * powers[c]
    laws = np.array([np.log(measured[0] + measured[1]), np.exp(-measured[2] / measured[3]), np.sin(measured[4])])
    Y = random.uniform(0.5, 1.5, (targets, 3)) @ laws + 0.02 * random.standard_normal((targets, 100))
    names = [*(f"x{column}" for column in range(columns)), *(f"y{target}" for target in range(targets))]
    pd.DataFrame(np.vstack([X, Y]).T, columns=names).to_csv(path, index=False)


def command(*arguments):
    """The seconds, the peak megabytes and the record of one command."""
    began = time.perf_counter()
    call = [sys.executable, "-m", "subsetopt", *map(str, arguments), "--json"]
    with subprocess.Popen(call, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        record = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - began, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), record


CASES = {  # the file, what writes it, the command, and the most seconds
    "10 million rows x 20, Parquet, by BIC": ("a.parquet", (write_tall, 10**7), "tune --target y --by bic", 8),
    "100 million rows": ("b.parquet", (write_tall, 10**8), "tune --target y --by bic", None),
    "10 million rows, ten-fold CV": ("a.parquet", None, "tune --target y", None),
    "10 million rows, CSV": ("a.csv", (write_tall, 10**7), "tune --target y --by bic", None),
    "100 rows, all pairs of 100,000": ("c.csv", (write_wide, 100_000, 1), "fit --target y0 --k 2", 30),
    "100 rows, all triples of 5,000": ("d.csv", (write_wide, 5000, 1), "fit --target y0 --k 3", 30),
    "the same, and the next best 99": ("d.csv", None, "fit --target y0 --k 3 --n-best 100", None),
    "the same, for three targets": ("e.csv", (write_wide, 5000, 3), "fit --target y0,y1,y2 --k 3", None),
}


def in_child(writer, *arguments):
    """Write a table in another process, since a child's peak memory starts from its parent's."""
    subprocess.run([sys.executable, __file__, writer.__name__, *map(str, arguments)], check=True)


def run():
    subprocess.run([sys.executable, "-m", "subsetopt", "compile"], check=True, capture_output=True)
    print("| table | file | seconds | peak memory |\n|---|---|---|---|")
    times, missed = [], []
    with tempfile.TemporaryDirectory() as folder:
        for name, (file, writing, call, most_seconds) in CASES.items():
            path = Path(folder, file)
            if writing:
                in_child(writing[0], path, *writing[1:])
            verb, *options = call.split()
            seconds, megabytes, record = command(verb, path, *options)
            print(f"| {name} | {path.stat().st_size / 1e6:,.0f} MB | {seconds:.1f} | {megabytes:.0f} MB |", flush=True)
            times.append(seconds)
            if record["status"] != "optimal" or seconds > (most_seconds or seconds) or megabytes > MOST_MEGABYTES:
                missed.append(name)
    if times[1] > MOST_GROWTH * times[0]:
        missed.append("ten times the rows")
    return f"Missed: {', '.join(missed)}" if missed else 0


if __name__ == "__main__":
    if sys.argv[1:]:
        globals()[sys.argv[1]](Path(sys.argv[2]), *map(int, sys.argv[3:]))
    else:
        sys.exit(run())
