"""The simulation studies in benchmarks/studies."""

import pytest

from benchmarks.studies import bias, coverage, efficiency
from benchmarks.studies.common import load_r_results
from pyrlm import tuning

R_RESULTS = load_r_results("simulations")


@pytest.mark.parametrize(
    ("method", "asymptotic_efficiency"),
    [("S", tuning.efficiency(1.547)), ("tau", tuning.tau_efficiency(1.547, 6.081))],
)
def test_efficiency_under_normal_errors(method, asymptotic_efficiency):
    result = efficiency.estimate_efficiency(method, n=1000, trial_count=300)
    assert result.standard_error < 0.02
    assert result.efficiency == pytest.approx(asymptotic_efficiency, abs=3 * result.standard_error)


@pytest.mark.parametrize("design", coverage.DESIGNS)
@pytest.mark.parametrize("method", ["MM", "S", "tau"])
def test_default_intervals_cover(method, design):
    # R's intervals cover 10% with a wild x, and the asymptotic ones of S 72% on clean data.
    assert 0.88 <= coverage.estimate_coverage(method, design, 30, 3, range(100)) <= 0.99


def test_default_cluster_test_keeps_its_size():
    assert 0.02 < coverage.estimate_cluster_test_size("M", 5, range(500)) <= 0.075


@pytest.mark.live
def test_coverage_study_runs_lmrob():
    assert 0.85 < coverage.estimate_coverage("lmrob", "clean", 30, 3, range(50)) < 1


def test_bias_study_samples_match_r():
    expected = R_RESULTS["bias"]["LS"]["leverage"]["20"]["12"]
    assert bias.estimate_bias("LS", "leverage", 20, 12) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("method", ["S", "tau"])
@pytest.mark.parametrize("kind", ["vertical", "leverage"])
def test_bias_is_small_with_40_percent_gross_outliers(method, kind):
    assert bias.estimate_bias(method, kind, 40, 100) < 0.1
