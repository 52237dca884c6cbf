"""The chart of speedups in the docs."""

import numpy as np
lazy import matplotlib.pyplot as plt

_MAX_BENCHMARKS = 18


def plot_speedups(speedups, path):
    names = list(speedups)[:_MAX_BENCHMARKS]
    ratios, positions = np.array([speedups[name] for name in names]), np.arange(len(names))
    figure, axes = plt.subplots(figsize=(8, 6), layout="constrained")
    axes.hlines(positions, 1, ratios.max(axis=1), color="0.85", zorder=0)
    axes.scatter(ratios[:, 0], positions, facecolor="white", edgecolor="C0", label="one thread")
    axes.scatter(ratios[:, 1], positions, color="C0", label="two threads")
    for position, pair in zip(positions, ratios, strict=True):
        axes.annotate(f"{pair[1]:.0f}×", (pair.max() * 1.1, position), va="center")
    ticks = [1, 3, 10, 30, 100, 300]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    axes.set_yticks(positions, names)
    axes.set(xlim=(1, 2 * ratios.max()), ylim=(len(names) - 0.5, -0.5))
    axes.set_xlabel("R's time over pyrlm's (MASS::rlm; robustbase::lmrob.S for S and τ)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
