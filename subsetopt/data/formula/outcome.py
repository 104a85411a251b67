"""What a formula says of each row besides its terms: the target, the offset and the stratum."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from subsetopt.data.factors import respelled
from subsetopt.data.formula.expressions import Expression
from subsetopt.data.formula.values import Scope, is_labelled, is_numeric, label, labels_of, listed
from subsetopt.errors import InputError, listing
from subsetopt.numerics.arrays import Floats


def _numbers(scope: Scope, node: Expression) -> Floats:
    return scope.finite(node, scope.numbers(node))


def _survival(scope: Scope, node: Expression) -> Floats:
    """Return the one or two times of a `Surv` call, and then the event. As in R, codes of 1 and 2 become 0 and 1."""
    *times, event = (_numbers(scope, part) for part in node.parts)
    shift = scope.remembered(node, lambda: [event.max() == 2 and np.isin(event, (1, 2)).all()])
    return np.column_stack([*times, event - shift[0]])


def target_of(scope: Scope, node: Expression) -> Any:
    if node.head == "Surv":
        return _survival(scope, node)
    if node.head == "cbind" and len(node.parts) > 1:
        columns = np.column_stack([_numbers(scope, part) for part in node.parts])
        return pd.DataFrame(columns, columns=[part.name for part in node.parts])
    node = node.parts[0] if node.head == "cbind" else node
    values = scope.values(node)
    if values.hasnans:
        raise scope.undefined(node, int(values.isna().argmax()))
    if not is_numeric(values) or values.dtype.kind == "b":
        return values.to_numpy()
    numbers = _numbers(scope, node)
    whole = (numbers % 1 == 0).all() and np.abs(numbers).max(initial=0) < 2**53  # classes are then 0 and 1, not 0.0
    return numbers.astype(np.int64) if whole else numbers


def states_order(node: Expression) -> bool:
    """Decide whether this left side orders its classes, by `relevel`, `levels=` or `labels=`."""
    return any("ref" in part.options or "levels" in part.options or is_labelled(part) for part in node.walk())


def class_order(node: Expression, classes: Any) -> Any:
    """Put the sorted classes in the order that the left side states. As in R, the first is the reference."""
    if node.head not in ("I", "C", "factor", "relevel"):
        return classes
    if not is_labelled(node):
        classes = class_order(node.parts[0], classes)
    names = labels_of(pd.Series(classes)).tolist()
    if (levels := node.options.get("labels", node.options.get("levels"))) is not None:
        stated = respelled(pd.Series(list(map(label, listed(levels)))), names).tolist()
        if is_labelled(node) and len(stated) == 1:  # one label is numbered for each level
            stated = sorted(names, key=lambda name: (len(name), name))
        if unlisted := [name for name in names if name not in stated]:
            raise InputError(f"The levels of {node.text} lack the class {listing(unlisted)}, which the table has.")
        classes = classes[np.argsort([stated.index(name) for name in names])]
        names.sort(key=stated.index)
    if (reference := node.options.get("ref")) is not None:
        first = respelled(pd.Series([label(reference)]), names)[0]
        if first not in names:
            raise InputError(f"{node.text} has no row of the reference class {first!r}. It has {listing(names)}.")
        classes = classes[np.argsort([name != first for name in names], kind="stable")]
    return classes


def check_same(found: Any, given: Any, node: Expression) -> None:
    """Refuse a y that differs from the formula's left side, since scikit-learn's scorers would use it."""
    found, given = np.asarray(found), np.asarray(given)
    numeric = found.dtype.kind in "biuf" and given.dtype.kind in "biuf"
    if found.shape != given.shape or not (np.allclose(found, given, 1e-6, 0) if numeric else (found == given).all()):
        raise InputError(f"y is not {node.text}, the formula's left side. Leave y out, or start the formula with ~.")
    if states_order(node) and not np.array_equal(class_order(node, classes := np.unique(found)), classes):
        raise InputError(
            f"{node.text} reorders the classes, but scikit-learn's scorers take those of y to be sorted. "
            "Leave y out, or leave the classes in their order."
        )


def offset_of(scope: Scope, offsets: Sequence[Expression]) -> Floats:
    return np.asarray(np.sum([_numbers(scope, node) for node in offsets], axis=0))


def strata_of(scope: Scope, strata: Sequence[Expression]) -> Any:
    """Return each row's stratum, as a label that joins the values of the stratifying variables."""
    labels = zip(*(labels_of(scope.values(node)) for node in strata), strict=True)
    return np.array([", ".join(map(str, combination)) for combination in labels], dtype=str)
