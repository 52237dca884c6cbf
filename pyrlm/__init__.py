"""Robust regression with the numbers of R's ``MASS::rlm``."""

import os as _os

# Names load on first use, so that `pyrlm --help` need not wait for numba.
lazy from pyrlm import datasets, parity, tuning
lazy from pyrlm import sklearn as sklearn
lazy from pyrlm.api import lqs, rlm, rlm_many
lazy from pyrlm.data_reader import read_data
lazy from pyrlm.errors import ConvergenceWarning, RDifferenceWarning
lazy from pyrlm.lmrob_api import lmrob
lazy from pyrlm.psi import psi_bisquare, psi_hampel, psi_huber
lazy from pyrlm.results.batch_fit import Fits
lazy from pyrlm.results.bootstrap import Bootstrap
lazy from pyrlm.results.fit import Fit, anova
lazy from pyrlm.results.hypotheses import WaldTest
lazy from pyrlm.results.lmrob_fit import LmrobFit
lazy from pyrlm.results.lmrob_summary import LmrobSummary
lazy from pyrlm.results.lqs_fit import LqsFit
lazy from pyrlm.results.marginal_means import MarginalMeans
lazy from pyrlm.results.summary import Summary
lazy from pyrlm.rng import RRandom
lazy from pyrlm.serialization import load_fit

__version__ = "0.1.0"
__all__ = [
    "Bootstrap",
    "ConvergenceWarning",
    "Fit",
    "Fits",
    "LmrobFit",
    "LmrobSummary",
    "LqsFit",
    "MarginalMeans",
    "RDifferenceWarning",
    "RRandom",
    "Summary",
    "WaldTest",
    "anova",
    "datasets",
    "lmrob",
    "load_fit",
    "lqs",
    "parity",
    "psi_bisquare",
    "psi_hampel",
    "psi_huber",
    "read_data",
    "rlm",
    "rlm_many",
    "tuning",
]


def __dir__() -> list[str]:
    # Without `sklearn`: tools that visit every name would import it, and it needs an extra.
    return [*__all__, "__version__"]


# `pyrlm verify --script` sets this for the user's program, and so for its worker processes.
if _capture_directory := _os.environ.get("PYRLM_CAPTURE_DIRECTORY"):
    parity.capture.save_calls(_capture_directory)
