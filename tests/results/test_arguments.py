"""The `newdata`, `cluster` and `hypothesis` arguments of `Fit` methods, and invalid arguments."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import pyrlm

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COUNTS = np.tile([1, 2, 3], 7)


def test_newdata_columns_are_matched_by_name(stackloss):
    x = stackloss.iloc[:, :3]
    reordered = stackloss.iloc[:, ::-1]
    columns = reordered.to_dict("list")
    for fit in (pyrlm.rlm(x, stackloss["stack.loss"]), pyrlm.lqs(x, stackloss["stack.loss"])):
        for newdata in (reordered, pl.DataFrame(columns), pa.table(columns), x.to_numpy()):
            assert_allclose(fit.predict(newdata), fit.fitted_values)
        assert_allclose(fit.predict(x.iloc[3, ::-1]), [fit.fitted_values[3]])
        with pytest.raises(ValueError, match=r"one column 'Air\.Flow', not 0"):
            fit.predict(x.iloc[:, 1:])


def test_newdata_may_be_empty_or_have_missing_values(stackloss):
    fit = pyrlm.rlm("stack.loss ~ Air.Flow", stackloss)
    predicted = fit.predict({"Air.Flow": [60, None]}, interval="prediction")
    assert predicted.isna().all(axis=1).tolist() == [False, True]
    assert fit.predict(stackloss[:0], se_fit=True).shape == (0, 2)
    for newdata in (stackloss, pl.DataFrame(stackloss.to_dict("list"))):
        assert_allclose(fit.augment(newdata)[".resid"], fit.residuals)


def test_prediction_interval_of_weighted_fit_warns_without_weights(xy):
    with pytest.warns(UserWarning, match="Assuming constant prediction variance"):
        pyrlm.rlm(*xy, COUNTS).predict(xy[0], interval="prediction")


def test_clusters_are_aligned_with_fitted_rows(stackloss):
    data = stackloss.assign(plant=list("abcdefg") * 3)
    data.iloc[[1, 8], 0] = np.nan
    fit = pyrlm.rlm("stack.loss ~ Air.Flow + Water.Temp", data)
    expected = fit.vcov(cluster=data.dropna()["plant"].to_numpy())
    for cluster in (data["plant"], data["plant"][::-1], list(data["plant"])):
        assert_allclose(fit.vcov(cluster=cluster), expected)
    assert_allclose(fit.vcov(cluster="Water.Temp"), fit.vcov(cluster=data["Water.Temp"]))


@pytest.mark.parametrize("labels", [range(21), [0, 1, 2] * 7])
def test_clusters_are_aligned_with_subset(stackloss, labels):
    data = stackloss.assign(plant=list("aabbbcdddeefggghhiiij")).set_axis(labels)
    data.iloc[20, 0] = np.nan
    formula, plants = "stack.loss ~ Air.Flow", data["plant"].to_numpy()
    expected = pyrlm.rlm(formula, data.iloc[1:20]).vcov(cluster=plants[1:20])
    fit = pyrlm.rlm(formula, data, subset="-1")
    for cluster in (data["plant"], plants, plants[1:20]):
        assert_allclose(fit.vcov(cluster=cluster), expected)
    with pytest.raises(ValueError, match="19 fitted rows, or for each of the data's 21"):
        fit.vcov(cluster=plants[1:])


def test_reordering_subset_requires_labeled_clusters(stackloss):
    plants = pd.Series(list("aabbbcdddeefggghhiiij"), stackloss.index)
    formula, order = "stack.loss ~ Air.Flow", np.roll(np.arange(21), 1)
    expected = pyrlm.rlm(formula, stackloss).vcov(cluster=plants)
    fit = pyrlm.rlm(formula, stackloss, subset=order)
    for cluster in (plants, plants.iloc[order]):
        assert_allclose(fit.vcov(cluster=cluster), expected)
    with pytest.raises(ValueError, match="either the data or the subset"):
        fit.vcov(cluster=plants.to_numpy()[order])


def test_hypothesis_as_matrix_names_or_equation_gives_same_test(stackloss):
    fit = pyrlm.rlm("stack.loss ~ poly(Air.Flow, 2) + I(Water.Temp^2)", stackloss, maxit=50)
    by_matrix = fit.wald_test(np.eye(4)[1:3])
    assert fit.wald_test("poly(Air.Flow, 2)") == fit.wald_test(fit.x.columns[1:3]) == by_matrix
    assert fit.wald_test() == fit.wald_test(np.eye(4)[1:])
    assert fit.wald_test("2*I(Water.Temp^2) = 1") == fit.wald_test([0, 0, 0, 2], 1)
    assert fit.wald_test("I(Water.Temp^2)").p_value == pytest.approx(fit.tidy()["p.value"][3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.vcov("HC2"), "'kind' should be one of"),
        (lambda fit: fit.vcov("HC3", cluster=COUNTS), "'HC0' or 'HC1'"),
        (lambda fit: fit.vcov(cluster=COUNTS[1:]), "each of the 21 fitted rows"),
        (lambda fit: fit.vcov(cluster=[None, *COUNTS[1:]]), "no value for row 0"),
        (lambda fit: fit.vcov(cluster=[1] * 21), "at least 2"),
        (lambda fit: fit.vcov(cluster="plant"), "pass the column itself"),
        (lambda fit: fit.wald_test(cluster=COUNTS % 2), "too few clusters"),
        (lambda fit: fit.wald_test(["X2", "2*X2"]), "not independent"),
        (lambda fit: fit.wald_test([1, 2]), "list their names"),
        (lambda fit: fit.wald_test("X2 = 1", 2), "right side once"),
        (lambda fit: fit.wald_test("X2", [1, 2]), "'rhs' must be"),
        (lambda fit: fit.confint(95), "between 0 and 1"),
        (lambda fit: fit.summary("HC0"), "'method' should be one of"),
        (lambda fit: fit.anova(1), "'type' should be one of"),
        (lambda fit: fit.predict(np.ones((2, 3))), "including any column of ones"),
        (lambda fit: fit.predict(interval="wide"), "'interval' should be one of"),
        (lambda fit: fit.predict(weights=2), "interval='prediction'"),
        (lambda fit: fit.predict(interval="prediction", weights=-1), "negative 'weights'"),
    ],
)
def test_invalid_method_argument_raises_with_cause(xy, call, message):
    with pytest.raises(ValueError, match=message):
        call(pyrlm.rlm(*xy))
