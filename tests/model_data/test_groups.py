"""`rlm_many` with a formula and `by`: one fit per group."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import pyrlm
from tests.support import assert_matches_single_fit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def grouped_data():
    rng = np.random.default_rng(2)
    data = pd.DataFrame(
        {
            "gene": rng.choice(["c", "a", "b", "d"], 160),
            "x": rng.normal(size=160),
            "arm": rng.choice(["low", "mid", "top"], 160),
            "v": rng.integers(1, 4, 160),
        }
    )
    data["y"] = data.x + rng.standard_t(3, 160)
    data.loc[[4, 9], "y"] = np.nan
    return data


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ poly(x, 2) + arm", "scale(y) ~ x + offset(v)"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "v", "subset": "x > -1"},
        {"method": "MM"},
        {"wt_method": "case", "scale_est": "Huber"},
    ],
)
def test_each_group_matches_rlm(grouped_data, formula, options):
    fits = pyrlm.rlm_many(formula, grouped_data, by="gene", **options)
    assert list(fits.s.index) == ["a", "b", "c", "d"]
    for i, (_, group) in enumerate(grouped_data.groupby("gene")):
        assert_matches_single_fit(
            fits, i, pyrlm.rlm(formula, group.drop(columns="gene"), **options)
        )


def test_groups_accept_polars_frame_and_array_arguments(grouped_data):
    expected = pyrlm.rlm_many("y ~ x", grouped_data, "v", by=["gene", "arm"], subset="x < 1")
    polars_frame = pl.DataFrame({name: grouped_data[name].tolist() for name in grouped_data})
    fits = pyrlm.rlm_many(
        "y ~ x",
        polars_frame,
        grouped_data.v.to_numpy(),
        by=["gene", "arm"],
        subset=(grouped_data.x < 1).to_numpy(),
    )
    pd.testing.assert_frame_equal(fits.to_frame(), expected.to_frame())
    assert fits["b", "mid"].s == expected.s["b", "mid"]


def assert_matches_loop(fits, single_fits, kinds=("XtX", "HC3")):
    """Each row must hold its single fit under that fit's names, and NaN in the other columns."""
    for kind in kinds:
        names, covariances = fits.coefficients.columns, fits.vcov(kind)
        for i, single_fit in enumerate(single_fits):
            expected = single_fit.vcov(kind).reindex(index=names, columns=names)
            assert_allclose(covariances[i], expected, rtol=1e-7, atol=1e-12)
    for i, single_fit in enumerate(single_fits):
        actual = fits.coefficients.iloc[i].dropna().to_dict()
        assert actual == pytest.approx(single_fit.coefficients.to_dict(), rel=1e-10)
        assert_allclose(fits.std_errors.iloc[i], single_fit.std_errors.reindex(names), rtol=1e-8)
        assert fits[i].coefficients.to_dict() == single_fit.coefficients.to_dict()


@pytest.mark.parametrize("options", [{}, {"weights": "v", "contrasts": {"arm": "sum"}}])
def test_group_without_the_baseline_level_has_its_own(grouped_data, options):
    data = grouped_data.query(
        "not (gene == 'a' and arm == 'mid') and not (gene == 'b' and arm == 'low')"
    )
    with pytest.warns(UserWarning, match="baseline or the levels of arm.*fits.baselines"):
        fits = pyrlm.rlm_many("y ~ x + arm", data, by="gene", maxit=100, **options)
    groups = data.groupby("gene")
    assert_matches_loop(
        fits, [pyrlm.rlm("y ~ x + arm", g, maxit=100, **options) for _, g in groups]
    )
    assert fits.status.tolist() == ["lost column", "lost column", "converged", "converged"]
    assert fits.baselines["arm"].tolist() == ["low", "mid", "low", "low"]
    assert fits.to_frame()["baseline_arm"].equals(fits.baselines["arm"].rename("baseline_arm"))


def make_peptide_data(protein_count):
    rng = np.random.default_rng(3)
    cells = [
        (p, f"p{p}_{k}", s) for p in range(protein_count) for k in range(3 + p % 2) for s in "stuv"
    ]
    data = pd.DataFrame(cells, columns=["protein", "peptide", "sample"])
    return data.assign(y=rng.normal(size=len(data)))


@pytest.mark.filterwarnings("error")
def test_each_group_may_have_its_own_levels():
    data, formula = make_peptide_data(4), "y ~ 0 + sample + peptide"
    fits = pickle.loads(pickle.dumps(pyrlm.rlm_many(formula, data, by="protein", maxit=999)))
    assert_matches_loop(
        fits, [pyrlm.rlm(formula, g, maxit=999) for _, g in data.groupby("protein")], ["XtX"]
    )
    assert set(fits.status) == {"converged"}
    assert fits.baselines.to_dict("list") == {"peptide": ["p0_0", "p1_0", "p2_0", "p3_0"]}


def test_levels_of_all_groups_may_exceed_the_column_limit(monkeypatch):
    monkeypatch.setattr("pyrlm.limits.MAX_COLUMNS", 10)
    fits = pyrlm.rlm_many("y ~ sample + peptide", make_peptide_data(6), by="protein", maxit=999)
    assert fits.coefficients.notna().sum(axis=1).tolist() == [6, 7] * 3
    assert fits.coefficients.shape == (6, 19)


