"""The design rows and the offsets of a reference grid, averaged within the cells of some variables.

References
----------
Searle, Speed and Milliken (1980), Population marginal means in the linear model. The American
Statistician 34(4).
"""

from collections.abc import Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.formula.design_spec import DesignSpec
from pyrlm.formula.model_frame import ModelFrame
from pyrlm.formula.reference_grid import (
    ReferenceGrid,
    build_grid_rows,
    build_offset_grid,
    count_cells,
    enumerate_cells,
    evaluate_on_grid,
    list_term_variables,
)
from pyrlm.limits import check_matrix_size

type Nesting = dict[str, pd.DataFrame]
"""For each nested factor, its observed combinations with the factors that it is nested in.

The columns hold indices of grid points, and the nested factor is the last.
"""


class GridCells(NamedTuple):
    """The cells to estimate. Under nesting, each is a weighted sum of consecutive rows."""

    points: dict[str, IntArray]
    """For the variables of the cells and of the nesting, the point index in each row."""
    starts: IntArray
    """The first row of each cell."""
    weights: FloatArray | None = None

    def average_block(self, grid: ReferenceGrid, names: Sequence[str], block: Any) -> Any:
        """Average `block`, which has a row for each combination of `names`, within each cell."""
        block = block.reshape([*(len(grid[name].points) for name in names), -1], order="F")
        block = block.mean(axis=tuple(i for i, name in enumerate(names) if name not in self.points))
        rows = block[tuple(self.points[name] for name in names if name in self.points)]
        if self.weights is None:
            return rows
        return np.add.reduceat(rows * self.weights[:, None], self.starts)


def find_nesting(design: DesignSpec, observed: ReferenceGrid, grid: ReferenceGrid) -> Nesting:
    """Find the nested factors of `observed`, and index them in `grid`, which `at` may have changed.

    k is nested in g if each level of k occurs with one level of g, or if the formula has g/k.
    """
    terms = list_term_variables(design)
    factors, indices = {}, {}
    for name, variable in observed.items():
        if variable.factor is None or len(variable.points) < 2:
            continue
        levels, selected = variable.format_points(), grid[name].format_points()
        if set(selected) <= set(levels):
            factors[name] = variable.factor
            index_by_level = {level: index for index, level in enumerate(selected)}
            indices[name] = variable.factor.map_levels(
                [index_by_level.get(level, -1) for level in levels], -1
            )
    parents: dict[str, list[str]] = {}
    for parent, child in permutations(factors, 2):
        if observed[child].is_two_valued_covariate or child in parents.get(parent, ()):
            continue
        parent_codes = np.empty(len(factors[child].levels), dtype=np.intp)
        parent_codes[factors[child].codes] = factors[parent].codes
        parent_terms, child_terms = (
            {index for index, term in enumerate(terms) if name in term} for name in (parent, child)
        )
        is_determined = np.array_equal(parent_codes[factors[child].codes], factors[parent].codes)
        if is_determined or child_terms < parent_terms:
            parents.setdefault(child, []).append(parent)
    nesting = {}
    for child, names in parents.items():
        table = pd.DataFrame({name: indices[name] for name in [*names, child]}).drop_duplicates()
        nesting[child] = table[(table >= 0).all(axis=1)]
    return nesting


def list_parents(nesting: Nesting, name: str) -> list[str]:
    """Return the factors that `name` is nested in."""
    return nesting[name].columns.tolist()[:-1] if name in nesting else []


def build_cells(
    design: DesignSpec, grid: ReferenceGrid, names: Sequence[str], nesting: Nesting
) -> GridCells:
    """Return the cells of `names` in the order of `enumerate_cells`, less those `nesting` excludes.

    The levels of a nested factor have equal weights within each combination of its parents.
    """
    column_count = len(design.assign)
    if not nesting:
        check_matrix_size(
            cell_count := count_cells(grid, names), column_count, "the reference grid"
        )
        return GridCells(points=enumerate_cells(grid, names), starts=np.arange(cell_count))
    table, *others = nesting.values()
    others += [pd.DataFrame({name: np.arange(len(grid[name].points))}) for name in names]
    for other in others:
        if set(table).isdisjoint(other):
            check_matrix_size(len(table) * len(other), column_count, "the reference grid")
            table = table.merge(other, how="cross")
        else:
            table = table.merge(other)
    if table.empty:
        raise ValueError(f"'at' selects no observed level of the nested {', '.join(nesting)}")
    table = table.sort_values(list(names)[::-1])
    weights = np.ones(len(table))
    for child in nesting:
        weights /= (
            table.groupby(list_parents(nesting, child))[child].transform("nunique").to_numpy()
        )
    is_first = np.r_[True, np.diff(table[list(names)].to_numpy(), axis=0).any(axis=1)]
    starts = np.flatnonzero(is_first)
    weights /= np.add.reduceat(weights, starts)[np.cumsum(is_first) - 1]
    points = {name: table[name].to_numpy() for name in table.columns}
    return GridCells(points=points, starts=starts, weights=weights)


def average_grid_rows(design: DesignSpec, grid: ReferenceGrid, cells: GridCells) -> FloatArray:
    """Return a design row for each of `cells`, averaged over the other variables.

    Each term is averaged over its own variables, so the full grid, whose size is exponential in
    the number of factors, is never built.
    """
    term_variables = [[], *list_term_variables(design)]
    columns: dict[tuple[str, ...], list[int]] = {}
    for column, term in enumerate(design.assign):
        varying = tuple(name for name in term_variables[term] if len(grid[name].points) > 1)
        columns.setdefault(varying, []).append(column)
    sizes = [count_cells(grid, each) for each in columns]
    check_matrix_size(sum(sizes), len(design.assign), "the reference grid")

    starts = np.cumsum([0, *sizes])
    indices = {name: np.zeros(sum(sizes), dtype=np.intp) for each in columns for name in each}
    for varying, start, size in zip(columns, starts, sizes, strict=False):
        for name, points in enumerate_cells(grid, varying).items():
            indices[name][start : start + size] = points
    x = build_grid_rows(design, grid, indices, sum(sizes))

    averages = np.empty((len(cells.starts), x.shape[1]))
    for (varying, term_columns), start, size in zip(columns.items(), starts, sizes, strict=False):
        block = x[start : start + size, term_columns]
        averages[:, term_columns] = cells.average_block(grid, varying, block)
    return averages


def average_grid_offsets(frame: ModelFrame, grid: ReferenceGrid, cells: GridCells) -> FloatArray:
    """Return the offset of each cell. One that reads no variable of `grid` is held at its mean."""
    offsets = np.zeros((len(cells.starts), 1))
    for index in frame.design.terms.offsets:
        node = frame.design.terms.variables[index]
        if offset_grid := build_offset_grid(frame, grid, node):
            names = list(offset_grid)
            check_matrix_size(count_cells(offset_grid, names), len(names), "the reference grid")
            values = evaluate_on_grid(frame.design, offset_grid, node)
            offsets += cells.average_block(offset_grid, names, values)
        else:
            offsets += frame.variable_values[node.label].to_vector().mean()
    return offsets[:, 0]
