"""The entry points: `rlm`, `lqs` and `rlm_many`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pyrlm.array_types import any_dask_array
from pyrlm.backends.thread_pool import ThreadPool, validate_n_jobs
from pyrlm.errors import warn
from pyrlm.estimators.lqs import LqsEstimator
from pyrlm.fitting.batch import fit_all_problems, read_seeds
from pyrlm.fitting.pipeline import fit_model
from pyrlm.fitting.warnings import emit_batch_warnings, emit_fit_warnings
from pyrlm.losses import K0
from pyrlm.model_data.batch import BatchData
from pyrlm.model_data.responses import build_batch_data
from pyrlm.model_data.single import (
    build_model_data,
    get_formula_data,
    make_default_names,
    resolve_arguments,
)
from pyrlm.observers import observe_calls
from pyrlm.options import (
    OPTION_NAMES,
    add_printed_arguments,
    align_init,
    parse_any_options,
    parse_option_values,
)
from pyrlm.results.batch_fit import Fits
from pyrlm.results.fit import Fit
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.lqs_fit import LqsFit
from pyrlm.rng import RRandom, resolve_rng
from pyrlm.validation.scalars import validate_boolean
lazy from pyrlm.model_data.groups import build_grouped_batch


@observe_calls
def rlm(
    x: Any = None,
    y: Any = None,
    weights: Any = None,
    *,
    method: str = "M",
    psi: str | Callable[..., Any] | None = None,
    k: float | None = None,
    a: float | None = None,
    b: float | None = None,
    c: float | None = None,
    efficiency: float | None = None,
    scale_est: str | None = None,
    k2: float | None = None,
    wt_method: str = "inv.var",
    w: Any = None,
    init: Any = None,
    maxit: int | None = None,
    acc: float | None = None,
    test_vec: str | None = "resid",
    lqs_control: Mapping[str, Any] | None = None,
    c0: float | None = None,
    c2: float | None = None,
    breakdown: float | None = None,
    seed: int | RRandom = 1,
    strict_r: bool = False,
    n_jobs: int | None = None,
    formula: str | None = None,
    data: Any = None,
    subset: Any = None,
    na_action: str | None = None,
    contrasts: Mapping[str, Any] | None = None,
) -> Fit:
    """Fit a linear model by robust regression, as R's ``MASS::rlm`` does.

    Parameters
    ----------
    x
        An R formula, or an n × p matrix or frame. As in R, no intercept is added to a matrix.
    y
        The response, or the data for a formula.
    weights
        Prior weights. With a formula, they may be an R expression such as ``"1/dist^2"``.
    method
        ``"M"`` and ``"MM"`` are R's. ``"S"`` and ``"tau"`` search for their global minimum,
        and need more than p / (1 − `breakdown`) rows.
    psi
        For M: ``"huber"`` (the default), ``"hampel"``, ``"bisquare"``, ``"optimal"``, ``"lqq"``,
        ``"welsh"``, or a function ``psi(u, deriv=0)`` that returns the weight ψ(u)/u, and ψ′(u)
        for ``deriv=1``.
        For S and τ: ``"bisquare"`` (the default) or ``"optimal"``. MM is always bisquare.
    k, a, b, c
        The constants of psi: Huber's k (1.345), Hampel's a, b, c (2, 4, 8), bisquare's c (4.685).
        lqq's c, b, a are the lengths of its three pieces; it and Welsh's c default to 95%
        efficiency.
    efficiency
        The efficiency at the normal, such as 0.9, in place of those constants or of τ's `c2`.
    scale_est
        M's scale: ``"MAD"`` (the default), or ``"Huber"``, which is also ``"proposal 2"``.
    k2
        The constant of Huber's scale (1.345).
    wt_method
        Whether `weights` are inverse variances (``"inv.var"``) or counts of rows (``"case"``).
    w
        Weights for the least-squares start, one for each row that is fitted. With a formula and
        no `weights`, R reads ``w=`` as `weights`, and so does this.
    init
        M's start: ``"ls"`` (the default), ``"lts"``, coefficients, or a fit. MM takes an S fit
        here, in place of R's subset search.
    maxit, acc
        The maximum number of iterations, and the change at which to stop: 20 and 1e-4 for M and
        MM, as in R; 1000 and 1e-11 for S and τ. Without `maxit`, M and MM continue up to 500
        iterations if R's 20 end far from the solution.
    test_vec
        What the change is measured on: ``"resid"``, ``"coef"``, ``"w"``, or None for R's test
        on the estimating equations. S and τ use the fitted values, in units of the scale.
    lqs_control
        Options of `lqs` for the start of MM or ``init="lts"``, such as ``{"nsamp": 5000}``.
    c0, c2, breakdown
        The constants of the S and τ scales (1.547 and 6.081), and the breakdown point (0.5).
        Either of `c0` and `breakdown` determines the other if it is given alone.
    seed
        An integer k is R's ``set.seed(k)`` just before the call. An `RRandom` continues.
    strict_r
        Give R's numbers even where they are wrong; see `RDifferenceWarning`.
    n_jobs
        Threads for large data; the result does not depend on them. By default every core, or
        one inside a worker thread or process.
    formula
        R's name for `x`, if it is a formula.
    data
        The data for a formula: a pandas, Polars or Arrow frame, or a mapping of arrays.
    subset
        The rows to fit: a mask, 0-based positions, or an R expression.
    na_action
        For rows with missing values: ``"omit"`` (the default), ``"exclude"`` or ``"fail"``.
    contrasts
        A coding for each factor: ``"treatment"``, ``"sum"``, ``"helmert"``, ``"poly"`` or a matrix.

    Returns
    -------
    Fit
        Its values are arrays for arrays, and labelled pandas objects for a frame or a formula.

    Examples
    --------
    >>> import pyrlm
    >>> fit = pyrlm.rlm("calls ~ year", pyrlm.datasets.load("phones"), method="MM")
    >>> fit.coefficients.round(4).to_dict()
    {'(Intercept)': -52.423, 'year': 1.1009}
    >>> pyrlm.rlm([[1, 1], [1, 2], [1, 3], [1, 4], [1, 5]], [3, 5, 7, 9, 90], method="S").s
    0.0
    """
    options = parse_option_values(
        OPTION_NAMES, method, psi, k, a, b, c, efficiency, scale_est, k2, wt_method, init,
        maxit, acc, test_vec, lqs_control, c0, c2, breakdown, strict_r,
    )  # fmt: skip
    rng, n_jobs = resolve_rng(seed), validate_n_jobs(n_jobs)
    x, weights, w = resolve_arguments(x, formula, weights, w)
    model_data = build_model_data(
        x, y, weights, w, data=data, subset=subset, na_action=na_action, contrasts=contrasts
    )
    if model_data.frame is not None:
        options = add_printed_arguments(
            options, weights=weights, subset=subset, na_action=na_action
        )
        if options.are_case_weights and weights is None:
            # R gives a formula weights of 1, and with case weights proposal 2 has another start.
            model_data = model_data._replace(weights=np.ones(len(model_data.y)))
    if options.estimator.init is not None:
        options = align_init(options, model_data.names)
    for message in options.warning_messages:
        warn(message)
    with ThreadPool(n_jobs) as pool:
        model_data, result = fit_model(
            model_data, options.estimator, options.are_case_weights, rng, warn, pool
        )
    emit_fit_warnings(model_data, result, options.estimator.irls.maxit)
    return Fit(FittedModel(data=model_data, result=result, options=options))


@observe_calls
def lqs(
    x: Any = None,
    y: Any = None,
    *,
    intercept: bool | None = None,
    method: str = "lts",
    quantile: int | None = None,
    psamp: int | None = None,
    nsamp: int | str = "best",
    adjust: bool = True,
    k0: float = K0,
    seed: int | RRandom = 1,
    n_jobs: int | None = None,
    formula: str | None = None,
    data: Any = None,
    subset: Any = None,
    na_action: str | None = None,
    contrasts: Mapping[str, Any] | None = None,
) -> LqsFit:
    """Fit a linear model to the inliers, by a search over subsets, as R's ``MASS::lqs`` does.

    Parameters
    ----------
    x, y
        A matrix and the response, or an R formula and its data.
    intercept
        Whether to put a column of ones before a matrix, which is the default, unlike in `rlm`.
    method
        Least trimmed squares (``"lts"``), the least quantile (``"lqs"``) or median (``"lms"``)
        of squares, or R's S estimate (``"S"``).
    quantile
        How many of the smallest residuals ``"lts"`` and ``"lqs"`` use; about half by default.
    psamp
        The rows in a subset; by default as many as there are coefficients.
    nsamp
        A number of random subsets; ``"sample"`` for min(500·psamp, 3000) of them; ``"exact"``
        for all, up to a billion; or ``"best"``, which is all of them if they are under 5000.
    adjust
        Whether to optimize the intercept for the slopes of each subset.
    k0
        The bisquare constant of the S estimate.
    seed, n_jobs, formula, data, subset, na_action, contrasts
        As for `rlm`.

    Examples
    --------
    >>> import pyrlm
    >>> fit = pyrlm.lqs("calls ~ year", pyrlm.datasets.load("phones"))
    >>> fit.coefficients.round(3).to_dict()
    {'(Intercept)': -56.162, 'year': 1.159}
    """
    estimator = LqsEstimator(
        method=method, quantile=quantile, psamp=psamp, nsamp=nsamp, adjust=adjust, k0=k0
    )
    rng, n_jobs = resolve_rng(seed), validate_n_jobs(n_jobs)
    x, _, _ = resolve_arguments(x, formula, None, None)
    model_data = build_model_data(
        x, y, data=data, subset=subset, na_action=na_action, contrasts=contrasts
    )
    if any_dask_array(model_data.x, model_data.y):
        raise TypeError("lqs needs data in memory; on Dask use rlm with method='S' or init='lts'")
    if model_data.frame is not None:
        if intercept is not None:
            raise TypeError("'intercept' is for a matrix: write '- 1' in a formula to drop it")
        intercept = model_data.frame.design.has_intercept
    elif intercept := intercept is None or validate_boolean("intercept", intercept):
        x = np.column_stack([np.ones(len(model_data.y)), model_data.x])
        model_data = model_data._replace(x=x, has_added_intercept=True)
    estimator = estimator if intercept else replace(estimator, adjust=False)
    with ThreadPool(n_jobs) as pool:
        model_data, result = fit_model(model_data, estimator, False, rng, warn, pool)
    return LqsFit(_data=model_data, _result=result, _estimator=estimator)


@observe_calls
def rlm_many(
    x: Any = None,
    y: Any = None,
    weights: Any = None,
    *,
    by: str | list[str] | None = None,
    seed: Any = 1,
    n_jobs: int | None = None,
    progress: bool = True,
    formula: str | None = None,
    data: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    **options: Any,
) -> Fits:
    """Fit many models at once. Each equals `rlm` on that problem's complete rows.

    A problem that is singular or does not converge gets a status, and one warning counts them.

    Parameters
    ----------
    x
        One n × p matrix for every response, an m × n × p stack of them, or an R formula,
        which may have several responses: ``"cbind(y, z) ~ x"``.
    y
        The responses, n × m, or the data for a formula. NaN marks a row that a response lacks.
        The columns of a Dask array are fitted on its workers.
    weights
        Prior weights: n shared ones, or n × m. With a formula, as for `rlm`.
    by
        For a formula: the column, or the columns, whose values make the groups.
    seed
        One integer for every fit, or one for each.
    n_jobs
        The threads that share the fits; the result does not depend on them.
    progress
        Whether a long run shows a progress bar on a terminal.
    formula, data, subset, contrasts, **options
        As for `rlm`: `method`, `psi`, `maxit` and the rest, except `w` and `na_action`.
        With ``method="lmrob"``, as for `lmrob`, whose own method is then `stages`.

    Returns
    -------
    Fits

    Examples
    --------
    >>> import pyrlm
    >>> phones = pyrlm.datasets.load("phones")
    >>> phones["decade"] = phones["year"] // 10 * 10
    >>> fits = pyrlm.rlm_many("calls ~ year", phones[phones.year < 70], by="decade", maxit=50)
    >>> fits.coefficients["year"].round(2).to_dict()
    {50.0: 0.83, 60.0: 23.65}
    """
    x, weights, w = resolve_arguments(x, formula, weights, options.pop("w", None))
    if w is not None:
        raise TypeError("rlm_many takes no initial weights 'w'; prior weights are 'weights'")
    fit_options, n_jobs = parse_any_options(**options), validate_n_jobs(n_jobs)
    batch: BatchData
    if isinstance(x, str):
        batch = build_grouped_batch(
            x, get_formula_data(y, data), by, fit_options.are_case_weights,
            weights=weights, subset=subset, contrasts=contrasts,
        )  # fmt: skip
    elif not (by is None and data is None and subset is None and contrasts is None):
        raise TypeError("'by', 'data', 'subset' and 'contrasts' need a formula")
    else:
        batch = build_batch_data(x, y, weights)
    problem_count, p = batch.shape
    seeds = read_seeds(seed, problem_count)
    if fit_options.estimator.init is not None:
        fit_options = align_init(fit_options, batch.names or make_default_names(p))
    for message in fit_options.warning_messages:
        warn(message)
    result = fit_all_problems(
        batch, fit_options, seeds, n_jobs, validate_boolean("progress", progress)
    )
    emit_batch_warnings(result, batch.labels)
    return Fits(_batch=batch, _result=result, _options=fit_options, _seeds=seeds)
