"""The reference grid of a model: the values of each variable at which effects are evaluated."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.formula.data_source import DataSource, to_value
from pyrlm.formula.deparse import format_names, prefix_errors, suggest_name
from pyrlm.formula.design_spec import DesignSpec
from pyrlm.formula.evaluator import Evaluator
from pyrlm.formula.model_frame import ModelFrame
from pyrlm.formula.parser import Index, Name, Node
from pyrlm.formula.values import Factor, Numeric, Value


class GridVariable(NamedTuple):
    """A column of the data that the terms read, such as ``x`` in ``log(x)``."""

    node: Node
    readers: list[Node]
    """The variables of the model that contain it."""
    observed: Value
    """Its values in the fitted rows."""
    points: Value
    """Its values in the grid: the levels of a factor, or the mean of a covariate."""
    factor: Factor | None = None
    """Its levels in the fitted rows, one for each of `points`; None for a covariate."""
    is_discrete: bool = True
    """Whether the model may have no value between the observed ones, as for ``factor(x)``."""
    is_binned: bool = False
    """Whether each point stands for the several values of a level, as for ``cut(x, 3)``."""

    @property
    def is_two_valued_covariate(self) -> bool:
        return self.factor is not None and not self.is_discrete

    def format_points(self) -> tuple[str, ...]:
        if self.factor is not None and self.is_binned:
            return self.factor.levels
        return tuple(self.points.to_factor().to_strings())

    def to_column(self) -> Any:
        """Return the points as a NumPy or pandas array."""
        if not self.is_binned:
            return self.points.to_pandas()
        return Factor(codes=np.arange(len(self.points)), levels=self.format_points()).to_pandas()


type ReferenceGrid = dict[str, GridVariable]


def build_reference_grid(frame: ModelFrame) -> ReferenceGrid:
    """Return the variables of the terms by name, in the order of the formula."""
    readers = _list_readers(frame.design)
    return {_get_name(node): _build_variable(frame, node, nodes) for node, nodes in readers}


def build_offset_grid(frame: ModelFrame, grid: ReferenceGrid, offset: Node) -> ReferenceGrid:
    """Return the variables of `offset`, or none if it shares no variable with `grid`."""
    nodes = {_get_name(node): node for node in _list_columns(frame.design, offset)}
    if grid.keys().isdisjoint(nodes):
        return {}
    return {
        name: grid[name] if name in grid else _build_variable(frame, node, [offset])
        for name, node in nodes.items()
    }


def _build_variable(frame: ModelFrame, node: Node, readers: list[Node]) -> GridVariable:
    observed = frame.column_values.get(node.label, frame.variable_values.get(node.label))
    if observed is None:
        raise ValueError(
            f"the fit does not hold {node.label} as a column: make it a column of the data, "
            "and fit the model again"
        )
    variable = GridVariable(node=node, readers=readers, observed=observed, points=observed)
    return _choose_points(frame, variable)


def has_reference_grid(frame: ModelFrame) -> bool:
    """Whether the frame holds every column that the terms read. Results of 0.1.0 may not."""
    values = frame.variable_values | frame.column_values
    return all(node.label in values for node, _ in _list_readers(frame.design))


def _list_readers(design: DesignSpec) -> list[tuple[Node, list[Node]]]:
    readers: dict[str, tuple[Node, list[Node]]] = {}
    for index in sorted(set[int]().union(*design.terms.terms)):
        for node in _list_columns(design, variable := design.terms.variables[index]):
            readers.setdefault(node.label, (node, []))[1].append(variable)
    return list(readers.values())


def _list_columns(design: DesignSpec, *nodes: Node) -> list[Node]:
    """Return the distinct columns of the data, such as ``x`` or ``X[, 1]``, that `nodes` read."""
    columns: dict[str, Node] = {}
    for node in nodes:
        if not isinstance(node, Name | Index):
            columns |= {column.label: column for column in _list_columns(design, *node.children)}
        elif node.label not in design.fitted_state.constants:
            columns[node.label] = node
    return list(columns.values())


def _get_name(node: Node) -> str:
    return "$".join(node.path) if isinstance(node, Name) else node.label


def _choose_points(frame: ModelFrame, variable: GridVariable) -> GridVariable:
    observed, readers = variable.observed, variable.readers
    if isinstance(observed, Factor):
        factor = observed.recode(observed.sort_used_levels())
        points = replace(factor, codes=np.arange(len(factor.levels)))
        return variable._replace(points=points, factor=factor)
    observed.check_supported(variable.node.label)
    if observed.kind == "logical":
        both = replace(observed, values=np.arange(2.0))
        return variable._replace(points=both, factor=observed.to_factor())
    values = [frame.variable_values[reader.label] for reader in readers]
    factors = [value for value in values if isinstance(value, Factor)]
    if not factors:
        return _choose_covariate_points(variable._replace(is_discrete=False), observed)
    if len(readers) == len(_list_columns(frame.design, *readers)) == 1:
        return _choose_level_points(variable, observed, factors[0])
    # The mean may not be a level of the factors, so every observed value is a point.
    distinct = np.unique(observed.values[~observed.is_missing()])
    return variable._replace(points=replace(observed, values=distinct))


def _choose_covariate_points(variable: GridVariable, observed: Numeric) -> GridVariable:
    """Use the mean or, as emmeans does, both values of a covariate that has only two."""
    values = observed.values
    if values.ndim == 1 and len(set(values[:8].tolist())) <= 2:
        low, high = values.min(), values.max()
        if low < high and ((is_high := values == high) | (values == low)).all():
            points = replace(observed, values=np.array([low, high]))
            factor = replace(points.to_factor(), codes=is_high.astype(np.intp))
            return variable._replace(points=points, factor=factor)
    if np.isnan(mean := values.mean(axis=0, keepdims=True)).any():  # as in ifelse(is.na(x), 0, x)
        mean = np.nanmean(values, axis=0, keepdims=True)
    return variable._replace(points=replace(observed, values=mean))


def _choose_level_points(variable: GridVariable, observed: Numeric, factor: Factor) -> GridVariable:
    """Represent each level of a factor such as ``factor(x)`` or ``cut(x, 3)`` by one row."""
    rows = np.empty(len(factor.levels), dtype=np.intp)
    rows[factor.codes] = np.arange(len(factor))
    is_binned = not np.array_equal(observed.values[rows][factor.codes], observed.values)
    if not is_binned:  # emmeans sorts the numbers, whatever the order of the levels
        order = np.argsort(observed.values[rows])
        rows, factor = rows[order], factor.recode(tuple(factor.levels[i] for i in order))
    return variable._replace(points=observed.take(rows), factor=factor, is_binned=is_binned)


def check_variable_names(grid: ReferenceGrid, parameter: str, names: Sequence[Any]) -> None:
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"'{parameter}' must name variables of the model, not {name!r}")
        if name not in grid:
            hint = suggest_name(name, grid) or f"; they are {format_names(list(grid))}"
            raise ValueError(f"{name!r} in '{parameter}' is not a variable of the model{hint}")


def replace_points(grid: ReferenceGrid, at: Any) -> ReferenceGrid:
    """Return the grid with the points that the mapping `at` gives for some variables."""
    if not isinstance(at, Mapping):
        raise TypeError(f"'at' must map variables to values, as in {{'x': [1, 2]}}, not {at!r}")
    check_variable_names(grid, "at", list(at))
    grid = dict(grid)
    for name, given in at.items():
        old = grid[name].points
        with prefix_errors(f"in 'at' for {name!r}: "):
            points = to_value(given)
            if not len(points) or points.is_missing().any():
                raise ValueError("needs at least one value, and no missing value")
            if isinstance(old, Factor):
                points = replace(points.to_factor().recode_to_fitted(old.levels), kind=old.kind)
            elif points.kind != old.kind:
                raise ValueError(f"needs {old.kind} values, not {points.kind} values")
        grid[name] = grid[name]._replace(points=points, factor=None, is_binned=False)
    return grid


def build_grid_rows(
    design: DesignSpec, grid: ReferenceGrid, indices: Mapping[str, IntArray], row_count: int
) -> FloatArray:
    """Return the design matrix at each variable's points `indices`; by default at its first."""
    first = np.zeros(row_count, dtype=np.intp)
    values = {v.node.label: v.points.take(indices.get(name, first)) for name, v in grid.items()}
    state = replace(design.fitted_state, constants=design.fitted_state.constants | values)
    design = replace(design, fitted_state=state, terms=replace(design.terms, offsets=()))
    return design.build_matrix({"": first})[0]


