"""The points of a panel, and the labels of its outliers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib import colormaps
lazy from matplotlib.text import Text
lazy from matplotlib.transforms import Bbox

from pyrlm.array_types import BoolArray, FloatArray, IntArray
from pyrlm.escaping import escape_control_characters

OUTLIER_THRESHOLD = 2.5
MAX_VECTOR_POINTS = 2000
BLUE, RED = "#2166ac", "#c8452d"
# Mostly from Paul Tol's palettes for color-blind readers.
_PALETTE = [BLUE, "#ee7733", "#009988", "#aa3377", "#999933", "#33bbee", "#332288"]
_PALETTE += ["#cc6677", "#117733", "#ddaa33", "#663333", "#777777"]
GUIDE_STYLE: dict[str, Any] = {"color": "0.55", "linewidth": 0.9, "zorder": 1}
# Candidate offsets of a label: the side of its point, and the height above it in points.
_OFFSETS = [(side, 11 * step) for step in (0, 1, -1, 2, -2, 3, -3, 0) for side in (0, 1, -1)][1:-1]
_ALIGNMENTS = {1: "left", 0: "center", -1: "right"}


class Points(NamedTuple):
    x: FloatArray
    y: FloatArray
    groups: IntArray | None = None
    """Each point's index into `colors`."""
    colors: Sequence[Any] = ()


def choose_colors(count: int) -> list[Any]:
    if count <= len(_PALETTE):
        return _PALETTE[:count]
    return list(colormaps["turbo"](np.linspace(0.03, 0.97, count)))


def set_titles(ax: Any, title: str, x_label: str, y_label: str) -> None:
    # With `y` given, matplotlib does not measure the axes again to position the title.
    ax.set_title(escape_control_characters(title), parse_math=False, y=1.0)
    ax.set_xlabel(escape_control_characters(x_label), parse_math=False)
    ax.set_ylabel(escape_control_characters(y_label), parse_math=False)


def draw_points(ax: Any, points: Points, is_outlier: BoolArray) -> None:
    """Draw outliers as diamonds: red ones, unless the colors show groups."""
    x, y, groups = points.x, points.y, points.groups
    is_large = len(y) > MAX_VECTOR_POINTS
    style = {"markersize": 1.5 if is_large else 4.5, "alpha": 0.75, "rasterized": is_large}
    if groups is None:
        layers = [(~is_outlier, "0.25", "o"), (is_outlier, RED, "D")]
    else:
        layers = [
            (mask & (groups == group), color, marker)
            for mask, marker in ((~is_outlier, "o"), (is_outlier, "D"))
            for group, color in enumerate(points.colors)
        ]
    for mask, color, marker in layers:
        ax.plot(x[mask], y[mask], marker, color=color, markeredgewidth=0, zorder=1.5, **style)
    ax.margins(0.07)


def label_points(ax: Any, points: Points, labels: Any, indices: IntArray) -> None:
    """Label the points at `indices`, each at the nearest offset that overlaps no other."""
    x, y = points.x, points.y
    visible = [i for i in indices if np.isfinite([x[i], y[i]]).all()]
    centers = ax.transData.transform(np.column_stack([x[visible], y[visible]]))
    boxes = [Bbox([center, center]).padded(ax.figure.dpi / 36) for center in centers]
    if (legend := ax.get_legend()) is not None:
        boxes.append(legend.get_window_extent())
    for i, center in zip(visible, centers, strict=True):
        annotation = ax.annotate(
            escape_control_characters(labels[i]), (x[i], y[i]), (0, 0), textcoords="offset points",
            fontsize="small", color=RED, va="center", parse_math=False, in_layout=False,
            arrowprops={"arrowstyle": "-", "color": RED, "lw": 0.4, "shrinkA": 0},
        )  # fmt: skip
        inward = 1 if center[0] < np.mean(ax.bbox.intervalx) else -1
        size = np.array(Text.get_window_extent(annotation).size)  # without the leader line
        for side, height in _OFFSETS:
            anchor = center + np.array([5 * side * inward, height]) * ax.figure.dpi / 72
            corner = anchor - size * [(1 - side * inward) / 2, 0.5]
            box = Bbox([corner, corner + size])
            if not box.count_overlaps(boxes) and ax.bbox.count_contains(box.corners()) == 4:
                break
        annotation.set(position=(5 * side * inward, height), ha=_ALIGNMENTS[side * inward])
        annotation.arrow_patch.set_visible(abs(height) > 11)
        boxes.append(box)
