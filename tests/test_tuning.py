"""`pyrlm.tuning` against published tables and adaptive integration."""

import math

import numpy as np
import pytest
from scipy.integrate import quad

import pyrlm
from pyrlm import tuning

# From S. Tagawa's Nanzan University thesis on MM and τ estimators, truncated or rounded to 1e-3.
CONSTANTS = [1.547, 1.984, 2.253, 2.561, 3.421, 4.092, 4.685]
TAU_CONSTANTS = [1.547, 2.253, 3.421, 4.685, 5.246, 5.813, 6.081]
LOSSES = ["bisquare", "optimal", "huber", "hampel", "lqq", "welsh"]


def test_published_breakdown_points():
    published = [0.500, 0.401, 0.350, 0.300, 0.200, 0.150, 0.120]
    assert [tuning.breakdown(c) for c in CONSTANTS] == pytest.approx(published, abs=1e-3)


def test_published_efficiencies():
    # The thesis prints 0.458 for the second. Adaptive integration, below, gives 0.4603 too.
    published = [0.287, 0.4603, 0.560, 0.661, 0.847, 0.917, 0.949]
    assert [tuning.efficiency(c) for c in CONSTANTS] == pytest.approx(published, abs=1e-3)


def test_published_tau_table():
    efficiencies = [tuning.tau_efficiency(1.547, c) for c in TAU_CONSTANTS]
    weights = [tuning.tau_weight(1.547, c) for c in TAU_CONSTANTS]
    assert efficiencies == pytest.approx(
        [0.287, 0.429, 0.704, 0.878, 0.917, 0.942, 0.951], abs=1e-3
    )
    assert weights == pytest.approx([1.569, 0.777, 0.242, 0.081, 0.053, 0.036, 0.031], abs=1e-3)


def test_published_constants_of_the_optimal_loss():
    assert tuning.breakdown(0.4046, psi="optimal") == pytest.approx(0.5, abs=1e-4)
    assert tuning.breakdown(1.09, psi="optimal") == pytest.approx(0.1278, abs=1e-4)
    assert tuning.tau_efficiency(0.4046, 1.09, psi="optimal") == pytest.approx(0.95, abs=5e-3)


def integrate_over_normal(function, knots):
    def integrand(z):
        return float(function(z)) * math.exp(-z * z / 2) * math.sqrt(2 / math.pi)

    return quad(integrand, 0, 40, points=knots, epsabs=1e-14, epsrel=1e-12)[0]


@pytest.mark.parametrize("c", [0.3, 1.984, 4.685, 20.0])
@pytest.mark.parametrize("name", ["bisquare", "huber", "hampel"])
def test_efficiency_matches_adaptive_quadrature(name, c):
    constants = {"bisquare": {"c": c}, "huber": {"k": c}}.get(
        name, {"a": c / 4, "b": c / 2, "c": c}
    )
    psi, knots = getattr(pyrlm, f"psi_{name}"), [c / 4, c / 2, c]
    mean_derivative = integrate_over_normal(lambda z: psi(z, **constants, deriv=1), knots)
    mean_square = integrate_over_normal(lambda z: (z * psi(z, **constants)) ** 2, knots)
    assert tuning.efficiency(c, psi=name) == pytest.approx(
        mean_derivative**2 / mean_square, rel=1e-9
    )


@pytest.mark.parametrize("psi", ["bisquare", "optimal"])
@pytest.mark.parametrize("value", [0.35, 0.5, 0.9, 0.999])
def test_inverses_for_bounded_losses(psi, value):
    assert tuning.breakdown(tuning.c_for_breakdown(value, psi), psi) == pytest.approx(value, 1e-12)
    c0 = tuning.c_for_breakdown(0.5, psi)
    c2 = tuning.c2_for_efficiency(value, c0, psi)
    assert tuning.tau_efficiency(c0, c2, psi) == pytest.approx(value, 1e-12)


@pytest.mark.parametrize("psi", LOSSES)
@pytest.mark.parametrize("value", [0.7, 0.95, 0.9999])
def test_inverse_of_efficiency(psi, value):
    assert tuning.efficiency(tuning.c_for_efficiency(value, psi), psi) == pytest.approx(
        value, 1e-12
    )


@pytest.mark.parametrize(
    ("method", "psi", "constants"),
    [
        ("M", "huber", lambda c: {"k": c}),
        ("M", "hampel", lambda c: {"a": c / 4, "b": c / 2, "c": c}),
        ("MM", "bisquare", lambda c: {"c": c}),
    ],
)
def test_efficiency_option_matches_explicit_constants(method, psi, constants):
    data = pyrlm.datasets.load("stackloss").to_numpy(float)
    x, y = np.column_stack([np.ones(21), data[:, :3]]), data[:, 3]

    def fit_coefficients(**options):
        return pyrlm.rlm(x, y, method=method, psi=psi, maxit=200, **options).coefficients.tolist()

    expected = fit_coefficients(**constants(tuning.c_for_efficiency(0.9, psi)))
    assert fit_coefficients(efficiency=0.9) == expected != fit_coefficients()


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (tuning.breakdown, (0,), ValueError, "'c' must lie between"),
        (tuning.breakdown, (1.5, "huber"), ValueError, "'bisquare', 'optimal'"),
        (tuning.efficiency, ("4",), TypeError, "'c' must be a number"),
        (tuning.tau_weight, (1.5, math.inf), ValueError, "'c2' must lie between"),
        (tuning.c_for_breakdown, (math.nan,), ValueError, "NaN"),
        (tuning.c_for_breakdown, (0,), ValueError, "between 0 and 1"),
        (tuning.c_for_efficiency, (95,), ValueError, "between 0 and 1"),
        (tuning.c_for_efficiency, (1,), ValueError, "between 0 and 1"),
        (tuning.c_for_efficiency, (0.5, "huber"), ValueError, "between 0.637 and 1"),
        (tuning.c2_for_efficiency, (0.2, 1.547), ValueError, "between 0.287 and 1"),
    ],
)
def test_invalid_argument_error_names_parameter(function, arguments, error, message):
    with pytest.raises(error, match=message):
        function(*arguments)
