"""Post-fit results compared with R's. Each test runs on frozen values, and against live R."""

import re

import numpy as np
import pytest

from pyrlm import r_format

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def require_result(source, key):
    """Run the test on the cases for which R has the result `key` in `source`."""

    def decorate(test):
        test.required_result = source, key
        return test

    return decorate


def assert_close(actual, expected, magnitudes=None):
    """Assert equality to 1e-8 of `magnitudes` (default: the largest entry), NaNs included."""
    actual, expected = np.ravel(actual).astype(float), np.array(expected, dtype=float).ravel()
    magnitudes = np.nanmax(np.abs(expected)) if magnitudes is None else np.ravel(magnitudes)
    np.testing.assert_allclose(actual / magnitudes, expected / magnitudes, rtol=0, atol=1e-8)


def assert_elementwise_close(actual, expected):
    np.testing.assert_allclose(np.ravel(actual), np.array(expected, dtype=float), rtol=1e-8)


def assert_covariance_close(actual, expected):
    std_errors = np.sqrt(np.diag(actual))
    assert_close(actual, expected, np.outer(std_errors, std_errors))


def assert_columns_close(actual, expected):
    for column, values in expected.items():
        assert_close(actual[column], values)


def split_printed_lines(printable):
    return re.sub(r"(rlm|lqs)\(.*", "CALL", str(printable), count=1).split("\n")


def test_printed_fit_and_summary_match_r(mass_results, case_name, fit):
    expected = mass_results["fits"][case_name]
    assert split_printed_lines(fit) == expected["print"]
    assert split_printed_lines(fit.summary(correlation=True)) == expected["summary"]
    assert split_printed_lines(fit.summary("XtWX")) == expected["summary_xtwx"]


def test_number_formatting_matches_r(mass_results):
    for case in mass_results["formats"]:
        values = np.array(case["values"], dtype=float)
        assert r_format.pad_to_width(r_format.format_numbers(values)) == case["seven"]
        assert r_format.pad_to_width(r_format.format_numbers(values, 4)) == case["four"]
        assert r_format.format_plain_vector(r_format.format_numbers(values) * 3) == case["thrice"]


def test_residuals_and_fitted_values(mass_results, case_name, fit):
    assert_close(fit.residuals, mass_results["fits"][case_name]["residuals"])
    assert_close(fit.fitted_values, mass_results["fits"][case_name]["fitted_values"])


def test_effects_and_r_factor(mass_results, case_name, fit):
    expected, p = mass_results["fits"][case_name], fit.rank
    effects, r_factor = np.array(expected["effects"]), np.reshape(expected["r_factor"], (p, p))
    if expected["firm_signs"]:
        assert_close(fit.effects, effects)
        assert_close(fit.r_factor, r_factor)
    else:
        signs = np.sign(np.diag(fit.r_factor) * np.diag(r_factor))
        assert_close(fit.r_factor, r_factor * signs[:, None])
        assert_close(fit.effects[:p], effects[:p] * signs)
        assert_close(np.linalg.norm(fit.effects[p:]), np.linalg.norm(effects[p:]))


def test_summary(mass_results, case_name, fit):
    expected, summary = mass_results["fits"][case_name], fit.summary()
    assert_elementwise_close(summary.coefficients, expected["table"])
    assert_elementwise_close(fit.std_errors, expected["table"][1::3])
    assert_close(summary.stddev, expected["stddev"])
    assert list(summary.df) == expected["df"]
    assert_covariance_close(summary.cov_unscaled, expected["cov_unscaled"])


@pytest.mark.filterwarnings("ignore:.*sandwich package:pyrlm.RDifferenceWarning")
def test_covariances_and_intervals(mass_results, case_name, fit):
    expected = mass_results["fits"][case_name]
    for kind, matrix in expected["vcov"].items():
        assert_covariance_close(fit.vcov(kind), matrix)
    assert list(fit.confint(0.999)) == list(expected["confint"])
    assert_columns_close(fit.confint(0.999), expected["confint"])


