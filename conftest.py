"""Settings for the tests and the docstring examples, made before the package is imported."""

import os
import signal

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the tests run in parallel already
os.environ.setdefault("SUBSETOPT_COMPILE", "always")  # they need every kernel in the end
os.environ["MPLBACKEND"] = "Agg"
# A shell makes its background jobs ignore Ctrl-C, and the tests that send it would then wait in vain.
signal.signal(signal.SIGINT, signal.default_int_handler)
