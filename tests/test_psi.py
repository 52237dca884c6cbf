"""The psi and rho functions, and their derivatives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrlm
from pyrlm import losses
from pyrlm.psi import Psi, make_loss

U = np.linspace(-9.01, 9.01, 300)


@pytest.mark.parametrize("name", ["huber", "hampel", "bisquare"])
@pytest.mark.parametrize("deriv", [0, 1])
def test_psi_values_match_r(stream_reference, name, deriv):
    actual = getattr(pyrlm, f"psi_{name}")(stream_reference["u"], deriv=deriv)
    assert_allclose(actual, stream_reference["psi"][name][deriv], atol=1e-15)


@pytest.mark.parametrize("psi", [pyrlm.psi_huber, pyrlm.psi_hampel, pyrlm.psi_bisquare])
def test_weights_at_zero_infinity_and_nan(psi):
    assert_array_equal(psi([0, np.inf, -np.inf, np.nan]), [1, 0, 0, np.nan])


@pytest.mark.parametrize(
    "loss",
    [make_loss(name) for name in losses.FAMILIES]
    + [
        losses.Loss(family, 3.0, blend=0.4, blend_c=0.7)
        for family in (losses.BISQUARE, losses.OPTIMAL)
    ],
)
def test_psi_derivative_matches_finite_difference(loss):
    psi, step = Psi(loss), 1e-6
    slope = ((U + step) * psi(U + step) - (U - step) * psi(U - step)) / (2 * step)
    assert_allclose(psi(U, deriv=1), slope, atol=1e-7)


@pytest.mark.parametrize("family", [losses.BISQUARE, losses.OPTIMAL])
def test_rho_slope_matches_u_times_finite_difference(family):
    step = 1e-6
    slope = (losses.rho(family, (U + step) ** 2) - losses.rho(family, (U - step) ** 2)) / (2 * step)
    assert_allclose(losses.compute_rho_slope(family, U**2), U * slope, atol=1e-7)
    assert losses.rho(family, np.array([0, 9, np.inf])).tolist() == [0, 1, 1]


@pytest.mark.parametrize("name", ["hampel", "bisquare", "optimal", "lqq", "welsh"])
def test_bounded_rho_is_normalized_integral_of_psi(name):
    loss, h = make_loss(name), 1e-6
    rise = losses.compute_bounded_rho(loss, U + h) - losses.compute_bounded_rho(loss, U - h)
    slope = losses.compute_rho_supremum(loss) * rise / (2 * h)
    assert_allclose(slope, U * Psi(loss)(U), atol=1e-7)
    assert losses.compute_bounded_rho(loss, np.array([0, 1e3])).tolist() == [0, 1]


@pytest.mark.parametrize("name", ["lqq", "welsh"])
def test_compiled_loss_gives_same_m_fit_as_numpy_loss(name):
    data, psi = pyrlm.datasets.load("stackloss"), Psi(make_loss(name))
    compiled = pyrlm.rlm("stack.loss ~ .", data, psi=name, maxit=99)
    interpreted = pyrlm.rlm("stack.loss ~ .", data, psi=lambda u: psi(u), maxit=99)
    assert_allclose(compiled.coefficients, interpreted.coefficients, rtol=1e-10)
    assert pyrlm.tuning.efficiency(psi.loss.c, name) == pytest.approx(0.95, abs=1e-4)
    assert_array_equal(psi([0, np.inf]), [1, 0])
    assert_array_equal(psi([0, np.inf], deriv=1), [1, 0])
