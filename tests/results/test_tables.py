"""The summary's p-values, the maketables plug-in, augment and the long table of a batch."""

import pickle

import maketables
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrlm
from tests.support import make_batch_data

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_summary_prints_p_values_in_text_and_html(stackloss):
    fit = pyrlm.rlm("stack.loss ~ .", stackloss)
    summary = fit.summary(p_values=True)
    assert "Pr(>|t|)" not in repr(fit.summary())
    assert "Air.Flow      0.8294   0.1112     7.4597 9.33e-07" in repr(summary)
    assert "<th>Pr(&gt;|t|)</th>" in summary._repr_html_()
    assert "<td>9.33e-07</td>" in summary._repr_html_()
    assert repr(pickle.loads(pickle.dumps(summary))) == repr(summary)
    assert "Standard errors: HC3" in repr(fit.summary(kind="HC3"))
    assert repr(fit.summary(kind="XtWX")) == repr(fit.summary("XtWX"))


@pytest.fixture
def regression_table(stackloss):
    small = pyrlm.rlm("stack.loss ~ Air.Flow", stackloss, method="MM")
    large = pyrlm.rlm("stack.loss ~ .", stackloss)
    return maketables.ETable([small, large, large.summary(kind="HC3")]), large


def test_maketables_renders_fits_and_summaries_as_latex_and_html(regression_table):
    table, fit = regression_table
    hc3_error = fit.coeftest("HC3").iloc[1, 1]
    for text in (table.make(type="tex"), table.make(type="gt").as_raw_html()):
        for expected in ("0.829", "(0.111)", f"({hc3_error:.3f})", f"{fit.r_squared:.3f}", "HC3"):
            assert expected in text
        assert "Robust " in text
        assert "stack.loss" in text


def test_maketables_writes_word_document(regression_table):
    cells = [
        cell.text
        for row in regression_table[0].make(type="docx").tables[0].rows
        for cell in row.cells
    ]
    assert any("0.829" in text and "(0.111)" in text for text in cells)
    assert cells.count("21") == 3


def test_maketables_columns_rest_on_one_distribution(xy):
    fit = pyrlm.rlm(*xy)
    table = maketables.get_extractor(fit).coef_table(fit)
    expected = fit.tidy(conf_int=True, df=fit.df_residual)
    assert list(table.index) == ["X1", "X2", "X3", "X4"]
    assert_allclose(table[["b", "se", "t", "p", "ci95l", "ci95u"]], expected.drop(columns="term"))


def test_augment_has_robustness_weight_without_case_weight(stackloss):
    counts = np.arange(21) % 3 + 1
    fit = pyrlm.rlm("stack.loss ~ .", stackloss, counts, wt_method="case")
    assert_allclose(fit.augment()[".weight"], fit.w / counts)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("options", [{"na_action": "exclude"}, {"subset": "-c(1, 4)"}])
def test_augment_adds_columns_to_original_rows(stackloss, convert, options):
    stackloss.loc[[2, 8], "Air.Flow"] = np.nan
    data = convert(stackloss.assign(note=list("abcdefghijklmnopqrstu")))
    fit = pyrlm.rlm("log(stack.loss) ~ Air.Flow", data, **options)
    augmented = fit.augment(data=data)
    assert type(augmented) is type(data)
    actual = augmented if convert is pd.DataFrame else augmented.to_pandas()
    assert actual["note"].tolist() == list("abcdefghijklmnopqrstu")
    assert_array_equal(actual[".weight"], fit.w.reindex(range(21)))
    assert_array_equal(actual[".resid"], fit.residuals.reindex(range(21)))
    if convert is pl.from_pandas:
        assert augmented[".weight"].null_count() == 21 - len(fit.w)


def test_augment_keeps_repeated_row_labels_and_takes_matrix_fit(stackloss, xy):
    data = stackloss.set_axis(["a", "b", "c"] * 7)
    augmented = pyrlm.rlm(*xy).augment(data=data)
    assert augmented.index.equals(data.index)
    assert_array_equal(augmented[".weight"], pyrlm.rlm(*xy).w)
    assert ".weight" not in data


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.head(20), "has 20 rows, but the fit was given 21"),
        (lambda data: data.sort("Acid.Conc."), "stack.loss in 'data' differs"),
        (lambda data: data.to_dict(), "must be a pandas, Polars or Arrow frame"),
    ],
)
def test_augment_refuses_other_rows(stackloss, change, message):
    data = pl.from_pandas(stackloss)
    with pytest.raises((ValueError, TypeError), match=message):
        pyrlm.rlm("stack.loss ~ Air.Flow", data).augment(data=change(data))


@pytest.mark.parametrize("options", [{}, {"kind": "HC3"}, {"df": np.inf}])
@pytest.mark.parametrize("method", ["M", "tau"])
def test_batch_table_stacks_tables_of_single_fits(method, options):
    x, y = make_batch_data(m=4)
    y[:5, 1], y[:, 2] = np.nan, np.nan
    with pytest.warns(pyrlm.ConvergenceWarning, match="1 singular"):
        fits = pyrlm.rlm_many(x, y, method=method, maxit=200)
    table = fits.tidy(conf_int=True, **options)
    for index in (0, 1, 3):
        expected = fits[index].tidy(conf_int=True, **options).drop(columns="term")
        assert_allclose(table.loc[table["fit"] == index, list(expected)], expected, rtol=1e-8)
    assert table.loc[table["fit"] == 2, "p.adjusted"].isna().all()
    slopes = table[table["term"] == "X2"].dropna()
    assert slopes["p.adjusted"].max() == slopes["p.value"].max()  # three tests, not four


def test_batch_table_has_column_for_each_grouping_variable():
    data = pyrlm.datasets.load("warpbreaks").assign(x=np.arange(54) % 9)
    table = pyrlm.rlm_many("breaks ~ x", data, by=["wool", "tension"], maxit=200).tidy()
    assert list(table)[:3] == ["wool", "tension", "term"]
    assert table.iloc[3, :3].tolist() == ["A", "M", "x"]
