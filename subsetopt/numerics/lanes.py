"""Eight doubles at a time, for kernels.

The search runs billions of loops over a few dozen numbers, too short for the compiler's own
vectoriser. `Lanes` is LLVM's portable vector type, with arithmetic operators. Arrays that are read
this way have their length padded to a multiple of `WIDTH`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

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


def _operation(result: Any, emit: Callable[..., Any], *kinds: Any) -> Any:
    """The signature and code of an intrinsic whose scalar arguments are spread over the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_spread(builder, value) for value in values))

    return result(*(kind if kind == _LANES else types.float64 for kind in kinds)), generate


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=8)

    return _LANES(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, start: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=8)

    return types.void(array, types.intp, _LANES), generate


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    return _operation(_LANES, lambda builder, v: v, value)


@intrinsic
def if_above(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where left > right, else `otherwise`."""

    def emit(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), yes, no)

    return _operation(_LANES, emit, left, right, then, otherwise)


@intrinsic
def higher(typing: Any, left: Any, right: Any) -> Any:
    return _operation(_LANES, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y), left, right)


@intrinsic
def lower(typing: Any, left: Any, right: Any) -> Any:
    return _operation(_LANES, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y), left, right)


@intrinsic
def magnitude(typing: Any, value: Any) -> Any:
    return _operation(_LANES, lambda builder, v: _call(builder, "fabs", _VECTOR, v), value)


@intrinsic
def total(typing: Any, value: Any) -> Any:
    def emit(builder: Any, v: Any) -> Any:
        zero = ir.DoubleType()(0.0)
        return _call(builder, "vector.reduce.fadd", zero.type, zero, v, flags=("reassoc",))

    return _operation(types.float64, emit, value)


@intrinsic
def peak(typing: Any, value: Any) -> Any:
    def emit(builder: Any, v: Any) -> Any:
        return _call(builder, "vector.reduce.fmax", ir.DoubleType(), v, flags=("nnan",))

    return _operation(types.float64, emit, value)


@intrinsic
def not_above(typing: Any, left: Any, right: Any) -> Any:
    """A bit for each lane in which left > right fails; NaN sets it too."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("<=", a, b), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return _operation(types.int64, emit, left, right)
