"""Each invalid input has the same outcome through every entry point."""

import warnings

import dask.array as da
import numpy as np
import pytest

import pyrlm
from pyrlm.errors import SingularError
from tests.support import make_regression_data

X, Y = make_regression_data(40)
ONES = np.ones(40)


def replace_value(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def to_dask(value):
    return da.from_array(value, 16) if isinstance(value, np.ndarray) else value


def fit_on_dask(**arguments):
    return pyrlm.rlm(**{name: to_dask(value) for name, value in arguments.items()})


def fit_in_batch(y, **arguments):
    return pyrlm.rlm_many(y=y[:, None], **arguments)[0]


def fit_in_dask_batch(y, **arguments):
    return pyrlm.rlm_many(y=to_dask(y[:, None]), **arguments)[0]


# Each entry point, with the arguments that it does not have.
ENTRY_POINTS = {
    "M": (pyrlm.rlm, ()),
    "MM": (lambda **arguments: pyrlm.rlm(method="MM", **arguments), ()),
    "S": (lambda **arguments: pyrlm.rlm(method="S", **arguments), ()),
    "dask": (fit_on_dask, ()),
    "batch": (fit_in_batch, ("w",)),
    "dask batch": (fit_in_dask_batch, ("w",)),
    "lqs": (lambda **arguments: pyrlm.lqs(intercept=False, **arguments), ("w", "weights")),
}
INVALID_INPUTS = {
    "infinite x": ({"x": replace_value(X, (21, 1), np.inf)}, "inf in row 21 of column 'X2'"),
    "infinite y": ({"y": replace_value(Y, 33, -np.inf)}, "in 'y': -inf in row 33"),
    "range of y": (
        {"y": replace_value(Y * 1e-300, 7, 1e300)},
        r"dynamic range of 'y' is too large for float64: 1e\+300 in row 7",
    ),
    "range of x": (
        {"x": replace_value(X * 1e-300, (17, 2), 1e300)},
        "dynamic range of 'x' .* in row 17 of column 'X3'",
    ),
    "coefficient overflow": ({"x": X * 1e-200, "y": Y * 1e200}, "overflows the range"),
    "coefficient underflow": ({"x": X * 1e200, "y": Y * 1e-200}, "coefficient is too small"),
    "aliased column": ({"x": X[:, [0, 1, 1]]}, "singular.* earlier columns: 'X3'"),
    "too few rows": ({"x": X[:2], "y": Y[:2]}, "singular.*3 columns need at least 3 rows"),
    "negative weight": ({"weights": replace_value(ONES, 20, -1)}, "'weights' is -1.0 in row 20"),
    "infinite weight": ({"weights": replace_value(ONES, 20, np.inf)}, "'weights' is inf in row 20"),
    "zero weights": ({"weights": 0 * ONES}, "too few rows have positive 'weights'"),
    "small weight sum": ({"weights": ONES / 20, "wt_method": "case"}, "but it is 2$"),
    "huge weight sum": ({"weights": ONES * 1e308, "wt_method": "case"}, "but it is inf$"),
    "negative w": ({"w": replace_value(ONES, 39, -2)}, "'w' is -2.0 in row 39"),
    "huge w": ({"w": replace_value(ONES, 0, 1e200)}, r"largest of 'w' .* not 1e\+200"),
}


@pytest.mark.filterwarnings("ignore::pyrlm.ConvergenceWarning")  # a batch counts its failures
@pytest.mark.parametrize(
    ("input_name", "entry_name"),
    [
        (input_name, entry_name)
        for input_name, (arguments, _) in INVALID_INPUTS.items()
        for entry_name, (_, absent_names) in ENTRY_POINTS.items()
        if arguments.keys().isdisjoint(absent_names)
    ],
)
def test_invalid_input_raises_the_same_error(input_name, entry_name):
    (arguments, message), (fit, _) = INVALID_INPUTS[input_name], ENTRY_POINTS[entry_name]
    with pytest.raises(ValueError, match=message) as raised:
        fit(**{"x": X, "y": Y} | arguments)
    assert isinstance(raised.value, SingularError) == ("singular" in str(raised.value))


@pytest.mark.parametrize("fit", [pyrlm.rlm, fit_on_dask, fit_in_batch, fit_in_dask_batch])
def test_mm_does_not_warn_about_unit_case_weights(fit):
    with warnings.catch_warnings(action="error"):
        actual = fit(x=X, y=Y, weights=ONES, wt_method="case", method="MM")
    np.testing.assert_allclose(actual.coefficients, pyrlm.rlm(X, Y, method="MM").coefficients)


def test_bootstrap_and_fit_label_their_limits_alike():
    fit = pyrlm.rlm("time ~ dist", pyrlm.datasets.load("hills"))
    assert list(fit.bootstrap(20).confint(0.999)) == list(fit.confint(0.999))
    assert list(fit.confint(0.999)) == ["0.05 %", "99.95 %"]
