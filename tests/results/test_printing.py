"""Text and HTML output of fits."""

import numpy as np
import pandas as pd
import pytest

import pyrlm

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COUNTS = np.tile([1, 2, 3], 7)


def test_printed_call_uses_python_syntax(xy, stackloss):
    fit = pyrlm.rlm("stack.loss ~ Air.Flow", stackloss, psi="hampel", a=1.5)
    assert "\nrlm('stack.loss ~ Air.Flow', data, psi='hampel', a=1.5)\n" in str(fit)
    assert "Call: rlm(x, y, weights)\n" in str(pyrlm.rlm(*xy, COUNTS).summary())
    assert "\nrlm(x, y, init=start)\n" in str(pyrlm.rlm(*xy, init=pyrlm.rlm(*xy)))
    lts_fit = pyrlm.rlm(*xy, init="lts", lqs_control={"nsamp": 50})
    assert "\nrlm(x, y, init='lts', lqs_control={'nsamp': 50})\n" in str(lts_fit)
    assert "\nlqs(x, y, method='lms')\n" in str(pyrlm.lqs(xy[0][:, 1:], xy[1], method="lms"))


def test_printed_call_includes_weights_and_subset_expressions():
    fit = pyrlm.rlm("time ~ dist", pyrlm.datasets.load("hills"), "1/dist", subset="-18")
    assert "rlm('time ~ dist', data, weights='1/dist', subset='-18')" in repr(fit)


def test_html_escapes_names(xy):
    x = pd.DataFrame(xy[0][:, 1:3], columns=["<script>a</script>", "b & c"])
    fit = pyrlm.rlm(x, xy[1])
    formula_fit = pyrlm.rlm("y ~ `<script>a</script>`", x.assign(y=xy[1]))
    for result in (fit, fit.summary(correlation=True), formula_fit, pyrlm.lqs(x, xy[1])):
        assert "<script" not in result._repr_html_()
        assert "&lt;script&gt;a&lt;/script&gt;" in result._repr_html_()
