"""The choice of panels, and their layout in a figure."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pyrlm.errors import import_extra
from pyrlm.limits import MAX_PLOT_GROUPS
from pyrlm.plotting.diagnostics import DIAGNOSTICS, PlotData
from pyrlm.plotting.effects import EffectPanel, prepare_effect
from pyrlm.plotting.points import OUTLIER_THRESHOLD, Points, draw_points, label_points
from pyrlm.validation.scalars import validate_choice, validate_integer

type _Panel = Callable[[Any], Points]


def draw_plots(
    data: PlotData,
    build_fit_panel: Callable[[], EffectPanel | None],
    build_term_panels: Callable[[], list[EffectPanel]],
    which: str | Sequence[str] | None,
    ax: Any,
    labels: int,
) -> Any:
    """Implement `Fit.plot`. The two builders are called only if their panels are needed."""
    max_labels = validate_integer("labels", labels, 0)
    given = None if ax is None else np.ravel(ax)
    if given is not None and not all(hasattr(each, "annotate") for each in given):
        raise TypeError(f"'ax' must be matplotlib axes, not {type(ax).__name__}")
    if which is None:
        panels = _select_default_panels(data, build_fit_panel(), given)
    else:
        panels = _select_panels(data, build_fit_panel, build_term_panels, which)
    if given is not None and len(given) < len(panels):
        raise ValueError(f"{len(panels)} plots need as many axes, but 'ax' has {len(given)}")

    is_outlier = np.abs(data.standardized) > OUTLIER_THRESHOLD
    outliers = np.flatnonzero(is_outlier)
    labeled = outliers[np.argsort(-np.abs(data.standardized[outliers]), kind="stable")[:max_labels]]
    axes = _create_axes(len(panels), which is None) if given is None else list(given[: len(panels)])
    drawn = [(each, prepare(each)) for prepare, each in zip(panels, axes, strict=True)]
    for each, points in drawn:
        draw_points(each, points, is_outlier)
    if len(labeled):
        _apply_layout(axes)  # labels need the final sizes
        for each, points in drawn:
            label_points(each, points, data.labels, labeled)
    is_single = (isinstance(which, str) and which != "terms") or hasattr(ax, "annotate")
    return axes[0] if is_single else np.array(axes)


def _select_default_panels(data: PlotData, fit: EffectPanel | None, axes: Any) -> list[_Panel]:
    panels: list[_Panel] = [partial(prepare, data) for prepare in DIAGNOSTICS.values()]
    if fit is not None:
        panels.append(partial(prepare_effect, fit))
        if axes is not None and len(axes) == 1:
            return panels[-1:]
    return panels if axes is None else panels[: len(axes)]


def _select_panels(
    data: PlotData,
    build_fit_panel: Callable[[], EffectPanel | None],
    build_term_panels: Callable[[], list[EffectPanel]],
    which: Any,
) -> list[_Panel]:
    panels: list[_Panel] = []
    for name in which if isinstance(which, list | tuple) and which else [which]:
        if validate_choice("which", name, (*DIAGNOSTICS, "fit", "terms")) in DIAGNOSTICS:
            panels.append(partial(DIAGNOSTICS[name], data))
        elif name == "terms":
            panels += [partial(prepare_effect, panel) for panel in build_term_panels()]
        elif (fit := build_fit_panel()) is not None:
            panels.append(partial(prepare_effect, fit))
        else:
            raise ValueError(
                "the 'fit' plot needs a model in memory with at most one numeric predictor, and "
                f"factors that give at most {MAX_PLOT_GROUPS} lines: use plot('terms')"
            )
    return panels


def _create_axes(count: int, is_default: bool) -> list[Any]:
    pyplot = import_extra("matplotlib.pyplot", "plot")
    if is_default and count == 5:
        mosaic, size = [[4, 4, 4, 0, 0, 1, 1], [4, 4, 4, 2, 2, 3, 3]], (13.0, 6.4)
    else:
        width = count if count <= 3 else math.ceil(math.sqrt(count))
        mosaic = [
            [index if index < count else -1 for index in range(start, start + width)]
            for start in range(0, count, width)
        ]
        size = (6.0, 4.4) if count == 1 else (4.6 * width, 3.6 * len(mosaic))
    _, axes = pyplot.subplot_mosaic(mosaic, figsize=size, layout="constrained", empty_sentinel=-1)
    return [axes[index] for index in range(count)]


def _apply_layout(axes: list[Any]) -> None:
    """Fix the limits and the positions of `axes`, without drawing their points."""
    for ax in axes:
        ax.autoscale_view()
    figure = axes[0].get_figure(root=True)
    if (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)
