"""The subcommands. Each returns the exit status."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

lazy import pandas as pd

import pyrlm
from pyrlm import datasets
from pyrlm.cli import output
from pyrlm.cli.arguments import FILE_OPTIONS, MODEL_OPTIONS
lazy from pyrlm.options import resolve_function
lazy from pyrlm.warmup import compile_kernels


def _select_options(arguments: Namespace, keywords: Iterable[str]) -> dict[str, Any]:
    return {keyword: getattr(arguments, keyword) for keyword in keywords if keyword in arguments}


def _get_model_options(arguments: Namespace) -> dict[str, Any]:
    options = _select_options(arguments, MODEL_OPTIONS)
    if "contrasts" in options:
        options["contrasts"] = dict(options["contrasts"])
    if "nsamp" in options:
        options["lqs_control"] = {"nsamp": options.pop("nsamp")}
    controls = dict(options.pop("control", ()))
    for name in sorted(controls.keys() & MODEL_OPTIONS.keys()):
        raise ValueError(f"--control does not take {name}, which has an option of its own")
    return options | controls


def _fit_model(arguments: Namespace) -> Any:
    function, options = resolve_function(_get_model_options(arguments))
    return getattr(pyrlm, function)(arguments.formula, _load_data(arguments), **options)


def _load_data(arguments: Namespace) -> pd.DataFrame:
    path, file_options = Path(arguments.data), _select_options(arguments, FILE_OPTIONS)
    if arguments.data in datasets.NAMES and not path.is_file():
        if file_options:
            raise ValueError(f"{min(file_options)}= is for files, and {path} is a bundled data set")
        data = datasets.load(arguments.data)
        # On the command line rows count from 1, as in --subset and in files.
        return data.set_axis(data.index + 1) if data.index.dtype.kind == "i" else data
    if not path.exists():
        raise ValueError(f"{path} is neither a file nor one of {', '.join(datasets.NAMES)}")
    expressions = _select_options(arguments, ("weights", "subset")).values()
    return pyrlm.read_data(path, arguments.formula, *expressions, **file_options)


def _print_report(result: Any, as_json: bool) -> int:
    print(output.to_json(result.to_dict()) if as_json else result)
    return 0 if result.ok else 1


def _run_fit(arguments: Namespace) -> int:
    output_paths = [path for path in (arguments.plot, arguments.augment) if path]
    output.check_output_paths(output_paths, Path(arguments.data), arguments.force)
    fit = _fit_model(arguments)
    report = output.to_json(output.fit_to_dict(fit)) if arguments.json else str(fit.summary())
    # Render all outputs before writing any, so that an error leaves no partial set of files.
    contents = {}
    if arguments.plot:
        contents[arguments.plot] = output.render_plot(fit, arguments.plot.suffix)
    if arguments.augment:
        contents[arguments.augment] = output.render_csv(fit.augment())
    output.write_files(contents)
    print(report)
    return 0


def _run_check(arguments: Namespace) -> int:
    if arguments.freeze and arguments.freeze.exists():
        raise ValueError(f"{arguments.freeze} exists, and a case is never overwritten")
    options = _get_model_options(arguments)
    comparison = pyrlm.parity.compare(arguments.formula, _load_data(arguments), **options)
    if arguments.freeze:
        comparison.freeze(arguments.freeze)
    return _print_report(comparison, arguments.json)


def _run_record(arguments: Namespace) -> int:
    script, output_directory = arguments.script, arguments.out
    recording = pyrlm.parity.record(
        script,
        output_directory,
        args=arguments.script_arguments,
        rscript=arguments.rscript,
        max_per_site=arguments.max_per_site,
    )
    case_count = len(recording.cases)
    summary = f"saved {case_count} case{'s' * (case_count != 1)} in {output_directory}"
    if recording.omitted_count:
        summary += f"; --max-per-site left out {recording.omitted_count}"
    if recording.returncode:
        raise ValueError(f"{script} failed with status {recording.returncode}; {summary}")
    if not case_count:
        raise ValueError(f"{script} made no call of MASS::rlm, lqs or lmrob, so nothing was saved")
    # Standard output belongs to the R script.
    print(f"pyrlm: {summary}", file=sys.stderr)
    return 0


def _run_verify(arguments: Namespace) -> int:
    verification = pyrlm.parity.verify(
        *arguments.paths, script=arguments.script, args=arguments.script_arguments,
        skip=arguments.skip, max_per_site=arguments.max_per_site,
    )  # fmt: skip
    return _print_report(verification, arguments.json)


def _run_compile(arguments: Namespace) -> int:
    print(f"the kernels are cached in {' and '.join(map(str, compile_kernels()))}")
    return 0


COMMANDS: dict[str, Callable[[Namespace], int]] = {
    "fit": _run_fit,
    "check": _run_check,
    "record": _run_record,
    "verify": _run_verify,
    "compile": _run_compile,
}
