"""Parsers of the keyword arguments that several estimators take.

A `pop_` function removes the arguments that it uses from `options`.
"""

from collections.abc import Iterable
from typing import Any

from pyrlm.limits import MAX_ITERATIONS
from pyrlm.losses import Loss
from pyrlm.psi import DEFAULT_CONSTANTS, make_loss, psi_bisquare, psi_hampel, psi_huber
from pyrlm.solvers.convergence import COEFFICIENT_CHANGE, MAX_SCORE, RESIDUAL_CHANGE, WEIGHT_CHANGE
from pyrlm.solvers.irls import IrlsOptions
from pyrlm.solvers.iteration_limit import R_MAXIT
from pyrlm.validation.scalars import (
    validate_boolean,
    validate_choice,
    validate_integer,
    validate_number,
)
lazy from pyrlm import tuning

DEFAULT_K2 = 1.345
_PSI_NAMES = {psi_huber: "huber", psi_hampel: "hampel", psi_bisquare: "bisquare"}
_CRITERIA = {
    "resid": RESIDUAL_CHANGE,
    "coef": COEFFICIENT_CHANGE,
    "w": WEIGHT_CHANGE,
    None: MAX_SCORE,
}


def parse_test_vec(test_vec: Any) -> int:
    if not isinstance(test_vec, str | None) or test_vec not in _CRITERIA:
        raise ValueError(f"invalid 'test.vec': use 'resid', 'coef', 'w' or None, not {test_vec!r}")
    return _CRITERIA[test_vec]


def parse_scale_est(scale_est: Any) -> str:
    return validate_choice("scale_est", scale_est, ("MAD", "Huber", "proposal 2"), abbreviated=True)


def parse_psi_name(psi: Any) -> str | None:
    """Return the name of a built-in weight function, or None for a user-defined one."""
    if callable(psi):
        return next((name for function, name in _PSI_NAMES.items() if psi is function), None)
    if isinstance(psi, str) and psi.startswith(("psi.", "psi_")):
        psi = psi[4:]
    return validate_choice("psi", psi, DEFAULT_CONSTANTS)


def pop_irls_options(
    options: dict[str, Any],
    loss: Any,
    maxit: int = R_MAXIT,
    acc: float = 1e-4,
    criterion: Any = None,
) -> IrlsOptions:
    """Return IRLS at a fixed scale. The defaults are R's, and `criterion` replaces `test_vec`."""
    has_r_maxit = "maxit" not in options and maxit == R_MAXIT
    strict_r = validate_boolean("strict_r", options.pop("strict_r", False))
    return IrlsOptions(
        loss=loss,
        criterion=parse_test_vec(options.pop("test_vec", "resid"))
        if criterion is None
        else criterion,
        maxit=validate_integer("maxit", options.pop("maxit", maxit), 1, MAX_ITERATIONS),
        acc=validate_number("acc", options.pop("acc", acc)),
        strict_r=strict_r,
        can_exceed_maxit=has_r_maxit and not strict_r,
    )


def pop_efficiency(options: dict[str, Any], constant_names: Iterable[str]) -> Any:
    """Return `efficiency`, which excludes the constants that it determines."""
    for name in sorted(options.keys() & constant_names):
        raise ValueError(f"give 'efficiency' or '{name}', not both: each determines the other")
    return options.pop("efficiency")


def pop_loss(options: dict[str, Any], name: str) -> Loss:
    """Return the named loss, with the tuning constants or the efficiency in `options`."""
    constants = DEFAULT_CONSTANTS[name]
    if "efficiency" in options:
        return tuning.loss_with_efficiency(pop_efficiency(options, constants), name)
    return make_loss(name, **{key: options.pop(key) for key in constants if key in options})
