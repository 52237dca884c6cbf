"""Elementwise functions of NumPy arrays, which `jit.simd` overloads for SIMD vectors."""

from typing import Any

import numpy as np

type Vector = Any
"""A NumPy array in Python, or a float64x8 in a kernel."""


def minimum(values: Vector, bound: Vector) -> Vector:
    return np.minimum(values, bound)


def maximum(values: Vector, bound: Vector) -> Vector:
    return np.maximum(values, bound)


def exp(values: Vector) -> Vector:
    return np.exp(values)


def where(condition: Vector, if_true: Vector, if_false: Vector) -> Vector:
    return np.where(condition, if_true, if_false)


def multiply_optional(*factors: Any) -> Any:
    """Return the product of the factors that are not None, or None if all are."""
    product = None
    for factor in factors:
        if factor is not None:
            product = factor if product is None else product * factor
    return product
