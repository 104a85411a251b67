"""How much a whole feature moves a model's predictions."""

from __future__ import annotations

from typing import Any

import numpy as np

from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.columns import Scaling


def mean_squares(scaling: Scaling, columns: Any) -> Any:
    """Return these columns' mean squares. For an indicator, that is the share of the rows that it marks."""
    return scaling.length[columns] ** 2 + (scaling.centre[columns] + scaling.drift[columns]) ** 2


def contribution(coefficients: Floats, scaling: Scaling, columns: Ints, factor: bool) -> float:
    """The standard deviation of these columns' part of the linear predictor. With a row of coefficients for each of
    several outputs, it is the norm over them.
    """
    if not factor:
        return float(np.linalg.norm(coefficients * scaling.deviation[columns]))
    shares = mean_squares(scaling, columns)
    return float(np.sqrt(max((coefficients**2 @ shares - (coefficients @ shares) ** 2).sum(), 0.0)))
