"""Starting values of the search for an S or τ estimate."""

import math

import numpy as np

from pyrlm.array_types import BoolArray, FloatArray, IntArray
from pyrlm.backends.dispatch import reweight_and_factor
from pyrlm.linalg.triangular import compute_whitening
from pyrlm.linalg.wls import solve_factor
from pyrlm.losses import STORED_WEIGHTS
from pyrlm.workspace import RESIDUAL, STORED_WEIGHT, WEIGHT, Block, get_case_weights, get_columns

_FAILURE_PROBABILITY = 1e-4
_MIN_SUBSETS, _MAX_SUBSETS = 100, 1000
_ROW_BUDGET = 20_000
_OVERSAMPLING = 12


def choose_subset_count(n: int, p: int, breakdown: float) -> int:
    """Return enough subsets that one is very likely free of outliers, up to `_MAX_SUBSETS`.

    Small data get more: their subsets are cheap, and a minimum can depend on a few specific rows.
    """
    clean_probability = (1 - min(breakdown, 0.5)) ** p
    required_count = -math.log(_FAILURE_PROBABILITY) / max(clean_probability, 1e-9)
    cheap_count = min(_ROW_BUDGET / n, 25 * p * p)
    return int(min(max(required_count, cheap_count, _MIN_SUBSETS), _MAX_SUBSETS))


def build_sampling_pool(block: Block) -> IntArray:
    """Return every row index, repeated approximately in proportion to its case weight."""
    if not block.has_case_weights:
        return np.arange(block.n)
    repeat_counts = np.rint(get_case_weights(block) * (2 * block.n / block.weight_sum))
    return np.repeat(np.arange(block.n), np.maximum(repeat_counts.astype(np.int64), 1))


def build_biased_pool(is_preferred: BoolArray) -> IntArray:
    """Return every row index, with the preferred ones repeated."""
    return np.repeat(np.arange(len(is_preferred)), np.where(is_preferred, _OVERSAMPLING, 1))


def find_downweighted_rows(block: Block) -> BoolArray:
    return block.array[WEIGHT, : block.n] < 0.4 * get_case_weights(block)


def fit_central_rows(block: Block) -> FloatArray:
    """Return least squares on the half of the rows nearest to the medians of X and y.

    With many columns no random subset is free of outliers, but this half often is.
    """
    columns, middle = get_columns(block), block.n // 2
    deviations = np.abs(columns - np.partition(columns, middle)[:, middle, None])
    mads = np.partition(deviations, middle)[:, middle, None]
    # A column that is mostly one value, such as an indicator, says nothing about outliers.
    distances = np.square(deviations / np.where(mads > 0, mads, np.inf)).sum(axis=0)
    block.array[STORED_WEIGHT, : block.n] = distances <= np.partition(distances, middle)[middle]
    coefficients, _ = solve_factor(reweight_and_factor(block, STORED_WEIGHTS))
    return coefficients


def compute_interpolation_steps(block: Block, factor: FloatArray, max_count: int) -> FloatArray:
    """Return up to (`max_count`, p) steps in β that each interpolate one downweighted row.

    Each has the least norm under `factor`: for a row of a small factor level, it moves that level
    and little else. The rows are those of the highest leverage.
    """
    is_downweighted = find_downweighted_rows(block)
    whitening = compute_whitening(factor, block.column_max_abs)
    whitened = get_columns(block)[:-1, is_downweighted].T @ whitening.T
    leverages = np.einsum("ij,ij->i", whitened, whitened)
    selected = np.argsort(-leverages)[: min(max_count, np.count_nonzero(leverages))]
    step_lengths = block.array[RESIDUAL, : block.n][is_downweighted][selected] / leverages[selected]
    return np.asarray((whitened[selected] * step_lengths[:, None]) @ whitening)
