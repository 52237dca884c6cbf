"""Bounds on the roundoff in residuals, and the test for a zero scale."""

import math

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.backends.dispatch import count_large_terms, sum_inlier_terms, sum_inverse_responses
from pyrlm.backends.protocol import AnyBackend
from pyrlm.jit.decorators import jit_callee
from pyrlm.linalg.equilibration import bound_term_magnitude
from pyrlm.linalg.triangular import EPSILON

MIN_SCALE = 1e-157
"""In equilibrated units. Below it the squares of residuals underflow."""
TINY = 1e-300
MAX_RELATIVE_ROUNDOFF = 1e-4
"""The largest roundoff of an exact fit, relative to the median response."""
ZERO_RESIDUAL_MULTIPLE = 1000.0
"""A residual counts as zero up to this multiple of the roundoff bound."""
_MAX_TERM_ROUNDOFF = 1e-10  # relative to the term magnitude of the median row


@jit_callee
def median_term_reaches(backend: AnyBackend, coefficients: FloatArray, bound: float) -> bool:
    """Return whether the median of |y| + Σ|xⱼβⱼ|, over the rows with y ≠ 0, is at least `bound`."""
    large_count, count = count_large_terms(backend, coefficients, bound)
    return bool(2.0 * large_count >= count)


@jit_callee
def bound_roundoff(backend: AnyBackend, coefficients: FloatArray, scale: float) -> float:
    """Return the roundoff in the residuals of `coefficients`, or 0 if `scale` is far above it."""
    relative_error = EPSILON * (8.0 + math.sqrt(math.sqrt(backend.n)))
    if scale > relative_error * bound_term_magnitude(backend.column_max_abs, coefficients):
        return 0.0
    # One huge outlier would inflate that bound, so average over the inliers.
    magnitude_sum, inlier_count = sum_inlier_terms(backend, coefficients, scale)
    # If y is mostly 0, the inliers' terms are themselves the roundoff of the other responses.
    inverse_sum, nonzero_count = sum_inverse_responses(backend)
    harmonic_mean = nonzero_count / max(inverse_sum, TINY)
    bound = relative_error * float(max(magnitude_sum / max(inlier_count, TINY), harmonic_mean))
    # One huge inlier, such as a sentinel value in both x and y, inflates the average too.
    bound = min(bound, 1e290)
    while bound >= scale and not median_term_reaches(
        backend, coefficients, bound / _MAX_TERM_ROUNDOFF
    ):
        bound /= 10.0
    return bound


@jit_callee
def threshold_scale(backend: AnyBackend, coefficients: FloatArray, scale: float) -> float:
    """Return `scale` if it exceeds the roundoff bound; else 0 for an exact fit, or that bound.

    A sentinel value in a factor's baseline level gives huge coefficients that cancel in the other
    rows. Their residuals are then zero although the fit is not exact, and the bound is the scale.
    """
    bound = bound_roundoff(backend, coefficients, scale)
    if scale > bound:
        return scale
    is_exact = median_term_reaches(backend, np.zeros(backend.p), bound / MAX_RELATIVE_ROUNDOFF)
    return 0.0 if is_exact else bound


def check_scale_underflow(scale: float) -> None:
    if 0 < scale < MIN_SCALE:
        raise ValueError(
            "the residuals are too small relative to the largest value of 'y' for float64 to hold "
            "the squares of both: remove that value, or rescale 'y'"
        )
