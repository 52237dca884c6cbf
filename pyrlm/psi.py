"""Weight functions with R's convention: ψ(u)/u, or ψ′(u) with ``deriv=1``."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyrlm import losses
from pyrlm.array_types import FloatArray
from pyrlm.errors import MissingDerivativeError
from pyrlm.losses import Loss
from pyrlm.validation.arrays import read_numeric_array
from pyrlm.validation.scalars import validate_positive

DEFAULT_CONSTANTS = {
    "huber": {"k": 1.345},
    "hampel": {"a": 2.0, "b": 4.0, "c": 8.0},
    "bisquare": {"c": 4.685},
    "optimal": {"c": 1.060},
    "lqq": {"a": 5.4024889, "b": 1.4734061, "c": 0.9822707},
    "welsh": {"c": 2.11},
}
"""Each named function's tuning constants: MASS's, or those for 95% efficiency."""


def make_loss(name: str, **constants: float) -> Loss:
    """Return the named loss, with the validated `constants` instead of its defaults."""
    values = DEFAULT_CONSTANTS[name] | {
        key: validate_positive(key, v) for key, v in constants.items()
    }
    if len(values) == 1:
        (c,) = values.values()
        return Loss(family=losses.FAMILIES[name], c=c)
    a, b, c = values.values()
    if name == "lqq" and not a + b + c < math.inf:
        raise ValueError(f"lqq needs finite a, b and c, not a={a:g}, b={b:g}, c={c:g}")
    if name == "hampel" and not a <= b <= c < math.inf:
        raise ValueError(f"Hampel's psi needs finite a <= b <= c, not a={a:g}, b={b:g}, c={c:g}")
    return Loss(family=losses.FAMILIES[name], c=c, a=a, b=b)


@dataclass(frozen=True)
class Psi:
    """A built-in weight function with its tuning constants."""

    loss: Loss

    def __call__(self, u: Any, deriv: int = 0) -> Any:
        if deriv not in (0, 1):
            raise ValueError(f"'deriv' must be 0 or 1, not {deriv!r}")
        function = losses.compute_psi_derivative if deriv else losses.compute_weight
        u = np.asarray(u, dtype=np.float64) if isinstance(u, (list, tuple, int, float)) else u
        # For u = 0 and huge u an intermediate value is infinite; the result is the limit.
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            return function(self.loss, u)


@dataclass(frozen=True)
class PythonPsi:
    """A user-defined weight function whose return values are validated."""

    function: Callable[..., Any]
    constants: dict[str, float] = field(default_factory=dict)

    def check_is_weight_function(self) -> None:
        """Raise ValueError for a ρ or a ψ, which is 0 at u = 0, where a weight is largest."""
        try:
            with np.errstate(all="ignore"):
                near_zero, at_one = self(np.array([1e-6, 1.0]))  # 0 may need a guarded division
        except Exception:  # it may need the real residuals, with which any error recurs
            return
        if near_zero < 1e-3 * at_one:
            raise ValueError(
                "psi is 0 at u = 0, so it is a loss ρ(u) or its derivative ψ(u); as in R, it must "
                "return the weight ψ(u)/u"
            )

    def __call__(self, u: FloatArray, deriv: int = 0) -> FloatArray:
        function = self.function
        options = self.constants | {"deriv": deriv} if deriv else self.constants
        if hasattr(function, "weights") and hasattr(function, "psi_deriv"):
            # Calling a norm of statsmodels gives its ρ.
            function, options = function.psi_deriv if deriv else function.weights, self.constants
        u = np.asarray(u, dtype=np.float64)
        try:
            returned = function(u.copy(), **options)  # it may modify its argument
        except TypeError as error:
            if "'deriv'" not in str(error):
                raise
            raise MissingDerivativeError(
                "standard errors need the derivative of psi: "
                "write it as psi(u, deriv=0), and return ψ′(u) for deriv=1"
            ) from error
        try:
            values = read_numeric_array("psi(u)", returned).values.astype(np.float64, copy=False)
        except TypeError:
            raise TypeError(f"psi must return real numbers, not {returned!r:.80}") from None
        if values.shape != u.shape:
            raise ValueError(f"psi returned shape {values.shape} for values of shape {u.shape}")
        lower_bound = -np.finfo(float).max if deriv else 0.0
        # argmin and argmax have less overhead than min and max, and they too stop at a NaN.
        if values.size and not (
            values.item(values.argmin()) >= lower_bound and values.item(values.argmax()) < math.inf
        ):
            index = np.argmin((values >= lower_bound) & (values < math.inf))
            raise ValueError(
                "missing or negative weights not allowed: "
                f"psi returned {values.flat[index]} at u = {u.flat[index]:g}"
            )
        return values


def is_redescending(psi: Callable[..., Any]) -> bool:
    """Return whether ψ(u) = u·`psi`(u) falls toward 0 for large u."""
    if isinstance(psi, Psi):
        return psi.loss.family != losses.HUBER
    u = np.array([1.0, 3.0, 10.0, 1e2, 1e4])
    try:
        scores = u * psi(u)
    except ValueError, IndexError:
        # A psi with a constant for each row accepts only the fit's residuals. Its weights decide.
        return True
    return bool(scores[-1] <= 0.5 * scores.max())


def add_numeric_derivative(psi: Callable[..., Any]) -> Callable[..., Any]:
    """Return the weight function `psi`, with ψ′ by central differences for ``deriv=1``."""

    def evaluate(u: FloatArray, deriv: int = 0) -> Any:
        if not deriv:
            return psi(u)
        step = 1e-6 * np.maximum(np.abs(u), 1.0)
        return ((u + step) * psi(u + step) - (u - step) * psi(u - step)) / (2 * step)

    return evaluate


def _evaluate_psi(name: str, u: ArrayLike, deriv: int, **constants: float) -> FloatArray:
    values = np.asarray(u, dtype=np.float64)
    weights = Psi(make_loss(name, **constants))(values, deriv)
    return np.where(np.isnan(values), np.nan, weights)


def psi_huber(
    u: ArrayLike, k: float = DEFAULT_CONSTANTS["huber"]["k"], deriv: int = 0
) -> FloatArray:
    """Huber's weight, min(1, k/|u|).

    Parameters
    ----------
    u
        Residuals divided by the scale.
    k
        The |u| at which the loss changes from quadratic to linear.
    deriv
        0 for the weight ψ(u)/u, 1 for ψ′(u).

    Examples
    --------
    >>> psi_huber([0, 1, 4], k=2)
    array([1. , 1. , 0.5])
    """
    return _evaluate_psi("huber", u, deriv, k=k)


def psi_hampel(
    u: ArrayLike,
    a: float = DEFAULT_CONSTANTS["hampel"]["a"],
    b: float = DEFAULT_CONSTANTS["hampel"]["b"],
    c: float = DEFAULT_CONSTANTS["hampel"]["c"],
    deriv: int = 0,
) -> FloatArray:
    """Hampel's weight: ψ rises up to a, is constant up to b, and falls to zero at c.

    Parameters
    ----------
    u
        Residuals divided by the scale.
    a, b, c
        The three breakpoints of ψ.
    deriv
        0 for the weight ψ(u)/u, 1 for ψ′(u).

    Examples
    --------
    >>> psi_hampel([1, 4, 9])
    array([1. , 0.5, 0. ])
    """
    return _evaluate_psi("hampel", u, deriv, a=a, b=b, c=c)


def psi_bisquare(
    u: ArrayLike, c: float = DEFAULT_CONSTANTS["bisquare"]["c"], deriv: int = 0
) -> FloatArray:
    """Tukey's bisquare weight, (1 − min(1, (u/c)²))².

    Parameters
    ----------
    u
        Residuals divided by the scale.
    c
        The |u| at which the weight reaches zero.
    deriv
        0 for the weight ψ(u)/u, 1 for ψ′(u).

    Examples
    --------
    >>> psi_bisquare([0, 2, 5], c=4)
    array([1.    , 0.5625, 0.    ])
    """
    return _evaluate_psi("bisquare", u, deriv, c=c)
