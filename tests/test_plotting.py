"""Diagnostic plots: the plotted coordinates and labels equal the fit's values."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from numpy.testing import assert_allclose

import pyrlm

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(autouse=True)
def _use_headless_backend():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def hills_fit():
    return pyrlm.rlm("time ~ .", pyrlm.datasets.load("hills"))


def assert_points_close(ax, expected_x, expected_y):
    points = np.concatenate([line.get_xydata() for line in ax.lines[-2:]])
    assert_allclose(sorted(map(tuple, points)), sorted(zip(expected_x, expected_y, strict=True)))


def compute_full_weight_leverages(fit, precisions=1.0):
    """Return each row's hat value, from a solve in which that row alone has its weight reset."""
    x, leverages = np.asarray(fit.x), []
    for row in range(len(x)):
        weights = np.where(np.arange(len(x)) == row, 1.0, fit.w) * precisions
        leverages.append(np.square(np.linalg.qr(x * np.sqrt(weights)[:, None]).Q[row]).sum())
    return np.array(leverages)


def load_data(name):
    path = Path(__file__).parent.parent / "fixtures/inference/effects.json"
    return pd.DataFrame(json.loads(path.read_text())["data"][name])


def get_band_limits(collection):
    heights = collection.get_paths()[0].vertices[:, 1]
    return heights.min(), heights.max()


def test_default_plot_has_four_panels_with_labeled_outliers(hills_fit):
    residuals, qq, weights, leverage = axes = hills_fit.plot()
    assert_points_close(residuals, hills_fit.fitted_values, hills_fit.residuals)
    assert_points_close(weights, range(35), hills_fit.w)
    assert_points_close(leverage, compute_full_weight_leverages(hills_fit), hills_fit.rstandard())
    assert qq.texts[0].xy == pytest.approx((2.18935, hills_fit.rstandard().max()), abs=1e-5)
    outliers = set(hills_fit.rstandard().abs().loc[lambda magnitude: magnitude > 2.5].index)
    assert "Knock Hill" in outliers
    assert all({text.get_text() for text in ax.texts} == outliers for ax in axes)


def test_single_predictor_adds_panel_with_robust_and_least_squares_lines():
    phones = pyrlm.datasets.load("phones")
    fit = pyrlm.rlm("calls ~ year", phones, method="MM")
    ax = fit.plot()[4]
    robust, least_squares = (line.get_xydata().T for line in ax.lines[:2])
    expected = fit.predict({"year": robust[0]}, interval="confidence")
    assert_allclose(robust[1], expected["fit"])
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        expected.upr.max()
    )
    assert_allclose(np.polyfit(*least_squares, 1), np.polyfit(phones.year, phones.calls, 1))
    quadratic_fit = pyrlm.rlm("calls ~ year + I(year^2)", phones, method="MM")
    years, calls = quadratic_fit.plot("fit").lines[0].get_data()
    assert_allclose(calls, quadratic_fit.predict({"year": years}))


def test_plot_uses_given_axes(hills_fit):
    figure, axes = plt.subplots(2, 2)
    assert list(hills_fit.plot(ax=axes)) == list(axes.flat)
    assert hills_fit.plot("qq", axes[0, 0], labels=0) is axes[0, 0]
    assert plt.get_fignums() == [figure.number]


@pytest.mark.filterwarnings("ignore:the scale is 0")
def test_plot_handles_exact_fit_excluded_rows_and_dollar_signs():
    name = "a$_$"  # invalid as mathtext, so it must be escaped
    data = {name: np.arange(12.0), "y": np.r_[0:5, 50, np.nan, 7:12]}
    with pytest.warns(pyrlm.RDifferenceWarning):
        fit = pyrlm.rlm("y ~ .", data, np.r_[0, np.ones(11)], method="MM", na_action="exclude")
    axes = fit.plot()
    axes[0].figure.canvas.draw()
    assert fit.s == 0
    assert [text.get_text() for text in axes[4].texts] == ["5"]


def test_invalid_arguments_raise_without_creating_figure(hills_fit):
    with pytest.raises(ValueError, match="one numeric predictor"):
        hills_fit.plot("fit")
    with pytest.raises(ValueError, match="'which' should be one of"):
        hills_fit.plot(1)
    assert not plt.get_fignums()
    with pytest.raises(ValueError, match="need as many axes"):
        hills_fit.plot(["qq", "weights"], plt.gca())


@pytest.mark.filterwarnings("ignore::pyrlm.RDifferenceWarning")
@pytest.mark.parametrize(
    ("name", "formula", "bad_rows"),
    [("hbk", "Y ~ .", list(range(10))), ("stars", "log.light ~ log.Te", [10, 19, 29, 33])],
)
def test_rejected_leverage_points_lie_beyond_both_guides(name, formula, bad_rows):
    fit = pyrlm.rlm(formula, load_data(name), method="MM")
    ax = fit.plot("leverage")
    leverages, residuals = ax.lines[-1].get_data()
    assert not fit.hatvalues()[bad_rows].any()
    assert_allclose(residuals, fit.rstandard()[bad_rows])
    assert_allclose(leverages, compute_full_weight_leverages(fit)[bad_rows])
    assert leverages.min() > ax.lines[-3].get_xdata()[0] == 2 * fit.rank / len(fit.w)


