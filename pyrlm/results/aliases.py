"""Error messages for the attribute names of R, statsmodels and scikit-learn."""

from typing import Any

_OWN_NAMES = {
    **dict.fromkeys(("params", "coef", "coefs", "coef_", "intercept_"), "coefficients"),
    **dict.fromkeys(("bse", "se", "stderr"), "std_errors"),
    **dict.fromkeys(("fitted", "fittedvalues"), "fitted_values"),
    **dict.fromkeys(("scale", "scale_", "sigma"), "s"),
    **dict.fromkeys(("pvalues", "tvalues"), "tidy()"),
    "rsquared": "r_squared",
    "resid": "residuals",
    "df_resid": "df_residual",
    "conf_int": "confint()",
    "cov_params": "vcov()",
    "nobs": "glance()",
}


def suggest_attribute(result: object, name: str) -> Any:
    """The ``__getattr__`` of a result: raise AttributeError, naming pyrlm's attribute if any."""
    own_name = _OWN_NAMES.get(name)
    if own_name and hasattr(type(result), own_name.removesuffix("()")):
        message = f"{type(result).__name__!r} object has no attribute {name!r}; use .{own_name}"
        raise AttributeError(message, name=name, obj=None)  # with obj, Python adds a guess
    return object.__getattribute__(result, name)
