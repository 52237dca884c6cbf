"""A 40 × 3 regression with four outliers, and fixtures over the methods of `rlm` and `lqs`."""

import functools
import warnings

import numpy as np
import pytest

import pyrlm
from tests.support import make_regression_data

METHODS = ["M", "MM", "S", "tau"]


@pytest.fixture(autouse=True)
def _raise_on_warnings():
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", pyrlm.RDifferenceWarning)


@pytest.fixture
def x():
    return make_regression_data(40)[0]


@pytest.fixture
def y(x):
    return x @ [1, 2, 3] + np.random.default_rng(1).normal(size=40) + 15 * (np.arange(40) < 4)


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


@pytest.fixture(params=[*METHODS, "lqs lts", "lqs lms", "lqs S"])
def fit_model(request):
    """``fit_model(x, y)`` for each method of `rlm` and `lqs`."""
    if request.param in METHODS:
        return functools.partial(pyrlm.rlm, method=request.param)
    return functools.partial(pyrlm.lqs, method=request.param[4:], intercept=False)
