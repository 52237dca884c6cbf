"""The data of `rlm_many` on a formula: one problem for each group of rows and each response.

Problems that have every level share one design matrix. The others, and all groups of a formula
such as ``y ~ poly(x, 2)``, have their own columns, as they do in a loop.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyrlm.array_types import BoolArray, FloatArray, IntArray
from pyrlm.errors import warn
from pyrlm.formula.data_source import DataSource
from pyrlm.formula.design_matrix import (
    ColumnPlan,
    ModelSizeError,
    build_design_matrix,
    plan_columns,
)
from pyrlm.formula.design_spec import DesignSpec, sum_offsets
from pyrlm.formula.terms import Terms
from pyrlm.formula.values import Factor
from pyrlm.formula.variables import WEIGHTS_LABEL, ModelVariables, evaluate_model
from pyrlm.limits import MAX_CELLS
from pyrlm.model_data.batch import BatchInputArrays, MemoryBatch
from pyrlm.model_data.formula_problems import FormulaProblems, assign_groups, read_model_columns
from pyrlm.model_data.single import ModelData
from pyrlm.validation.arrays import validate_weights

type _Design = ColumnPlan | DesignSpec


@dataclass(frozen=True, kw_only=True)
class GroupedBatch(MemoryBatch):
    """`names` holds every column of any problem; `arrays.x` only each problem's own, then zeros."""

    problems: FormulaProblems
    column_indices: IntArray | None = None
    """Shape (m, p): the index in `names` of each column of `arrays.x`, or -1. None if equal."""
    baselines: dict[str, list[str | None]]
    """For each factor with contrasts, its first level in each problem."""

    def get_problem(self, index: int) -> ModelData:
        return self.problems.build_problem(index)

    def get_columns(self, index: int) -> tuple[ModelData, slice | IntArray]:
        data, _ = self._read_complete_rows(index)
        if not len(data.y) or np.isinf(data.y).any():
            data = self.get_problem(index)  # raises an error that names the variable
        if self.column_indices is None or self.names is None:
            return data, slice(None)
        names = tuple([self.names[j] for j in self.column_indices[index].tolist() if j >= 0])
        return data._replace(x=data.x[:, : len(names)], given_names=names), slice(len(names))

    def split_by_width(self) -> Iterator[BatchInputArrays]:
        if self.column_indices is None:
            yield self.arrays
            return
        widths = (self.column_indices >= 0).sum(axis=1)
        for width in np.unique(widths[widths > 0]):
            x = np.ascontiguousarray(self.arrays.x[:, :width])
            yield self.arrays._replace(x=x, row_counts=self.arrays.row_counts * (widths == width))

    def count_padding_columns(self) -> IntArray | int:
        # Where some problem has every column, the others have lost those that they lack.
        if self.column_indices is None or self.shape[1] == len(self.names or ()):
            return 0
        return np.asarray((self.column_indices < 0).sum(axis=1))

    def expand_columns(self, values: FloatArray) -> FloatArray:
        if (indices := self.column_indices) is None:
            return values
        m, column_count = len(indices), len(self.names or ())
        if m * column_count ** (values.ndim - 1) > MAX_CELLS:
            raise ValueError(
                f"a table of {m:,} fits with {column_count:,} different coefficients is over the "
                f"limit of {MAX_CELLS:,} cells: use fits[i]"
            )
        # The index -1 of the padding writes to an extra last column.
        expanded = np.full((m, *[column_count + 1] * (values.ndim - 1)), np.nan)
        if values.ndim == 2:
            expanded[np.arange(m)[:, None], indices] = values
            return expanded[:, :-1]
        expanded[np.arange(m)[:, None, None], indices[:, :, None], indices[:, None]] = values
        return expanded[:, :-1, :-1]


def build_grouped_batch(
    formula: str,
    data: Any,
    by: Any,
    are_case_weights: bool,
    weights: Any,
    subset: Any,
    contrasts: Any,
) -> GroupedBatch:
    keys = [] if by is None else list(by) if isinstance(by, (list, tuple)) else [by]
    usage = "a formula needs data and groups, as in rlm_many('y ~ x', data, by='group'), or "
    usage += "several responses, as in 'cbind(y, z) ~ x'"
    if data is None or (by is not None and not keys):
        raise TypeError(usage)
    source = DataSource(data)
    groups, labels = assign_groups(source, keys) if keys else (None, None)
    columns, visible_names = read_model_columns(source, keys, formula, weights, subset)
    full_source = DataSource(dict.fromkeys(visible_names) | columns)
    full_source.index = source.index
    with np.errstate(invalid="ignore"):
        model = evaluate_model(formula, full_source, weights, subset, "omit", False, None, None)
    response_names, row_count = model.response.column_suffixes, len(model.data_index)
    if groups is None and not response_names:
        raise TypeError(usage)
    groups = np.zeros(row_count, dtype=np.int64) if groups is None else groups
    if len(groups) != row_count:
        raise ValueError(f"'by' has length {len(groups)}, but the data has {row_count} rows")

    rows = model.selection.row_indices
    is_selected = np.bincount(rows, minlength=row_count)
    if subset is not None and is_selected.max() > 1:
        raise ValueError("in rlm_many, 'subset' must not repeat a row")
    row_weights = None
    if weights is not None:
        row_weights = validate_weights(
            "weights", model.selection.variables[WEIGHTS_LABEL].to_vector()
        )
    elif are_case_weights:  # as in `rlm`
        row_weights = np.ones(len(rows))
    if row_weights is not None and not isinstance(weights, str):
        weights = np.full(row_count, np.nan)
        weights[rows] = row_weights
    problems = FormulaProblems(
        formula=formula,
        columns=columns,
        row_labels=model.data_index,
        weights=weights,
        subset=None if subset is None else is_selected > 0,
        contrasts=contrasts,
        units=model.fitted_state.units,
        response_count=len(response_names) or 1,
        row_order=np.argsort(groups, kind="stable"),
        group_bounds=np.concatenate([[0], np.cumsum(np.bincount(groups))]),
    )
    return _build_batch(
        problems, model, groups[rows], row_weights, _label_problems(labels, response_names)
    )


