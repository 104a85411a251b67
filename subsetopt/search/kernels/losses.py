"""Passing a smooth loss to a kernel, which is then compiled for that loss when it is first used."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, models, overload_method, register_model, typeof_impl, unbox

from subsetopt.losses.base import SmoothLoss
from subsetopt.numerics.compiled import METHOD_OPTIONS, source_digest


class LossType(types.Type):
    """Stands for one class of loss. Its name holds a digest of the class's source, which the disk cache goes by."""

    def __init__(self, kind: type[SmoothLoss]) -> None:
        self.kind = kind
        super().__init__(name=f"{kind.__name__}_{source_digest(kind.__module__)}")


register_model(LossType)(models.OpaqueModel)
typeof_impl.register(SmoothLoss)(lambda loss, _: LossType(type(loss)))
unbox(LossType)(lambda *_: NativeValue(cgutils.get_null_value(cgutils.voidptr_t)))


@overload_method(LossType, "duals", jit_options=METHOD_OPTIONS)
def _duals(self, y: Any, fitted: Any) -> Any:  # type: ignore[no-untyped-def]
    return self.kind.duals


@overload_method(LossType, "room", jit_options=METHOD_OPTIONS)
def _room(self, y: Any, dual: Any) -> Any:  # type: ignore[no-untyped-def]
    return self.kind.room


@overload_method(LossType, "gains", jit_options=METHOD_OPTIONS)
def _gains(self, y: Any, dual: Any) -> Any:  # type: ignore[no-untyped-def]
    return self.kind.gains


@overload_method(LossType, "box", jit_options=METHOD_OPTIONS)
def _box(self, y: Any) -> Any:  # type: ignore[no-untyped-def]
    return self.kind.box
