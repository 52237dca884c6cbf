"""The value and the gradient of an R expression in the coefficients.

References
----------
Squire and Trapp (1998), Using complex variables to estimate derivatives of real functions. SIAM
Review 40(1).
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.formula.data_source import DataSource
from pyrlm.formula.deparse import deparse_name, format_names, suggest_name
from pyrlm.formula.evaluator import Evaluator, FittedState
from pyrlm.formula.parser import Call, Chain, Constant, Name, Node, Unary, parse_expression
from pyrlm.formula.values import Numeric, Value

_ANALYTIC_OPERATIONS = ["+", "-", "*", "/", "^", "(", "sqrt", "exp", "expm1", "log", "log2"]
_ANALYTIC_OPERATIONS += ["log10", "sin", "cos", "tan", "asin", "acos", "atan", "tanh", "asinh"]
_RELATIVE_STEP = 2.0**-60


def differentiate_expression(
    expression: str, names: Sequence[str], coefficients: FloatArray
) -> tuple[float, FloatArray]:
    """Return the value of `expression` at `coefficients`, and its gradient, of shape (p,).

    f(β + ih) has the imaginary part h·f′(β) to full precision, since no difference is taken.
    """
    tree, column_by_label = _parse_differentiable(expression, tuple(names))
    columns = list(column_by_label.values())
    used = coefficients[columns]
    if np.isnan(used).any():
        name = names[columns[int(np.isnan(used).argmax())]]
        raise ValueError(f"the coefficient {name!r} in 'expression' was not estimated")
    steps = _RELATIVE_STEP * np.where(used == 0, _RELATIVE_STEP, np.abs(used))
    # Element 0 of each vector is not perturbed, and element j + 1 is perturbed in coefficient j.
    points = used[:, None] + np.eye(len(used), len(used) + 1, 1) * (1j * steps[:, None])
    constants: dict[str, Value] = dict(zip(column_by_label, map(Numeric, points), strict=True))
    results = Evaluator(DataSource({}), FittedState(constants=constants)).evaluate(tree).to_vector()
    value, gradient = complex(results[0]), np.zeros(len(names))
    if value.imag or not math.isfinite(value.real):
        raise ValueError(f"{tree.label} has no finite real value at the estimated coefficients")
    np.add.at(gradient, columns, results.imag[1:] / steps)
    return value.real, gradient


@lru_cache(maxsize=64)
def _parse_differentiable(expression: str, names: tuple[str, ...]) -> tuple[Node, dict[str, int]]:
    """Return the syntax tree, and the column of each name in it, by label."""
    tree, column_by_label = parse_expression(expression), {}
    for node in tree.walk():
        if isinstance(node, Name) and (node.label != "pi" or "pi" in names):
            column_by_label[node.label] = _find_column(node, names)
        elif isinstance(node, Constant) and not isinstance(node.value, float):
            raise node.location.make_error(f"{node.label} is not a number")
        for operation in _list_operations(node):
            if operation not in _ANALYTIC_OPERATIONS:
                raise node.location.make_error(
                    f"{operation} cannot be differentiated; use {' '.join(_ANALYTIC_OPERATIONS)}. "
                    "A coefficient such as `x:z` or `I(x^2)` needs backticks"
                )
    if not column_by_label:
        raise ValueError(f"'expression' must contain a coefficient, but it is {expression!r}")
    return tree, column_by_label


def _list_operations(node: Node) -> tuple[str, ...]:
    match node:
        case Call(function=operation) | Unary(operator=operation):
            return (operation,)
        case Chain(operators=operations):
            return operations
    return ()


def _find_column(node: Name, names: tuple[str, ...]) -> int:
    name = "$".join(node.path)
    # car also takes the intercept without backticks, with or without its parentheses.
    for candidate in (name, node.label, *["(Intercept)"] * (name == "Intercept")):
        if names.count(candidate) > 1:
            raise node.location.make_error(f"several coefficients are called {candidate}")
        if candidate in names:
            return names.index(candidate)
    hint = suggest_name(node.label, map(deparse_name, names)) or f"; they are {format_names(names)}"
    raise node.location.make_error(f"there is no coefficient {node.label}{hint}")
