"""The studentized range against closed forms and SciPy, and the handling of missing p-values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from pyrlm.inference.multiplicity import adjust_p_values, compute_tukey_p_values

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("df", [1, 2.5, 8, 100, 1e5, 1e8, np.inf])
def test_range_of_two_means_gives_t_test_far_into_tail(df):
    t = np.array([1e-9, 0.3, -2, 6, 25])
    assert_allclose(compute_tukey_p_values(t, 2, df), 2 * stats.t.sf(np.abs(t), df), rtol=1e-9)


@pytest.mark.parametrize(
    ("mean_count", "df"), [(3, 2), (6, 40), (50, 7), (500, 3000), (20, np.inf)]
)
def test_tukey_p_values_match_scipy(mean_count, df):
    t = np.array([0.5, 2.5, 4.5])
    expected = stats.studentized_range.sf(np.sqrt(2) * t, mean_count, df)
    assert_allclose(compute_tukey_p_values(t, mean_count, df), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("df", [5, np.inf])
def test_tukey_p_values_of_extreme_statistics(df):
    actual = compute_tukey_p_values(np.array([0, np.nan, np.inf, 1e200]), 4, df)
    assert_array_equal(actual, [1, np.nan, 0, 0])


@pytest.mark.parametrize(
    ("method", "expected"),
    [("BH", [0.04, 0.03, 0.04]), ("holm", [0.06, 0.03, 0.06]), ("bonferroni", [0.12, 0.03, 0.09])],
)
def test_missing_p_value_does_not_count_as_test(method, expected):
    adjusted = adjust_p_values(np.array([0.04, np.nan, 0.01, 0.03]), method)
    assert_allclose(adjusted, np.insert(expected, 1, np.nan))
