"""Operations that kernels have as LLVM instructions, and Python as a call of NumPy."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.typing.templates import AbstractTemplate
from numba.extending import lower_builtin


def primitive(signature: Any, generate: Callable[..., Any]) -> Callable[[Any], Any]:
    """Return a decorator that lets kernels call a Python function, for which `generate` writes their code.

    The signature may be a function of the arguments' types. The arguments are cast to it.
    """

    def decorate(function: Any) -> Any:
        class Typing(AbstractTemplate):
            key = staticmethod(function)

            def generic(self, kinds: Any, _: Any) -> Any:
                return signature if hasattr(signature, "args") else signature(*kinds)

        lower_builtin(function, types.VarArg(types.Any))(generate)
        function._numba_type_ = types.Function(Typing)
        return function

    return decorate
