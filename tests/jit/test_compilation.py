"""Invalidation of the kernel cache, and interrupts inside compiled code."""

import shutil
from pathlib import Path

import numpy as np

import pyrlm
from pyrlm.jit.cache import COMPILED_SOURCES
from tests.support import run_python

PACKAGE_DIRECTORY = Path(pyrlm.__file__).parent


def run_program(program, **options):
    """Return the whitespace-separated tokens that `program` prints."""
    return run_python("-c", program, **options).split()


def test_editing_callee_invalidates_cached_caller(tmp_path):
    shutil.copytree(
        PACKAGE_DIRECTORY, tmp_path / "pyrlm", ignore=shutil.ignore_patterns("__pycache__")
    )
    program = """
import gc, numba, numpy as np
from pyrlm import workspace
from pyrlm.kernels import residuals
level = numba.config.OPT
array, ones = workspace.allocate_aligned(6, 8), np.ones(2)
array[:] = 1
print(residuals.sum_losses(workspace.wrap_array(array, 8, -1.0, ones, ones), 4, 0.5)[0])
print(sum(residuals.sum_losses.stats.cache_hits.values()))
assert gc.isenabled() and numba.config.OPT == level
"""
    options = {"cwd": tmp_path, "env": {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}}
    assert run_program(program, **options) == ["8.0", "0"]
    assert run_program(program, **options) == ["8.0", "1"]
    losses_path = tmp_path / "pyrlm" / "losses.py"
    losses_path.write_text(
        losses_path.read_text().replace("return minimum(t2, 1.0)", "return minimum(t2, 2.0)")
    )
    assert run_program(program, **options) == ["16.0", "0"]


def test_cache_key_depends_on_numba_version_and_processor():
    program = "from pyrlm.jit.cache import CACHE_KEY; print(CACHE_KEY)"
    cache_key = run_program(program)
    assert run_program(program) == cache_key
    assert run_program(f"import numba; numba.__version__ += '1'; {program}") != cache_key
    assert run_program(program, env={"NUMBA_CPU_NAME": "generic"}) != cache_key


def test_cache_key_covers_every_compiled_function(list_dispatchers):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 2)), rng.normal(size=40)
    for x_variant in (x, np.asfortranarray(x), x.astype(np.float32), (9 * x).astype(int)):
        for method in ("M", "MM", "S", "tau"):
            pyrlm.rlm(x_variant, y, np.arange(1, 41), method=method, maxit=500, c0=None, acc=1)
        pyrlm.rlm(x_variant, y, k=2, k2=1, scale_est="Huber", maxit=np.int32(99), init=[0, 0])
        pyrlm.lqs(x_variant, y)
        pyrlm.rlm_many(x_variant, y[:, None], maxit=99)
    hashed_paths = {
        path for pattern in COMPILED_SOURCES for path in PACKAGE_DIRECTORY.glob(pattern)
    }
    assert {
        Path(kernel.py_func.__code__.co_filename) for kernel in list_dispatchers()
    } <= hashed_paths
    assert sum(bool(kernel.signatures) for kernel in list_dispatchers()) > 10


def test_interrupt_inside_kernel_raises_keyboard_interrupt():
    program = """
import signal, numpy as np, pyrlm
x, y = np.split(np.random.default_rng(0).normal(size=(2000, 6)), [5], axis=1)
pyrlm.rlm(x, y, method="MM")
signal.signal(signal.SIGALRM, signal.default_int_handler)
for trial in range(100):
    try:
        signal.setitimer(signal.ITIMER_REAL, 2e-4 + 2e-5 * trial)
        for _ in range(1000):
            pyrlm.rlm(x, y, method="MM")
    except KeyboardInterrupt:
        print("interrupted")
"""
    assert run_program(program) == ["interrupted"] * 100


def test_mm_array_fit_imports_neither_pandas_nor_scipy_stats():
    program = """
import sys, pyrlm
pyrlm.rlm([1, 2, 3, 4, 5], [1, 3, 2, 5, 9], method="MM", maxit=99).std_errors
print({"pandas", "scipy.stats"} & sys.modules.keys())
"""
    assert run_program(program) == ["set()"]
