"""`load_fit`, and the migration of results that release 0.1.0 pickled.

Those pickles name the internal classes of that release. Each is loaded as a `_LegacyObject`, and
each result is then converted to the plain state of format 2.
"""

import functools
import importlib
import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from pyrlm.fitting.departures import describe_flags
from pyrlm.frames import read_column
from pyrlm.losses import FAMILIES, SQUARE, Loss
from pyrlm.pickling import restore_result
lazy from pyrlm.formula.data_source import DataSource
lazy from pyrlm.formula.dates import cast_time
lazy from pyrlm.formula.values import serialize_values
lazy from pyrlm.model_data.formula_problems import read_model_columns

_STABLE_MODULES = {"pyrlm.errors", "pyrlm.pickling", "pyrlm.psi", "pyrlm.rng", "pyrlm.sklearn"}
# Objects that only moved. Most are named in the task graphs of Dask fits.
_MOVED = {
    "Loss": "losses.Loss",
    "Resistant": "solvers.subset_search.SubsetSearchResult",
    "WaldTest": "results.hypotheses.WaldTest",
    "_Call": "backends.dask.graph.BoundCall",
    "Reading": "backends.dask.tasks.ChunkTransform",
    "Recipe": "backends.dask.tasks.IterationState",
    "Weighing": "backends.dask.tasks.WeightState",
    "packed_chunk": "backends.dask.tasks.build_chunk",
    "variable_of": "backends.dask.tasks.compute_variable",
    "_positive": "backends.dask.storage.take_used_rows",
    "spread": "backends.memory.scatter_rows",
}
# The fields of that release's named tuples, under the keys of format 2 where it has them.
_FIELDS = {
    "Observations": "x y weights w given_names labels frame has_added_intercept",
    "Estimate": "coefficients is_aliased s wresid w is_used prior_r_factor psi conv scale_path "
    "converged false_iteration tiny_units subset_search tau previous_coefficients has_zeros",
    "Settings": "method init case_weights k2 given notes",
    "Method": "name rule search start start_scale start_rule",
    "Rule": "loss scale equation test maxit acc strict_r is_tau",
    "MScale": "family c share less_p",
    "Search": "method quantile psamp nsamp adjust k0",
    "Covariance": "scale r_inverse core is_aliased df",
    "Stack": "x y weights starts row_counts",
    "Run": "outcomes errors notes",
    "Outcomes": "coefficients is_aliased s iteration_counts converged differs_from_r "
    "prior_r_factor blend previous_coefficients",
}
_PSI_NAMES = {family: name for name, family in FAMILIES.items()}
_VALUE_KINDS = {
    "numbers": "numeric",
    "logicals": "logical",
    "dates": "date",
    "time stamps": "datetime",
    "plain values": "plain",
}


def load_fit(path: str | os.PathLike[str]) -> Any:
    """Open a pickled result of any release: a `Fit`, `LqsFit`, `Fits` or `Bootstrap`.

    The file may also hold results inside lists, dictionaries or other objects. As with
    ``pickle.load``, opening a file can run any code, so open only files that you trust.

    Parameters
    ----------
    path
        A file that ``pickle.dump`` wrote.

    Examples
    --------
    >>> import pathlib, pickle, tempfile, pyrlm
    >>> fit = pyrlm.rlm("calls ~ year", pyrlm.datasets.load("phones"), method="MM")
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "fit.pickle")
    ...     _ = path.write_bytes(pickle.dumps(fit))
    ...     pyrlm.load_fit(path).s == fit.s
    True
    """
    with Path(path).open("rb") as file:
        return _MigratingUnpickler(file).load()


class _LegacyObject:
    """An instance of an internal class of release 0.1.0."""

    class_name: str
    arguments: tuple[Any, ...]
    state: Any

    def __new__(cls, *arguments: Any) -> Any:
        self = super().__new__(cls)
        self.arguments = arguments
        return self

    def __setstate__(self, state: Any) -> None:
        self.state = state
        if self.class_name in _MIGRATIONS:
            # Other objects already refer to this one, so it becomes the result in place.
            result = restore_result(self.class_name, 2, _MIGRATIONS[self.class_name](state))
            vars(self).clear()
            vars(self).update(vars(result))
            self.__class__ = type(result)


class _MigratingUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not module.startswith("pyrlm.") or module in _STABLE_MODULES:
            return super().find_class(module, name)
        if name == "Fit":
            return _restore_fit
        if name in _MOVED:
            module, _, name = f"pyrlm.{_MOVED[name]}".rpartition(".")
            return getattr(importlib.import_module(module), name)
        return _make_legacy_class(name)


