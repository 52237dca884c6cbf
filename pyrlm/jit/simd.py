"""The numba type float64x8 and its intrinsics, for loops that are explicit SIMD code.

LLVM's auto-vectorizer rejects loops that both store and reduce, and its output takes seconds to
compile. Explicit vectors also fix the order of every sum, on every processor. They support
``+ - * /``, ``abs`` and comparisons (which give 1.0 or 0.0), with each other or with floats.

To add an intrinsic, write it as a Python function, whose body runs under ``NUMBA_DISABLE_JIT=1``,
and give it LLVM instructions with `_overload`.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

from pyrlm import elementwise
from pyrlm.array_types import FloatArray, IntArray
from pyrlm.elementwise import Vector
from pyrlm.jit.interpreter import to_vector

SIMD_WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), SIMD_WIDTH)
_INT32 = ir.IntType(32)


class _Float64x8(types.Type):  # type: ignore[misc]
    pass


_float64x8 = _Float64x8("float64x8")
register_model(_Float64x8)(lambda manager, type_: models.PrimitiveModel(manager, type_, _VECTOR))


def _emit_shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, SIMD_WIDTH)(order))


def _emit_broadcast(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _INT32(0))
    return _emit_shuffle(builder, first, [0] * SIMD_WIDTH)


def _declare_signatures(function: Any, signatures: list[Any]) -> None:
    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, argument_types: Any, keywords: Any) -> Any:
            return next((each for each in signatures if each.args == argument_types), None)

    templates.infer_global(function)(Template)


def _overload(
    function: Any, arity: int, emit: Callable[..., Any], result: Any = _float64x8
) -> None:
    """Overload `function` for vectors and floats; `emit` generates its LLVM instructions."""
    # Operators on floats alone keep their scalar meaning.
    combinations = [
        argument_types
        for argument_types in itertools.product((_float64x8, types.float64), repeat=arity)
        if _float64x8 in argument_types or function is broadcast
    ]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_emit_broadcast(builder, value) for value in values))

    _declare_signatures(function, [result(*argument_types) for argument_types in combinations])
    for argument_types in combinations:
        lower_builtin(function, *argument_types)(lower)


def _make_arithmetic(instruction: str) -> Callable[..., Any]:
    # "contract" allows fused multiply-add. Nothing is reordered, and NaN keeps its meaning.
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _make_comparison(relation: str) -> Callable[..., Any]:
    # A select between constants is one instruction on every processor; a conversion is not.
    one, zero = _VECTOR([1.0] * SIMD_WIDTH), _VECTOR(None)
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(relation, a, b), one, zero)


def _make_extremum(relation: str) -> Callable[..., Any]:
    """Select the first operand where `relation` holds, else the second, as for a NaN."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(relation, a, b), a, b)


