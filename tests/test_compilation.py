"""`precompile` leaves nothing for a fit to compile."""

import importlib
import pkgutil
import subprocess
import sys

from numba.core.dispatcher import Dispatcher

import subsetopt as so
from subsetopt.numerics.kernel_cache import KernelCache


def kernels():
    modules = [found.name for found in pkgutil.walk_packages(so.__path__, "subsetopt.") if "__main__" not in found.name]
    things = (thing for name in modules for thing in vars(importlib.import_module(name)).values())
    return {thing for thing in things if isinstance(thing, Dispatcher) and isinstance(thing._cache, KernelCache)}


def test_the_command_reaches_every_kernel():
    program = (
        "import runpy, sys; from subsetopt.cli.main import main; assert main(['compile']) == 0;"
        "kernels = runpy.run_path(sys.argv[1])['kernels']();"
        "print(len(kernels), [kernel.__name__ for kernel in kernels if not kernel.overloads])"
    )
    done = subprocess.run([sys.executable, "-c", program, __file__], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == f"{len(kernels())} []" and len(kernels()) > 20
    assert "compiling 1 of" in done.stderr and done.stderr.splitlines()[-1].startswith("subsetopt: all compiled")
