"""The losses. `base.py` has what each must provide, and a file here that subclasses `Loss` adds one."""
