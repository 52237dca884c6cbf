"""Validation of scalar arguments. Each error names the parameter and the value."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

_NUMBER_TYPES = (float, int, np.floating, np.integer)


def validate_number(name: str, value: Any) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if not isinstance(value, _NUMBER_TYPES) or isinstance(value, bool):
        raise TypeError(f"'{name}' must be a number, not {value!r}")
    if isinstance(value, int) and value.bit_length() > 1023:
        raise ValueError(f"'{name}' is beyond the range of a double")
    if math.isnan(value):
        raise ValueError(f"'{name}' must be a number, not NaN")
    return float(value)


def validate_positive(name: str, value: Any) -> float:
    number = validate_number(name, value)
    if number <= 0:
        raise ValueError(f"'{name}' must be positive, not {value!r}")
    return number


def validate_range(name: str, value: Any, lowest: float, highest: float) -> float:
    number = validate_positive(name, value)
    if not lowest <= number <= highest:
        raise ValueError(f"'{name}' must lie between {lowest:g} and {highest:g}, not {number:g}")
    return number


def validate_integer(name: str, value: Any, lowest: int, highest: float = math.inf) -> int:
    """Return an integer within the bounds. As in R, a float such as 20.0 is accepted."""
    if type(value) is not int and not validate_number(name, value).is_integer():
        raise ValueError(f"'{name}' must be a whole number, not {value!r}")
    if value < lowest:
        raise ValueError(f"'{name}' must be at least {lowest}, not {value!r}")
    if value > highest:
        raise ValueError(f"'{name}' must be at most {highest}, not {value!r}")
    return int(value)


def validate_boolean(name: str, value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"'{name}' must be True or False, not {value!r}")
    return bool(value)


def validate_choice(
    name: str, value: Any, choices: Collection[str], *, abbreviated: bool = False
) -> str:
    """Return one of `choices`. With `abbreviated`, a unique prefix matches, as in R."""
    if isinstance(value, str):
        if value in choices:
            return value
        matches = [choice for choice in choices if choice.startswith(value)]
        if abbreviated and len(matches) == 1:
            return matches[0]
    raise ValueError(f"'{name}' should be one of {', '.join(map(repr, choices))}, not {value!r}")
