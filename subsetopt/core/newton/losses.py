"""Compiling a smooth loss, when it is first used.

The solvers call its methods by their addresses, so they are compiled once for all losses.
"""

from functools import cache, wraps
from inspect import getmembers, isfunction
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, models, overload_method, register_model, typeof_impl, unbox

from subsetopt.losses.base import Response
from subsetopt.losses.registry import loss_classes
from subsetopt.losses.smooth import DUAL, MASS, WORK_ROWS, SmoothLoss
from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.compiled import METHOD_OPTIONS, always_compiled, kernel, source_digest
from subsetopt.numerics.elementary import exp, log, log1p
from subsetopt.numerics.jit.callbacks import MATRIX, VECTOR, Callback


class LossType(types.Type):
    """Stands for one class of loss. Its name holds a digest of the class's source, which the disk cache goes by."""

    def __init__(self, kind: type[SmoothLoss]) -> None:
        self.kind = kind
        super().__init__(name=f"{kind.__name__}_{source_digest(kind.__module__)}")


register_model(LossType)(models.OpaqueModel)
_type_of: Any = cache(LossType)
typeof_impl.register(SmoothLoss)(lambda loss, _: _type_of(type(loss)))
unbox(LossType)(lambda *_: NativeValue(cgutils.get_null_value(cgutils.voidptr_t)))


_FOR_MINIMA = {
    "reassoc",
    "contract",
    "nnan",
    "nsz",
}  # so that a running minimum is vectorised; a NaN still shows in the sum
_ELEMENTARY = {"exp": lambda self, x: exp(x), "log": lambda self, x: log(x), "log1p": lambda self, x: log1p(x)}


def _expose(name: str, example: Any) -> None:
    """Let kernels call the method of this name, which has the example's signature."""

    @wraps(example)
    def implementation(self: Any, *_: Any) -> Any:
        return _ELEMENTARY.get(name) or getattr(self.kind, name)

    options = METHOD_OPTIONS | ({"fastmath": _FOR_MINIMA} if name in ("divergence", "extremes") else {})
    overload_method(LossType, name, jit_options=options, strict=False)(implementation)


for _method in dict(item for kind in loss_classes() for item in getmembers(kind, isfunction)).items():
    if not _method[0].startswith("_"):
        _expose(*_method)


@always_compiled
def _evaluate(loss: SmoothLoss, response: Response, fitted: Floats, least: float, work: Floats) -> float:
    return loss.evaluate(response, fitted, least, work)


@always_compiled
def _curve(loss: SmoothLoss, response: Response, work: Floats, change: Floats, result: Floats) -> None:
    loss.curve(response, work, change, result)


@always_compiled
def _divergence(loss: SmoothLoss, response: Response, work: Floats, change: Floats) -> tuple[float, float]:
    return loss.divergence(response, work, change)


@always_compiled
def _extremes(
    loss: SmoothLoss, response: Response, work: Floats, low: Floats, high: Floats, lowest: Floats, stretches: Floats
) -> None:
    loss.extremes(response, work, low, high, lowest, stretches)


_RESPONSE = types.NamedTuple([VECTOR, VECTOR, types.int64[:, ::1], types.float64], Response)
_PAIR = types.UniTuple(types.float64, 2)
_EVALUATE = Callback(_evaluate, types.float64(_RESPONSE, VECTOR, types.float64, MATRIX), polymorphic=True)
_CURVE = Callback(_curve, types.none(_RESPONSE, MATRIX, VECTOR, VECTOR), polymorphic=True)
_DIVERGENCE = Callback(_divergence, _PAIR(_RESPONSE, MATRIX, VECTOR), polymorphic=True)
_EXTREMES = Callback(_extremes, types.none(_RESPONSE, MATRIX, *[VECTOR] * 4), polymorphic=True)
call_evaluate = _EVALUATE.call
call_curve = _CURVE.call
call_divergence = _DIVERGENCE.call
call_extremes = _EXTREMES.call


class Addresses(NamedTuple):
    evaluate: int
    curve: int
    divergence: int


@cache
def addresses(kind: Any) -> Addresses:
    """Compile the methods that a fit needs."""
    return Addresses(*(callback.address(object.__new__(kind)) for callback in (_EVALUATE, _CURVE, _DIVERGENCE)))


def extremes_address(kind: Any) -> int:
    return _EXTREMES.address(object.__new__(kind))


@kernel
def _curve_each(address: int, response: Response, work: Floats, changes: Floats, results: Floats) -> None:
    for row in range(len(changes)):
        call_curve(address, response, work, changes[row], results[row])


class Evaluation:
    """A smooth loss at some fitted values, for Python. `losses/smooth.py` defines the terms."""

    def __init__(self, loss: Any, response: Response, fitted: Floats, least: float = 0.0) -> None:
        self.loss = loss
        self.response = response
        self.fitted = np.ascontiguousarray(fitted)
        self.work = np.empty((WORK_ROWS, len(fitted)))
        self.value = _evaluate(loss, response, self.fitted, least, self.work)
        self.dual, self.mass = self.work[DUAL], self.work[MASS]

    def curve(self, changes: Floats) -> Floats:
        """The Hessian times each row."""
        results = np.empty(changes.shape)
        _curve_each(
            addresses(self.loss.__class__).curve, self.response, self.work, np.ascontiguousarray(changes), results
        )
        return results

    def divergence(self, change: Floats) -> tuple[float, float]:
        return _divergence(self.loss, self.response, self.work, np.ascontiguousarray(change))
