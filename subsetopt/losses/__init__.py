"""The losses. A file here that subclasses `RowLoss`, `SmoothLoss` or `PiecewiseLoss` adds one."""
