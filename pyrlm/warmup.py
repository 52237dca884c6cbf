"""Small fits that together call every kernel, with which ``pyrlm compile`` fills the cache."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pyrlm.api import lqs, rlm, rlm_many
from pyrlm.array_types import FloatArray
from pyrlm.backends.dask.quadrature import choose_edges, compute_moments
from pyrlm.backends.dask.selection import wrap_residuals
from pyrlm.jit.cache import KernelCache
from pyrlm.jit.decorators import IS_JIT_DISABLED
from pyrlm.lmrob_api import lmrob
from pyrlm.progress import progress_bar


def _make_data(n: int = 60, p: int = 3) -> tuple[FloatArray, FloatArray]:
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    return x, x.sum(axis=1) + rng.standard_t(2, n)


# Each takes the `x` and `y` of `_make_data()`. A test names any kernel that none of them reaches.
WARMUP_FITS: list[Callable[[FloatArray, FloatArray], object]] = [
    lambda x, y: rlm(x, y),  # interpreted, if it is the first
    lambda x, y: rlm(x, y).summary(),
    lambda x, y: rlm(*_make_data(n=50_000)),  # the normal equations
    lambda x, y: rlm(x, y, np.arange(len(y)), wt_method="case", scale_est="Huber"),
    lambda x, y: rlm(x, y, np.arange(len(y))),
    lambda x, y: rlm(x, y, psi=lambda u: 1 / (1 + u * u)),
    lambda x, y: rlm(x, y, method="MM"),
    lambda x, y: rlm(x, y, acc=0),  # past R's iteration limit
    lambda x, y: rlm(x, y, method="S"),
    lambda x, y: rlm(x, y, method="tau"),
    lambda x, y: rlm(x, np.where(y > 2, y, x[:, 1]), method="MM"),  # an exact fit
    lambda x, y: rlm(x, np.where(y > 2, y, x[:, 1]), method="S"),
    lambda x, y: rlm(x * 1e200, y),  # equilibration
    lambda x, y: rlm(*_make_data(n=20_000), method="S"),  # subsampling
    lambda x, y: lqs(*_make_data(n=3000), intercept=False),  # screening
    lambda x, y: lqs(_make_data(n=3000)[0][:, 1:], np.resize(y, 3000)),
    lambda x, y: lqs(*_make_data(n=200, p=70), intercept=False, nsamp=9),  # wide subsets
    lambda x, y: lqs(x[:9, 1:], y[:9], nsamp="exact"),
    lambda x, y: lqs(x[:, 1:], y, method="lms"),
    lambda x, y: lmrob(x, y, setting="KS2011"),
    lambda x, y: lmrob(*_make_data(n=2500)),  # groups
    lambda x, y: rlm_many(x, y[:, None]).std_errors,
    lambda x, y: compute_moments([wrap_residuals(y, None, len(y))], choose_edges([1.0])),  # Dask
]


def compile_kernels() -> list[Path]:
    """Compile and cache all kernels, and return the cache directories that hold them.

    Raises OSError if the cache cannot be written.
    """
    if IS_JIT_DISABLED:
        raise RuntimeError("nothing is compiled while NUMBA_DISABLE_JIT is set")
    with warnings.catch_warnings(action="ignore"), progress_bar(len(WARMUP_FITS), "fit") as advance:
        for run_fit in WARMUP_FITS:
            run_fit(*_make_data())
            if KernelCache.write_error:
                raise KernelCache.write_error
            advance(1)
    return sorted(KernelCache.used_directories)