def test_predictions(mass_results, case_name, fit_and_newdata):
    expected, (fit, newdata) = mass_results["fits"][case_name], fit_and_newdata
    assert_close(fit.predict(newdata), expected["confidence"]["fit"])
    assert_columns_close(
        fit.predict(newdata, interval="confidence", level=0.9), expected["confidence"]
    )
    actual = fit.predict(newdata, interval="prediction", weights=[1, 4, 0.5])
    assert_columns_close(actual, expected["prediction"])
    interval = "confidence" if case_name == "case_weights" else "prediction"
    assert_columns_close(fit.predict(interval=interval), expected["in_sample"])


def test_hat_values(mass_results, case_name, fit):
    assert_close(fit.hatvalues(), mass_results["fits"][case_name]["hatvalues"])


@require_result("mass", "rstandard")
def test_influence_measures_match_r_with_robust_scale(mass_results, case_name, fit):
    assert_close(fit.rstandard(), mass_results["fits"][case_name]["rstandard"])
    assert_close(fit.cooks_distance(), mass_results["fits"][case_name]["cooks_distance"])


def test_lqs_printing_residuals_and_predictions(mass_results, lqs_case_name, lqs_fit_and_newdata):
    expected, (fit, newdata) = mass_results["lqs"][lqs_case_name], lqs_fit_and_newdata
    assert split_printed_lines(fit) == expected["print"]
    assert_close(fit.residuals, expected["residuals"])
    assert_close(fit.fitted_values, expected["fitted_values"])
    assert_close(fit.predict(), expected["fitted_values"])
    assert_close(fit.predict(newdata), expected["predict"])


@require_result("packages", "sandwich")
@pytest.mark.filterwarnings("ignore:.*sandwich package:pyrlm.RDifferenceWarning")
def test_sandwich(package_results, case_name, fit):
    expected = package_results["fits"][case_name]["sandwich"]
    for kind, matrix in expected["rows"].items():
        assert_covariance_close(fit.vcov(kind), matrix)
    for kind, matrix in expected["clusters"].items():
        assert_covariance_close(fit.vcov(kind, cluster=np.arange(len(fit.w)) % 7), matrix)


@require_result("packages", "tests")
def test_wald_tests(package_results, case_name, fit):
    expected = package_results["fits"][case_name]["tests"]
    restrictions = np.reshape(expected["restrictions"], (2, -1))
    assert_elementwise_close(fit.wald_test(restrictions, [1, -2]), expected["linear"])
    all_but_first = list(fit.coefficients.index[1:])
    assert_elementwise_close(fit.wald_test(all_but_first, kind="XtWX"), expected["robftest"])


@require_result("packages", "tests")
@pytest.mark.parametrize("type", [2, 3])
def test_anova(package_results, case_name, fit, type):
    expected, actual = package_results["fits"][case_name]["tests"][f"type_{type}"], fit.anova(type)
    assert list(actual.index) == expected["terms"]
    assert ["terms", *actual] == list(expected)
    for column in actual:
        assert_elementwise_close(actual[column], expected[column])


def test_tidy_and_glance(package_results, case_name, fit):
    expected, tidy = package_results["fits"][case_name], fit.tidy(conf_int=True, conf_level=0.9)
    assert list(tidy.drop(columns=["term", "p.value"])) == list(expected["tidy"])
    assert_columns_close(tidy, expected["tidy"])
    assert list(fit.glance()) == list(expected["glance"])
    assert_elementwise_close(
        fit.glance().astype(float), np.ravel(list(expected["glance"].values()))
    )


@require_result("packages", "augment")
def test_augment(package_results, case_name, fit):
    expected, actual = package_results["fits"][case_name]["augment"], fit.augment(se_fit=True)
    assert list(actual) == [*expected, ".weight"]
    missing_in_r = (".cooksd", ".std.resid")
    assert_columns_close(actual, {k: v for k, v in expected.items() if k not in missing_in_r})
    assert actual[".cooksd"].equals(fit.cooks_distance())
    assert actual[".std.resid"].equals(fit.rstandard())
