"""Compiling a smooth loss, when it is first used.

The solvers call its methods by their addresses, so they are compiled once for all losses.
"""

from functools import cache, wraps
from inspect import getmembers, isfunction
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, overload_method, register_model, typeof_impl, unbox

from subsetopt.losses.base import Response
from subsetopt.losses.registry import losses
from subsetopt.losses.smooth import DUAL, MASS, WORK_ROWS, SmoothLoss
from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.compiled import METHOD_OPTIONS, kernel, source_digest
from subsetopt.numerics.elementary import exp, log, log1p


class LossType(types.Type):
    """Stands for one class of loss. Its name holds a digest of the class's source, which the disk cache goes by."""

    def __init__(self, kind: type[SmoothLoss]) -> None:
        self.kind = kind
        super().__init__(name=f"{kind.__name__}_{source_digest(kind.__module__)}")


register_model(LossType)(models.OpaqueModel)
typeof_impl.register(SmoothLoss)(lambda loss, _: LossType(type(loss)))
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


for _method in dict(item for kind in losses().values() for item in getmembers(kind, isfunction)).items():
    if not _method[0].startswith("_"):
        _expose(*_method)


@kernel
def _evaluate(loss: SmoothLoss, response: Response, fitted: Floats, least: float, work: Floats) -> float:
    return loss.evaluate(response, fitted, least, work)


@kernel
def _curve(loss: SmoothLoss, response: Response, work: Floats, change: Floats, result: Floats) -> None:
    loss.curve(response, work, change, result)


@kernel
def _divergence(loss: SmoothLoss, response: Response, work: Floats, change: Floats) -> tuple[float, float]:
    return loss.divergence(response, work, change)


@kernel
def _extremes(
    loss: SmoothLoss, response: Response, work: Floats, low: Floats, high: Floats, lowest: Floats, stretches: Floats
) -> None:
    loss.extremes(response, work, low, high, lowest, stretches)


_VECTOR = types.float64[::1]
_MATRIX = types.float64[:, ::1]
_RESPONSE = types.NamedTuple([_VECTOR, _VECTOR, types.int64[:, ::1], types.float64], Response)
_SIGNATURES = {  # without the loss
    _evaluate: types.float64(_RESPONSE, _VECTOR, types.float64, _MATRIX),
    _curve: types.none(_RESPONSE, _MATRIX, _VECTOR, _VECTOR),
    _divergence: types.UniTuple(types.float64, 2)(_RESPONSE, _MATRIX, _VECTOR),
    _extremes: types.none(_RESPONSE, _MATRIX, _VECTOR, _VECTOR, _VECTOR, _VECTOR),
}


class Addresses(NamedTuple):
    evaluate: int
    curve: int
    divergence: int


def _address(function: Any, kind: Any) -> int:
    function.compile(arguments := (LossType(kind), *_SIGNATURES[function].args))
    compiled = function.overloads[arguments]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@cache
def addresses(kind: Any) -> Addresses:
    """Compile the methods that a fit needs."""
    return Addresses(*(_address(function, kind) for function in (_evaluate, _curve, _divergence)))


def extremes_address(kind: Any) -> int:
    return _address(_extremes, kind)


def _call(function: Any) -> Any:
    """The signature and code of an intrinsic that calls a function like this one at an address."""
    result = _SIGNATURES[function].return_type
    kinds = (types.voidptr, *_SIGNATURES[function].args)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], context.call_conv.get_function_type(result, kinds).as_pointer())
        arguments = (cgutils.get_null_value(cgutils.voidptr_t), *values[1:])
        return context.call_conv.call_function(builder, pointer, result, kinds, arguments)[1]

    return result(types.int64, *kinds[1:]), generate


@intrinsic
def call_evaluate(typing: Any, address: Any, response: Any, fitted: Any, least: Any, work: Any) -> Any:
    return _call(_evaluate)


@intrinsic
def call_curve(typing: Any, address: Any, response: Any, work: Any, change: Any, result: Any) -> Any:
    return _call(_curve)


@intrinsic
def call_divergence(typing: Any, address: Any, response: Any, work: Any, change: Any) -> Any:
    return _call(_divergence)


@intrinsic
def call_extremes(
    typing: Any, address: Any, response: Any, work: Any, low: Any, high: Any, lowest: Any, stretches: Any
) -> Any:
    return _call(_extremes)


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