def _label_problems(group_labels: pd.Index | None, response_names: tuple[str, ...]) -> Any:
    if not response_names:
        return group_labels
    responses = pd.Index(
        [name or str(j + 1) for j, name in enumerate(response_names)], name="response"
    )
    if group_labels is None:
        return responses
    repeated = group_labels.repeat(len(responses))
    levels = [repeated.get_level_values(level) for level in range(repeated.nlevels)]
    return pd.MultiIndex.from_arrays(
        [*levels, responses.take(np.arange(len(repeated)) % len(responses))]
    )


def _find_shared_problems(model: ModelVariables, groups: IntArray, group_count: int) -> BoolArray:
    """Return, as groups × responses, whether a problem's columns are those of the full data."""
    is_present = ~np.isnan(model.response.values.reshape(len(groups), -1))
    depends_on_rows = group_count > 1 and model.fitted_state.depends_on_rows
    is_shared = np.full((group_count, is_present.shape[1]), not depends_on_rows)
    # A logical keeps both of its levels in every group, so only real factors count.
    variables = [
        model.selection.variables[label] for label in model.terms.predictor_labels.values()
    ]
    factors = [value for value in variables if isinstance(value, Factor)]

    def has_all_levels(rows: Any) -> BoolArray:
        result = np.ones(group_count, dtype=bool)
        for factor in factors:
            level_count = len(factor.levels)
            cells = pd.unique(groups[rows] * level_count + factor.codes[rows])
            result &= np.bincount(cells // level_count, minlength=group_count) == level_count
        return result

    is_shared &= has_all_levels(slice(None))[:, None]
    for column in np.flatnonzero(~is_present.all(axis=0)) if factors else ():
        is_shared[:, column] &= has_all_levels(is_present[:, column])
    return is_shared


def _build_shared_arrays(
    model: ModelVariables, plan: ColumnPlan, order: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return X (n, p) and the responses (r, n) of the full data, with the rows in `order`."""
    predictors = {index: value.take(order) for index, value in model.predictors.items()}
    shape = len(order), len(plan.assign)
    x = build_design_matrix(plan.codings, predictors, shape, model.terms.has_intercept)
    responses = np.atleast_2d(model.response.values[order].T)
    is_missing = np.isnan(responses)
    if (offset := sum_offsets(model.terms, predictors)) is not None:
        with np.errstate(invalid="ignore"):
            responses = responses - offset
    # Infinity times 0 is NaN, which would count as missing. `get_problem` names the cause.
    has_finite_x = np.isfinite(x).all(axis=1)
    x[~has_finite_x] = 0.0
    responses[~(np.isfinite(responses) & has_finite_x) & ~is_missing] = np.inf
    return x, responses


def _build_batch(
    problems: FormulaProblems,
    model: ModelVariables,
    groups: IntArray,
    weights: FloatArray | None,
    labels: pd.Index,
) -> GroupedBatch:
    """`groups` and `weights` have an element for each row of `model`."""
    group_count, response_count = len(problems.group_bounds) - 1, problems.response_count
    is_shared = _find_shared_problems(model, groups, group_count).ravel()
    try:
        plan = plan_columns(
            model.terms, model.predictors, len(groups) * int(is_shared.any()), problems.contrasts
        )
    except ModelSizeError:
        if is_shared.any():
            raise
        plan = None  # each group has few of the many levels
    starts = np.zeros((len(labels), 3), dtype=np.int64)
    row_counts = np.zeros(len(labels), dtype=np.int64)
    x_blocks, y_blocks, weight_blocks = [], [np.empty(0)], [np.empty(0)]
    designs: list[_Design | None] = [plan if shares else None for shares in is_shared.tolist()]
    if plan is not None and is_shared.any():
        order = np.lexsort((model.selection.row_indices, groups))
        x, responses = _build_shared_arrays(model, plan, order)
        x_blocks, y_blocks = [x], [responses.ravel()]
        weight_blocks += [] if weights is None else [weights[order]]
        sizes = np.bincount(groups, minlength=group_count)
        starts[:] = (np.cumsum(sizes) - sizes).repeat(response_count)[:, None]
        starts[:, 1] += np.tile(np.arange(response_count) * len(order), group_count)
        row_counts[is_shared] = sizes.repeat(response_count)[is_shared]

    x_start, y_start = sum(map(len, x_blocks)), sum(map(len, y_blocks))
    for index in np.flatnonzero(~is_shared).tolist():
        with suppress(ValueError):  # with no rows, the problem raises this error when it is fitted
            data = problems.build_problem(index)
            assert data.frame is not None
            designs[index], row_counts[index] = data.frame.design, len(data.y)
            starts[index] = x_start, y_start, x_start
            x_start, y_start = x_start + len(data.y), y_start + len(data.y)
            x_blocks.append(data.x)
            y_blocks.append(data.y)
            weight_blocks += [] if data.weights is None else [data.weights]

    is_fixed = plan is not None and (
        bool(is_shared.any()) or not model.fitted_state.depends_on_rows
    )
    names, column_indices = _merge_columns(designs, plan, is_fixed or not x_blocks)
    arrays = BatchInputArrays(
        x=_stack_padded(
            x_blocks, len(names) if column_indices is None else column_indices.shape[1]
        ),
        y=np.concatenate(y_blocks),
        weights=np.concatenate(weight_blocks),
        starts=starts,
        row_counts=row_counts,
    )
    return GroupedBatch(
        arrays=arrays,
        names=names,
        labels=labels,
        problems=problems,
        column_indices=column_indices,
        baselines=_collect_baselines(designs, model.terms),
    )


def _stack_padded(blocks: list[FloatArray], column_count: int) -> FloatArray:
    row_count = sum(map(len, blocks))
    if row_count * column_count > MAX_CELLS:
        raise ValueError(f"the design matrices are over the limit of {MAX_CELLS:,} cells together")
    x, start = np.zeros((row_count, column_count)), 0
    for block in blocks:
        x[start : start + len(block), : block.shape[1]] = block
        start += len(block)
    return x


def _iter_column_keys(design: _Design) -> Iterator[tuple[int, str, int]]:
    """Identify each column by its term, its name and, as ``cbind`` repeats names, a count."""
    counts: Counter[tuple[int, str]] = Counter()
    for key in zip(design.assign, design.column_names, strict=True):
        counts[key] += 1
        yield *key, counts[key]


def _merge_columns(
    designs: list[_Design | None], plan: ColumnPlan | None, includes_plan: bool
) -> tuple[tuple[str, ...], IntArray | None]:
    """Return the union of the column names, by term and in the order of `plan`, and the indices."""
    distinct = {design.column_names: design for design in designs if design is not None}
    if plan is not None and distinct.keys() <= {plan.column_names}:
        return plan.column_names, None
    plan_ranks = {key: rank for rank, key in enumerate(_iter_column_keys(plan))} if plan else {}
    keys = {names: list(_iter_column_keys(design)) for names, design in distinct.items()}
    union = dict.fromkeys(
        [*(plan_ranks if includes_plan else ()), *[*each for each in keys.values()]]
    )
    ordered = sorted(union, key=lambda key: (key[0], plan_ranks.get(key, len(plan_ranks))))
    index_by_key = {key: index for index, key in enumerate(ordered)}
    indices = {names: [index_by_key[key] for key in each] for names, each in keys.items()}
    column_indices = np.full((len(designs), max(map(len, keys), default=1)), -1)
    for row, design in zip(column_indices, designs, strict=True):
        if design is not None:
            row[: len(design.column_names)] = indices[design.column_names]
    return tuple(name for _, name, _ in ordered) or ("(Intercept)",), column_indices


def _iter_contrasts(design: _Design, terms: Terms) -> Iterable[tuple[str, tuple[str, ...], Any]]:
    """Yield each factor with contrasts: its label, its columns, and their reference levels."""
    for coding in (*term for term in design.codings):
        levels = design.levels.get(label := terms.variables[coding.variable_index].label, ())
        if len(coding.column_names) < len(levels):
            yield label, coding.column_names, levels[:1] if coding.lookup_table is None else levels


def _collect_baselines(designs: list[_Design | None], terms: Terms) -> dict[str, list[str | None]]:
    """Return `GroupedBatch.baselines`, and warn if one column name has several meanings."""
    first_levels: dict[str, dict[int, str]] = defaultdict(dict)
    references: dict[tuple[str, str], set[Any]] = defaultdict(set)
    # Designs with equal levels share their cached codings.
    for key, design in {id(each.codings): each for each in designs if each is not None}.items():
        for label, column_names, reference in _iter_contrasts(design, terms):
            first_levels[label][key] = reference[0]
            for name in column_names:
                references[label, name].add(reference)
    for label in dict.fromkeys(label for (label, _), each in references.items() if len(each) > 1):
        warn(
            f"the fits differ in the baseline or the levels of {label}, so its coefficients of one "
            "name are not comparable; see fits.baselines"
        )
    keys = (
        [0 if design is None else id(design.codings) for design in designs] if first_levels else []
    )
    return {label: list(map(levels.get, keys)) for label, levels in first_levels.items()}
