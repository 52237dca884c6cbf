"""Interrupt-safe conversion of a kernel's return value to a Python object.

numba calls Python functions to box an array or a boxed tuple, and does not check them for
errors. A KeyboardInterrupt that arrived during the kernel is raised inside the first of them,
and the process crashes. Boxing by C calls alone defers the interrupt until the kernel returns.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core.compiler import Compiler
from numba.core.pythonapi import PythonAPI


class _BoxingAPI(PythonAPI):  # type: ignore[misc]
    def from_native_value(self, numba_type: Any, value: Any, environment: Any = None) -> Any:
        def get_constant(python_object: Any) -> Any:
            return environment.read_const(environment.add_const(python_object))

        if isinstance(numba_type, types.BaseNamedTuple):
            fields = super().from_native_value(types.Tuple(numba_type.types), value, environment)
            arguments = [get_constant(numba_type.instance_class), fields]
            boxed = self.call_function_objargs(get_constant(tuple.__new__), arguments)
            self.decref(fields)
            return boxed
        if isinstance(numba_type, types.Array):
            # The only object that numba unpickles here is the class of the array.
            builder = PythonAPI(self.context, self.builder)
            builder.unserialize = lambda pickled: get_constant(np.ndarray)
            return builder.from_native_value(numba_type, value, environment)
        return super().from_native_value(numba_type, value, environment)


class InterruptibleCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        context = self.state.targetctx.subtarget()
        context.get_python_api = lambda builder: _BoxingAPI(context, builder)
        self.state.targetctx = context
