import io
import subprocess

import numpy as np
import pytest

from pyrlm import datasets
from tests.support import run_python

SHAPES = {
    "stackloss": (21, 4),
    "phones": (24, 2),
    "hills": (35, 3),
    "kootenay": (13, 2),
    "warpbreaks": (54, 3),
}
R_NAMES = {
    "stackloss": "datasets::stackloss",
    "phones": "MASS::phones",
    "hills": "MASS::hills",
    "kootenay": "robustbase::kootenay",
    "warpbreaks": "data.matrix(datasets::warpbreaks)",
}


@pytest.mark.parametrize("name", datasets.NAMES)
def test_dataset_shape(name):
    assert datasets.load(name).shape == SHAPES[name]


def test_row_names_are_the_index():
    assert datasets.load("hills").loc["Knock Hill", "time"] == 78.65
    assert datasets.load("kootenay").loc["1934", "Newgate"] == 15.7
    assert list(datasets.load("phones").index) == list(range(24))


def test_unknown_name_error_lists_choices():
    with pytest.raises(ValueError, match="stackloss, phones, hills, kootenay"):
        datasets.load("iris")


def test_importing_does_not_load_pandas():
    code = "import sys, pyrlm.datasets; print('pandas' in sys.modules)"
    assert run_python("-c", code).strip() == "False"


@pytest.mark.live
@pytest.mark.parametrize("name", datasets.NAMES)
def test_values_match_r(name):
    code = f'cat(sprintf("%.17g", unlist({R_NAMES[name]})))'
    stdout = subprocess.run(["Rscript", "-e", code], capture_output=True, check=True).stdout
    actual = (
        datasets.load(name)
        .apply(lambda c: c.cat.codes + 1 if c.dtype == "category" else c)
        .to_numpy(float)
        .ravel(order="F")
    )
    np.testing.assert_array_equal(actual, np.loadtxt(io.BytesIO(stdout)))
