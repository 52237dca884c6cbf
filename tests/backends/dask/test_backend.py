"""A fit of Dask arrays equals the fit in memory, for any chunking."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest

import pyrlm
from pyrlm.backends.dask import backend, tasks
from tests.backends.dask.support import (
    ROW_CHUNKS,
    N,
    X,
    Y,
    assert_close,
    assert_dask_matches_memory,
    fit_recording_warnings,
    make_outlier_data,
    make_weights,
)
from tests.support import psi_cauchy


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"psi": "hampel"},
        {"psi": "bisquare", "init": [1.0, 2.0, 3.0]},
        {"psi": psi_cauchy},
        {"psi": psi_cauchy, "test_vec": "w"},
        {"scale_est": "Huber"},
        {"test_vec": "coef"},
        {"test_vec": "w"},
        {"test_vec": None},
        {"maxit": 2},
        {"w": make_weights("zeros"), "test_vec": "w"},
        {"init": "lts", "lqs_control": {"nsamp": 50}},
        {"method": "MM"},
        {"method": "S"},
        {"method": "tau"},
    ],
    ids=lambda options: "-".join(f"{k}={v if type(v) is str else ''}" for k, v in options.items()),
)
def test_every_method_and_option_matches_memory(options):
    assert_dask_matches_memory(*make_outlier_data(), **options)


@pytest.mark.parametrize("wt_method", ["inv.var", "case"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("real", {"test_vec": None}),
        ("tenths", {}),
        ("integer", {"scale_est": "Huber"}),
        ("integer zeros", {"w": make_weights("real"), "psi": psi_cauchy}),
        ("integer zeros", {"strict_r": True}),
        ("zeros", {"method": "MM", "lqs_control": {"nsamp": 20}}),
    ],
)
def test_prior_weights_match_memory(kind, options, wt_method):
    assert_dask_matches_memory(
        *make_outlier_data(), weights=make_weights(kind), wt_method=wt_method, **options
    )


@pytest.mark.parametrize("method", ["S", "tau"])
def test_subsampled_s_and_tau_match_memory(method, monkeypatch):
    monkeypatch.setattr(tasks, "_CELLS_PER_TILE", 8000)
    with dask.config.set({"array.chunk-size": "120kB"}):
        assert_dask_matches_memory(*make_outlier_data(6000), chunks=2500, method=method)


def test_s_with_case_weights_matches_memory():
    assert_dask_matches_memory(
        *make_outlier_data(), weights=make_weights("integer zeros"), wt_method="case", method="S"
    )


def test_subset_indices_and_rng_state_match_memory(monkeypatch):
    monkeypatch.setattr(backend, "_MAX_GATHERED_CELLS", 100)
    x, y = make_outlier_data()
    streams, best_subsets = [pyrlm.RRandom(7), pyrlm.RRandom(7)], []
    for design_matrix, stream in zip([x, da.from_array(x, 100)], streams, strict=True):
        options = {"method": "MM", "seed": stream, "lqs_control": {"nsamp": 30}}
        fit = fit_recording_warnings(design_matrix, y, make_weights("zeros"), **options)[0]
        best_subsets.append(fit.start.bestone.tolist())
    assert best_subsets[0] == best_subsets[1]
    assert streams[0].runif(1) == streams[1].runif(1)


@pytest.mark.parametrize(
    ("x_chunks", "y_chunks"),
    [(-1, -1), ((1, 1), 1), ((N, 1), 11), ((64, 2), (ROW_CHUNKS,)), (None, 50), (50, None)],
)
def test_any_chunking_and_numpy_arguments_match_memory(x_chunks, y_chunks):
    x, y = make_outlier_data()
    assert_dask_matches_memory(
        x,
        y,
        dask_x=x if x_chunks is None else da.from_array(x, x_chunks),
        dask_y=y if y_chunks is None else da.from_array(y, y_chunks),
    )


def test_chunks_with_fewer_rows_than_columns():
    with dask.config.set({"array.chunk-size": 8}):
        assert_dask_matches_memory(*make_outlier_data(20), chunks=(1,) * 20)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_float32_and_int16_match_memory(dtype):
    x, y = make_outlier_data()
    fit, expected = assert_dask_matches_memory((x * 50).astype(dtype), (y * 50).astype(dtype))
    assert_close(fit.summary().sigma, expected.summary().sigma)


@pytest.mark.parametrize("options", [{}, {"weights": make_weights("zeros") * 1e-80}])
@pytest.mark.parametrize("multiplier", [1e-200, 1e200])
def test_extreme_scales_match_memory(multiplier, options):
    x, y = make_outlier_data()
    assert_dask_matches_memory(x * [1, multiplier, 1], y * multiplier, **options)


@pytest.mark.parametrize("method", ["M", "MM", "S"])
def test_exact_fit(method):
    x = make_outlier_data()[0].round()
    y = x @ [1, 2, 3] + 40 * (np.arange(N) % 10 == 0)
    fit = fit_recording_warnings(da.from_array(x, 100), y, method=method, maxit=100)[0]
    assert fit.s == 0
    assert_close(fit.coefficients, [1, 2, 3])
    assert np.array_equal(fit.w.compute(), np.arange(N) % 10 != 0)


@pytest.mark.parametrize("method", ["M", "MM"])
def test_undetermined_level_of_exact_fit_is_fitted_at_its_median(method):
    group = np.arange(N) % 4
    x = np.column_stack([np.ones(N), np.eye(4)[group, 1:]])
    y = np.where(group == 0, make_outlier_data()[1], group)
    fit = fit_recording_warnings(da.from_array(x, 100), y, method=method)[0]
    assert_close(fit.fitted_values, np.where(group == 0, np.median(y[::4]), group))
    assert fit.w.sum().compute() == 3 * N // 4 + 1


def replace_values(values, *cells):
    values = values.astype(float)
    for index, value in cells:
        values[index] = value
    return values


@pytest.mark.parametrize(
    "overrides",
    [
        {"x": replace_values(X, ((5, 2), np.inf), ((250, 1), np.nan), ((290, 1), np.nan))},
        {"y": replace_values(Y, (200, -np.inf))},
        {"x": replace_values(X, ((250, 2), np.nan)), "y": replace_values(Y, (0, np.nan))},
        {"y": np.ma.masked_array(Y, np.arange(N) == 99)},
        {"x": X[:, [0, 1, 1]]},
        {"x": X[:2], "y": Y[:2]},
        {"x": X[:0], "y": Y[:0]},
        {"y": Y[1:]},
        {"weights": replace_values(np.ones(N), (222, -1)), "y": replace_values(Y, (0, np.nan))},
        {"weights": replace_values(np.ones(N), (222, np.nan))},
        {"w": replace_values(np.ones(N), (150, -1))},
        {"weights": np.zeros(N)},
        {"weights": np.full(N, 0.001), "wt_method": "case"},
    ],
)
def test_invalid_input_raises_same_error_as_memory(overrides):
    arguments = {"x": X, "y": Y} | overrides
    with pytest.raises(ValueError) as expected:  # noqa: PT011
        pyrlm.rlm(**arguments)
    dask_arguments = {
        name: da.from_array(value, 70)
        for name, value in arguments.items()
        if isinstance(value, np.ndarray)
    }
    with pytest.raises(expected.type) as raised:
        pyrlm.rlm(**arguments | dask_arguments)
    assert str(raised.value) == str(expected.value)


def test_psi_returning_negative_weights_raises():
    with pytest.raises(ValueError, match="negative weights not allowed: psi returned -1"):
        pyrlm.rlm(da.from_array(X, 70), Y, psi=lambda u: u * 0 - 1)


@pytest.mark.parametrize("wt_method", [None, "inv.var", "case"])
def test_inference_matches_memory(wt_method):
    options = (
        {"weights": make_weights("integer zeros"), "wt_method": wt_method} if wt_method else {}
    )
    fit, expected = assert_dask_matches_memory(X, Y, **options)
    assert_close(fit.vcov(), expected.vcov())
    assert_close(fit.summary().coefficients, expected.summary().coefficients)
    assert str(fit) == str(expected)
    assert str(fit.summary()) == str(expected.summary())
    assert_close(pickle.loads(pickle.dumps(fit)).w, expected.w)
