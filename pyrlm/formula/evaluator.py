"""Evaluate a parsed R expression on the columns of a `DataSource`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from pyrlm.array_types import IntArray
from pyrlm.errors import warn
from pyrlm.formula.data_source import DataSource, to_value
from pyrlm.formula.dates import cast_time
from pyrlm.formula.deparse import deparse_name, suggest_name
from pyrlm.formula.functions import FUNCTIONS, call_function
from pyrlm.formula.indexing import (
    as_vector,
    bind_columns,
    resolve_columns,
    resolve_subscript,
    take_columns,
    take_rows,
)
from pyrlm.formula.operators import BINARY_OPERATORS, UNARY_OPERATORS
from pyrlm.formula.parser import Call, Chain, Constant, FormulaError, Index, Name, Node, Unary
from pyrlm.formula.values import TIME_KINDS, Argument, Factor, Numeric, Value, to_boolean

SUPPORTED_NAMES = (*FUNCTIONS, "cbind", *BINARY_OPERATORS, *UNARY_OPERATORS, "[", "[[")
"""R's name of every function and operator that an expression may use."""

_BUILTIN_CONSTANTS = {"pi": math.pi, "T": True, "F": False}
_HINTS = {
    "C": "; use factor() and contrasts=",
    "lag": "; R's lag() does not shift a column in a formula. Add the lagged column to the data, "
    "as with data['x'].shift()",
    "diff": "; add the differences to the data, as with data['x'].diff()",
}


@dataclass(slots=True)
class FittedState:
    """What evaluation on new data reuses from the fitted data, by the label of an expression."""

    transforms: dict[str, Any] = field(default_factory=dict)
    """The state of each stateful call, such as the knots of ``ns``, as plain data."""
    constants: dict[str, Value] = field(default_factory=dict)
    """Names that are not columns, which new data need not contain, and elements such as x[1]."""
    column_kinds: dict[str, str] = field(default_factory=dict)
    """For each column read: "date", "datetime", "duration" or "plain"."""
    units: dict[str, str] = field(default_factory=dict)
    """The time zone of each datetime column, and the unit of each duration."""

    @property
    def depends_on_rows(self) -> bool:
        """Whether other rows would give other columns, as for ``poly`` or ``scale``."""
        return any(state is not None for state in self.transforms.values())

    def copy(self) -> FittedState:
        return FittedState(**{name: dict(getattr(self, name)) for name in self.__slots__})


@dataclass(frozen=True, slots=True)
class _FrameView:
    """Some columns, and perhaps some rows, of a frame or mapping inside the data."""

    path: tuple[str, ...]
    names: tuple[str, ...]
    row_subscripts: tuple[Callable[[Value], Value], ...] = ()
    """Applied in turn to each column that is read."""


