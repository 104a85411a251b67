"""Eight doubles at a time, for kernels.

The search runs billions of loops over a few dozen numbers, too short for the compiler's own
vectoriser. `Lanes` is LLVM's portable vector type, with arithmetic operators. Arrays that are read
this way have their length padded to a multiple of `WIDTH`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from subsetopt.numerics.arrays import Floats
from subsetopt.numerics.compiled import same_as
from subsetopt.numerics.jit.primitives import primitive

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


def padded(length: int) -> int:
    return max(1, -(-length // WIDTH)) * WIDTH


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = Lanes()


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(ir.Constant(_VECTOR, None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None))


def _call(builder: Any, name: str, result: Any, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, values, fastmath=flags)


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    assert kind.is_c_contig
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


def _arithmetic(symbol: Any, instruction: str) -> None:
    operands = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*(_spread(builder, v) for v in values), flags=("contract",))

    type_callable(symbol)(lambda _: lambda left, right: _LANES if (left, right) in operands else None)
    for pair in operands:
        lower_builtin(symbol, *pair)(generate)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _arithmetic(getattr(operator, _name), _instruction)
    _arithmetic(getattr(operator, "i" + _name), _instruction)


def _operation(result: Any, emit: Callable[..., Any]) -> Any:
    """Return the decorator of an operation whose scalar arguments are spread over the lanes."""

    def signature(*kinds: Any) -> Any:
        return result(*(kind if kind == _LANES else types.float64 for kind in kinds))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_spread(builder, value) for value in values))

    return primitive(signature, generate)


def _emit_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature.args[0], *values), align=8)


def _emit_store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    builder.store(values[2], _address(context, builder, signature.args[0], *values[:2]), align=8)


def _emit_total(builder: Any, lanes: Any) -> Any:
    zero = ir.DoubleType()(0.0)
    return _call(builder, "vector.reduce.fadd", zero.type, zero, lanes, flags=("reassoc",))


def _emit_any_not_above(builder: Any, left: Any, right: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_unordered("<=", left, right), ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


@same_as(lambda first, last: (slice(first, last + (first - last) % WIDTH),) if first < last else (), inline=True)
def strides(first: int, last: int) -> Any:
    """Return where to load each group of lanes from `first` to `last`. In Python one slice holds them all."""
    return range(first, last, WIDTH)


@primitive(lambda array, start: _LANES(array, types.intp), _emit_load)
def load(array: Floats, start: Any) -> Floats:
    return array[start if type(start) is slice else slice(start, start + WIDTH)].copy()


@primitive(lambda array, start, value: types.void(array, types.intp, _LANES), _emit_store)
def store(array: Floats, start: Any, value: Floats) -> None:
    array[start if type(start) is slice else slice(start, start + WIDTH)] = value


@_operation(_LANES, lambda builder, lanes: lanes)
def spread(value: float) -> Any:
    return np.float64(value)


@_operation(_LANES, lambda builder, a, b, yes, no: builder.select(builder.fcmp_ordered(">", a, b), yes, no))
def if_above(left: Any, right: Any, then: Any, otherwise: Any) -> Floats:
    return np.where(left > right, then, otherwise)


@_operation(_LANES, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
def higher(left: Any, right: Any) -> Floats:
    return np.where(left > right, left, right)


@_operation(_LANES, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
def lower(left: Any, right: Any) -> Floats:
    return np.where(left < right, left, right)


@_operation(_LANES, lambda builder, lanes: _call(builder, "fabs", _VECTOR, lanes))
def magnitude(lanes: Floats) -> Floats:
    return np.abs(lanes)


@_operation(types.float64, _emit_total)
def total(lanes: Floats) -> float:
    return lanes.sum()


@_operation(types.float64, lambda builder, v: _call(builder, "vector.reduce.fmax", ir.DoubleType(), v, flags=("nnan",)))
def peak(lanes: Floats) -> float:
    return lanes.max()


@_operation(types.boolean, _emit_any_not_above)
def not_above(left: Any, right: Any) -> bool:
    """Does left > right fail in some lane? It does for NaN."""
    return not (left > right).all()
