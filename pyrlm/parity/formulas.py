"""Check that pyrlm builds R's design matrix from the formula and variables of a case."""

import dataclasses
import math
import warnings
from typing import Any

import numpy as np
lazy import pandas as pd

from pyrlm.array_types import FloatArray
from pyrlm.parity.case import (
    Case,
    RecordedFactor,
    decode_floats,
    get_column_names,
    get_design_matrix,
)
from pyrlm.parity.comparison import Comparison
from pyrlm.parity.r_functions import format_python_call
from pyrlm.parity.tolerances import TOLERANCE, compute_relative_errors
lazy from pyrlm.formula import build_model_frame


def check_formula(comparison: Comparison, case: Case) -> Comparison:
    """Add the comparison of the design matrices, for a case that has a formula and a fit."""
    if case.model is None or "coefficients" not in case.result:
        return comparison
    try:
        frame, arguments, notes = _build_frame(case)
    except (ValueError, TypeError) as error:
        note = f"pyrlm cannot evaluate the formula, so only R's matrix was verified: {error}"
        return dataclasses.replace(
            comparison,
            notes=(*comparison.notes, note),
            not_compared=(*comparison.not_compared, "model_matrix"),
        )
    y = frame.y if frame.offset is None else frame.y - frame.offset
    # A contrast matrix is recorded without the column names that R takes from it.
    has_r_names = all(isinstance(factor.contrasts, str) for factor in case.model.factors)
    names = frame.design.column_names if has_r_names else get_column_names(case)
    python_call = format_python_call(case, bool(comparison.r_differences), arguments)
    comparison = dataclasses.replace(
        comparison, python_call=python_call, notes=comparison.notes + notes
    )
    return compare_design_matrices(comparison, case, frame.x, y, names)


def compare_design_matrices(
    comparison: Comparison, case: Case, x: FloatArray, y: FloatArray, names: tuple[str, ...]
) -> Comparison:
    """Add the differences of pyrlm's design matrix `x`, response and column names from R's."""
    r_names = get_column_names(case)
    expected, actual = np.column_stack([get_design_matrix(case), case.y]), np.column_stack([x, y])
    with np.errstate(all="ignore"):
        errors = compute_relative_errors(expected, actual, np.abs(expected).max(axis=0, initial=0))
    differences = {
        "model_matrix": float(errors.max(initial=0)),
        "columns": 0.0 if r_names == names else math.inf,
    }
    comparison = dataclasses.replace(comparison, differences=differences | comparison.differences)
    if max(differences.values()) <= TOLERANCE:
        return comparison
    note = (
        f"model matrix: R has {len(case.x)} rows and the columns {r_names}, "
        f"pyrlm {len(x)} and {names}"
    )
    if errors.shape == expected.shape and errors.max() > TOLERANCE:
        note += f"; they differ in {(*r_names, 'the response')[errors.max(axis=0).argmax()]}"
    return dataclasses.replace(comparison, status="differs", notes=(note, *comparison.notes))


def _build_frame(case: Case) -> tuple[Any, list[str], tuple[str, ...]]:
    """Return the model frame, the source text of the call's data arguments, and any notes."""
    model, data = case.model, case.data
    if model is None or data is None:
        raise ValueError("the case lacks its variables, which were too large or of another type")
    contrasts = {factor.name: _decode_contrasts(factor) for factor in model.factors}
    options: dict[str, Any] = {"contrasts": contrasts}
    ordered = {"$".join(each.path) for each in model.variables or () if each.type == "ordered"}
    printed = {
        name: coding
        for name, coding in contrasts.items()
        if coding != ("poly" if name in ordered or "ordered(" in name else "treatment")
    }
    arguments = [repr(model.formula), "case.data"] + [f"contrasts={printed!r}"] * bool(printed)
    if case.subset is not None:
        options["subset"] = case.subset
        arguments.append("subset=case.subset")
    if case.weights is not None and np.any(case.weights != 1):
        arguments.append("weights=case.data_weights")
    with warnings.catch_warnings(action="ignore"):
        frame = build_model_frame(model.formula, data, **options)
        levels = {factor.name: tuple(factor.levels) for factor in model.factors}
        if all(levels.get(name) == own for name, own in frame.design.levels.items()):
            return frame, arguments, ()
        # R sorts text by its locale, which a formula cannot express.
        texts = [each for each in model.variables or () if each.type == "character"]
        for variable in (each for each in texts if len(each.path) == 1):
            data[variable.path[0]] = pd.Categorical(data[variable.path[0]], variable.levels)
        note = "R's locale sorts text levels otherwise than pyrlm: give a Categorical in R's order"
        return build_model_frame(model.formula, data, **options), arguments, (note,) * bool(texts)


def _decode_contrasts(factor: RecordedFactor) -> Any:
    if isinstance(factor.contrasts, str):
        return factor.contrasts.removeprefix("contr.")
    return np.column_stack([decode_floats(column) for column in factor.contrasts]).tolist()
