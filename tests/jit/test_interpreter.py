"""With ``NUMBA_DISABLE_JIT=1`` the kernels' source runs as Python."""

import inspect
from pathlib import Path

import numba
import numpy as np
import pytest

from pyrlm import elementwise
from pyrlm.jit import simd
from tests.support import run_python

CASE_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "cases"
CASES = [
    "huber/cars",
    "hampel/animals-hampel",
    "mm/animals-method-MM",
    "lqs-lts/animals-x-x-m1-method-lts",
    "weights/cars-wt.method-case-weights-rep-0.3-n",
    "exact-fits/line-huber",
    "lost-columns/lost_level-bisquare-test.vec-coef",
]


def test_frozen_cases_and_tau_pass_without_compilation(tmp_path):
    program = """
import sys, pyrlm
from pyrlm.linalg.qr import append_rows
print(pyrlm.parity.verify(*sys.argv[1:]))
print(hasattr(append_rows, "py_func"))
print(pyrlm.rlm("Newgate ~ Libby", pyrlm.datasets.load("kootenay"), method="tau").s)
"""
    arguments = ["-W", "error::RuntimeWarning", "-c", program]
    arguments += [CASE_DIRECTORY / f"{name}.json" for name in CASES]
    environment = {"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    *_, summary, is_compiled, scale = run_python(*arguments, env=environment).splitlines()
    assert (summary, is_compiled) == (f"OK: {len(CASES)} of {len(CASES)} cases pass.", "False")
    assert float(scale) == pytest.approx(float(run_python(*arguments).split()[-1]), rel=1e-9)
    assert not list(tmp_path.iterdir())


def test_every_intrinsic_has_a_python_body():
    def docstring_only():
        """Nothing."""

    names = [
        name
        for name, function in inspect.getmembers(simd, inspect.isfunction)
        if function.__code__.co_code == docstring_only.__code__.co_code
    ]
    assert names == ["prefetch"]


def test_intrinsics_give_the_same_bits_in_python():
    def run_intrinsics(array, indices):
        a, b = simd.load(array, 0, 1), simd.gather(array, 1, indices)
        first = second = simd.broadcast(1.0)
        first += a
        results = (
            *(second, simd.sqrt(abs(first)), simd.floor(a), simd.add_lane_index(b)),
            *(elementwise.minimum(a, b), elementwise.maximum(a, 0.0), (a < b) + (a > 0.0)),
            *(elementwise.where(a <= b, a, 2.0), simd.broadcast(simd.reduce_add(b))),
            *(simd.broadcast(simd.reduce_min(a)), simd.broadcast(simd.reduce_max(a))),
        )
        for row in range(len(results)):
            simd.store(array, row + 2, 0, results[row])
        return array

    array, indices = np.random.default_rng(0).normal(size=(13, 9)), np.arange(8, 0, -1)
    array[0, 3] = np.nan
    expected = numba.njit(run_intrinsics)(array.copy(), indices)
    np.testing.assert_array_equal(run_intrinsics(array, indices), expected)
