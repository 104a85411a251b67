"""Named tuples that kernels pass to each other by reference.

Numba copies a tuple whole at each use of a field, and word by word at each call. With dozens of arrays in it, that is
most of the code that LLVM is given. Here the tuple is laid out once, when Python calls, and kernels hold a pointer.
"""

from __future__ import annotations

import hashlib
from typing import Any, TypeVar

from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

T = TypeVar("T")


class Struct(types.Type):
    """The type of such a tuple, given its class and its fields' types. A struct within it is part of its layout."""

    def __init__(self, kind: Any, fields: list[Any]) -> None:
        self.fields = dict(zip(kind._fields, fields, strict=True))
        self.layout: Any = types.Tuple([field.layout if isinstance(field, Struct) else field for field in fields])
        digest = hashlib.sha256(str(self.fields).encode()).hexdigest()[:16]
        super().__init__(name=f"{kind.__name__}_{digest}")


@register_model(Struct)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: Struct) -> None:
        self.contents = manager.lookup(struct.layout).get_value_type()
        super().__init__(manager, struct, self.contents.as_pointer())

    def from_argument(self, builder: Any, pointer: Any) -> Any:
        """Tell LLVM that no array overlaps the struct and that it can always be read, so that loads leave loops."""
        if isinstance(pointer, ir.Argument):
            pointer.add_attribute("noalias")
            pointer.attributes.dereferenceable = cpu_target.target_context.get_abi_sizeof(self.contents)
        return pointer


@infer_getattr
class _Fields(AttributeTemplate):
    key = Struct

    def generic_resolve(self, struct: Struct, name: str) -> Any:
        return struct.fields.get(name)


@lower_getattr_generic(Struct)
def _emit_field(context: Any, builder: Any, struct: Struct, pointer: Any, name: str) -> Any:
    field = cgutils.gep_inbounds(builder, pointer, 0, list(struct.fields).index(name))
    return field if isinstance(struct.fields[name], Struct) else builder.load(field)


@unbox(Struct)
def _lay_out(struct: Struct, value: Any, caller: Any) -> Any:
    native = caller.unbox(struct.layout, value)
    return NativeValue(cgutils.alloca_once_value(caller.builder, native.value), native.is_error, native.cleanup)


def by_reference(kind: type[T]) -> type[T]:
    """Have kernels pass this named tuple by reference. All that they can do with it is read its fields by name."""
    typeof_impl.register(kind)(lambda value, _: Struct(kind, [typeof(field) for field in value]))
    return kind
