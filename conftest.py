"""Settings for the tests and the docstring examples, made before the package is imported."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the tests run in parallel already
os.environ["MPLBACKEND"] = "Agg"
