"""Calls from compiled code to a Python function of one float, whose exception is kept for later."""

import ctypes
from collections.abc import Callable, Generator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

_PROTOTYPE = ctypes.CFUNCTYPE(None, ctypes.c_double)


class Callback:
    """Its `address`, which is a float so that it fits in a record, is valid while it exists."""

    def __init__(self, function: Callable[[float], object]) -> None:
        self.errors: list[BaseException] = []
        """The first exception of `function`. Later calls do nothing."""
        receiver = _receive_calls(function, self.errors)
        next(receiver)
        self._pointer = _PROTOTYPE(receiver.send)
        self.address = float(ctypes.c_void_p.from_buffer(self._pointer).value or 0)


def _receive_calls(
    function: Callable[[float], object], errors: list[BaseException]
) -> Generator[None, float]:
    # A generator resumes inside `try`. A function would start outside it, and lose a Ctrl-C there.
    try:
        while True:
            function((yield))
    except GeneratorExit:
        return
    except BaseException as error:
        errors.append(error)
    while True:
        yield


def invoke_callback(address: float, value: float) -> None:
    """Call the `Callback` at `address` with `value`."""
    _PROTOTYPE(int(address))(value)


def _emit_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, value = values
    pointer_type = ir.FunctionType(ir.VoidType(), [value.type]).as_pointer()
    builder.call(builder.inttoptr(builder.fptoui(address, ir.IntType(64)), pointer_type), [value])
    return context.get_dummy_value()


type_callable(invoke_callback)(lambda context: lambda address, value: types.none)
lower_builtin(invoke_callback, types.float64, types.float64)(_emit_call)
