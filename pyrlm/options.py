"""The keyword arguments of `rlm`, validated once and converted to an estimator."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from pyrlm.estimators.arguments import DEFAULT_K2, parse_test_vec
from pyrlm.estimators.base import IrlsEstimator
from pyrlm.estimators.m import MEstimator
from pyrlm.estimators.mm import MMEstimator
from pyrlm.estimators.s_tau import SEstimator, TauEstimator
from pyrlm.validation.arrays import read_initial_coefficients
from pyrlm.validation.scalars import validate_choice, validate_positive
lazy from pyrlm.estimators.lmrob import LmrobEstimator

_ESTIMATORS = {each.name: each for each in (MEstimator, MMEstimator, SEstimator, TauEstimator)}
_DEFAULTS = {"method": "M", "wt_method": "inv.var", "test_vec": "resid"}
OPTION_NAMES = (
    *("method", "psi", "k", "a", "b", "c", "efficiency", "scale_est", "k2", "wt_method", "init"),
    *("maxit", "acc", "test_vec", "lqs_control", "c0", "c2", "breakdown", "strict_r"),
)
_IMMUTABLE_TYPES = frozenset({str, int, float, bool, type(None)})


class FitOptions(NamedTuple):
    estimator: IrlsEstimator
    are_case_weights: bool
    k2: float
    arguments: dict[str, Any]
    """The keyword arguments from which `parse_options` rebuilds this record."""
    printed_arguments: dict[str, Any]
    warning_messages: tuple[str, ...]


def parse_options(**options: Any) -> FitOptions:
    """Validate the options of `rlm`. Each that the method does not use gives a warning message."""
    return parse_option_values(tuple(options), *options.values())


def parse_option_values(names: tuple[str, ...], *values: Any) -> FitOptions:
    """As `parse_options`, without the cost of keyword arguments."""
    # Validation takes as long as a small fit, and a loop repeats its options.
    is_cacheable = _IMMUTABLE_TYPES.issuperset(map(type, values))
    return (_parse_options_cached if is_cacheable else _parse_options)(names, *values)


def _parse_options(names: tuple[str, ...], *values: Any) -> FitOptions:
    pairs = zip(names, values, strict=True)
    arguments = {name: value for name, value in pairs if value is not None or name == "test_vec"}
    if unknown := arguments.keys() - OPTION_NAMES:
        raise TypeError(f"unknown argument {min(unknown)!r}")
    if hasattr(arguments.get("init"), "to_initial_estimate"):
        arguments["init"] = arguments["init"].to_initial_estimate()
    if isinstance(arguments.get("lqs_control"), Mapping):
        arguments["lqs_control"] = dict(arguments["lqs_control"])
    unused = _DEFAULTS | arguments
    method = validate_choice("method", unused.pop("method"), _ESTIMATORS)
    wt_method = unused.pop("wt_method")
    wt_method = validate_choice("wt_method", wt_method, ("inv.var", "case"), abbreviated=True)
    parse_test_vec(test_vec := unused["test_vec"])
    k2 = validate_positive("k2", unused.get("k2", DEFAULT_K2))

    printed = {"method": method} | {
        name: value
        for name, value in unused.items()
        if name not in ("strict_r", "test_vec")
        and (isinstance(value, str | int | float) or name == "lqs_control")
    }
    printed |= {"wt_method": wt_method, "test_vec": test_vec}
    if test_vec == _DEFAULTS["test_vec"]:
        del unused["test_vec"]
    messages: list[str] = []
    estimator = _ESTIMATORS[method].from_options(unused, messages.append)
    return FitOptions(
        estimator=estimator,
        are_case_weights=wt_method == "case",
        k2=k2,
        arguments=arguments,
        printed_arguments={
            k: v for k, v in printed.items() if k not in _DEFAULTS or v != _DEFAULTS[k]
        },
        warning_messages=(*messages, *map(estimator.describe_unused_option, unused)),
    )


_parse_options_cached = functools.lru_cache(maxsize=64, typed=True)(_parse_options)


def parse_lmrob_options(**options: Any) -> FitOptions:
    """Validate the options of `lmrob`."""
    given = {key: value for key, value in options.items() if value is not None}
    is_cacheable = _IMMUTABLE_TYPES.issuperset(map(type, given.values()))
    return (_parse_lmrob_options_cached if is_cacheable else _parse_lmrob_options)(**given)


def _parse_lmrob_options(**given: Any) -> FitOptions:
    if hasattr(given.get("init"), "to_initial_estimate"):
        given["init"] = given["init"].to_initial_estimate()._replace(arguments={})
    arguments = {"stages" if key == "method" else key: value for key, value in given.items()}
    printed = {key: value for key, value in given.items() if key not in ("init", "strict_r")}
    return FitOptions(
        estimator=LmrobEstimator.from_options(given),
        are_case_weights=False,
        k2=DEFAULT_K2,
        arguments=arguments | {"method": LmrobEstimator.name},
        printed_arguments=printed,
        warning_messages=(),
    )


_parse_lmrob_options_cached = functools.lru_cache(maxsize=64, typed=True)(_parse_lmrob_options)


_OWN_FUNCTION_PARSERS = {"lmrob": parse_lmrob_options}
"""The methods that have a function of the same name. Its own `method` is then ``stages``."""


def resolve_function(options: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the name and the options of the function that the `method` of `rlm_many` selects."""
    method = options.get("method")
    if not (isinstance(method, str) and method in _OWN_FUNCTION_PARSERS):
        return "rlm", dict(options)
    renamed = dict(options)
    renamed["method"] = renamed.pop("stages", None)
    return method, renamed


def parse_any_options(**options: Any) -> FitOptions:
    """Validate the options of `rlm`, or of the function that `resolve_function` selects."""
    function, own_options = resolve_function(options)
    return _OWN_FUNCTION_PARSERS.get(function, parse_options)(**own_options)


def add_printed_arguments(options: FitOptions, **arguments: Any) -> FitOptions:
    """Add the formula's `arguments` that are text to the printed call."""
    texts = {name: value for name, value in arguments.items() if isinstance(value, str)}
    return (
        options._replace(printed_arguments=texts | options.printed_arguments) if texts else options
    )


def align_init(options: FitOptions, names: tuple[str, ...]) -> FitOptions:
    """Convert the coefficients of `init` to an array in the order of the column `names`."""
    init = options.estimator.init
    assert init is not None
    init = init._replace(coefficients=read_initial_coefficients(init.coefficients, names))
    estimator = replace(options.estimator, init=init)
    return options._replace(estimator=estimator, arguments=options.arguments | {"init": init})
