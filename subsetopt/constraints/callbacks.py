"""Side constraints as the compiled searches see them: by address, so that one search serves with and without them."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import types

from subsetopt.constraints import multipliers, propagation
from subsetopt.constraints.multipliers import Limits
from subsetopt.constraints.propagation import Rules
from subsetopt.numerics.arrays import Floats, Ints
from subsetopt.numerics.compiled import inlined
from subsetopt.numerics.jit.callbacks import INDICES, MATRIX, VECTOR, Callback, boxed, opener
from subsetopt.numerics.jit.structs import by_reference

_RULES = types.NamedTuple([types.int64[:, ::1], *[INDICES] * 3, *[VECTOR] * 3], Rules)
_LIMITS = types.NamedTuple(
    [
        MATRIX,
        VECTOR,
        INDICES,
        INDICES,
        VECTOR,
        MATRIX,
        *[INDICES] * 3,
        MATRIX,
        types.float64[:, :, ::1],
        MATRIX,
        MATRIX,
    ],
    Limits,
)
_PROPAGATE = Callback(propagation.propagate, types.boolean(_RULES, VECTOR, types.int64))
_ALLOWS = Callback(propagation.allows, types.boolean(_RULES, INDICES))
_PARENT_FIRST = Callback(propagation.parent_first, types.int64(_RULES, VECTOR, types.int64))
_BOUND = Callback(multipliers.constrained_bound, types.float64(_LIMITS, INDICES, INDICES, types.float64))
_call_propagate = _PROPAGATE.call
_call_allows = _ALLOWS.call
_call_parent_first = _PARENT_FIRST.call
_call_bound = _BOUND.call
rules_in = opener(_RULES)
_limits_in = opener(_LIMITS)


@by_reference
class SideConstraints(NamedTuple):
    """Boxes with the `Rules` and the `Limits`, and the addresses of their kernels, which are 0 if there are none."""

    rules: Ints = np.empty(0, dtype=np.int64)
    limits: Ints = np.empty(0, dtype=np.int64)
    propagate: int = 0
    allows: int = 0
    parent_first: int = 0
    bound: int = 0


@cache
def _address(callback: Callback) -> int:
    return callback.address()


def side_constraints(rules: Rules, limits: Limits | None = None) -> SideConstraints:
    of_rules = SideConstraints(
        rules=boxed(rules, _RULES),
        propagate=_address(_PROPAGATE),
        allows=_address(_ALLOWS),
        parent_first=_address(_PARENT_FIRST),
    )
    return of_rules if limits is None else of_rules._replace(limits=boxed(limits, _LIMITS), bound=_address(_BOUND))


@inlined
def propagate(side: SideConstraints, states: Floats, picks: int) -> bool:
    """Call `propagation.propagate`. There must be rules."""
    return _call_propagate(side.propagate, rules_in(side.rules), states, picks)


@inlined
def allows(side: SideConstraints, features: Ints) -> bool:
    return _call_allows(side.allows, rules_in(side.rules), features) if side.allows else True


@inlined
def parent_first(side: SideConstraints, states: Floats, feature: int) -> int:
    return (
        _call_parent_first(side.parent_first, rules_in(side.rules), states, feature) if side.parent_first else feature
    )


@inlined
def constrained_bound(side: SideConstraints, features: Ints, widths: Ints, wanted: float) -> float:
    """Call `multipliers.constrained_bound`. Returns -1 if there are no constraints on coefficients."""
    return _call_bound(side.bound, _limits_in(side.limits), features, widths, wanted) if side.bound else -1.0
