"""Panels that show estimates and their intervals over the data: curves, or means by level."""

from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib import dates, patheffects, ticker

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.escaping import escape_control_characters
from pyrlm.plotting.points import MAX_VECTOR_POINTS, Points, choose_colors, set_titles

_SECONDS_PER_DAY = 86400
_MAX_SLANTED_TICKS, _MAX_LEVEL_TICKS = 15, 40
_MAX_INSIDE_LEGEND_ROWS, _MAX_LEGEND_ROWS = 8, 15
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Axis(NamedTuple):
    label: str
    scale: str = "linear"
    """Or "log"; or "date" or "datetime", for days or seconds since 1970."""
    time_zone: str | None = None
    levels: tuple[str, ...] | None = None
    """For a factor, the labels of the positions 0, 1, and so on."""


class Curve(NamedTuple):
    label: str
    x: FloatArray
    values: FloatArray
    lower: FloatArray
    upper: FloatArray


class EffectPanel(NamedTuple):
    """The points `x` and `y` of the fitted rows, and a curve for each of their groups."""

    title: str
    axis: Axis
    y_label: str
    x: FloatArray
    y: FloatArray
    curves: list[Curve]
    groups: IntArray | None = None
    group_title: str = ""
    least_squares: FloatArray | None = None
    """The least squares fit along the only curve."""


def prepare_effect(panel: EffectPanel, ax: Any) -> Points:
    """Draw all but the points, and return those."""
    draw = _draw_curves if panel.axis.levels is None else _draw_means
    colors = choose_colors(len(panel.curves))
    x, handles = draw(panel, colors, ax)
    labels = [escape_control_characters(curve.label) for curve in panel.curves]
    if panel.least_squares is not None:
        labels = ["Robust fit", "Least squares"]
    if len(labels) > 1:
        is_outside = len(labels) > _MAX_INSIDE_LEGEND_ROWS
        is_small = len(x) < MAX_VECTOR_POINTS  # "best" tests every point
        legend = ax.legend(
            handles, labels, title=escape_control_characters(panel.group_title) or None,
            fontsize="small", title_fontsize="small", edgecolor="none",
            loc="best" if is_small and not is_outside else "upper left",
            bbox_to_anchor=(1, 1) if is_outside else None,
            ncols=-(-len(labels) // _MAX_LEGEND_ROWS),
        )  # fmt: skip
        legend.set_in_layout(is_outside)
        for text in (legend.get_title(), *legend.get_texts()):
            text.set_parse_math(False)
    set_titles(ax, panel.title, panel.axis.label, panel.y_label)
    return Points(x=x, y=panel.y, groups=panel.groups, colors=colors)


def _draw_curves(panel: EffectPanel, colors: list[Any], ax: Any) -> tuple[FloatArray, list[Any]]:
    scale, handles = panel.axis.scale, []
    if scale == "log":
        _set_log_scale(ax, np.log10(np.nanmax(panel.x)) - np.log10(np.nanmin(panel.x)))
    elif scale != "linear":
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(panel.axis.time_zone))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, panel.axis.time_zone))
    # Dense points would hide a line of their own color.
    is_dense, alpha = len(panel.x) > MAX_VECTOR_POINTS, min(0.2, 1 / len(colors))
    outline = [patheffects.withStroke(linewidth=3.5, foreground="white")] * is_dense
    for curve, color in zip(panel.curves, colors, strict=True):
        x = _convert_positions(curve.x, scale)
        handles += ax.plot(x, curve.values, color=color, path_effects=outline)
        ax.fill_between(x, curve.lower, curve.upper, color=color, alpha=alpha, linewidth=0)
        if panel.least_squares is not None:
            handles += ax.plot(x, panel.least_squares, "--", color="0.45")
    return _convert_positions(panel.x, scale), handles


def _set_log_scale(ax: Any, decades: float) -> None:
    """Label plain numbers, at a density that suits the range."""
    ax.set_xscale("log")
    if decades < 1:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif decades < 3:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())


def _convert_positions(values: FloatArray, scale: str) -> FloatArray:
    if scale in ("linear", "log"):
        return values
    days = values if scale == "date" else values / _SECONDS_PER_DAY
    return np.asarray(days + dates.date2num(np.datetime64("1970-01-01")))


def _draw_means(panel: EffectPanel, colors: list[Any], ax: Any) -> tuple[FloatArray, list[Any]]:
    levels, count = list(map(escape_control_characters, panel.axis.levels or ())), len(colors)
    width = 0.7 / count
    shifts = width * (np.arange(count) - (count - 1) / 2)
    handles = [
        ax.errorbar(
            curve.x + shift, curve.values, [curve.values - curve.lower, curve.upper - curve.values],
            fmt="s", color=color, markersize=7, markerfacecolor="white", markeredgewidth=1.6,
            capsize=4, linewidth=1.6, zorder=3,
        )
        for curve, shift, color in zip(panel.curves, shifts, colors, strict=True)
    ]  # fmt: skip
    step = -(-len(levels) // _MAX_LEVEL_TICKS)
    is_crowded = len(levels[::step]) * (2 + max(map(len, levels))) > 50
    style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    style = {"rotation": 90} if len(levels) > _MAX_SLANTED_TICKS else style
    ax.set_xticks(range(0, len(levels), step), levels[::step], parse_math=False, **style)
    ax.set_xlim(-0.6, len(levels) - 0.4)
    # A low-discrepancy jitter separates tied points, and is the same in every drawing.
    jitter = (np.arange(len(panel.x)) * _GOLDEN_RATIO % 1 - 0.5) * width / 2
    return panel.x + jitter + (0.0 if panel.groups is None else shifts[panel.groups]), handles
