"""Conversion of records to and from the plain data of a pickle.

The dictionary keys are the stored format. A change to them needs a new `pickling.FORMAT_VERSION`,
and a migration.
"""

from dataclasses import fields
from typing import Any

import numpy as np
lazy import dask.array as da

from pyrlm.array_types import any_dask_array
from pyrlm.estimators.base import InitialEstimate
from pyrlm.fitting.result import FitResult
from pyrlm.inference.covariance import Covariance
from pyrlm.inference.linear_functions import CoefficientDistribution
from pyrlm.losses import Loss
from pyrlm.model_data.batch import BatchData, BatchInputArrays, MemoryBatch
from pyrlm.model_data.single import ModelData
from pyrlm.options import FitOptions, parse_any_options
from pyrlm.psi import Psi, PythonPsi
from pyrlm.results.fitted_model import FittedModel
from pyrlm.solvers.subset_search import SubsetSearchResult
lazy from pyrlm.formula import ModelFrame
lazy from pyrlm.model_data.batch_dask import DaskBatch
lazy from pyrlm.model_data.formula_problems import FormulaProblems
lazy from pyrlm.model_data.groups import GroupedBatch


def _encode_value(value: Any) -> Any:
    """Replace a weight function or an `InitialEstimate` with a tagged dictionary."""
    if isinstance(value, Psi):
        return {"type": "loss", **value.loss._asdict()}
    if isinstance(value, PythonPsi):
        return {"type": "function", "function": value.function, "constants": value.constants}
    if isinstance(value, InitialEstimate):
        arguments = {name: _encode_value(each) for name, each in value.arguments.items()}
        return {"type": "estimate", **value._asdict(), "arguments": arguments}
    return value


def _decode_value(value: Any) -> Any:
    if not (isinstance(value, dict) and value.get("type") in ("loss", "function", "estimate")):
        return value
    state = dict(value)
    if (tag := state.pop("type")) != "estimate":
        return Psi(loss=Loss(**state)) if tag == "loss" else PythonPsi(**state)
    arguments = {name: _decode_value(each) for name, each in state.pop("arguments").items()}
    return InitialEstimate(arguments=arguments, **state)


def encode_options(options: FitOptions) -> dict[str, Any]:
    arguments = {name: _encode_value(value) for name, value in options.arguments.items()}
    return {"arguments": arguments, "printed_arguments": options.printed_arguments}


def decode_options(state: dict[str, Any]) -> FitOptions:
    arguments = {name: _decode_value(value) for name, value in state["arguments"].items()}
    return parse_any_options(**arguments)._replace(printed_arguments=state["printed_arguments"])


def encode_fit(data: ModelData, result: FitResult) -> dict[str, Any]:
    """The residuals and weights of a Dask fit are computed, as their graphs name private tasks."""
    # Pickle would store a strided X by rows, which changes the last digits of products with it.
    x = data.x if any_dask_array(data.x) else np.asfortranarray(data.x)
    encoded = {
        "wresid": np.asarray(result.wresid),
        "w": np.asarray(result.w),
        "psi": _encode_value(result.psi),
        "subset_search": result.subset_search and result.subset_search._asdict(),
    }
    frame = data.frame and data.frame.to_state()
    return {"data": data._asdict() | {"x": x, "frame": frame}, "result": result._asdict() | encoded}


def decode_fit(state: dict[str, Any]) -> tuple[ModelData, FitResult]:
    data, result = dict(state["data"]), dict(state["result"])
    data["frame"] = data["frame"] and ModelFrame.from_state(data["frame"])
    result["psi"], search = _decode_value(result["psi"]), result["subset_search"]
    result["subset_search"] = search and SubsetSearchResult(**search)
    if any_dask_array(data["y"]):
        result |= {name: da.from_array(result[name], data["y"].chunks) for name in ("wresid", "w")}
    return ModelData(**data), FitResult(**result)


def encode_model(model: FittedModel) -> dict[str, Any]:
    return encode_fit(model.data, model.result) | {"options": encode_options(model.options)}


def decode_model(state: dict[str, Any]) -> FittedModel:
    data, result = decode_fit(state)
    return FittedModel(data=data, result=result, options=decode_options(state["options"]))


def encode_distribution(distribution: CoefficientDistribution) -> dict[str, Any]:
    return distribution._asdict() | {"covariance": distribution.covariance._asdict()}


def decode_distribution(state: dict[str, Any]) -> CoefficientDistribution:
    return CoefficientDistribution(**state)._replace(covariance=Covariance(**state["covariance"]))


def encode_batch(batch: Any) -> dict[str, Any]:
    state = {field.name: getattr(batch, field.name) for field in fields(batch)}
    if "problems" in state:
        state["problems"] = batch.problems.to_state()
    return state | {"arrays": batch.arrays._asdict()} if "arrays" in state else state


def decode_batch(state: dict[str, Any]) -> BatchData:
    if "arrays" not in state:
        return DaskBatch(**state)
    state = state | {"arrays": BatchInputArrays(**state["arrays"])}
    if "problems" not in state:
        return MemoryBatch(**state)
    state["problems"] = FormulaProblems.from_state(state["problems"])
    return GroupedBatch(**state)
