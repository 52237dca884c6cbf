"""Coverage of 95% intervals, for sandwich covariances that have no correct reference in R."""

import numpy as np
import pytest

import pyrlm

N, TRIAL_COUNT = 400, 600  # the estimated coverage has a standard error of 0.009


def estimate_coverage(draw_sample, options, **covariances):
    """Return, for each of `covariances`, the fraction of intervals containing the true slope 0."""
    rng, covered_counts = np.random.default_rng(1), dict.fromkeys(covariances, 0)
    for _ in range(TRIAL_COUNT):
        x, y, weights = draw_sample(rng)
        fit = pyrlm.rlm(np.column_stack([np.ones(N), x]), y, weights, maxit=200, **options)
        for name, arguments in covariances.items():
            lower, upper = fit.confint(**arguments)[1]
            covered_counts[name] += lower < 0 < upper
    return {name: count / TRIAL_COUNT for name, count in covered_counts.items()}


def draw_heteroscedastic_sample(rng):
    x = rng.uniform(-1, 1, N)
    return x, (0.4 + abs(x)) * rng.standard_t(5, N), None


def draw_weighted_sample(rng):
    x, y, _ = draw_heteroscedastic_sample(rng)
    weights = rng.uniform(1, 20, N)
    return x, y / np.sqrt(weights), weights


@pytest.mark.filterwarnings("ignore:these HC. standard errors differ:pyrlm.RDifferenceWarning")
@pytest.mark.parametrize(
    ("draw_sample", "options"),
    [
        (draw_heteroscedastic_sample, {"psi": "bisquare"}),
        (draw_heteroscedastic_sample, {"method": "MM", "lqs_control": {"nsamp": 20}}),
        (draw_weighted_sample, {}),
        (draw_weighted_sample, {"psi": "hampel"}),
    ],
)
def test_sandwich_intervals_cover_under_heteroscedasticity(draw_sample, options):
    coverages = estimate_coverage(
        draw_sample, options, XtX={}, HC0={"kind": "HC0"}, HC3={"kind": "HC3"}
    )
    assert coverages.pop("XtX") < 0.91
    assert all(0.925 < coverage < 0.975 for coverage in coverages.values()), coverages


def test_clustered_intervals_cover_under_correlated_errors():
    clusters = np.arange(N) // 4

    def draw_sample(rng):
        x, cluster_effects = rng.uniform(-1, 1, N // 4)[clusters], rng.normal(size=N // 4)[clusters]
        return x, cluster_effects + rng.standard_t(5, N) / 2, None

    clustered = {"kind": "HC1", "cluster": clusters}
    coverages = estimate_coverage(
        draw_sample, {"psi": "bisquare"}, unclustered={"kind": "HC1"}, clustered=clustered
    )
    assert coverages["unclustered"] < 0.85
    assert 0.925 < coverages["clustered"] < 0.975
