"""Pickled results of every format open, complete, and new ones name no internal module."""

import gzip
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrlm
from pyrlm import pickling
from tests.serialization.stored_results import build_results, collect_values
from tests.support import make_regression_data, psi_cauchy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FIXTURES = Path(__file__).parents[2] / "fixtures" / "pickles"


def read_fixture(version):
    return gzip.decompress((FIXTURES / f"format_{version}.pickle.gz").read_bytes())


def assert_values_equal(result, expected_values, name, has_old_default=False):
    actual_values = collect_values(result)
    if has_old_default:  # the default covariance of S and τ was XtX in format 1
        actual_values["std_errors"] = np.sqrt(np.diag(result.vcov("XtX")))
    for field, expected in expected_values.items():
        actual, message = actual_values[field], f"{field} of {name}"
        if expected.dtype.kind == "f":  # derived values are recomputed, on any processor
            assert_allclose(actual, expected, rtol=1e-9, err_msg=message)
        else:
            assert_array_equal(actual, expected, err_msg=message)


@pytest.fixture(scope="module")
def results():
    return build_results()


@pytest.fixture(scope="module", params=[1, 2])
def stored(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("pickles") / "results.pickle"
    path.write_bytes(read_fixture(request.param))
    return pyrlm.load_fit(path)


def test_stored_results_keep_their_values(request, stored, results):
    is_format_1 = request.node.callspec.params["stored"] == 1
    assert [*stored] == [name for name in results if not (is_format_1 and "lmrob" in name)]
    for name, (result, expected_values) in stored.items():
        assert type(result) is type(results[name])
        for each in (result, pickle.loads(pickle.dumps(result))):
            assert_values_equal(each, expected_values, name, is_format_1 and name in ("S", "tau"))


@pytest.mark.parametrize(
    "name", ["poly", "zero weights", "strict", "lts start", "given start", "tau", "MM from tau"]
)
def test_stored_options_give_the_same_refits(stored, results, name):
    fit, _ = stored[name]
    assert_allclose(fit.bootstrap(5).coefficients, results[name].bootstrap(5).coefficients, 1e-9)


def test_pickle_alone_opens_format_2():
    for name, (result, expected_values) in pickle.loads(read_fixture(2)).items():
        assert_values_equal(result, expected_values, name)


def test_new_pickles_name_only_public_modules(results):
    modules = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    RecordingUnpickler(io.BytesIO(pickle.dumps(results))).load()
    expected = {"pyrlm.pickling", "pyrlm.errors", "pyrlm.psi", "pyrlm.sklearn"}
    assert {module for module in modules if module.startswith("pyrlm")} == expected


def test_user_defined_psi_survives_pickling():
    fit = pyrlm.rlm(*make_regression_data(30), psi=psi_cauchy)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).std_errors, fit.std_errors)


def test_newer_format_raises_an_error(monkeypatch):
    fit = pyrlm.rlm(np.ones(5), np.arange(5))
    with monkeypatch.context() as patch:
        patch.setattr(pickling, "FORMAT_VERSION", 99)
        content = pickle.dumps(fit)
    with pytest.raises(ValueError, match=r"format 99.*upgrade pyrlm"):
        pickle.loads(content)
