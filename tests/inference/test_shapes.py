"""Inference gives equal results for one fit, a batch, any row block size, and Dask arrays."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyrlm
from pyrlm.array_types import any_dask_array
from pyrlm.backends import blockwise
from pyrlm.inference.inputs import InferenceInputs
from pyrlm.inference.selection import compute_covariance
from tests.support import make_regression_data

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*sandwich package")

N = 60
CLUSTERS = np.arange(N) % 11
KINDS = ("XtX", "XtWX", "HC0", "HC1", "HC3")
COVARIANCE_ARGUMENTS = [*((kind, None) for kind in KINDS), ("HC1", CLUSTERS), ("CR3", CLUSTERS)]


def make_weighted_data(seed):
    """Return ``(x, y, weights)``, with integer weights of which some are 0."""
    rng = np.random.default_rng(seed)
    x, y = make_regression_data(N, seed=rng, error_df=3)
    return x, y, rng.integers(0, 4, N).astype(float)


def fit_weighted(x, y, weights, wt_method):
    with pytest.warns(pyrlm.RDifferenceWarning, match="weight 0"):
        return pyrlm.rlm(x, y, weights, wt_method=wt_method, psi="bisquare", maxit=200)


@pytest.mark.parametrize("wt_method", ["inv.var", "case"])
@pytest.mark.parametrize("shares_design_matrix", [True, False])
def test_batch_covariance_matches_single_fits(wt_method, shares_design_matrix):
    design_matrices = [
        make_weighted_data(0 if shares_design_matrix else seed)[0] for seed in range(5)
    ]
    fits = [
        fit_weighted(x, *make_weighted_data(i)[1:], wt_method)._model.inputs
        for i, x in enumerate(design_matrices)
    ]
    fields = {
        name: np.stack(values)
        for name, values in zip(InferenceInputs._fields, zip(*fits, strict=True), strict=True)
        if name not in ("psi", "estimator", "result") and values[0] is not None
    }
    fields |= (
        {"x": design_matrices[0], "is_aliased": np.zeros((5, 3), bool)}
        if shares_design_matrix
        else {}
    )
    fields["s"][2], fields["prior_r_factor"][2], fields["w"][2] = np.nan, 0.0, 0.0  # a failed fit
    for kind in KINDS:
        batch = compute_covariance(fits[0]._replace(**fields), kind)
        assert np.isnan(batch.compute_std_errors()[2]).all()
        for i in (0, 1, 3, 4):
            single = compute_covariance(fits[i], kind)
            assert_allclose(batch.compute_std_errors()[i], single.compute_std_errors(), rtol=1e-11)
            assert_allclose(batch.compute_matrix()[i], single.compute_matrix(), rtol=1e-9)


def compute_inference_results(fit):
    intervals = fit.predict(interval="prediction")
    return [
        *(fit.vcov(kind, cluster=cluster) for kind, cluster in COVARIANCE_ARGUMENTS),
        fit.residuals, fit.hatvalues(), fit.rstandard(), fit.cooks_distance(), intervals["upr"],
        fit.glance().astype(float), fit.anova(), abs(fit.r_factor), abs(fit.effects[:3]),
    ]  # fmt: skip


@pytest.mark.parametrize("wt_method", ["inv.var", "case"])
def test_results_are_independent_of_row_block_size(monkeypatch, wt_method):
    expected_results = compute_inference_results(fit_weighted(*make_weighted_data(1), wt_method))
    monkeypatch.setattr(blockwise, "_ROWS_PER_BLOCK", 2)
    for actual, expected in zip(
        compute_inference_results(fit_weighted(*make_weighted_data(1), wt_method)),
        expected_results,
        strict=True,
    ):
        assert_allclose(actual, expected, rtol=1e-10)


@pytest.mark.parametrize("wt_method", ["inv.var", "case"])
def test_dask_results_match_memory_results(wt_method):
    x, y, weights = make_weighted_data(2)
    memory_fit = fit_weighted(x, y, weights, wt_method)
    dask_fit = fit_weighted(da.from_array(x, (25, 2)), da.from_array(y, 40), weights, wt_method)
    for actual, expected in zip(
        compute_inference_results(dask_fit), compute_inference_results(memory_fit), strict=True
    ):
        assert_allclose(np.asarray(actual), expected, rtol=1e-8)
    assert (str(dask_fit), str(dask_fit.summary())) == (str(memory_fit), str(memory_fit.summary()))


def count_elements(nested):
    return (
        sum(map(count_elements, nested)) if isinstance(nested, (list, tuple)) else np.size(nested)
    )


def test_dask_does_not_gather_x_and_row_results_are_lazy():
    x, y, _ = make_weighted_data(3)
    dask_x = da.from_array(x, (15, -1))
    fit = pyrlm.rlm(dask_x, da.from_array(y, 15))
    gathered_sizes = []

    def record_gathered_size(graph, keys, **options):
        results = dask.get(graph, keys)
        gathered_sizes.append(count_elements(results))
        return results

    with dask.config.set(scheduler=record_gathered_size):
        row_results = [
            fit.residuals,
            fit.fitted_values,
            fit.w,
            fit.x,
            fit.predict(),
            fit.predict(dask_x),
        ]
        assert not gathered_sizes
        row_results += fit.predict(dask_x, interval="prediction").values()
        row_results += [fit.hatvalues(), fit.rstandard(), fit.cooks_distance()]
        str(fit.summary()), fit.confint(kind="HC3"), fit.vcov("XtWX"), fit.wald_test()
    assert all(map(any_dask_array, row_results))
    assert 0 < sum(gathered_sizes) < x.size
    with pytest.raises(TypeError, match="would gather"):
        fit.augment()
