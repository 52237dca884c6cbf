"""Estimated marginal means, and their pairwise comparisons."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.errors import warn
from pyrlm.escaping import escape_control_characters
from pyrlm.inference.linear_functions import (
    CoefficientDistribution,
    Estimates,
    project_on_null_basis,
)
from pyrlm.inference.multiplicity import ADJUSTMENTS, adjust_p_values, compute_tukey_p_values
from pyrlm.limits import MAX_COMPARISONS, check_matrix_size
from pyrlm.pickling import reduce_result
from pyrlm.results import printing
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.labels import make_table
from pyrlm.results.state import decode_distribution, encode_distribution
from pyrlm.validation.scalars import validate_choice
lazy from pyrlm.formula import grid_averages, reference_grid
lazy from pyrlm.formula.deparse import format_names

_OPERATOR_REGEX = re.compile(r"[-+*/]")
_NUMBER_REGEX = re.compile(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarginalMeans:
    """What `Fit.emmeans` returns. The columns and the row order are those of R's emmeans.

    Examples
    --------
    >>> import pyrlm
    >>> fit = pyrlm.rlm("breaks ~ wool * tension", pyrlm.datasets.load("warpbreaks"))
    >>> fit.emmeans("wool").to_frame().round(1)
      wool  emmean   SE   df  asymp.LCL  asymp.UCL
    0    A    30.3  2.2  inf       26.1       34.6
    1    B    25.3  2.2  inf       21.0       29.5
    """

    _distribution: CoefficientDistribution
    _matrix: FloatArray
    """Shape (cells, p). The cells of each `by` group are contiguous."""
    _offsets: FloatArray
    _group_sizes: IntArray
    """The number of cells in each `by` group, which varies under nesting."""
    _spec_columns: dict[str, Any]
    _by_columns: dict[str, Any]
    _cell_labels: list[str]
    _notes: list[str]

    @cached_property
    def _estimates(self) -> Estimates:
        return self._distribution.estimate_functions(self._matrix, self._offsets)

    def to_frame(self, level: float = 0.95) -> Any:
        """A row for each mean, with its standard error and its limits.

        Parameters
        ----------
        level
            The coverage of each interval. The limits are ``asymp.LCL`` and ``asymp.UCL`` under
            the normal distribution, and ``lower.CL`` and ``upper.CL`` under t.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.rlm("breaks ~ wool * tension", pyrlm.datasets.load("warpbreaks"))
        >>> fit.emmeans("tension", by="wool").to_frame(0.9).shape
        (6, 7)
        """
        means = self._estimates
        is_normal = means.statistic_name == "z"
        limit_names = ("asymp.LCL", "asymp.UCL") if is_normal else ("lower.CL", "upper.CL")
        columns = _list_estimate_columns("emmean", means)
        columns |= zip(limit_names, means.compute_limits(level), strict=True)
        return make_table(self._spec_columns | self._by_columns, columns)

    def pairs(self, adjust: str = "tukey") -> Any:
        """A frame of the differences between all pairs of means, within each ``by`` group.

        Parameters
        ----------
        adjust
            How the p-values of one group allow for its number of comparisons: ``"tukey"``,
            ``"holm"``, ``"bonferroni"``, ``"BH"`` or ``"none"``.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.rlm("breaks ~ wool * tension", pyrlm.datasets.load("warpbreaks"))
        >>> fit.emmeans("tension", by="wool").pairs().head(3).round(4)
          contrast wool  estimate      SE   df  z.ratio  p.value
        0    L - M    A   18.7643  5.3464  inf   3.5097   0.0013
        1    L - H    A   18.5202  5.3464  inf   3.4640   0.0015
        2    M - H    A   -0.2441  5.3464  inf  -0.0457   0.9989
        """
        adjust = validate_choice("adjust", adjust, ("tukey", *ADJUSTMENTS))
        labels, sizes = self._cell_labels, self._group_sizes
        pair_counts = sizes * (sizes - 1) // 2
        pair_count = int(pair_counts.sum())
        if not 0 < pair_count <= MAX_COMPARISONS:
            raise ValueError(
                f"pairs() makes 1 to {MAX_COMPARISONS:,} comparisons, not {pair_count:,}: 'specs' "
                f"gives {sizes.max():,} mean(s) in a group. For a covariate, give values in 'at'"
            )
        check_matrix_size(pair_count, self._matrix.shape[1], "the matrix of comparisons")
        # Each cell is compared with the later cells of its group.
        cells = np.arange(len(labels))
        later_counts = np.repeat(sizes.cumsum(), sizes) - cells - 1
        first = np.repeat(cells, later_counts)
        second = first + 1 + np.arange(pair_count) - (later_counts.cumsum() - later_counts)[first]
        differences = self._distribution.estimate_functions(
            self._matrix[first] - self._matrix[second], self._offsets[first] - self._offsets[second]
        )
        statistics, p_values = differences.compute_tests()
        family_sizes = np.repeat(sizes, pair_counts)
        for size in set(sizes.tolist()) - {1}:
            rows = family_sizes == size
            if adjust == "tukey":
                p_values[rows] = compute_tukey_p_values(statistics[rows], size, differences.df)
            else:
                families = p_values[rows].reshape(-1, size * (size - 1) // 2)
                p_values[rows] = adjust_p_values(families, adjust).ravel()

        names = [f"{labels[i]} - {labels[j]}" for i, j in zip(first, second, strict=True)]
        keys = {name: column[first] for name, column in self._by_columns.items()}
        keys = {"contrast" + "_" * ("contrast" in keys): names} | keys
        columns = _list_estimate_columns("estimate", differences)
        columns |= {f"{differences.statistic_name}.ratio": statistics, "p.value": p_values}
        return make_table(keys, columns)

    def __repr__(self) -> str:
        text = "\n".join([self.to_frame().to_string(index=False), "", *self._notes])
        return escape_control_characters(text, keep_newlines=True)

    def _repr_html_(self) -> str:
        call = f"emmeans({', '.join(self._spec_columns)})"
        return printing.format_html_page(call, [self.to_frame().to_html(index=False)], self._notes)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name[1:]: getattr(self, name) for name in self.__dataclass_fields__}
        state["distribution"] = encode_distribution(self._distribution)
        return reduce_result("MarginalMeans", state)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> MarginalMeans:
        state = state | {"distribution": decode_distribution(state["distribution"])}
        return cls(**{f"_{name}": value for name, value in state.items()})


def _list_estimate_columns(name: str, estimates: Estimates) -> dict[str, Any]:
    df = np.full(len(estimates.values), float(estimates.df))
    return {name: estimates.values, "SE": estimates.std_errors, "df": df}


def build_marginal_means(
    model: FittedModel, distribution: CoefficientDistribution, specs: Any, by: Any, at: Any
) -> MarginalMeans:
    if (frame := model.data.frame) is None:
        raise ValueError("emmeans needs a fit from a formula, which says what the factors are")
    design, observed = frame.design, reference_grid.build_reference_grid(frame)
    by_names, spec_names = _read_names(observed, "by", by), _read_names(observed, "specs", specs)
    grid = observed if at is None else reference_grid.replace_points(observed, at)
    # Without an aliased column, the mean over all combinations of levels is estimable.
    is_full_rank = distribution.null_basis is None
    nesting = {} if is_full_rank else grid_averages.find_nesting(design, observed, grid)
    for name in spec_names + by_names:
        spec_names += grid_averages.list_parents(nesting, name)
    spec_names = [name for name in dict.fromkeys(spec_names) if name not in by_names]
    names = spec_names + by_names
    cells = grid_averages.build_cells(design, grid, names, nesting)
    matrix = grid_averages.average_grid_rows(design, grid, cells)
    points = {name: cells.points[name][cells.starts] for name in names}
    columns = {name: grid[name].to_column()[points[name]] for name in names}
    groups = np.zeros(len(matrix), dtype=np.intp)
    for name in by_names[::-1]:
        groups = groups * len(grid[name].points) + points[name]
    notes = _list_notes(design, grid, names, nesting, distribution)
    if message := _describe_inestimable_means(model, distribution, matrix):
        warn(message)
        notes.append(message)
    return MarginalMeans(
        _distribution=distribution,
        _matrix=matrix,
        _offsets=grid_averages.average_grid_offsets(frame, grid, cells),
        _group_sizes=np.unique(groups, return_counts=True)[1],
        _spec_columns={name: columns[name] for name in spec_names},
        _by_columns={name: columns[name] for name in by_names},
        _cell_labels=_label_cells(grid, {name: points[name] for name in spec_names}, len(matrix)),
        _notes=notes,
    )


def _describe_inestimable_means(
    model: FittedModel, distribution: CoefficientDistribution, matrix: FloatArray
) -> str | None:
    if distribution.null_basis is None:
        return None
    projections = project_on_null_basis(matrix, distribution.null_basis)
    if not projections.any():
        return None
    names = format_names(list(compress(model.aliased_names, projections.any(axis=0))))
    return (
        f"{projections.any(axis=1).sum()} of {len(matrix)} means are not estimable, and are NaN: "
        f"they depend on the aliased {names}. A cell has no row with weight, or terms are collinear"
    )


def _read_names(grid: reference_grid.ReferenceGrid, parameter: str, given: Any) -> list[str]:
    names = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    reference_grid.check_variable_names(grid, parameter, names)
    return list(dict.fromkeys(names))


def _label_cells(
    grid: reference_grid.ReferenceGrid, points: dict[str, IntArray], cell_count: int
) -> list[str]:
    """Return emmeans' labels: ``cyl4`` for a number, and ``(a-b)`` for text with an operator."""
    columns = []
    for name, indices in points.items():
        levels = grid[name].format_points()
        prefix = name * all(map(_NUMBER_REGEX.fullmatch, levels))
        columns.append([prefix + levels[index] for index in indices.tolist()])
    labels = map(" ".join, zip(*columns, strict=True)) if columns else [""] * cell_count
    return [f"({label})" if _OPERATOR_REGEX.search(label) else label for label in labels]


def _list_notes(
    design: Any,
    grid: reference_grid.ReferenceGrid,
    names: list[str],
    nesting: grid_averages.Nesting,
    distribution: CoefficientDistribution,
) -> list[str]:
    averaged = [name for name in grid if name not in names and len(grid[name].points) > 1]
    notes = [f"Results are averaged over the levels of: {', '.join(averaged)}"] * bool(averaged)
    for name in nesting:
        parents = ", ".join(grid_averages.list_parents(nesting, name))
        notes.append(f"{name} is nested in {parents}: only the observed combinations count")
    crossed = [name for name in averaged if name not in nesting]
    terms = map(set, reference_grid.list_term_variables(design))
    if any(term.intersection(names) and term.intersection(crossed) for term in terms):
        notes.append("The average is over an interaction, and may mislead: see 'by'")
    if design.terms.variables[0].children:
        notes.append(f"Results are on the scale of {design.response}")
    return [*notes, "Confidence level used: 0.95", *filter(None, [distribution.covariance.note])]
