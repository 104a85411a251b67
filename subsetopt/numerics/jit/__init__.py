"""When and how kernels are compiled. `numerics/compiled.py` has the decorators."""
