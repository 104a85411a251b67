"""exp, log and log1p in plain arithmetic, so that a loop that calls them can be vectorised. That makes it about four
times as quick as with the C library's. Each is within two units in the last place.
"""

from math import factorial
from typing import Any

from numba import types
from numba.extending import intrinsic

from subsetopt.numerics.compiled import strict

LOG2_HIGH, LOG2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10  # the first has its last 21 bits clear
ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the last bits
ONE, HALF_ROOT = 0x3FF0000000000000, 0x3FE6A09E667F3BCD  # the bits of 1 and of sqrt(1 / 2)
EXP_SERIES = tuple(1 / factorial(power) for power in range(13, -1, -1))
ATANH_SERIES = tuple(2 / power for power in range(21, 1, -2))


@intrinsic
def _multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend, in one instruction where there is one. A true FMA in software is 500 times slower."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fadd(builder.fmul(*values[:2], flags=("contract",)), values[2], flags=("contract",))

    return types.float64(types.float64, types.float64, types.float64), generate


@intrinsic
def _bits(typing: Any, value: Any) -> Any:
    return types.int64(types.float64), lambda context, builder, signature, values: builder.bitcast(
        values[0], context.get_value_type(types.int64)
    )


@intrinsic
def _number(typing: Any, bits: Any) -> Any:
    return types.float64(types.int64), lambda context, builder, signature, values: builder.bitcast(
        values[0], context.get_value_type(types.float64)
    )


@strict
def exp(x: float) -> float:
    """Return e to the power x, for x from -708 to 709."""
    shifted = _multiply_add(x, 1.4426950408889634, ROUNDER)
    power = shifted - ROUNDER
    rest = _multiply_add(power, -LOG2_LOW, _multiply_add(power, -LOG2_HIGH, x))
    total = 0.0
    for place in range(len(EXP_SERIES)):
        total = _multiply_add(total, rest, EXP_SERIES[place])
    return total * _number((_bits(shifted) << 52) + ONE)


@strict
def log(x: float) -> float:
    """Return the natural logarithm of a positive x that is not subnormal."""
    shifted = _bits(x) + (ONE - HALF_ROOT)
    power = _number(_bits(ROUNDER) + ((shifted >> 52) & 0x7FF)) - (ROUNDER + 1023)
    excess = _number((shifted & (2**52 - 1)) + HALF_ROOT) - 1
    ratio = excess / (2 + excess)
    total = 0.0
    for place in range(len(ATANH_SERIES)):
        total = _multiply_add(total, ratio * ratio, ATANH_SERIES[place])
    correction = _multiply_add(ratio, _multiply_add(total, ratio * ratio, -excess), power * LOG2_LOW)
    return _multiply_add(power, LOG2_HIGH, excess + correction)


@strict
def log1p(x: float) -> float:
    """Return log(1 + x), for x above -1."""
    whole = 1 + x
    return log(whole) + (x - (whole - 1)) / whole
