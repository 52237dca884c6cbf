"""The text and HTML output of a fit."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from pyrlm.escaping import escape_control_characters
from pyrlm.model_data.single import ModelData
from pyrlm.psi import PythonPsi
from pyrlm.r_format import format_named_vector, format_numbers, format_significant
from pyrlm.results.fitted_model import FittedModel


def format_call(function: str, data: ModelData, options: Mapping[str, Any], *extra: str) -> str:
    """Return the Python call, with placeholders for its arrays."""
    arguments = ["x", "y"] if data.frame is None else [repr(data.frame.design.formula), "data"]
    arguments += ["weights"] * (data.weights is not None and "weights" not in options)
    arguments += [f"{name}={value!r}" for name, value in options.items()]
    return f"{function}({', '.join([*arguments, *extra])})"


def format_rlm_call(model: FittedModel) -> str:
    extra = ["init=start"] * (model.options.estimator.init is not None)
    if isinstance(model.result.psi, PythonPsi):
        extra.append(f"psi={getattr(model.result.psi.function, '__name__', 'psi')}")
    return format_call("rlm", model.data, model.options.printed_arguments, *extra)


def format_missingness(data: ModelData) -> list[str]:
    count = 0 if data.frame is None else data.frame.omitted_count
    return [f"  ({count} observation{'s' * (count > 1)} deleted due to missingness)"] * (count > 0)


def format_fit(model: FittedModel) -> str:
    lines = format_named_vector(model.data.names, format_numbers(model.coefficients, missing="NA"))
    header = ["Call:", format_rlm_call(model), _format_convergence(model)]
    return "\n".join([*header, "", "Coefficients:", *lines, "", *_format_footer(model)])


def format_fit_html(model: FittedModel) -> str:
    column = ["Value", *format_numbers(model.coefficients, missing="NA")]
    table = format_html_table(model.data.names, [column])
    footer = [_format_convergence(model), *_format_footer(model)]
    return format_html_page(format_rlm_call(model), [table], footer)


def _format_convergence(model: FittedModel) -> str:
    if model.result.converged:
        return f"Converged in {len(model.result.conv)} iterations"
    return f"Ran {len(model.result.conv)} iterations without convergence"


def _format_footer(model: FittedModel) -> list[str]:
    is_used, tau = model.result.is_used, model.result.other_scales.get("tau")
    # Here R counts rows even under case weights, although its summary sums the weights.
    n = len(model.data.y) if is_used is None else int(is_used.sum())
    return [
        f"Degrees of freedom: {n} total; {n - model.rank} residual",
        *format_missingness(model.data),
        f"Scale estimate: {format_significant(model.result.s, 3)} ",
        *([] if tau is None else [f"Tau scale: {format_significant(tau, 3)} "]),
    ]


def format_html_table(names: Sequence[str], columns: Iterable[Sequence[str]]) -> str:
    """Return a table with a row for each name. Each column begins with its heading."""

    def format_cells(tag: str, texts: Iterable[str]) -> str:
        cells = (escape(escape_control_characters(text).strip()) for text in texts)
        return "".join(f"<{tag}>{cell}</{tag}>" for cell in cells)

    headings, *rows = zip(*columns, strict=True)
    body = "".join(
        f"<tr>{format_cells('th', [name])}{format_cells('td', row)}</tr>"
        for name, row in zip(names, rows, strict=True)
    )
    head = format_cells("th", ["", *headings])
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def format_html_page(call: str, tables: Iterable[str], footer_lines: Iterable[str]) -> str:
    footer = "<br>".join(escape(line.strip()) for line in footer_lines)
    # These classes keep Jupyter from reading the dollars of R's names as mathematics.
    return (
        f'<div class="pyrlm tex2jax_ignore mathjax_ignore"><p><code>{escape(call)}</code></p>'
        f"{''.join(tables)}<p>{footer}</p></div>"
    )