class Evaluator:
    """Evaluates expressions on `source`, and adds to `state` any entry that it lacks."""

    def __init__(self, source: DataSource, state: FittedState) -> None:
        self.source, self.state = source, state
        self.columns: dict[str, Value] = {}
        """Each column read, by label."""
        self.row_subscripts: dict[str, tuple[int, IntArray]] = {}
        """For each indexing of rows, by label: the length of its target and the indices."""

    def evaluate(self, node: Node) -> Value:
        """Return the value of `node`, or raise `FormulaError` with the location of the failure."""
        try:
            if isinstance(node, Name):
                return self._resolve_name(node.label, node.path)
            return self._compute_node(node)
        except FormulaError:
            raise
        except ValueError as error:
            context = "" if isinstance(node, Name) else f"in {node.label}: "
            raise node.location.make_error(f"{context}{error}") from None

    def trace_rows(self, node: Node, row_count: int) -> tuple[int, IntArray] | None:
        """Find the rows of the data in an evaluated `node` of `row_count` rows, such as log(y[ok]).

        Return the length of the indexed column and the indices, or None if no rows were indexed.
        """
        size, indices = self.row_subscripts.get(node.label, (0, None))
        if indices is not None and len(indices) == row_count:
            inner = self.trace_rows(node.children[0], size)
            return (size, indices) if inner is None else (inner[0], inner[1][indices])
        children = node.children[:1] if isinstance(node, Index) else node.children
        return next(filter(None, (self.trace_rows(child, row_count) for child in children)), None)

    def store_constants(self, *row_counts: int) -> None:
        """Store each value read that has no dimension among `row_counts`, such as knots."""
        for label, value in self.columns.items():
            if len(value) not in row_counts and len(value.column_names) not in row_counts:
                self.state.constants[label] = value

    def _cache_state(self, label: str, fit_state: Callable[[], Any]) -> Any:
        if label not in self.state.transforms:
            self.state.transforms[label] = fit_state()
        return self.state.transforms[label]

    def _resolve_name(self, label: str, path: tuple[str, ...]) -> Value:
        constants, kinds = self.state.constants, self.state.column_kinds
        if label in constants and (len(constants[label]) == 1 or path[0] not in self.source):
            return constants[label]
        if label in _BUILTIN_CONSTANTS and label not in self.source and label not in kinds:
            return constants.setdefault(label, to_value(_BUILTIN_CONSTANTS[label]))
        if label not in self.columns:
            value = self.source.read(path)
            kind = value.kind if value.kind in TIME_KINDS else "plain"
            if kinds.setdefault(label, kind) != "plain" or kind != "plain":
                value = self._match_fitted_time(value, label)
            self.columns[label] = value
        return self.columns[label]

    def _match_fitted_time(self, value: Value, label: str) -> Value:
        """Express a time in the unit of the fit, since later steps see only numbers."""
        fitted_kind = self.state.column_kinds[label]
        has_numbers = isinstance(value, Numeric) and not value.is_time
        if fitted_kind == "plain" or (has_numbers and not value.is_missing().all()):
            raise ValueError(
                f"{label} held {fitted_kind} values in the fit, not {value.kind} values"
            )
        unit = value.unit if isinstance(value, Numeric) and value.kind == fitted_kind else ""
        return cast_time(value, fitted_kind, self.state.units.setdefault(label, unit))

    def _fix_unit(self, value: Value, key: str) -> Value:
        """Keep the fitted unit of a computed duration, which R chooses from its values."""
        if value.kind != "duration":
            return value
        return cast_time(value, "duration", self.state.units.setdefault(key, value.unit))

    def _compute_node(self, node: Node) -> Value:
        match node:
            case Constant(value=value) if value is not None:
                return to_value(value)
            case Unary(operator=operator) if operator in UNARY_OPERATORS:
                return UNARY_OPERATORS[operator](self.evaluate(node.children[0]))
            case Chain(operators=operators) if operators[0] in BINARY_OPERATORS:
                result = self.evaluate(node.children[0])
                for step, operator in enumerate(operators, start=1):
                    right = self.evaluate(node.children[step])
                    result = _apply_operation(node, BINARY_OPERATORS[operator], result, right)
                    if result.kind == "duration":
                        result = self._fix_unit(result, f"{node.label} {step}")
                return result
            case Index():
                if isinstance(target := self._evaluate_index(node), _FrameView):
                    return bind_columns(self._read_view(target), target.names)
                return target
            case Call():
                return self._evaluate_call(node)
        raise node.location.make_error(f"{node.label or 'an empty argument'} has no value here")

    def _evaluate_call(self, node: Call) -> Value:
        name, pairs = node.function, zip(node.keywords, node.children, strict=True)
        if name == "cbind":
            names = [keyword or _get_bare_name(child) for keyword, child in pairs]
            return bind_columns([self.evaluate(child) for child in node.children], names)
        if name not in FUNCTIONS:
            hint = _HINTS.get(name) or suggest_name(name.split(".")[-1], FUNCTIONS)
            raise node.location.make_error(f"unknown function {name}{hint}")
        arguments: list[tuple[str | None, Argument]] = []
        for keyword, child in pairs:
            if name == "complete.cases" and isinstance(view := self._resolve(child), _FrameView):
                arguments += [(None, column) for column in self._read_view(view)]
            else:
                arguments.append((keyword, None if child.label == "NULL" else self.evaluate(child)))
        cache = partial(self._cache_state, node.label)
        result = _apply_operation(node, call_function, FUNCTIONS[name], arguments, cache)
        return self._fix_unit(result, node.label)

    def _resolve(self, node: Node) -> Value | _FrameView:
        """As `evaluate`, but return a frame as a view, whose columns may have any type."""
        if (
            isinstance(node, Name)
            and (names := self.source.get_nested_names(node.path)) is not None
        ):
            return _FrameView(path=node.path, names=names)
        return self._evaluate_index(node) if isinstance(node, Index) else self.evaluate(node)

    def _read_view(self, view: _FrameView) -> list[Value]:
        values = []
        for name in view.names:
            path = (*view.path, name)
            value = self._resolve_name("$".join(map(deparse_name, path)), path)
            for select_rows in view.row_subscripts:
                value = select_rows(value)
            values.append(value)
        return values

    def _evaluate_index(self, node: Index) -> Value | _FrameView:
        if node.label in self.state.constants:
            return self.state.constants[node.label]
        target = self._resolve(node.children[0])
        arguments = [self.evaluate(child) if child.label else None for child in node.children[1:]]
        pairs = list(zip(node.keywords, arguments, strict=True))
        indices = [value for keyword, value in pairs if keyword is None]
        if len(indices) not in (1, 2) or not set(node.keywords) <= {None, "drop"}:
            raise ValueError("indexing takes one or two indices, and optionally drop")
        if node.operator != "[" and any(index is None or len(index) != 1 for index in indices):
            raise ValueError("[[ selects exactly one element or column")
        select_rows = partial(self._select_rows, node.label, indices[0])
        drops = len(indices) == 2 and to_boolean(dict(pairs).get("drop"), "drop", default=True)
        if isinstance(target, _FrameView):
            names = tuple(target.names[i] for i in resolve_columns(indices[-1], target.names))
            row_subscripts = target.row_subscripts + (select_rows,) * (len(indices) == 2)
            view = replace(target, names=names, row_subscripts=row_subscripts)
            if len(names) > 1 or not (drops or node.operator != "["):
                return view
            result = self._read_view(view)[0]
        elif len(indices) == 2:
            result = select_rows(take_columns(target, indices[1]))
        else:
            result = select_rows(as_vector(target) if target.column_names else target)
        if len(result) != 1 or (len(indices) == 2 and indices[0] is None):
            return result
        # One element or row is stored, so that day - day[1] keeps its origin on new data.
        result = as_vector(result) if drops and result.column_names else result
        return self.state.constants.setdefault(node.label, result)

    def _select_rows(self, label: str, index: Argument, value: Value) -> Value:
        if index is None:
            return value
        if isinstance(index, Factor) and index.kind == "text":
            raise ValueError("rows cannot be indexed by name; use subset")
        rows = resolve_subscript(index, len(value))
        self.state.transforms[label] = len(value)  # the result depends on the set of rows
        self.row_subscripts[label] = len(value), rows.indices
        return take_rows(value, rows)


def _get_bare_name(node: Node) -> str:
    return node.path[0] if isinstance(node, Name) and len(node.path) == 1 else ""


def _apply_operation(node: Node, operation: Callable[..., Value], *arguments: Any) -> Value:
    """Call `operation`, and replace NumPy's floating-point warnings by one that names `node`."""
    errors: list[str] = []
    with np.errstate(all="ignore", invalid="call", call=lambda kind, _: errors.append(kind)):
        result = operation(*arguments)
    if errors and result.is_missing().any():
        warn(f"NaNs produced in {node.label}; they count as missing values")
    return result
