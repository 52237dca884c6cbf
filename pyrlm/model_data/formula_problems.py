"""The inputs of `rlm_many` on a formula, from which any one problem's model frame is built."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyrlm.array_types import BoolArray, FloatArray, IntArray
from pyrlm.errors import SingularError
from pyrlm.formula.data_source import DataSource
from pyrlm.formula.parser import parse_expression
from pyrlm.formula.values import Value, deserialize_values, serialize_values
from pyrlm.frames import read_column
from pyrlm.model_data.single import ModelData, build_model_data


@dataclass(frozen=True, kw_only=True)
class FormulaProblems:
    """Problem ``g * response_count + j`` is column j of the response on the rows of group g."""

    formula: str
    columns: dict[str, Value]
    """Copies of the entries that the model reads. Dates have one unit in every group."""
    row_labels: pd.Index
    weights: str | FloatArray | None
    subset: BoolArray | None
    contrasts: Mapping[str, Any] | None
    units: dict[str, str]
    """The units of durations in the full data, so that slopes are comparable."""
    response_count: int
    row_order: IntArray
    """The row indices of the data, sorted by group."""
    group_bounds: IntArray

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"columns": serialize_values(self.columns)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> FormulaProblems:
        return cls(**{**state, "columns": deserialize_values(state["columns"])})

    def build_problem(self, index: int) -> ModelData:
        """Return the problem as `rlm` would read it from the rows of its group."""
        try:
            return self._build(index, checks_finite=True)
        except ValueError as error:
            try:
                self._build(index, checks_finite=False)
            except ValueError:
                # The full data passed validation, so this group has too few rows or levels.
                raise SingularError(str(error)) from None
            raise

    def _build(self, index: int, checks_finite: bool) -> ModelData:
        group, response_column = divmod(index, self.response_count)
        rows = self.row_order[self.group_bounds[group] : self.group_bounds[group + 1]]
        row_count = len(self.row_order)
        source = DataSource(
            {k: v.take(rows) if len(v) == row_count else v for k, v in self.columns.items()}
        )
        source.index = self.row_labels.take(rows)
        weights = self.weights[rows] if isinstance(self.weights, np.ndarray) else self.weights
        return build_model_data(
            self.formula,
            source,
            weights,
            subset=None if self.subset is None else self.subset[rows],
            contrasts=self.contrasts,
            checks_finite=checks_finite,
            response_column=response_column if self.response_count > 1 else None,
            units=self.units,
        )


def read_model_columns(
    source: DataSource, keys: list[str], *expressions: Any
) -> tuple[dict[str, Value], list[str]]:
    """Copy the entries that the texts among `expressions` read, and list the names they can see.

    A dot reads every column except the `keys`, which it hides.
    """
    trees = [parse_expression(text) for text in expressions if isinstance(text, str)]
    used_names = {name.path[0] for tree in trees for name in tree.iter_names()}
    names = [name for name in source.names if "." not in used_names or name not in keys]
    columns = {name: source.read((name,)) for name in names if {name, "."} & used_names}
    return columns, names


def assign_groups(source: DataSource, keys: list[str]) -> tuple[IntArray, pd.Index]:
    """Return each row's group index, and the sorted labels of the groups."""
    columns = {}
    for key in keys:
        if not isinstance(key, str) or key not in source:
            raise ValueError(f"'by' must name columns of the data, and {key!r:.60} is not one")
        if isinstance(column := source.get_column(key), pd.Series):
            source.merge_index(column.index, key)
        columns[key] = column if isinstance(column, list) else read_column(column)
    # A missing key forms its own group, so that no row is dropped silently.
    grouped = pd.DataFrame(columns).groupby(keys, observed=True, dropna=False)
    return np.asarray(grouped.ngroup(), dtype=np.int64), grouped.size().index
