"""Python handles Ctrl-C between the passes of a large fit."""

import signal
import traceback

import pytest

import pyrlm
from tests.support import make_regression_data


def interrupt_inside_irls(_, frame):
    # A compiled `run_irls` has no frame, and defers every signal until its last iteration.
    if any(each.f_code.co_name == "run_irls" for each, _ in traceback.walk_stack(frame)):
        signal.setitimer(signal.ITIMER_PROF, 0)
        raise KeyboardInterrupt


@pytest.mark.parametrize("perturbation", [1.0, 1e-5], ids=["normal-equations", "qr"])
def test_wide_m_fit_is_interrupted_before_irls_ends(perturbation):
    x, y = make_regression_data(5000, 1000)
    x[:, 1] = x[:, 2] + perturbation * x[:, 1]
    original_handler = signal.signal(signal.SIGPROF, interrupt_inside_irls)
    try:
        signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
        with pytest.raises(KeyboardInterrupt):
            pyrlm.rlm(x, y)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, original_handler)
