"""Numba pipelines that optimise a kernel and its callees once.

Numba optimises each function together with all its callees and makes machine code of the result, although only the
outermost one's is ever run. Leaving both steps to that one takes a third off the time.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Skip the declarations, for each of which Numba would build a pass manager."""
        module.data_layout = self._codegen._data_layout
        defined = [function for function in module.functions if not function.is_declaration]
        super()._optimize_functions(SimpleNamespace(functions=defined))


class _Unassembled(_Library):
    """LLVM code that can be linked into another library, and cannot be run."""

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class ForLinking(Compiler):
    """For a function that only compiled code calls."""

    def define_pipelines(self) -> Any:
        self.state.library = _Unassembled(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


class _Whole(_Library):
    """A kernel with all its callees. They are made private, so that their unused arguments can be dropped."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class ForRunning(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _Whole(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return super().define_pipelines()
