"""Shared fixtures: the ``--draws`` option, an R session, and a check of kernel signatures."""

import json
import subprocess
import sys

import numba
import pytest

from pyrlm.parity.r_session import load_r


def pytest_addoption(parser):
    parser.addoption(
        "--draws",
        type=int,
        default=None,
        metavar="N",
        help="number of random problems in each differential test",
    )


@pytest.fixture(scope="session")
def draws(request):
    """The value of ``--draws``, or None to let each test choose."""
    return request.config.getoption("--draws")


@pytest.fixture(scope="session")
def robjects():
    """``rpy2.robjects`` with MASS attached. Without R, a test that requests it fails."""
    module = load_r()
    module.r("suppressMessages(library(MASS))")
    return module


@pytest.fixture(scope="session")
def r(robjects):
    """Evaluates R code: ``r("coef(rlm(stack.loss ~ ., stackloss))")``."""
    return robjects.r


@pytest.fixture(scope="session", params=["frozen", pytest.param("live", marks=pytest.mark.live)])
def stream_reference(request, tmp_path_factory):
    """R's random numbers and psi values, from r_reference/stream.R."""
    path = request.config.rootpath / "fixtures" / "stream.json"
    if request.param == "live":
        path = tmp_path_factory.mktemp("r") / "stream.json"
        subprocess.run(
            ["Rscript", request.config.rootpath / "r_reference" / "stream.R", path], check=True
        )
    return json.loads(path.read_text())


@pytest.fixture(scope="session", autouse=True)
def list_dispatchers():
    """Lists pyrlm's compiled functions. Teardown asserts that each cached one has one signature."""

    def iterate_dispatchers():
        for name, module in list(sys.modules.items()):
            for value in vars(module).values() if name.startswith("pyrlm.") else ():
                compiled = getattr(value, "__dict__", {}).get("compiled", value)
                if isinstance(compiled, numba.core.dispatcher.Dispatcher):
                    yield compiled

    yield iterate_dispatchers
    cached = [kernel for kernel in iterate_dispatchers() if kernel.stats.cache_path]
    assert [kernel.py_func.__name__ for kernel in cached if len(kernel.signatures) > 1] == []


@pytest.fixture
def force_normal_equations(monkeypatch):
    """Treat every problem as large, so that it tries Cholesky before QR."""
    monkeypatch.setattr("pyrlm.backends.memory._MIN_CHOLESKY_COST", 0)
