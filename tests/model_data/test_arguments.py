"""Calls that follow R's or statsmodels' conventions."""

import numpy as np
import pytest

import pyrlm

HILLS = pyrlm.datasets.load("hills")


@pytest.mark.parametrize("w", [1 / HILLS.dist**2, "1/dist^2"])
def test_w_is_read_as_weights_for_a_formula(w):
    # R: rlm(time ~ dist, hills, w = 1/dist^2) equals the fit with weights = 1/dist^2.
    expected = pyrlm.rlm("time ~ dist", HILLS, weights="1/dist^2")
    assert expected.s != pyrlm.rlm("time ~ dist", HILLS).s
    assert pyrlm.rlm("time ~ dist", HILLS, w=w).s == expected.s
    fits = pyrlm.rlm_many("time ~ dist", HILLS.assign(g=1), by="g", w=w)
    assert fits.s[1] == pytest.approx(expected.s)


def test_w_beside_weights_sets_the_initial_weights():
    fit = pyrlm.rlm("time ~ dist", HILLS, np.ones(35), w=1 / HILLS.dist**2)
    assert list(fit.weights) == [1] * 35
    assert fit.conv[0] != pyrlm.rlm("time ~ dist", HILLS).conv[0]


@pytest.mark.parametrize(
    ("function", "options"), [(pyrlm.rlm, {}), (pyrlm.lqs, {}), (pyrlm.rlm_many, {"by": "g"})]
)
def test_formula_keyword(function, options):
    data = HILLS.assign(g=1)
    expected = function("time ~ dist", data, **options).coefficients
    assert function(formula="time ~ dist", data=data, **options).coefficients.equals(expected)
    with pytest.raises(TypeError, match="give the data as data="):
        function(data, formula="time ~ dist")
    with pytest.raises(TypeError, match="'x' is missing"):
        function()


@pytest.mark.parametrize("function", [pyrlm.rlm, pyrlm.lqs])
def test_swapped_arguments_are_named_as_the_cause(function):
    with pytest.raises(ValueError, match=r"predictors go first, as in rlm\(X, y\)"):
        function(HILLS.time, HILLS[["dist", "climb"]])
