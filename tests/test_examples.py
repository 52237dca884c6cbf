"""The scripts in examples/."""

import numpy as np
import pytest

from benchmarks.studies.common import load_r_results
from examples import kootenay, m_against_mm

R_RESULTS = load_r_results("simulations")


def test_m_against_mm_trials_match_r():
    for outlier_percent, estimates in m_against_mm.run_simulation().items():
        expected = np.reshape(R_RESULTS["m_against_mm"][str(outlier_percent)], (6, 300)).T
        np.testing.assert_allclose(estimates.reshape(300, 6), expected, rtol=1e-8)


@pytest.mark.live
def test_m_against_mm_trials_match_live_r(robjects, pytestconfig):
    r_environment = robjects.r["new.env"]()
    robjects.r["sys.source"](
        str(pytestconfig.rootpath / "r_reference" / "simulation.R"), r_environment
    )
    seeds = range(301, 321)
    expected = np.array(r_environment["m_against_mm"](30, robjects.IntVector(seeds)))
    actual = [np.ravel(m_against_mm.run_trial(seed, 30)) for seed in seeds]
    np.testing.assert_allclose(actual, expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("example", "figure_count"),
    [(kootenay, 2), (m_against_mm, 1)],
    ids=["kootenay", "m_against_mm"],
)
def test_example_prints_expected_tables_and_saves_figures(
    example, figure_count, tmp_path, capsys, file_regression
):
    example.main(tmp_path)
    file_regression.check(capsys.readouterr().out, basename=example.__name__.split(".")[-1])
    assert len(list(tmp_path.glob("*.png"))) == figure_count
