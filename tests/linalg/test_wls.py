"""The QR factor of weighted least squares, and its solution, compared with NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyrlm.backends.blockwise import factor_arrays
from pyrlm.linalg import wls


@pytest.mark.parametrize(("n", "p"), [(1, 1), (7, 7), (33, 2), (1000, 5), (700, 60), (90_000, 8)])
def test_augmented_factor_matches_numpy_qr(n, p):
    rng = np.random.default_rng(n)
    x, y, w = rng.normal(size=(n, p)), rng.normal(size=n), rng.uniform(size=n)
    expected = np.linalg.qr(np.column_stack([x, y]) * np.sqrt(w)[:, None], mode="r")[:p]
    expected *= np.sign(np.diag(expected))[:, None]
    assert_allclose(factor_arrays(x, y, w), expected, atol=1e-11)


def test_aliased_columns_are_dropped_from_left_to_right():
    rng = np.random.default_rng(0)
    a, b, c, y = rng.normal(size=(4, 40))
    x = np.column_stack([a, 0 * a, b, a - 2 * b + 1e-9 * c, c, c])
    coefficients, is_aliased = wls.solve_factor(factor_arrays(x, y, np.ones(40)))
    assert is_aliased.tolist() == [False, True, False, True, False, True]
    assert_allclose(coefficients[~is_aliased], np.linalg.lstsq(x[:, ~is_aliased], y)[0])
    assert not coefficients[is_aliased].any()
