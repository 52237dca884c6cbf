"""Stopping criteria of IRLS, and the detection of false convergence."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pyrlm
from tests.support import make_regression_data


@pytest.mark.parametrize("leverage", [1e5, 1e13])
def test_rejected_leverage_point_is_not_false_convergence(leverage):
    data = pyrlm.datasets.load("stackloss")
    x, y = np.column_stack([np.ones(21), data["Air.Flow"]]), data["stack.loss"].to_numpy()
    x[20, 1] = leverage
    fit = pyrlm.rlm(x, y, method="MM")
    assert (fit.w[20], fit.converged, fit.r_differences) == (0, True, ("rejected leverage",))
    assert_array_equal(fit.conv, pyrlm.rlm(x, y, method="MM", strict_r=True).conv)


@pytest.mark.filterwarnings("ignore::pyrlm.RDifferenceWarning")
@pytest.mark.parametrize("psi", ["huber", "bisquare"])
@pytest.mark.parametrize("outlier", [1e5, 1e8, 1e20])
def test_proposal_2_continues_while_scale_decreases(psi, outlier):
    x, y = make_regression_data(200, 2, coefficients=[1, 2])
    y[7] = 20
    expected = pyrlm.rlm(x, y, psi=psi, scale_est="Huber")
    y[7] = outlier
    fit = pyrlm.rlm(x, y, psi=psi, scale_est="Huber", maxit=50)
    assert [*fit.coefficients, fit.s] == pytest.approx(
        [*expected.coefficients, expected.s], rel=2e-3
    )


def test_converged_proposal_2_scale_is_not_false_convergence():
    x = np.column_stack([np.ones(12), np.arange(12)])
    y = x @ [1, 2] + np.tile([1, -1, -1, 1], 3)
    options = {"scale_est": "Huber", "init": [500, 0]}
    fit = pyrlm.rlm(x, y, **options)
    assert fit.r_differences == ()
    assert_array_equal(fit.conv, pyrlm.rlm(x, y, strict_r=True, **options).conv)
