"""Out-of-range options, invalid user-defined psi functions, and calls that exceed a limit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyrlm


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "'k' must be positive"),
        ({"k": np.nan}, "'k' must be a number"),
        ({"k": 10**400}, "'k' is beyond the range"),
        ({"psi": "bisquare", "c": 1e-8}, "constant of psi is too small"),
        ({"psi": "hampel", "a": 5}, "a <= b <= c"),
        ({"scale_est": "Huber", "k2": 1e-8}, "'k2' must lie between"),
        ({"method": "S", "c0": 1e300}, "'c0' must lie between"),
        ({"method": "tau", "c2": 1e-8}, "'c2' must lie between"),
        ({"method": "S", "c0": 1.5, "breakdown": 1e-300}, "'breakdown' must lie between"),
        ({"efficiency": 95}, "'efficiency' must lie between"),
        ({"maxit": 10**9}, "'maxit' must be at most"),
        ({"method": np.array(["M", "S"])}, "'method' should be one of"),
        ({"init": [1e308] * 3}, "'init' is so large"),
        ({"init": {"a": 1}}, "a dict for 'init'"),
        ({"w": np.full(40, 1e308)}, "the largest of 'w'"),
        ({"weights": np.full(40, 1e308), "wt_method": "case"}, "at most 1e"),
        ({"method": "MM", "lqs_control": {"psamp": 41}}, "'psamp' and 'nsamp' allow none"),
        ({"method": "MM", "lqs_control": {"psamp": 10**10}}, "'psamp' must be at most"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_out_of_range_option_error_names_the_option(options, message, x, y):
    with pytest.raises(ValueError, match=message):
        pyrlm.rlm(x, y, **options)


@pytest.mark.parametrize("k", [1e300, np.inf, np.array(1e8)])
def test_large_tuning_constant_gives_least_squares(x, y, k):
    assert_allclose(pyrlm.rlm(x, y, k=k).coefficients, np.linalg.lstsq(x, y)[0])


@pytest.mark.parametrize("scale_est", ["MAD", "Huber"])
def test_init_of_1e200_converges_to_same_scale(x, y, scale_est):
    options = {"scale_est": scale_est, "maxit": 200, "acc": 1e-10}
    fit = pyrlm.rlm(x, y, init=[1e200] * 3, **options)
    assert_allclose(fit.s, pyrlm.rlm(x, y, **options).s)


def test_mm_rejects_exact_fit_of_other_data_as_init(x, y):
    with pytest.raises(ValueError, match="not of these data"):
        pyrlm.rlm(x, y, method="MM", init=pyrlm.rlm(x, x[:, 1], method="S"))


@pytest.mark.parametrize(
    ("psi", "message"),
    [
        (lambda u: u * np.nan, "psi returned nan"),
        (lambda u: -abs(u), "negative weights not allowed: psi returned -"),
        (lambda u: np.ma.masked_greater(1 + abs(u), 3), "psi returned nan"),
        (lambda u: 1.0, r"psi returned shape \(\)"),
        (lambda u: u[:, None], r"psi returned shape \(40, 1\)"),
        (lambda u: u * 1j, "psi must return real numbers"),
        (lambda u: None, "psi must return real numbers"),
        (lambda u: u * 0, "every row has weight 0"),
    ],
)
def test_invalid_psi_return_value_raises_with_cause(psi, message, x, y):
    with pytest.raises((ValueError, TypeError), match=message):
        pyrlm.rlm(x, y, psi=psi)


def test_exception_in_psi_propagates(x, y):
    with pytest.raises(ZeroDivisionError):
        pyrlm.rlm(x, y, psi=lambda u: 1 // 0)
    with pytest.raises(ZeroDivisionError):
        pyrlm.rlm_many(x, np.column_stack([y, y]), psi=lambda u: 1 // 0)


class HuberInPlace:
    def __call__(self, u, deriv=0):
        u[:] = pyrlm.psi_huber(u, deriv=deriv)
        return u


def test_psi_may_modify_its_argument_in_place(x, y):
    actual, expected = pyrlm.rlm(x, y, psi=HuberInPlace()), pyrlm.rlm(x, y)
    for kind in ("XtX", "HC0"):
        assert_allclose(actual.vcov(kind), expected.vcov(kind))
    assert_allclose(
        pyrlm.rlm_many(x, y[:, None], psi=HuberInPlace()).std_errors[0], expected.std_errors
    )
    assert_allclose(actual.psi([0, 4]), expected.psi([0, 4]))


def test_fit_with_importable_psi_is_picklable(x, y):
    result = pyrlm.rlm(x, y, psi=np.cosh, maxit=1, acc=np.inf)
    assert pickle.loads(pickle.dumps(result)).psi.function is np.cosh


def test_calls_exceeding_size_limits_raise(x, y):
    values = np.arange(100_000.0)
    with pytest.raises(ValueError, match="more than 1,000,000,000 subsets"):
        pyrlm.lqs(np.column_stack([values, values**2]), values, nsamp="exact")
    for ids, message in ((values, "is this an ID"), (values // 2, "50,000 columns")):
        with pytest.raises(ValueError, match=message):
            pyrlm.rlm("y ~ factor(id)", {"y": values, "id": ids})
    with pytest.raises(ValueError, match="between 1 and 5000 columns"):
        pyrlm.rlm_many(np.ones((3, 100_000)), x[:3])
    with pytest.raises(ValueError, match="fit fewer at a time"):
        pyrlm.rlm_many(np.ones((20, 4000)), np.ones((20, 2000)))
    with pytest.raises(ValueError, match="at most 1e18 cases"):
        pyrlm.rlm(x, y, np.full(40, 1e30), wt_method="case").bootstrap()
    with pytest.raises(ValueError, match="'draws' must be at most 5000000"):
        pyrlm.rlm(np.eye(200), np.ones(200)).bootstrap(10**7)
    with pytest.raises(ValueError, match="'size' must be at most"):
        pyrlm.RRandom(1).sample(10**12)


def test_degenerate_responses_do_not_affect_other_batch_fits(method, x, y):
    responses = np.column_stack([y * np.nan, y * np.inf, y * 0, y * 1e300, y])
    with pytest.warns(pyrlm.ConvergenceWarning, match="1 failed, 1 singular"):
        fits = pyrlm.rlm_many(x, responses, method=method)
    std_errors = pyrlm.rlm(x, y, method=method).std_errors
    assert_allclose(fits.std_errors, np.outer([np.nan, np.nan, 0, 1e300, 1], std_errors))


def test_rlm_many_with_duplicate_labels_bad_index_or_empty_by(x, y):
    responses = pd.DataFrame(np.column_stack([y, y]), columns=["a", "a"])
    fits = pyrlm.rlm_many(x[:, 0], responses, init=[1])
    assert fits[-1].s == pyrlm.rlm(x[:, 0], y, init=[1]).s
    with pytest.raises(TypeError, match="'a' does not select exactly one fit"):
        fits["a"]
    with pytest.raises(IndexError, match="2 is beyond the 2 fits"):
        fits[2]
    with pytest.raises(TypeError, match="needs data and groups"):
        pyrlm.rlm_many("y ~ 1", {"y": y}, by=[])
    with pytest.raises(ValueError, match="more than one column named 'a'"):
        pyrlm.rlm_many("a ~ 1", responses.assign(g=1), by="g")


@pytest.mark.parametrize(
    "call",
    [
        lambda x, y: pyrlm.rlm(x, y, maxit=1),
        lambda x, y: pyrlm.rlm("y ~ a", {"y": y, "a": x[:, 1]}, method="MM", c=1),
        lambda x, y: pyrlm.lqs(x[:, 1], y, nsamp=10**6),
        lambda x, y: pyrlm.rlm_many(x, np.column_stack([y, y]), maxit=1, n_jobs=2),
        lambda x, y: pyrlm.rlm(x, y, np.full(40, 2)).predict(x, interval="prediction"),
    ],
)
def test_warnings_are_attributed_to_the_calling_line(call, x, y):
    with pytest.warns(UserWarning, match=".") as caught:
        call(x, y)
    assert {(warning.filename, warning.lineno) for warning in caught} == {
        (__file__, call.__code__.co_firstlineno)
    }