def test_leverage_plot_uses_inverse_variances():
    hills = pyrlm.datasets.load("hills")
    fit = pyrlm.rlm("time ~ .", hills, weights="1/dist^2")
    expected = compute_full_weight_leverages(fit, hills["dist"].to_numpy() ** -2)
    assert_points_close(fit.plot("leverage"), expected, fit.rstandard())


@pytest.mark.parametrize("term", ["poly(wt, 2)", "ns(wt, 3)", "log(wt)", "wt + I(wt > 3)"])
@pytest.mark.parametrize("options", [{}, {"kind": "HC3"}])
def test_fit_plot_has_curve_and_band_for_each_level(term, options):
    cars = load_data("cars")
    fit = pyrlm.rlm(f"mpg ~ {term} + factor(cyl)", cars, maxit=99)
    ax = fit.plot("fit", **options)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["4", "6", "8"]
    assert (ax.get_xlabel(), ax.get_xscale()) == ("wt", "log" if "log" in term else "linear")
    for index, (cyl, group) in enumerate(cars.groupby("cyl")):
        weights, values = ax.lines[index].get_data()
        expected = fit.predict({"wt": weights, "cyl": cyl}, interval="confidence", **options)
        assert_allclose(weights[[0, -1]], [group["wt"].min(), group["wt"].max()])
        assert_allclose(values, expected["fit"])
        assert ax.get_legend().legend_handles[index].get_color() == ax.lines[index].get_color()
        limits = expected["lwr"].min(), expected["upr"].max()
        assert_allclose(get_band_limits(ax.collections[index]), limits)


def test_fit_plot_of_factors_shows_marginal_means():
    fit = pyrlm.rlm("breaks ~ wool * tension", pyrlm.datasets.load("warpbreaks"))
    ax, expected = fit.plot("fit"), fit.emmeans(["wool", "tension"]).to_frame()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["A", "B"]
    means = [container.lines[0].get_ydata() for container in ax.containers]
    bars = np.array([container.lines[2][0].get_segments() for container in ax.containers])
    assert_allclose(np.ravel(means).astype(float), expected["emmean"])
    assert_allclose(bars[..., 1].reshape(6, 2), expected[["asymp.LCL", "asymp.UCL"]])


def test_fit_plot_has_distinct_color_for_each_of_many_levels():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=200), "y": rng.normal(size=200), "g": np.arange(200) % 20}
    ax = pyrlm.rlm("y ~ x + factor(g)", data, maxit=99).plot("fit", labels=0)
    assert len({tuple(line.get_color()) for line in ax.lines[:20]}) == 20


@pytest.mark.parametrize(
    "convert", [lambda days: days.date, lambda days: days.tz_localize("Asia/Tokyo")]
)
def test_fit_plot_has_date_axis(convert):
    days = convert(pd.date_range("2024-01-01", periods=30))
    data = pd.DataFrame({"day": days, "y": pyrlm.RRandom(1).rnorm(30)})
    ax = pyrlm.rlm("y ~ day", data, maxit=99).plot("fit")
    assert_allclose(ax.lines[0].get_xdata()[[0, -1]], date2num([days[0], days[-1]]), rtol=1e-12)
    assert "Jan" in [label.get_text() for label in ax.get_xticklabels()]


def test_terms_plot_shows_partial_residuals_of_each_term():
    cars = load_data("cars")
    fit = pyrlm.rlm("mpg ~ gears + log(wt) * qsec", cars, maxit=99)
    factor, logarithm, _, interaction = axes = fit.plot("terms")
    terms = fit.predict(type="terms")
    partial = terms.add(fit.residuals, axis=0)
    assert [ax.get_title() for ax in axes] == list(terms)
    assert_points_close(logarithm, cars["wt"], partial["log(wt)"])
    assert_points_close(interaction, terms["log(wt):qsec"], partial["log(wt):qsec"])
    levels = factor.containers[0].lines[0].get_ydata().astype(float)
    assert_allclose(levels, terms["gears"].groupby(cars["gears"]).mean())
    weights, values = logarithm.lines[0].get_data()
    new = {"wt": weights, "gears": "3", "qsec": 1}
    expected = fit.predict(new, interval="confidence", type="terms").xs("log(wt)", axis=1, level=1)
    assert_allclose(values, expected["fit"])
    limits = expected["lwr"].min(), expected["upr"].max()
    assert_allclose(get_band_limits(logarithm.collections[0]), limits)


def test_terms_plot_of_matrix_fit_has_panel_for_each_column(hills_fit):
    x = hills_fit.x.to_numpy()
    fit = pyrlm.rlm(x, pyrlm.datasets.load("hills")["time"].to_numpy())
    partial = fit.predict(type="terms")["X3"] + fit.residuals
    assert_points_close(fit.plot("terms")[1], x[:, 2], partial)
