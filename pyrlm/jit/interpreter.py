"""The semantics of compiled code in plain Python, for ``NUMBA_DISABLE_JIT=1``."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

_VECTOR_UFUNCS: dict[Any, Callable[[Any, Any], Any]] = {
    # Unlike NumPy's, these give the second operand for a NaN.
    np.minimum: lambda a, b: np.where(a < b, a, b),
    np.maximum: lambda a, b: np.where(a > b, a, b),
}


class InterpretedVector(np.ndarray):
    """A float64x8: an immutable value, whose comparisons give 1.0 or 0.0."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        # Ignoring `out` makes ``a += b`` rebind `a`, which may share its value with another name.
        return to_vector(_VECTOR_UFUNCS.get(ufunc, ufunc)(*map(np.asarray, inputs)))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        result = super().__array_function__(function, types, arguments, options)
        return to_vector(result) if function is np.where else result

    def __repr__(self) -> str:
        return f"float64x8({self.tolist()})"

    __str__ = __repr__


def to_vector(lanes: Any) -> InterpretedVector:
    """Copy eight numbers into a vector."""
    return np.array(lanes, dtype=np.float64).view(InterpretedVector)


def interpret_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` so that overflow and division by zero give inf or NaN, with no warning."""

    @functools.wraps(function)
    def kernel(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*(np.float64(a) if type(a) is float else a for a in arguments))

    return kernel
