"""The entry point `lmrob`. It has its own module so that `rlm` imports none of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pyrlm.array_types import any_dask_array
from pyrlm.backends.thread_pool import ThreadPool, validate_n_jobs
from pyrlm.errors import warn
from pyrlm.fitting.pipeline import fit_model
from pyrlm.model_data.single import build_model_data, resolve_arguments
from pyrlm.observers import observe_calls
from pyrlm.options import add_printed_arguments, align_init, parse_lmrob_options
from pyrlm.results.lmrob_fit import LmrobFit
from pyrlm.results.lmrob_model import LmrobModel
from pyrlm.rng import RRandom, resolve_rng


@observe_calls
def lmrob(
    x: Any = None,
    y: Any = None,
    weights: Any = None,
    *,
    setting: str | None = None,
    method: str | None = None,
    psi: str | None = None,
    init: Any = None,
    seed: Any = 1,
    strict_r: bool = False,
    n_jobs: int | None = None,
    formula: str | None = None,
    data: Any = None,
    subset: Any = None,
    na_action: str | None = None,
    contrasts: Mapping[str, Any] | None = None,
    **controls: Any,
) -> LmrobFit:
    """Fit a linear model by MM estimation, as R's ``robustbase::lmrob`` does.

    Parameters
    ----------
    x, y
        An R formula and its data, or a matrix and the response. No intercept is added to a matrix.
    weights
        Prior weights, which are inverse variances. Rows of weight 0 take no part in the fit.
    setting
        ``"KS2011"``: the method SMDM with lqq, ``".vcov.w"`` and more iterations. ``"KS2014"``
        also searches more subsets, and suits factors. An explicit argument overrides the setting.
    method
        The stages: ``"MM"`` (the default, also ``"SM"``), ``"S"``, ``"SMD"`` or ``"SMDM"``.
    psi
        ``"bisquare"``, ``"lqq"`` (the default with a D), ``"optimal"``, ``"welsh"``, ``"hampel"``.
    init
        A fit, or a dict of ``coefficients`` and ``scale``, to replace the S stage. `method` may
        then omit its S.
    seed
        As for `rlm`, or the 626 integers of R's ``.Random.seed``.
    strict_r, n_jobs, formula, data, subset, na_action, contrasts
        As for `rlm`.
    **controls
        Those of ``lmrob.control``, with underscores for dots and R's defaults: ``tuning_chi``,
        ``bb``, ``tuning_psi``, ``cov``, ``n_resample``, ``k_fast_s``, ``best_r_s``, ``k_max``,
        ``max_it``, ``maxit_scale``, ``refine_tol``, ``rel_tol``, ``scale_tol``, ``solve_tol``,
        ``zero_tol``, ``subsampling``, ``mts``, ``fast_s_large_n``, ``groups``, ``n_group``,
        ``numpoints``, ``eps_outlier``, ``eps_x``, ``warn_limit_reject``, ``warn_limit_meanrw``
        and ``singular_ok``.

    Returns
    -------
    LmrobFit

    Examples
    --------
    >>> import pyrlm
    >>> fit = pyrlm.lmrob("stack.loss ~ .", pyrlm.datasets.load("stackloss"), setting="KS2014")
    >>> fit.coefficients.round(4).tolist()
    [-41.6856, 0.8363, 0.9345, -0.1259]
    """
    options = parse_lmrob_options(
        setting=setting, method=method, psi=psi, init=init, strict_r=strict_r, **controls
    )
    rng = resolve_seed(seed)
    n_jobs = validate_n_jobs(n_jobs)
    x, weights, _ = resolve_arguments(x, formula, weights, None)
    model_data = build_model_data(
        x, y, weights, data=data, subset=subset, na_action=na_action, contrasts=contrasts
    )
    if any_dask_array(model_data.x, model_data.y, model_data.weights):
        raise TypeError("lmrob needs data in memory; on Dask use rlm with method='MM'")
    if model_data.frame is not None:
        options = add_printed_arguments(
            options, weights=weights, subset=subset, na_action=na_action
        )
    if options.estimator.init is not None:
        options = align_init(options, model_data.names)
    with ThreadPool(n_jobs) as pool:
        model_data, result = fit_model(model_data, options.estimator, False, rng, warn, pool)
    model = LmrobModel(data=model_data, result=result, options=options)
    model.emit_warnings()
    return LmrobFit(model)


def resolve_seed(seed: Any) -> RRandom:
    """Return the generator for `seed`, which may also be a ``.Random.seed`` vector."""
    return RRandom.from_random_seed(seed) if np.ndim(seed) == 1 else resolve_rng(seed)
