"""Side constraints for `BestSubset(constraints=[...])`."""

from subsetopt.constraints.kinds import (
    AtLeast,
    AtMost,
    Bounds,
    Budget,
    Exactly,
    Hierarchy,
    LinearCoefficients,
    LinearSelection,
    MaxCorrelation,
    Requires,
    Sign,
)

__all__ = [
    "AtLeast",
    "AtMost",
    "Bounds",
    "Budget",
    "Exactly",
    "Hierarchy",
    "LinearCoefficients",
    "LinearSelection",
    "MaxCorrelation",
    "Requires",
    "Sign",
]
