"""Decorators that compile a function on first use, and cache it on disk."""

import gc
import sys
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core.compiler import Compiler

from pyrlm.jit.boxing import InterruptibleCompiler
from pyrlm.jit.cache import KernelCache
from pyrlm.jit.interpreter import interpret_kernel

IS_JIT_DISABLED = bool(numba.config.DISABLE_JIT)
_NOTICE = "pyrlm: compiling its kernels for this machine, once; this takes some seconds."


class _FastCompiler(Compiler):  # type: ignore[misc]
    """Prints one notice on a terminal when compilation starts, and speeds up the compiler.

    Garbage collection, and an optimization level that cannot improve explicit SIMD code, would
    take a fifth of the time. Both settings change only while numba's compiler lock is held for one
    of pyrlm's functions.
    """

    has_notified = False

    def compile_extra(self, function: Any) -> Any:
        if not _FastCompiler.has_notified and sys.stderr is not None and sys.stderr.isatty():
            print(_NOTICE, file=sys.stderr)
        _FastCompiler.has_notified = True
        optimization_level, was_gc_enabled = numba.config.OPT, gc.isenabled()
        try:
            numba.config.OPT = type(optimization_level)(min(optimization_level, 2))
            gc.disable()
            return super().compile_extra(function)
        finally:
            numba.config.OPT = optimization_level
            if was_gc_enabled:
                gc.enable()


class _KernelCompiler(InterruptibleCompiler, _FastCompiler):
    pass


def _create_dispatcher(function: Callable[..., Any], *, uses_cache: bool, **options: Any) -> Any:
    if IS_JIT_DISABLED:
        return interpret_kernel(function)
    options.setdefault("pipeline_class", _FastCompiler)
    dispatcher = numba.njit(function, error_model="numpy", no_cfunc_wrapper=True, **options)
    if uses_cache:
        dispatcher._cache = KernelCache(function)
    return dispatcher


def jit_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for calls from Python, without the GIL, and from compiled code."""
    kernel = _create_dispatcher(
        function, uses_cache=True, nogil=True, pipeline_class=_KernelCompiler
    )
    return cast(Function, kernel)


def register_jit_implementation[Function: Callable[..., Any]](
    compiled: Any, function: Function
) -> Function:
    """Make compiled code that calls the Python `function` call `compiled` instead."""
    if not IS_JIT_DISABLED:
        vars(function).update(compiled=compiled, _numba_type_=numba.typeof(compiled))
    return function


def is_cached(function: Callable[..., Any]) -> bool:
    """Return whether a call of the registered implementation of `function` needs no compilation."""
    return IS_JIT_DISABLED or bool(vars(function)["compiled"]._cache.has_entry())


def jit_callee[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` only for compiled callers, which is faster. Python interprets it."""
    compiled = _create_dispatcher(function, uses_cache=True, no_cpython_wrapper=True)
    return register_jit_implementation(compiled, function)


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """As `jit_callee`, and inline `function` into its callers."""
    compiled = _create_dispatcher(
        function, uses_cache=False, no_cpython_wrapper=True, forceinline=True
    )
    return register_jit_implementation(compiled, function)
