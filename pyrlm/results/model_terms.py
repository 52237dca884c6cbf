"""The terms of a model, for a formula and for a matrix alike."""

from typing import Any, NamedTuple

import numpy as np

from pyrlm.array_types import any_dask_array
from pyrlm.model_data.single import ModelData

_PROBED_ROW_COUNT = 16


class Term(NamedTuple):
    label: str
    variables: frozenset[str]
    """Empty for the intercept."""
    columns: list[int]


def get_model_terms(data: ModelData) -> list[Term]:
    """Return the terms. In a matrix each column is one, and a constant one is the intercept."""
    if data.frame is None:
        is_constant = _find_constant_columns(data.x)
        return [
            Term(label=name, variables=frozenset([] if is_constant[j] else [name]), columns=[j])
            for j, name in enumerate(data.names)
        ]
    design = data.frame.design
    pairs = [
        ("(Intercept)", frozenset[str]()),
        *zip(design.term_labels, design.term_variables, strict=True),
    ]
    terms = [Term(label=label, variables=variables, columns=[]) for label, variables in pairs]
    for column, index in enumerate(design.assign):
        terms[index].columns.append(column)
    return [term for term in terms if term.columns]


def has_intercept(data: ModelData) -> bool:
    if data.frame is None:
        return any(_find_constant_columns(data.x))
    return data.frame.design.has_intercept


def _find_constant_columns(x: Any) -> list[bool]:
    if any_dask_array(x):
        return list(np.asarray(x.min(axis=0) == x.max(axis=0)))
    # The first rows rule out most columns.
    candidates = (x[:_PROBED_ROW_COUNT] == x[0]).all(axis=0).tolist()
    return [each and bool((x[:, j] == x[0, j]).all()) for j, each in enumerate(candidates)]
