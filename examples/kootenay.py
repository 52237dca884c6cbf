"""S, MM and τ on the Kootenay river flows, and the tables of their tuning constants.

Run with ``python examples/kootenay.py [OUTPUT_DIRECTORY]``. It saves two kootenay-*.png there.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pyrlm
from pyrlm import tuning

FLOWS = pyrlm.datasets.load("kootenay")
LEAST_SQUARES = np.polynomial.polynomial.polyfit(FLOWS["Libby"], FLOWS["Newgate"], 1)


def fit_models():
    options_by_name = {f"S, c0 = {c0}": {"method": "S", "c0": c0} for c0 in (1.547, 2.142, 2.621)}
    options_by_name |= {
        "MM": {"method": "MM", "acc": 1e-11, "maxit": 100},
        "tau": {"method": "tau"},
    }
    return {
        name: pyrlm.rlm("Newgate ~ Libby", FLOWS, **options)
        for name, options in options_by_name.items()
    }


def format_tables(fits):
    estimates = {"least squares": [*LEAST_SQUARES, np.nan]}
    estimates |= {name: [*fit.coefficients, fit.s] for name, fit in fits.items()}
    estimates = pd.DataFrame(estimates, index=["intercept", "slope", "s"]).T
    bisquare_table = {
        c: {"E rho": tuning.breakdown(c), "efficiency": tuning.efficiency(c)}
        for c in (1.547, 1.984, 2.253, 2.561, 3.421, 4.092, 4.685)
    }
    tau_table = {
        c2: {"efficiency": tuning.tau_efficiency(1.547, c2), "W": tuning.tau_weight(1.547, c2)}
        for c2 in (1.547, 2.253, 3.421, 4.685, 5.246, 5.813, 6.081)
    }
    tables = [estimates.to_string(na_rep="", float_format="{:.6f}".format)]
    for name, columns in {"c": bisquare_table, "c2": tau_table}.items():
        frame = pd.DataFrame(columns).rename_axis(columns=name)
        tables.append(frame.to_string(float_format="{:.3f}".format))
    return "\n\n".join(tables)


def plot_regression_lines(fits):
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.scatter("Libby", "Newgate", data=FLOWS, color="black", s=18, label=None, zorder=3)
    axes.annotate("1934", FLOWS.loc["1934"], xytext=(-12, 7), textcoords="offset points")
    axes.axline((0, LEAST_SQUARES[0]), slope=LEAST_SQUARES[1], color="0.5", label="least squares")
    for i, (name, fit) in enumerate(fits.items()):
        if fit.method == "S":
            intercept, slope = fit.coefficients
            style = {"color": f"C{i}", "linestyle": ["-", "--", ":"][i]}
            axes.axline((0, intercept), slope=slope, label=name, **style)
    axes.set(xlabel="January flow at Libby", ylabel="January flow at Newgate")
    axes.set(xlim=(10, 82), ylim=(10, 45))
    axes.legend(loc="upper left")
    return figure


def plot_scale_paths(fits):
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    titles = {"MM": "MM keeps the scale of its start", "tau": "τ solves for it at every step"}
    for axes, (name, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        fit = fits[name]
        scales = fit.scale_path if name == "tau" else [fit.s] * len(fit.conv)
        axes.plot(range(1, len(scales) + 1), scales, marker="o", markersize=4)
        axes.set(title=title, xlabel="step", ylabel="s")
        axes.locator_params(axis="x", integer=True)
    return figure


def main(output_directory="."):
    fits = fit_models()
    print(format_tables(fits))
    plot_regression_lines(fits).savefig(Path(output_directory) / "kootenay-lines.png", dpi=110)
    plot_scale_paths(fits).savefig(Path(output_directory) / "kootenay-scales.png", dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
