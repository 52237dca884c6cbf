"""Fit in Python and in a running R, and compare."""

import dataclasses
import functools
import warnings
from typing import Any

import numpy as np

from pyrlm.parity.case import Case, Result, parse_case
from pyrlm.parity.comparison import Comparison, compare_case
from pyrlm.parity.formulas import compare_design_matrices
from pyrlm.parity.r_functions import R_FUNCTIONS, replay_case
from pyrlm.parity.r_session import build_r_model, compute_case_json, load_r, to_r, use_r
from pyrlm.rng import RRandom, resolve_rng
lazy from pyrlm.model_data.single import ModelData, build_model_data, resolve_arguments
lazy from pyrlm.options import parse_lmrob_options, parse_options, resolve_function
lazy from pyrlm.psi import psi_bisquare, psi_hampel, psi_huber
lazy from pyrlm.validation.arrays import read_initial_coefficients

_FORMULA_ARGUMENTS = ("data", "subset", "na_action", "contrasts")
_PYTHON_ONLY = ("strict_r", "n_jobs")
_R_PSI = ("huber", "hampel", "bisquare")


def compare(x: Any = None, y: Any = None, weights: Any = None, **options: Any) -> Comparison:
    """Make the same call in pyrlm and in R's ``MASS::rlm``, and compare every field.

    This needs R and the ``r`` extra. For a formula, R builds its own model matrix, and that is
    compared too.

    Parameters
    ----------
    x, y, weights, **options
        As for :func:`pyrlm.rlm`, with method ``"M"`` or ``"MM"``; or ``"lmrob"`` with the options
        of :func:`pyrlm.lmrob`, whose own method is then `stages`. An ``RRandom`` given as `seed`
        is read but not advanced. `strict_r` is set automatically where it matters.

    Returns
    -------
    Comparison
        True if they agree. Its ``freeze(path)`` saves R's result for :func:`verify`.

    Examples
    --------
    >>> import pyrlm.parity
    >>> phones = pyrlm.datasets.load("phones")
    >>> pyrlm.parity.compare("calls ~ year", phones, method="MM").status  # doctest: +SKIP
    'agrees'
    """
    seed = options.pop("seed", 1)
    resolve_rng(seed)  # validate before R receives it
    formula_arguments = {name: options.pop(name, None) for name in _FORMULA_ARGUMENTS}
    x, weights, w = resolve_arguments(
        x, options.pop("formula", None), weights, options.pop("w", None)
    )
    with warnings.catch_warnings(action="ignore"):
        model_data = build_model_data(x, y, weights, w, **formula_arguments)
    function, options = resolve_function(options)
    r_options, python_psi = _OPTION_CONVERTERS[function](options, model_data)
    with use_r():
        arguments = _convert_data(x, y, weights, formula_arguments, model_data) | r_options
    state = seed.random_seed if isinstance(seed, RRandom) else seed
    call_text = _format_r_call(function, x, {"weights": weights} | formula_arguments | options)
    text = compute_case_json(function, arguments, state, call_text)
    case = parse_case(text.encode(), "pyrlm against R")
    case.options.update(python_psi)

    call: dict[str, Any] = {"x": x, "y": y, "weights": weights} | formula_arguments
    if call["na_action"] in ("exclude", "na.exclude"):
        call["na_action"] = "omit"
    comparison = compare_case(case, functools.partial(_replay_call, case, call, model_data))
    if model_data.frame is not None:
        comparison = compare_design_matrices(
            comparison, case, model_data.x, model_data.y, model_data.names
        )
    return dataclasses.replace(
        comparison, python_call=None, _case_json=None if python_psi else text
    )


def assert_matches_r(
    x: Any = None, y: Any = None, weights: Any = None, **options: Any
) -> Comparison:
    """Raise an ``AssertionError`` that holds the report, unless :func:`compare` finds agreement.

    Parameters
    ----------
    x, y, weights, **options
        As for :func:`compare`.

    Examples
    --------
    >>> import pyrlm.parity
    >>> hills = pyrlm.datasets.load("hills")
    >>> _ = pyrlm.parity.assert_matches_r("time ~ dist + climb", hills)  # doctest: +SKIP
    """
    __tracebackhide__ = True
    comparison = compare(x, y, weights, **options)
    if not comparison.ok:
        raise AssertionError(str(comparison))
    return comparison


