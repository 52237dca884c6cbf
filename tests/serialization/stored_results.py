"""The results in ``fixtures/pickles``, and the values that each must keep.

To store the format of a release, run ``python stored_results.py OUTPUT`` with that release.
"""

import gzip
import pickle
import sys
import warnings
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl

import pyrlm
from pyrlm.sklearn import RobustRegressor

_RNG = pyrlm.RRandom(1)
DATA = pd.DataFrame({"x": _RNG.rnorm(30), "z": _RNG.runif(30), "g": list("uvw") * 10})
DATA["y"] = DATA["x"] + _RNG.rnorm(30) + 20 * (DATA.index % 13 == 0)
DATA["day"] = pd.date_range("2024-01-01", periods=30)
X, Y = np.column_stack([np.ones(30), DATA["x"]]), DATA["y"].to_numpy()
WEIGHTS = np.arange(30) % 4 * 1.0
_ATTRIBUTES = """method coefficients refined_coefficients std_errors fitted_values residuals wresid
w weights x s scale conv converged rank df_residual k2 scale_path tau crit bestone sing steps
status failed unconverged stddev cov_unscaled correlation p_value coef_"""


def build_results():
    with_missing = DATA.assign(z=DATA["z"].mask(DATA.index == 4))
    responses = np.column_stack([Y, Y[::-1], np.full(30, np.nan)])
    m_fit = pyrlm.rlm("y ~ x * g + log(z)", with_missing, na_action="exclude", maxit=99)
    tau_fit = pyrlm.rlm(X, Y, method="tau", psi="optimal", c2=1.2)
    return {
        "factors": m_fit,
        "splines": pyrlm.rlm("y ~ ns(x, df = 2) + bs(z, df = 4)", DATA, maxit=99),
        "poly": pyrlm.rlm("y ~ poly(x, 2) + g", DATA, contrasts={"g": "sum"}, method="MM"),
        "dates": pyrlm.rlm("y ~ day + offset(x)", DATA, maxit=99),
        "zero weights": pyrlm.rlm(X, Y, WEIGHTS, wt_method="case", scale_est="Huber", k2=2),
        "strict": pyrlm.rlm(X, Y, WEIGHTS, psi=pyrlm.psi_hampel, a=1.5, strict_r=True),
        "lts start": pyrlm.rlm(X, Y, psi="bisquare", init="lts", test_vec="coef"),
        "given start": pyrlm.rlm(X, Y, init=[0, 1], acc=1e-3),
        "tiny units": pyrlm.rlm(X, Y * 1e-200),
        "S": pyrlm.rlm("y ~ x", DATA, method="S"),
        "tau": tau_fit,
        "MM from tau": pyrlm.rlm(X, Y, method="MM", init=tau_fit),
        "dask": pyrlm.rlm(da.from_array(X, (10, 2)), Y * 1e200, WEIGHTS),
        "lqs": pyrlm.lqs("y ~ x + z", DATA, nsamp=50),
        "lqs S": pyrlm.lqs(X[:, 1], Y, method="S"),
        "batch": pyrlm.rlm_many(X, responses),
        "dask batch": pyrlm.rlm_many(X, da.from_array(responses, (30, 2))),
        "groups": pyrlm.rlm_many("y ~ scale(x)", DATA, by="g", maxit=99),
        "polars groups": pyrlm.rlm_many("y ~ x", pl.from_pandas(DATA), by="g", maxit=99),
        "bootstrap": pyrlm.rlm("y ~ x", DATA).bootstrap(20),
        "summary": m_fit.summary("XtWX", correlation=True),
        "wald test": m_fit.wald_test("g"),
        "lmrob": pyrlm.lmrob("y ~ x + g", DATA, WEIGHTS, setting="KS2011"),
        "lmrob summary": pyrlm.lmrob(X, Y).summary(),
        "regressor": RobustRegressor().fit(X[:, 1:], Y),
    }


def collect_values(result):
    """Return plain values from the public interface of `result`."""
    values = {name: getattr(result, name, None) for name in _ATTRIBUTES.split()}
    values["repr"] = repr(result)
    if isinstance(result, pyrlm.Fit):
        values |= {"psi": result.psi([0.5, 3.0]), "r_differences": result.r_differences}
        values |= {"hat": result.hatvalues(), "bestone": result.start and result.start.bestone}
    if hasattr(result, "vcov"):
        values["vcov"] = result.vcov(None if hasattr(result, "rweights") else "XtX")
    if hasattr(result, "fitted_values"):
        is_formula = isinstance(result.coefficients, pd.Series)
        columns = X[:5, 1:] if hasattr(result, "crit") else X[:5]
        values["predict"] = result.predict(DATA[5:9] if is_formula else columns)
    if hasattr(result, "steps"):
        values["first fit"] = result[0].coefficients
    if hasattr(result, "unconverged"):
        values["confint"] = result.confint()
    return {name: np.asarray(value) for name, value in values.items() if value is not None}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    stored = {name: (result, collect_values(result)) for name, result in build_results().items()}
    Path(sys.argv[1]).write_bytes(gzip.compress(pickle.dumps(stored), mtime=0))