def enumerate_cells(grid: ReferenceGrid, names: Sequence[str]) -> dict[str, IntArray]:
    """Return the point indices of all combinations of `names`. The first varies fastest."""
    shape = [len(grid[name].points) for name in names]
    indices = np.unravel_index(np.arange(math.prod(shape)), shape, order="F") if names else ()
    return dict(zip(names, indices, strict=True))


def list_cell_levels(grid: ReferenceGrid, names: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the formatted points of each cell, in the order of `enumerate_cells`."""
    return [cell[::-1] for cell in product(*(grid[name].format_points() for name in names[::-1]))]


def count_cells(grid: ReferenceGrid, names: Sequence[str]) -> int:
    return math.prod(len(grid[name].points) for name in names)


def list_term_variables(design: DesignSpec) -> list[list[str]]:
    """Return the names of the grid variables of each term."""
    terms = ([design.terms.variables[i] for i in sorted(term)] for term in design.terms.terms)
    return [list(map(_get_name, _list_columns(design, *nodes))) for nodes in terms]


def evaluate_on_grid(design: DesignSpec, grid: ReferenceGrid, node: Node) -> FloatArray:
    """Return the numeric expression `node` in each cell of all the variables of `grid`."""
    indices = enumerate_cells(grid, list(grid))
    values = {v.node.label: v.points.take(indices[name]) for name, v in grid.items()}
    state = replace(design.fitted_state, constants=design.fitted_state.constants | values)
    return Evaluator(DataSource({}), state.copy()).evaluate(node).to_vector()