@functools.cache
def _make_legacy_class(name: str) -> type:
    return type(name, (_LegacyObject,), {"class_name": name})


def _get_fields(old: _LegacyObject) -> dict[str, Any]:
    return dict(zip(_FIELDS[old.class_name].split(), old.arguments, strict=True))


def _restore_fit(data: _LegacyObject, estimate: _LegacyObject, settings: _LegacyObject) -> Any:
    result = _get_fields(estimate)
    dropped_count = int((~result["is_used"]).sum()) if result.pop("has_zeros") else 0
    flags, tau = (result.pop("false_iteration"), result.pop("tiny_units")), result.pop("tau")
    result["r_differences"] = describe_flags(*flags, dropped_count)
    result["other_scales"] = {} if tau is None else {"tau": tau}
    result["subset_search"] = result["subset_search"] and result["subset_search"]._asdict()
    result["wresid"], result["w"] = np.asarray(result["wresid"]), np.asarray(result["w"])
    state = {"data": _migrate_data(data), "result": result, "options": _migrate_options(settings)}
    return restore_result("Fit", 2, state)


def _migrate_data(old: _LegacyObject) -> dict[str, Any]:
    data = _get_fields(old)
    return data | {"frame": data["frame"] and _migrate_model_frame(data["frame"])}


def _migrate_options(old: _LegacyObject) -> dict[str, Any]:
    """Recover the keyword arguments of `rlm` from the options that they were parsed to."""
    settings = _get_fields(old)
    method = _get_fields(settings["method"])
    arguments = _migrate_rule(method["name"], method["rule"]) | {"k2": settings["k2"]}
    arguments["wt_method"] = "case" if settings["case_weights"] else "inv.var"
    if (
        method["name"] in ("M", "MM")
        and "maxit" not in settings["given"]
        and arguments["maxit"] == 20
    ):
        del arguments["maxit"]
    if method["search"] is not None:
        arguments["lqs_control"] = control = _get_fields(method["search"])
        if method["name"] == "M":
            arguments["init"] = "lts"
        else:
            del control["method"], control["k0"]
    elif method["start"] is not None:
        start_arguments = {}
        if (rule := method["start_rule"]) is not None:
            start_arguments = _migrate_rule("tau" if _get_fields(rule)["is_tau"] else "S", rule)
        estimate = {"coefficients": method["start"], "scale": method["start_scale"]}
        arguments["init"] = {"type": "estimate", "arguments": start_arguments, **estimate}
    return {"arguments": arguments, "printed_arguments": settings["given"]}


def _migrate_rule(method: str, old: _LegacyObject) -> dict[str, Any]:
    rule = _get_fields(old)
    loss, equation = rule["loss"], _get_fields(rule["equation"])
    arguments = {"method": method} | {name: rule[name] for name in ("maxit", "acc", "strict_r")}
    if method in ("S", "tau"):
        arguments |= {"c0": equation["c"], "breakdown": equation["share"]}
        return (
            arguments
            | {"psi": _PSI_NAMES[loss.family]}
            | ({"c2": loss.c} if rule["is_tau"] else {})
        )
    arguments["test_vec"] = ("resid", "coef", "w", None)[rule["test"]]
    if method == "MM":
        return arguments | {"c": loss.c}
    arguments["scale_est"] = "MAD" if rule["scale"] == 1 else "Huber"
    return arguments | {
        "psi": {"type": "loss", **loss._asdict()} if isinstance(loss, Loss) else loss
    }


def _migrate_lqs_fit(old: dict[str, Any]) -> dict[str, Any]:
    search, empty = old["_found"], np.empty(0)
    coefficients, p = search.refined_coefficients, len(search.coefficients)
    result = {
        "coefficients": coefficients,
        "previous_coefficients": coefficients,
        "s": 0.0,
        "is_aliased": np.zeros(p, bool),
        "wresid": old["_residuals"],
        "w": empty,
        "is_used": None,
        "prior_r_factor": np.full((p, p), np.nan),
        "converged": True,
        "psi": {"type": "loss", "family": SQUARE, "c": 1.0},
        "conv": empty,
        "scale_path": empty,
        "subset_search": search._asdict(),
        "other_scales": {"lqs": old["_scale"]},
        "r_differences": {},
    }
    options = _get_fields(old["_search"])
    return {"data": _migrate_data(old["_data"]), "result": result, "options": options}


