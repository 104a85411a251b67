"""Calling a kernel by its address, so that the caller is compiled once, with or without it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import typeof, types
from numba.core import cgutils
from numba.core.typing import signature as signature_of

from subsetopt.numerics.compiled import always_compiled
from subsetopt.numerics.jit.primitives import primitive

VECTOR = types.float64[::1]
MATRIX = types.float64[:, ::1]
INDICES = types.int64[::1]
WORDS_PER_FIELD = 11  # enough for an array of three dimensions

_FUNCTIONS: dict[int, Callable[..., Any]] = {}  # by address, for callers that run as Python


class Callback:
    """A kernel and its signature. If it is `polymorphic`, it first takes an object that has a type but no data.

    Attributes
    ----------
    call
        Takes an address, and then the arguments of the signature.
    """

    def __init__(self, function: Any, signature: Any, polymorphic: bool = False) -> None:
        self.function = function
        self.signature = signature
        self.objects = int(polymorphic)
        typing = signature.replace(args=(types.int64, *signature.args))
        self.call = primitive(typing, self._emit)(lambda address, *arguments: _FUNCTIONS[address](*arguments))

    def _emit(self, context: Any, builder: Any, _: Any, values: Any) -> Any:
        result = self.signature.return_type
        kinds = (*[types.voidptr] * self.objects, *self.signature.args)
        arguments = (*[cgutils.get_null_value(cgutils.voidptr_t)] * self.objects, *values[1:])
        pointer = builder.inttoptr(values[0], context.call_conv.get_function_type(result, kinds).as_pointer())
        return context.call_conv.call_function(builder, pointer, result, kinds, arguments)[1]

    def address(self, *objects: Any) -> int:
        """Compile the kernel, for this object if it is polymorphic, and return where its code is."""
        compiled = self.function.compile((*map(typeof, objects), *self.signature.args))
        assert compiled.signature.return_type == self.signature.return_type
        address = int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
        _FUNCTIONS[address] = partial(self.function, *objects)
        return address


class Box(np.ndarray[Any, Any]):
    """A named tuple as kernels lay it out. It costs their calls as little as one array, and has one type."""

    contents: Any = None


def _slot(context: Any, builder: Any, box: Any, kind: Any) -> Any:
    data = context.make_array(INDICES)(context, builder, box).data
    return builder.bitcast(data, context.get_value_type(kind).as_pointer())


def _emit_put(context: Any, builder: Any, signature: Any, values: Any) -> None:
    builder.store(values[1], _slot(context, builder, values[0], signature.args[1]))


@primitive(lambda box, contents: types.void(box, contents), _emit_put)
def _put(box: Box, contents: Any) -> None:
    raise NotImplementedError


@always_compiled
def _fill(box: Box, contents: Any) -> None:
    _put(box, contents)


def boxed(contents: Any, kind: Any) -> Box:
    """Put a named tuple of this Numba type into a box, which keeps its arrays alive."""
    assert typeof(contents) == kind
    box = np.empty(WORDS_PER_FIELD * len(contents), dtype=np.int64).view(Box)
    box.contents = contents
    _fill(box, contents)
    return box


def opener(kind: Any) -> Any:
    """Return the function that takes the contents of this type out of a box."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_slot(context, builder, values[0], kind))

    return primitive(signature_of(kind, INDICES), emit)(lambda box: box.contents)
