"""What a proof was found to prove."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Verification:
    """The claim that `verify` confirmed.

    Attributes
    ----------
    measure : str
        "objective", or the name of a criterion.
    score : float
        Least squares on `features` attains it. It is NaN where an exact fit leaves a criterion without a value.
    bound : float
        No covered subset scores better, once its objective is raised by `tolerance`.
    optimal : bool
        The two agree.
    features : tuple of str
        By the names that X has, which are x0, x1 and so on for an array.
    covers : str
        The subsets that the bound holds for, in words.
    settings : tuple of str
        The rest of what the claim is about: the target, the factors, the ridge, the rules and so on.
    tolerance : float
        Relative, on an objective.
    rounded : tuple of tuples of str
        Sets of columns that are dependent only up to rounding. The claim is about data in which the first of each is
        moved onto a combination of the others, or onto a constant if it stands alone.
    exact_fit : bool
        The model's residual is no more than rounding.
    leaves : int
    seconds : float

    Examples
    --------
    >>> Verification("objective", 2.0, 2.0, True, ("a",), "all subsets", (), 1e-6, (), False, 1, 0.1).optimal
    True
    """

    measure: str
    score: float
    bound: float
    optimal: bool
    features: tuple[str, ...]
    covers: str
    settings: tuple[str, ...]
    tolerance: float
    rounded: tuple[tuple[str, ...], ...]
    exact_fit: bool
    leaves: int
    seconds: float

    def __str__(self) -> str:
        score = "undefined" if math.isnan(self.score) else f"{self.score:.8g}"
        lines = [
            f"verified {'optimal' if self.optimal else 'with a gap'}: {self.measure} {score}, bound "
            f"{self.bound:.8g}, to a relative {self.tolerance:g} ({self.leaves:,} leaves, {self.seconds:.1f} s)",
            f"the model has {', '.join(self.features) or 'no feature'}",
            f"the bound covers {self.covers}",
            *self.settings,
        ]
        if self.exact_fit:
            lines.append("the model fits exactly, up to rounding, so the last digits of the data decide its score")
        for spare, *others in self.rounded:
            meaning = f"a combination of {', '.join(others)}" if others else "a constant"
            lines.append(f"in every subset, {spare} is taken for {meaning}, which it is only up to rounding")
        return "\n".join(line if line.isprintable() else line.encode("unicode_escape").decode() for line in lines)