def _migrate_fits(old: dict[str, Any]) -> dict[str, Any]:
    batch, run = dict(old["_problems"].state), _get_fields(old["_run"])
    if "stack" in batch:
        batch["arrays"] = _get_fields(batch.pop("stack"))
    if "formula" in batch:
        batch |= {"problems": _migrate_groups(batch), "baselines": {}}
        batch = {key: batch[key] for key in ("arrays", "names", "labels", "problems", "baselines")}
    state = {"batch": batch, "arrays": _get_fields(run["outcomes"]), "errors": run["errors"]}
    return state | {"options": _migrate_options(old["_settings"]), "seeds": old["_seeds"]}


def _migrate_groups(old: dict[str, Any]) -> dict[str, Any]:
    source = DataSource(old["table"].to_native())
    columns, _ = read_model_columns(source, [], old["formula"], old["options"]["weights"])
    for name, value in columns.items():
        # That release counted datetimes in seconds even if all were midnights.
        array = read_column(source.get_column(name))
        is_date = array.dtype == "M8[D]" or pd.api.types.infer_dtype(array) == "date"
        if value.kind == "date" and not is_date:
            columns[name] = cast_time(value, "datetime", "")
    state = {"formula": old["formula"], "columns": serialize_values(columns), **old["options"]}
    state |= {"row_labels": source.get_index(len(old["members"])), "units": {}, "response_count": 1}
    return state | {"row_order": old["members"], "group_bounds": old["bounds"]}


def _migrate_bootstrap(old: dict[str, Any]) -> dict[str, Any]:
    result = {name: old[f"_{name}"] for name in ("draws", "estimates", "acceleration")}
    return {"result": result | {"unconverged_count": old["unconverged"]}, "names": old["_names"]}


def _migrate_summary(old: dict[str, Any]) -> dict[str, Any]:
    _, (_, _, state) = old["_fit"].__reduce__()
    s = state["result"]["s"]
    covariance = _get_fields(old["_covariance"])
    covariance |= {"name": "", "residual_scale": s, "response_scale": s}
    return {**state, "covariance": covariance, "has_correlation": old["_correlated"]}


_MIGRATIONS = {
    "LqsFit": _migrate_lqs_fit,
    "Fits": _migrate_fits,
    "Bootstrap": _migrate_bootstrap,
    "Summary": _migrate_summary,
}


def _migrate_value(old: Any) -> dict[str, Any]:
    if old.class_name.endswith("Factor"):
        return dict(zip(("codes", "levels", "kind"), old.state, strict=True))
    values, kind, column_names = old.state
    kind = _VALUE_KINDS.get(kind, "unsupported")
    return {"values": values, "kind": kind, "column_names": column_names}


def _migrate_design(old: dict[str, Any]) -> dict[str, Any]:
    terms = old["_terms"].state
    nodes = [node.state for node in terms["variables"]]
    transforms, constants, column_kinds, matrix_columns = {}, {}, {}, {}
    for key, entry in old["_memory"].items():
        if key.endswith(" unit"):
            column_kinds[key.removesuffix(" unit")] = _VALUE_KINDS[entry]
        elif key.endswith(" columns"):
            matrix_columns[key.removesuffix(" columns")] = entry
        elif hasattr(entry, "class_name"):
            constants[key] = _migrate_value(entry)
        else:
            transforms[key] = entry
    coding_fields = ("variable_index", "column_names", "lookup_table")
    return {
        "column_names": old["column_names"],
        "assign": old["assign"],
        "levels": {nodes[index]["label"]: levels for index, levels in old["_levels"].items()},
        "matrix_columns": matrix_columns,
        "terms": {
            "formula": nodes[0]["place"].arguments[0],
            "variables": tuple(node["label"] for node in nodes),
            "columns": tuple(node["path"][0] for node in nodes if "path" in node),
            "terms": tuple(tuple(sorted(term)) for term in terms["terms"]),
            "offsets": terms["offsets"],
            "has_intercept": terms["intercept"],
        },
        "codings": [
            [dict(zip(coding_fields, part.arguments, strict=True)) for part in term]
            for term in old["_layout"]
        ],
        "fitted_state": {
            "transforms": transforms,
            "constants": constants,
            "column_kinds": column_kinds,
        },
    }


def _migrate_model_frame(old: Any) -> dict[str, Any]:
    """Return the state for `ModelFrame.from_state` of a model frame in the first format."""
    state = dict(old.state)
    state["row_indices"], state["omitted_count"] = state.pop("rows"), state.pop("omitted")
    state["variable_values"] = {k: _migrate_value(v) for k, v in state.pop("_variables").items()}
    return state | {"design": _migrate_design(state["design"].state)}