@pytest.mark.parametrize(
    "formula", ["y ~ cut(x, 3)", "y ~ rank(x) + seq_along(x)", "y[-1] ~ x[-1]"]
)
def test_terms_that_depend_on_rows_are_computed_in_each_group(grouped_data, formula):
    fits = pyrlm.rlm_many(formula, grouped_data, by="gene", maxit=200)
    groups = grouped_data.groupby("gene")
    assert_matches_loop(fits, [pyrlm.rlm(formula, group, maxit=200) for _, group in groups])
    assert not fits.coefficients.isna().all().any()


@pytest.mark.parametrize("by", [None, "gene"])
@pytest.mark.parametrize("right_side", ["x + arm + offset(v)", "scale(x)"])
def test_each_response_has_a_fit_on_its_own_complete_rows(grouped_data, by, right_side):
    data = grouped_data.assign(z=grouped_data.x.mask(grouped_data.arm == "top") ** 2)
    fits = pyrlm.rlm_many(f"cbind(y, z) ~ {right_side}", data, "v", by=by, maxit=200)
    groups = [group for _, group in data.groupby(by)] if by else [data]
    formulas = [f"{response} ~ {right_side}" for response in "yz"]
    assert_matches_loop(fits, [pyrlm.rlm(f, g, "v", maxit=200) for g in groups for f in formulas])
    assert list(fits.s.index[:2]) == ([("a", "y"), ("a", "z")] if by else ["y", "z"])


def test_time_unit_is_the_same_in_every_group():
    times = pd.Timestamp("1970-01-01") + pd.to_timedelta([0, 24, 48, 72, 1, 2, 3, 4], "h")
    data = pd.DataFrame({"g": list("aaaabbbb"), "t": times, "y": [0, 24, 48, 72, 1, 2, 3, 4]})
    for term in ("t", "I(t - as.POSIXct('1969-12-31 23:59:30')):I(1 + 0 * (y - mean(y)))"):
        fits = pyrlm.rlm_many(f"y ~ {term}", data, by="g")
        slopes = [*fits.coefficients.iloc[:, 1], fits[0].coefficients.iloc[1]]
        assert slopes == pytest.approx([1 / 3600] * 3)


def test_indicator_without_a_response_is_nan_only_for_that_column():
    rng = np.random.default_rng(4)
    x = np.column_stack([np.ones(30), np.arange(30) % 3 == 1, np.arange(30) % 3 == 2])
    responses = rng.normal(size=(30, 2))
    responses[x[:, 1] == 1, 0] = np.nan
    fits = pyrlm.rlm_many(x, responses, maxit=100)
    rows = x[:, 1] == 0
    expected = pyrlm.rlm(x[rows][:, [0, 2]], responses[rows, 0], maxit=100)
    assert fits.status.tolist() == ["lost column", "converged"]
    assert_allclose(fits.coefficients[0], np.insert(expected.coefficients, 1, np.nan))
    assert_allclose(fits.std_errors[0], np.insert(expected.std_errors, 1, np.nan))
    assert list(fits[0].coefficients.index) == ["X1", "X3"]


@pytest.mark.parametrize(
    "formula", ["log(v) ~ x", "y ~ log(v):arm", "y ~ poly(x, 2) + log(v)", "y ~ x + offset(log(v))"]
)
def test_infinite_value_fails_only_its_group(grouped_data, formula):
    expected = pyrlm.rlm_many(formula, grouped_data, by="gene", maxit=200)
    grouped_data.loc[grouped_data.dropna().query("gene == 'b'").index[0], "v"] = 0
    with pytest.warns(pyrlm.ConvergenceWarning, match=r"1 failed.*is b: .*log\(v\).* is infinite"):
        fits = pyrlm.rlm_many(formula, grouped_data, by="gene", maxit=200)
    assert fits.status.tolist() == ["converged", "failed", "converged", "converged"]
    pd.testing.assert_frame_equal(fits.to_frame().drop("b"), expected.to_frame().drop("b"))


def test_empty_group_and_missing_key_are_retained(grouped_data):
    grouped_data.loc[grouped_data.gene == "a", "y"] = np.nan
    grouped_data.loc[grouped_data.gene == "d", "gene"] = None
    fits = pyrlm.rlm_many("y ~ x", grouped_data, by="gene", maxit=100)
    assert fits.status.tolist() == ["singular", "converged", "converged", "converged"]
    assert pd.isna(fits.status.index[-1])


def test_stateless_formula_builds_no_design_matrix_per_group(grouped_data, monkeypatch):
    monkeypatch.setattr("pyrlm.model_data.formula_problems.FormulaProblems.build_problem", None)
    assert pyrlm.rlm_many("y ~ log(v) + arm", grouped_data, by="gene", maxit=100).converged.all()


def test_subset_may_reference_grouping_column(grouped_data):
    fits = pyrlm.rlm_many("y ~ x", grouped_data, by="gene", subset="gene != 'a'", maxit=100)
    assert fits.status.tolist() == ["singular", "converged", "converged", "converged"]