def _format_r_call(function: str, x: Any, arguments: dict[str, Any]) -> str:
    """Format the call in R's syntax, for reports. Arrays are shown as three dots."""
    parts = [x if isinstance(x, str) else "x, y"]
    for name, value in arguments.items():
        if value is None or name in ("data", *_PYTHON_ONLY):
            continue
        if isinstance(value, str):
            text = value if name in ("weights", "subset") else f'"{value}"'
        else:
            text = str(value) if np.isscalar(value) else "..."
        parts.append(f"{name.replace('_', '.')} = {text}")
    return f"{function}({', '.join(parts)})"


def _convert_options(
    options: dict[str, Any], model_data: ModelData
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the options for R, and a user-defined psi with its constants bound, if any."""
    given = {
        name: value
        for name, value in options.items()
        if (value is not None or name == "test_vec") and name not in _PYTHON_ONLY
    }
    # A mistyped option must raise here, and not pass as an error in both languages.
    settings = parse_options(**given)
    method, psi = given.get("method", "M"), given.get("psi", "huber")
    if psi in (psi_huber, psi_hampel, psi_bisquare):
        psi = psi.__name__
    if isinstance(psi, str):
        psi = psi.removeprefix("psi.").removeprefix("psi_")
    unsupported = [repr(name) for name in sorted(given.keys() - R_FUNCTIONS["rlm"].options.keys())]
    unsupported += [f"method {method!r}"] * (method not in ("M", "MM"))
    unsupported += [f"psi {psi!r}"] * (isinstance(psi, str) and psi not in _R_PSI)
    unsupported += ["MM from a given start"] * (method == "MM" and bool(settings.estimator.init))
    if unsupported:
        raise ValueError(f"R's rlm has no {unsupported[0]}, so there is nothing to compare with")

    python_psi = {}
    if callable(psi):
        constants = {name: given.pop(name) for name in "kabc" if name in given and method == "M"}
        python_psi["psi"] = given["psi"] = functools.partial(psi, **constants)
    elif "psi" in given:
        given["psi"] = f"psi.{psi}"
    if not isinstance(given.get("init", ""), str):
        given["init"] = read_initial_coefficients(
            given["init"], model_data.names or [""] * model_data.x.shape[1]
        )
    if "lqs_control" in given:
        given["lqs_control"] = {k: v for k, v in given["lqs_control"].items() if v is not None}
    if model_data.w is not None:
        given["w"] = model_data.w
    return given, python_psi


def _convert_lmrob_options(
    options: dict[str, Any], model_data: ModelData
) -> tuple[dict[str, Any], dict[str, Any]]:
    """As `_convert_options`; lmrob has no user-defined psi."""
    if model_data.w is not None:
        raise TypeError("lmrob has no argument 'w'")
    given = {k: v for k, v in options.items() if v is not None and k not in _PYTHON_ONLY}
    estimator: Any = parse_lmrob_options(**given).estimator
    converted = {name: getattr(estimator.control, name) for name in given if name != "init"}
    if (init := estimator.init) is not None:
        coefficients = read_initial_coefficients(init.coefficients, model_data.names)
        converted["init"] = {"coefficients": coefficients, "scale": init.scale}
    return converted, {}


_OPTION_CONVERTERS = {"rlm": _convert_options, "lmrob": _convert_lmrob_options}


def _convert_data(
    x: Any, y: Any, weights: Any, formula_arguments: dict[str, Any], model_data: ModelData
) -> dict[str, Any]:
    if model_data.frame is not None:
        data = formula_arguments["data"] if y is None else y
        subset, contrasts = formula_arguments["subset"], formula_arguments["contrasts"]
        return build_r_model(x, data, model_data.frame, weights, subset, contrasts)
    matrix = load_r().baseenv["colnames<-"](to_r(model_data.x), to_r(model_data.names))
    arguments = {"x": matrix, "y": model_data.y}
    return arguments if model_data.weights is None else arguments | {"weights": model_data.weights}


def _replay_call(
    case: Case, call: dict[str, Any], model_data: ModelData, **overrides: Any
) -> Result:
    """Fit the caller's data and formula. Subtract the offset, which a case does not store."""
    result = replay_case(case, **call | overrides)
    if "error" not in result and model_data.frame and model_data.frame.offset is not None:
        result["fitted_values"] = result["fitted_values"] - model_data.frame.offset
    return result
