"""Each departure's default against the call that gives it in a running R."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyrlm
from tests.estimators.test_departures import fit_with_messages, load_arguments

pytestmark = pytest.mark.live


@pytest.fixture
def run_r(robjects):
    def run(code, x, **vectors):
        values = {name: robjects.FloatVector(np.ravel(each)) for name, each in vectors.items()}
        matrix = robjects.r.matrix(robjects.FloatVector(x.ravel("F")), nrow=len(x))
        function = robjects.r(f"function(x, {', '.join(values)}) suppressWarnings({{ {code} }})")
        return np.array(function(matrix, **values))

    return run


@pytest.mark.parametrize("name", ["false convergence", "iteration limit"])
def test_call_in_the_warning_gives_the_default(run_r, name):
    arguments = load_arguments(name)
    fit, (message,) = fit_with_messages(**arguments)
    options = f"psi = {arguments['psi']}, {re.search('In R: (.*);', message)[1]}"
    code = f"with(rlm(x, y, {options}), c(coefficients, s))"
    expected = run_r(code, arguments["x"], y=arguments["y"])
    assert_allclose([*fit.coefficients, fit.s], expected, rtol=1e-8)


def test_case_weights_equal_repeated_rows(run_r):
    arguments = load_arguments("case weights")
    fit, _ = fit_with_messages(**arguments, seed=7)
    code = """i <- rep(seq_along(y), v); set.seed(7)
        with(rlm(x[i, ], y[i], method = "MM"), c(coefficients, s))"""
    expected = run_r(code, arguments["x"], y=arguments["y"], v=arguments["weights"])
    assert_allclose([*fit.coefficients, fit.s], expected, rtol=1e-8)


@pytest.mark.filterwarnings("ignore::pyrlm.RDifferenceWarning")
@pytest.mark.parametrize("name", ["small level", "singular subsets"])
def test_default_equals_robustbase_m_step_from_least_absolute_deviations(run_r, name):
    """MASS has no such call, so robustbase iterates at the same scale from its own robust start."""
    arguments = load_arguments(name)
    fit = pyrlm.rlm(**arguments, acc=1e-12, maxit=500)
    assert fit.r_differences == (name,)
    code = """tuning <- list(tuning.psi = 4.685, rel.tol = 1e-13, max.it = 500)
        control <- do.call(robustbase::lmrob.control, tuning)
        start <- robustbase::lmrob.lar(x, y)$coefficients
        robustbase::lmrob..M..fit(x, y, start, s, control)$coefficients"""
    assert_allclose(fit.coefficients, run_r(code, arguments["x"], y=arguments["y"], s=fit.s), 1e-8)


@pytest.mark.filterwarnings("ignore::pyrlm.RDifferenceWarning")
def test_scale_of_s_start_equals_that_of_robustbase(run_r):
    arguments = load_arguments("singular subsets")
    code = """control <- robustbase::lmrob.control(tuning.chi = 1.547, solve.tol = 1e-12)
        set.seed(1); robustbase::lmrob.S(x, y, control)$scale"""
    (expected,) = run_r(code, arguments["x"], y=arguments["y"])
    assert pyrlm.rlm(**arguments).s == pytest.approx(expected, rel=1e-6)