def _emit_select(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(builder.fcmp_ordered("!=", condition, _VECTOR(None)), if_true, if_false)


def _make_intrinsic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        type_, full_name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.{name}.v{SIMD_WIDTH}f64"
        function = cgutils.get_or_insert_function(builder.module, type_, full_name)
        return builder.call(function, [vector])

    return emit


def _make_reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        for stride in (4, 2, 1):
            swapped = _emit_shuffle(builder, vector, [lane ^ stride for lane in range(SIMD_WIDTH)])
            vector = combine(builder, vector, swapped)
        return builder.extract_element(vector, _INT32(0))

    return emit


def _reduce_pairwise(combine: Callable[..., Any], values: Vector) -> Any:
    """Combine the lanes in the order of `_make_reduction`."""
    for stride in (4, 2, 1):
        values = combine(values[:stride], values[stride:])
    return values[0]


def broadcast(value: float) -> Vector:
    """Return `value` in every lane."""
    return to_vector([value] * SIMD_WIDTH)


def add_lane_index(values: Vector) -> Vector:
    """Return `values` + (0, 1, …, 7)."""
    return values + np.arange(SIMD_WIDTH)


def sqrt(values: Vector) -> Vector:
    """Return the square root of each lane."""
    return np.sqrt(values)


def floor(values: Vector) -> Vector:
    """Round each lane down."""
    return np.floor(values)


def reduce_add(values: Vector) -> Any:
    """Return the sum of the lanes."""
    return _reduce_pairwise(np.add, values)


def reduce_min(values: Vector) -> Any:
    """Return the minimum of the lanes."""
    return _reduce_pairwise(np.minimum, values)


def reduce_max(values: Vector) -> Any:
    """Return the maximum of the lanes."""
    return _reduce_pairwise(np.maximum, values)


def load(array: FloatArray, row: int, start: int) -> Vector:
    """Return ``array[row, start:start + 8]`` of a C-contiguous matrix."""
    return gather(array, row, np.arange(start, start + SIMD_WIDTH))


def store(array: FloatArray, row: int, start: int, values: Vector) -> None:
    """Set ``array[row, start:start + 8] = values``."""
    array[row, start : start + SIMD_WIDTH] = values


def gather(array: FloatArray, row: int, indices: IntArray) -> Vector:
    """Return ``array[row, indices]``, for eight indices."""
    return to_vector(array[row, indices[:SIMD_WIDTH]])


def prefetch(array: FloatArray, row: int, start: int) -> None:
    """Start loading ``array[row, start:start + 8]`` into the L2 cache."""


for _name in ("add", "sub", "mul", "truediv"):
    _emit = _make_arithmetic("f" + _name.removeprefix("true"))
    _overload(getattr(operator, _name), 2, _emit)
    _overload(getattr(operator, "i" + _name), 2, _emit)
for _name, _relation in (("lt", "<"), ("le", "<="), ("gt", ">")):
    _overload(getattr(operator, _name), 2, _make_comparison(_relation))
_overload(abs, 1, _make_intrinsic("fabs"))
_overload(sqrt, 1, _make_intrinsic("sqrt"))
_overload(floor, 1, _make_intrinsic("floor"))
_overload(elementwise.exp, 1, _make_intrinsic("exp"))
_overload(elementwise.minimum, 2, _make_extremum("<"))
_overload(elementwise.maximum, 2, _make_extremum(">"))
_overload(elementwise.where, 3, _emit_select)
_overload(broadcast, 1, lambda builder, vector: vector)
_overload(add_lane_index, 1, lambda builder, v: builder.fadd(v, _VECTOR(list(range(SIMD_WIDTH)))))
_overload(reduce_add, 1, _make_reduction(_make_arithmetic("fadd")), types.float64)
_overload(reduce_min, 1, _make_reduction(_make_extremum("<")), types.float64)
_overload(reduce_max, 1, _make_reduction(_make_extremum(">")), types.float64)


def _emit_address(context: Any, builder: Any, signature: Any, values: Any, count: int = 8) -> Any:
    """Return a vector pointer to ``array[row, start]``, for `values` = (array, row, start, …)."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    row, start = values[1:3]
    shape = cgutils.unpack_tuple(builder, array.shape)
    if context.enable_boundscheck:
        last = builder.add(start, start.type(count - 1))
        for index, length in ((row, shape[0]), (start, shape[1]), (last, shape[1])):
            cgutils.do_boundscheck(context, builder, index, length)
    element = builder.gep(array.data, [builder.add(builder.mul(row, shape[1]), start)])
    return builder.bitcast(element, _VECTOR.as_pointer())


def _emit_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_emit_address(context, builder, signature, values), align=8)


def _emit_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[3], _emit_address(context, builder, signature, values), align=8)
    return context.get_dummy_value()


def _emit_prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = builder.bitcast(_emit_address(context, builder, signature, values), cgutils.voidptr_t)
    type_ = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, type_, "llvm.prefetch.p0")
    read_access, l2_locality, data_cache = _INT32(0), _INT32(2), _INT32(1)
    builder.call(function, [address, read_access, l2_locality, data_cache])
    return context.get_dummy_value()


def _emit_gather(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    indices = context.make_array(signature.args[2])(context, builder, values[2]).data
    vector = _VECTOR(ir.Undefined)
    for lane in map(_INT32, range(SIMD_WIDTH)):
        index = builder.load(builder.gep(indices, [lane]))
        address = _emit_address(context, builder, signature, [*values[:2], index], count=1)
        value = builder.load(builder.bitcast(address, _VECTOR.element.as_pointer()))
        vector = builder.insert_element(vector, value, lane)
    return vector


_ROW = (types.float64[:, ::1], types.int64)
for _function, _signature, _emit in (
    (load, _float64x8(*_ROW, types.int64), _emit_load),
    (store, types.none(*_ROW, types.int64, _float64x8), _emit_store),
    (prefetch, types.none(*_ROW, types.int64), _emit_prefetch),
    (gather, _float64x8(*_ROW, types.int64[::1]), _emit_gather),
):
    _declare_signatures(_function, [_signature])
    lower_builtin(_function, *_signature.args)(_emit)
