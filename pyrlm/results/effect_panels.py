"""The points and curves of ``plot("fit")`` and ``plot("terms")``."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import FloatArray, IntArray, any_dask_array
from pyrlm.elementwise import multiply_optional
from pyrlm.inference.linear_functions import CoefficientDistribution
from pyrlm.limits import MAX_PLOT_GROUPS, MAX_PLOT_PANELS
from pyrlm.linalg.triangular import invert_r_factor
from pyrlm.plotting.effects import Axis, Curve, EffectPanel
from pyrlm.results.effects import split_terms
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.model_terms import Term, get_model_terms
lazy from pyrlm.formula import reference_grid as grids
lazy from pyrlm.formula.grid_averages import average_grid_rows, build_cells

_LEVEL = 0.95
_CURVE_POINTS = 200
_LOGARITHMS = ("log", "log2", "log10")


class _Trace(NamedTuple):
    """Rows of a design matrix along a horizontal axis."""

    positions: FloatArray
    x: FloatArray
    label: str = ""


class _Layout(NamedTuple):
    """A horizontal axis, with the position and the trace of each row of the data."""

    axis: Axis
    positions: FloatArray
    traces: list[_Trace]
    groups: IntArray | None = None
    group_title: str = ""


def build_fit_panel(model: FittedModel, kind: str | None, cluster: Any) -> EffectPanel | None:
    """Return the data with the fitted curves or the marginal means; None if neither applies."""
    data, rows = model.data, model.used_rows
    if any_dask_array(data.x) or (layout := _lay_out_model(model)) is None:
        return None
    distribution = model.select_distribution(kind, cluster)
    is_means = layout.axis.levels is not None
    curves = [
        _estimate_curve(distribution if is_means else distribution.for_prediction(), trace)
        for trace in layout.traces
    ]
    least_squares = None
    if len(curves) == 1 and not is_means:
        r_inverse = invert_r_factor(model.result.prior_r_factor, model.inputs.is_aliased)
        effects = (data.x @ r_inverse).T @ multiply_optional(data.y, data.weights)
        least_squares = layout.traces[0].x @ (r_inverse @ effects)
    response = "y" if data.frame is None else data.frame.design.response.replace("`", "")
    has_offset = data.frame is not None and data.frame.offset is not None
    subject = "fit: marginal means, 95% intervals" if is_means else "fit and 95% band"
    return EffectPanel(
        title=f"{model.options.estimator.name} {subject}",
        axis=layout.axis,
        y_label=response + " less the offset" * has_offset,
        x=layout.positions[rows],
        y=data.y[rows],
        curves=curves,
        groups=None if layout.groups is None else layout.groups[rows],
        group_title=layout.group_title,
        least_squares=least_squares,
    )


def build_term_panels(model: FittedModel, kind: str | None, cluster: Any) -> list[EffectPanel]:
    """Return the partial residuals of each term, with its contribution to the fitted values."""
    (terms, center), data, rows = split_terms(model, model.data.x), model.data, model.used_rows
    if not 0 < len(terms) <= MAX_PLOT_PANELS:
        raise ValueError(f"the 'terms' plot needs 1 to {MAX_PLOT_PANELS} terms, not {len(terms)}")
    distribution = model.select_distribution(kind, cluster).for_prediction()
    grid, panels = _try_reference_grid(model), []
    for term in terms:
        marginal = distribution.select_columns(term.columns)
        contributions = (data.x[:, term.columns] - center[term.columns]) @ marginal.coefficients
        layout = _lay_out_term(model, grid, term)
        if layout is None:  # a term of several variables is drawn against its own contribution
            axis = Axis(label=f"Contribution of {term.label}".replace("`", ""))
            layout = _Layout(axis=axis, positions=contributions, traces=[])
        traces = [t._replace(x=t.x[:, term.columns] - center[term.columns]) for t in layout.traces]
        limits = np.array([contributions[rows].min(), contributions[rows].max()])
        identity = Curve(label="", x=limits, values=limits, lower=limits, upper=limits)
        panels.append(
            EffectPanel(
                title=term.label.replace("`", ""),
                axis=layout.axis,
                y_label="Partial residuals",
                x=layout.positions[rows],
                y=(contributions + model.residuals)[rows],
                curves=[_estimate_curve(marginal, trace) for trace in traces] or [identity],
            )
        )
    return panels


def _estimate_curve(distribution: CoefficientDistribution, trace: _Trace) -> Curve:
    estimates = distribution.estimate_functions(trace.x)
    lower, upper = estimates.compute_limits(_LEVEL)
    return Curve(
        label=trace.label, x=trace.positions, values=estimates.values, lower=lower, upper=upper
    )


def _try_reference_grid(model: FittedModel) -> grids.ReferenceGrid:
    """Return the grid, or {} for a fit that does not hold each of its variables as a vector."""
    if model.data.frame is None or not grids.has_reference_grid(model.data.frame):
        return {}
    grid = grids.build_reference_grid(model.data.frame)
    return {} if any(getattr(v.observed, "column_names", ()) for v in grid.values()) else grid


def _lay_out_model(model: FittedModel) -> _Layout | None:
    grid = _try_reference_grid(model)
    factors = [name for name, variable in grid.items() if variable.factor is not None]
    covariates = [name for name in grid if name not in factors]
    if len(grid) == 1 and grid[name := next(iter(grid))].is_two_valued_covariate:
        return _lay_out_covariate(model, grid, name, [])
    if grid and len(covariates) <= 1:
        name, *others = covariates + factors
        if grids.count_cells(grid, others) <= MAX_PLOT_GROUPS:
            lay_out = _lay_out_covariate if covariates else _lay_out_factor
            return lay_out(model, grid, name, others)
    columns = [j for term in get_model_terms(model.data) if term.variables for j in term.columns]
    return _lay_out_column(model, columns[0]) if len(columns) == 1 else None


def _lay_out_term(model: FittedModel, grid: grids.ReferenceGrid, term: Term) -> _Layout | None:
    if grid and model.data.frame is not None:
        design = model.data.frame.design
        names = grids.list_term_variables(design)[design.assign[term.columns[0]] - 1]
        if len(names) == 1:
            lay_out = _lay_out_covariate if grid[names[0]].factor is None else _lay_out_factor
            return lay_out(model, grid, names[0], [], term.variables)
    is_single = len(term.columns) == len(term.variables) == 1
    return _lay_out_column(model, term.columns[0]) if is_single else None


def _lay_out_column(model: FittedModel, column: int) -> _Layout:
    data = model.data
    positions, x = data.x[:, column], np.tile(data.x[0], (_CURVE_POINTS, 1))
    used = positions[model.used_rows]
    x[:, column] = np.linspace(used.min(), used.max(), _CURVE_POINTS)
    axis = Axis(label=data.names[column].replace("`", ""))
    return _Layout(axis=axis, positions=positions, traces=[_Trace(positions=x[:, column], x=x)])


def _group_rows(model: FittedModel, grid: grids.ReferenceGrid, names: list[str]) -> IntArray:
    """Return the index of each row's cell, in the order of `enumerate_cells`."""
    groups = np.zeros(len(model.data.y), dtype=np.intp)
    for name in reversed(names):
        factor = grid[name].factor
        assert factor is not None
        groups = groups * len(factor.levels) + factor.codes
    return groups


