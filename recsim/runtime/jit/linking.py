"""Optimise each kernel once, together with everything that it calls.

Numba optimises every function that a kernel calls, down to `max` and `np.empty`, and makes machine
code for it. It then links it into the caller and does it all again. Only the last round is needed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding, ir
from numba.core.codegen import JITCodeLibrary

# This reaches into Numba. A release that it was not tested with compiles in the usual way.
_ENVIRONMENT, _PYTHON_WRAPPER = "_ZN08NumbaEnv", "_ZN7cpython"


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        if self._is_called_from_python():
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        whole: Any = self._final_module  # type: ignore[has-type]
        if not self._is_called_from_python():
            for function in whole.functions:
                if not function.is_declaration and function.linkage == binding.Linkage.external:
                    function.linkage = "linkonce_odr"  # Dropped from a caller that inlines it.
            # What is loaded holds only the variables that Numba writes to.
            variables = self.create_ir_module(self.name)
            for name in (variable.name for variable in whole.global_variables):
                if name.startswith(_ENVIRONMENT):
                    pointer = ir.GlobalVariable(variables, ir.IntType(8).as_pointer(), name)
                    pointer.linkage, pointer.initializer = "common", pointer.value_type(None)
            self._shared_module, self._final_module = whole, binding.parse_assembly(str(variables))
        super()._finalize_final_module()

    def _is_called_from_python(self) -> bool:
        return any(one.name.startswith(_PYTHON_WRAPPER) for one in self._final_module.functions)


@contextmanager
def optimising_once(context: Any) -> Iterator[None]:
    """The caller holds Numba's compiler lock, so the application's own functions are unaffected."""
    context.refresh()  # Numba's runtime is compiled here, and needs machine code of its own.
    codegen = context.codegen()
    usual = codegen._library_class
    codegen._library_class = _Library
    try:
        yield
    finally:
        codegen._library_class = usual
