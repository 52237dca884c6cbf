"""The controls of `lmrob`: robustbase's defaults, settings and tuning constants."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyrlm.limits import (
    MAX_HERMITE_NODES,
    MAX_ITERATIONS,
    MAX_SHORTLIST_SLOTS,
    MAX_SUBSETS,
    TUNING_CONSTANT_RANGE,
)
from pyrlm.losses import Loss
from pyrlm.psi import make_loss
from pyrlm.solvers.normal_moments import make_lqq_loss, solve_lqq_loss
from pyrlm.validation import scalars

AVAR1, VCOV_W = COVARIANCES = (".vcov.avar1", ".vcov.w")


class Family(NamedTuple):
    """robustbase's literals for one loss; the last three hold for its default `tuning_psi`."""

    tuning_chi: tuple[float, ...]
    tuning_psi: tuple[float, ...]
    tau_1: float
    tau_2: float
    r_squared_correction: float


_HAMPEL_KNOTS = (1.5, 3.5, 8.0)
FAMILIES = {
    "bisquare": Family(
        tuning_chi=(1.54764,), tuning_psi=(4.685061,),
        tau_1=0.9473684, tau_2=-0.0900833, r_squared_correction=1.207617,
    ),
    "welsh": Family(
        tuning_chi=(0.5773502,), tuning_psi=(2.11,),
        tau_1=0.94732953, tau_2=-0.07569506, r_squared_correction=1.224617,
    ),
    "optimal": Family(
        tuning_chi=(0.4047,), tuning_psi=(1.060158,),
        tau_1=0.94735878, tau_2=-0.09444537, r_squared_correction=1.068939,
    ),
    "hampel": Family(
        tuning_chi=tuple(0.2119163 * knot for knot in _HAMPEL_KNOTS),
        tuning_psi=tuple(0.9016085 * knot for knot in _HAMPEL_KNOTS),
        tau_1=0.94739770, tau_2=-0.04103958, r_squared_correction=1.166891,
    ),
    "lqq": Family(
        tuning_chi=(-0.5, 1.5, math.nan, 0.5), tuning_psi=(-0.5, 1.5, 0.95, math.nan),
        tau_1=0.94736359, tau_2=-0.08594805, r_squared_correction=1.159232,
    ),
}  # fmt: skip
_TABULATED_LQQ = {
    (-0.5, 1.5, 0.5, False): make_lqq_loss(0.4015457, 0.2676971, -0.5),
    (-0.5, 1.5, 0.95, True): make_lqq_loss(1.4734061, 0.9822707, -0.5),
}


class Control(NamedTuple):
    """The values of ``lmrob.control``, with underscores for its dots. `lmrob` documents them."""

    method: str
    psi: str
    cov: str
    tuning_chi: tuple[float, ...]
    tuning_psi: tuple[float, ...]
    setting: str | None = None
    bb: float = 0.5
    n_resample: int = 500
    max_it: int = 50
    groups: int = 5
    n_group: int = 400
    best_r_s: int = 2
    k_fast_s: int = 1
    k_max: int = 200
    maxit_scale: int = 200
    refine_tol: float = 1e-7
    rel_tol: float = 1e-7
    scale_tol: float = 1e-10
    solve_tol: float = 1e-7
    zero_tol: float = 1e-10
    mts: int = 1000
    subsampling: str = "nonsingular"
    numpoints: int = 10
    fast_s_large_n: float = 2000
    eps_outlier: float | None = None
    eps_x: float | None = None
    warn_limit_reject: float = 0.5
    warn_limit_meanrw: float = 0.5
    singular_ok: bool = True


_KS2011: dict[str, Any] = {"method": "SMDM", "psi": "lqq", "cov": VCOV_W}
_KS2011 |= {"max_it": 500, "k_max": 2000}
SETTINGS = {
    "KS2011": _KS2011,
    "KS2014": _KS2011 | {"n_resample": 1000, "k_fast_s": 2, "best_r_s": 20},
}
_UNSUPPORTED = {
    "compute_rd": "robust distances are not implemented",
    "compute_outlier_stats": "they are computed for the last stage",
    "trace_lev": "nothing is traced",
    "offset": "write offset() in the formula",
    "control": "give each control as a keyword",
    **dict.fromkeys(("k_m_s", "split_type"), "init='M-S' is not implemented"),
    **dict.fromkeys(
        ("cov_hubercorr", "cov_corrfact", "cov_dfcorr", "cov_resid", "cov_xwx"),
        "'.vcov.w' is implemented with its defaults",
    ),
}


def _validate_psi(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"lmrob's '{name}' must be the name of a loss, not {value!r}")
    if value.lower() == "ggw":
        raise ValueError("psi='ggw' is not implemented; 'lqq' is its close approximation")
    names = (*FAMILIES, "tukey", "biweight")
    psi = scalars.validate_choice(name, value.lower(), names, abbreviated=True)
    return psi if psi in FAMILIES else "bisquare"