def _lay_out_factor(
    model: FittedModel, grid: grids.ReferenceGrid, name: str, by: list[str], _: Any = None
) -> _Layout:
    assert model.data.frame is not None
    levels = grid[name].format_points()
    design = model.data.frame.design
    x = average_grid_rows(design, grid, build_cells(design, grid, [name, *by], {}))
    labels, positions = grids.list_cell_levels(grid, by), np.arange(len(levels), dtype=np.float64)
    return _Layout(
        axis=Axis(label=name, levels=levels),
        positions=_group_rows(model, grid, [name]).astype(np.float64),
        traces=[
            _Trace(positions=positions, x=block, label=", ".join(label))
            for block, label in zip(np.split(x, len(labels)), labels, strict=True)
        ],
        groups=_group_rows(model, grid, by) if by else None,
        group_title=", ".join(by),
    )


def _lay_out_covariate(
    model: FittedModel,
    grid: grids.ReferenceGrid,
    name: str,
    by: list[str],
    shown_variables: frozenset[str] | None = None,
) -> _Layout:
    """Trace `name` over its range in each cell of `by`. `shown_variables` decide the scale."""
    assert model.data.frame is not None
    design, variable = model.data.frame.design, grid[name]
    observed: Any = variable.observed
    readers = [r for r in variable.readers if shown_variables is None or r.label in shown_variables]
    logarithms = {f"{function}({variable.node.label})" for function in _LOGARITHMS}
    is_log = all(reader.label in logarithms for reader in readers)
    groups, traces = _group_rows(model, grid, by), []
    used_values, used_groups = observed.values[model.used_rows], groups[model.used_rows]
    cells = grids.enumerate_cells(grid, by)
    for cell, label in enumerate(grids.list_cell_levels(grid, by)):
        values = used_values[(used_groups == cell) & np.isfinite(used_values)]
        if variable.is_discrete or not len(values):  # a value between the points may be no level
            points = np.unique(values)
            points = points[:: 1 + len(points) // (10 * _CURVE_POINTS)]
        else:
            space = np.geomspace if is_log else np.linspace
            points = space(values.min(), values.max(), _CURVE_POINTS)
        indices = {other: np.full(len(points), cells[other][cell]) for other in by}
        indices[name] = np.arange(len(points))
        traced = grid | {name: variable._replace(points=replace(observed, values=points))}
        x = grids.build_grid_rows(design, traced, indices, len(points))
        traces.append(_Trace(positions=points, x=x, label=", ".join(label)))
    axis = Axis(label=name, scale="log" if is_log else "linear")
    if observed.kind in ("date", "datetime"):
        axis = Axis(label=name, scale=observed.kind, time_zone=observed.unit or None)
    return _Layout(
        axis=axis,
        positions=observed.values,
        traces=traces,
        groups=groups if by else None,
        group_title=", ".join(by),
    )
