import os
import subprocess
import sys

import numpy as np

from subsetopt.numerics import elementary


def test_each_is_within_two_units_in_the_last_place():
    random = np.random.default_rng(0)
    sizes = 10 ** np.append(random.uniform(-300, 300, 2000), random.uniform(-3, 1, 2000))
    arguments = {
        "exp": np.append(random.uniform(-708, 709, 2000), [0.0, 1e-20]),
        "log": np.append(sizes, 1 + random.uniform(-1e-6, 1e-6, 500)),
        "log1p": np.append(sizes, -sizes[sizes < 1]),
    }
    for name, values in arguments.items():
        exact, own = getattr(np, name)(values.astype(np.longdouble)), list(map(getattr(elementary, name), values))
        assert (np.abs(own - exact) <= 2 * np.spacing(np.abs(exact).astype(float))).all(), name


def test_also_on_a_processor_without_fma():
    """There they must not call the C library's `fma`, which is slow."""
    program = (
        "import runpy, sys; from subsetopt.numerics import elementary as e;"
        "runpy.run_path(sys.argv[1])['test_each_is_within_two_units_in_the_last_place']();"
        "assert not any('llvm.fma' in code for f in (e.exp, e.log) for code in f.dispatcher.inspect_llvm().values())"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", program, __file__], env=environment, check=True)
