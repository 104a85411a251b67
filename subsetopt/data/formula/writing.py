"""Some of an encoding's features as the text of a formula."""

from __future__ import annotations

import numpy as np

from subsetopt.data.encoding import Encoding
from subsetopt.data.formula.tokens import quoted
from subsetopt.numerics.arrays import Bools


def formula_text(encoding: Encoding, used: Bools) -> str:
    """Write these features as a formula, with the left side, offsets, strata and clusters of the encoding's own."""
    features = np.flatnonzero(used).tolist()
    left = ""
    if (formula := encoding.formula) is None:
        terms = [quoted(encoding.name(feature)) for feature in features]
    else:
        left = f"{formula.target.text} " if formula.target else ""
        terms = [":".join(formula.variables[place].text for place in formula.terms[feature]) for feature in features]
        terms += [f"offset({node.text})" for node in formula.offsets]
        terms += [f"strata({node.text})" for node in formula.strata]
        terms += [f"(1 | {quoted(formula.clusters)})"] if formula.clusters else []
    return f"{left}~ {' + '.join(terms) or 1}{'' if encoding.drop_first else ' - 1'}"