def _validate_tuning(name: str, value: Any) -> tuple[float, ...]:
    values = list(value) if np.ndim(value) == 1 else [value]
    is_missing = [each is None or each != each for each in values]  # lqq has one NA
    return tuple(
        math.nan if missing else scalars.validate_number(name, each)
        for each, missing in zip(values, is_missing, strict=True)
    )


def _make_counter(lowest: int, highest: int = MAX_ITERATIONS) -> Callable[[str, Any], int]:
    return partial(scalars.validate_integer, lowest=lowest, highest=highest)


_VALIDATORS: dict[str, Callable[[str, Any], Any]] = {
    "method": partial(scalars.validate_choice, choices=("MM", "S", "SM", "SMD", "SMDM")),
    "psi": _validate_psi,
    "cov": partial(scalars.validate_choice, choices=COVARIANCES),
    "setting": partial(scalars.validate_choice, choices=SETTINGS),
    "subsampling": partial(
        scalars.validate_choice, choices=("nonsingular", "simple"), abbreviated=True
    ),
    "singular_ok": scalars.validate_boolean,
    "bb": partial(scalars.validate_range, lowest=1e-9, highest=1 - 1e-9),
    "n_resample": _make_counter(1, MAX_SUBSETS),
    "best_r_s": _make_counter(1, MAX_SHORTLIST_SLOTS),
    "numpoints": _make_counter(2, MAX_HERMITE_NODES),
    "fast_s_large_n": scalars.validate_positive,
    **dict.fromkeys(("tuning_chi", "tuning_psi"), _validate_tuning),
    **dict.fromkeys(("max_it", "k_fast_s", "k_max", "maxit_scale", "mts"), _make_counter(1)),
    **dict.fromkeys(("groups", "n_group"), _make_counter(1, MAX_SUBSETS)),
    **dict.fromkeys(
        ("refine_tol", "rel_tol", "scale_tol", "solve_tol", "zero_tol"),
        partial(scalars.validate_range, lowest=1e-300, highest=0.5),
    ),
    **dict.fromkeys(
        ("eps_outlier", "eps_x", "warn_limit_reject", "warn_limit_meanrw"), scalars.validate_number
    ),
}


def parse_control(arguments: Mapping[str, Any]) -> Control:
    """Validate the controls in `arguments`, and add those of the setting and the defaults."""
    for name in sorted(arguments.keys() - _VALIDATORS.keys()):
        spelling = name.replace(".", "_").replace("nResample", "n_resample")
        if spelling in _UNSUPPORTED:
            raise TypeError(f"lmrob does not take {name!r}: {_UNSUPPORTED[spelling]}")
        hint = f"; write {spelling!r}" * (spelling in _VALIDATORS)
        raise TypeError(f"unknown argument {name!r} of lmrob{hint}")
    values = {name: _VALIDATORS[name](name, value) for name, value in arguments.items()}
    values = SETTINGS.get(values.get("setting", ""), {}) | values
    method = values["method"] = values.get("method", "SM").replace("MM", "SM")
    family = FAMILIES[values.setdefault("psi", "lqq" if "D" in method else "bisquare")]
    if values.setdefault("cov", AVAR1 if method == "SM" else VCOV_W) == AVAR1 and method != "SM":
        raise ValueError(f".vcov.avar1() supports only SM or MM estimates, not {method}")
    values.setdefault("tuning_chi", family.tuning_chi)
    values.setdefault("tuning_psi", family.tuning_psi)
    return Control(**values)


def build_loss(psi: str, name: str, tuning: tuple[float, ...]) -> Loss:
    """Return the loss of the family `psi` for the value `tuning` of the control `name`."""
    if len(tuning) != (count := len(FAMILIES[psi].tuning_psi)):
        raise ValueError(f"'{name}' must have {count} values for psi={psi!r}, not {len(tuning)}")
    if psi != "lqq":
        constants = [scalars.validate_range(name, c, *TUNING_CONSTANT_RANGE) for c in tuning]
        return make_loss(psi, **dict(zip("abc"[-count:], constants, strict=True)))
    min_slope, ratio, efficiency, breakdown = tuning
    is_efficiency = not math.isnan(efficiency)
    target = efficiency if is_efficiency else breakdown
    if not (-math.inf < min_slope < 0 < ratio and 0 < target < 1 and ratio * (1 + min_slope) > -2):
        raise ValueError(
            f"lqq's '{name}' is (minimal slope < 0, b/c > 0, efficiency, breakdown point), with "
            f"one of the last two between 0 and 1 and the other None, not {tuning}"
        )
    key = min_slope, ratio, target, is_efficiency
    return _TABULATED_LQQ.get(key) or solve_lqq_loss(*key)
