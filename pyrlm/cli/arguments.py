"""The options of the ``pyrlm`` command."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from pyrlm import __version__
from pyrlm.datasets import NAMES


def _parse_contrast(text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected FACTOR=CODING, not {text!r}")
    return name, value


def _parse_control(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        numbers = [float(part.replace("NA", "nan")) for part in value.split(",")]
    except ValueError:
        return name, {"true": True, "false": False}.get(value.lower(), value)
    return name, numbers if len(numbers) > 1 else numbers[0]


def _parse_nsamp(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _parse_separator(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


# Keyed by the library's keyword argument. An omitted option is not passed, so the library's
# default applies.
MODEL_OPTIONS: dict[str, dict[str, Any]] = {
    "method": {"choices": ["M", "MM", "S", "tau", "lmrob"], "help": "the estimator (M)"},
    "psi": {"help": "huber (the default for M), hampel, bisquare, optimal, lqq or welsh"},
    "k": {"type": float, "help": "Huber's constant (1.345)"},
    "a": {"type": float, "help": "Hampel's first constant (2)"},
    "b": {"type": float, "help": "Hampel's second constant (4)"},
    "c": {"type": float, "help": "Hampel's third constant (8), or the bisquare's (4.685)"},
    "efficiency": {"type": float, "help": "the Gaussian efficiency, instead of constants"},
    "breakdown": {"type": float, "help": "the breakdown point of S and tau (0.5)"},
    "c0": {"type": float, "help": "the constant of the S scale"},
    "c2": {"type": float, "help": "the constant of the tau scale"},
    "scale_est": {"metavar": "NAME", "help": "M's scale: MAD (the default) or Huber"},
    "k2": {"type": float, "help": "the constant of Huber's scale (1.345)"},
    "init": {"choices": ["ls", "lts"], "help": "M's initial estimate (ls)"},
    "nsamp": {"type": _parse_nsamp, "help": "subsets to try: a number, best, exact or sample"},
    "maxit": {"type": int, "help": "the iteration limit (for M and MM 20, or up to 500 if needed)"},
    "acc": {"type": float, "help": "the convergence tolerance (1e-4 for M and MM)"},
    "test_vec": {"choices": ["resid", "coef", "w"], "help": "what --acc applies to (resid)"},
    "setting": {"choices": ["KS2011", "KS2014"], "help": "lmrob's setting"},
    "stages": {"choices": ["S", "MM", "SM", "SMD", "SMDM"], "help": "lmrob's own method (MM)"},
    "control": {
        "type": _parse_control,
        "action": "append",
        "metavar": "NAME=VALUE",
        "help": "a control of lmrob, such as k_max=500 or tuning_psi=1,2.5,6; may be repeated",
    },
    "seed": {"type": int, "help": "as set.seed() just before the call (1)"},
    "strict_r": {"action": "store_true", "help": "give R's numbers even where they are wrong"},
    "weights": {"metavar": "EXPR", "help": "a column or an R expression, such as '1/dist^2'"},
    "wt_method": {"choices": ["inv.var", "case"], "help": "the weight type (inv.var)"},
    "subset": {"metavar": "EXPR", "help": "as in --subset='year > 55' or --subset='-c(7, 18)'"},
    "na_action": {"choices": ["omit", "exclude", "fail"], "help": "for missing values (omit)"},
    "contrasts": {
        "type": _parse_contrast,
        "action": "append",
        "metavar": "FACTOR=CODING",
        "help": "treatment, sum, helmert or poly; may be repeated",
    },
}

FILE_OPTIONS: dict[str, dict[str, Any]] = {
    "sep": {"type": _parse_separator, "help": "a character or 'tab' (detected)"},
    "decimal": {
        "choices": [".", ","],
        "metavar": "MARK",
        "help": "the decimal mark, . or , (detected)",
    },
    "date_format": {"metavar": "FORMAT", "help": "such as %%d/%%m/%%Y (detected)"},
    "table": {"metavar": "NAME", "help": "a sheet of a workbook, or an object in an R file"},
    "encoding": {"help": "such as cp1252 or utf-16 (UTF-8)"},
    "skip": {"type": int, "metavar": "N", "help": "lines to ignore at the top"},
    "na": {"action": "append", "metavar": "CELL", "help": "missing, besides NA; may be repeated"},
    "text": {"action": "append", "metavar": "COLUMN", "help": "read as text; may be repeated"},
}


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def _add_model_arguments(parser: argparse.ArgumentParser) -> None:
    data_help = f"a CSV, .rds, .RData, .xlsx, .dta or .parquet file, or one of {', '.join(NAMES)}"
    parser.add_argument("data", metavar="DATA", help=data_help)
    parser.add_argument("formula", metavar="FORMULA", help="an R formula, such as 'y ~ x + group'")
    for title, options in (("the model", MODEL_OPTIONS), ("reading a file", FILE_OPTIONS)):
        group = parser.add_argument_group(title)
        for keyword, settings in options.items():
            flag = "--" + keyword.replace("_", "-")
            group.add_argument(flag, default=argparse.SUPPRESS, **settings)


def _build_parser() -> argparse.ArgumentParser:
    parser = _ArgumentParser(
        prog="pyrlm",
        description="Robust regression with the numbers of R's MASS::rlm.",
        epilog="Try: pyrlm fit phones 'calls ~ year' --method MM. The exit status is 0 for "
        "success or agreement with R, 1 for disagreement, and 2 for any error.",
    )
    parser.add_argument("--version", action="version", version=f"pyrlm {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    fit = add_command("fit", "fit a model and print its summary")
    _add_model_arguments(fit)
    fit.add_argument("--plot", type=Path, metavar="FILE", help="save the plots: .png, .svg or .pdf")
    fit.add_argument("--augment", type=Path, metavar="FILE", help="save each row's fit as CSV")
    fit.add_argument("--force", action="store_true", help="replace those files if they exist")

    check = add_command("check", "fit a model here and in R, and compare (needs R and rpy2)")
    _add_model_arguments(check)
    check.add_argument("--freeze", type=Path, metavar="FILE", help="save R's result as a case")

    record = add_command("record", "run an R script and save its robust fits as cases (needs R)")
    record.add_argument(
        "script", type=Path, metavar="SCRIPT.R", help="or .Rmd; arguments follow --"
    )
    record.add_argument("--out", type=Path, required=True, metavar="DIR", help="output directory")
    record.add_argument("--rscript", default="Rscript", metavar="PATH", help="the Rscript to run")

    verify = add_command("verify", "refit saved cases and compare with R's results (needs no R)")
    verify.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="files or directories")
    verify.add_argument(
        "--script", type=Path, metavar="PORT.py", help="check its fits; its arguments follow --"
    )
    verify.add_argument(
        "--skip", action="append", default=[], metavar="NAME", help="a call site or case to skip"
    )
    for subparser in (record, verify):
        subparser.add_argument(
            "--max-per-site", type=int, metavar="N", help="the most cases for one line of R"
        )

    add_command("compile", "compile and cache the kernels of every method ahead of their first use")

    for subparser in (fit, check, verify):
        subparser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    """Parse the command line; raise ValueError if it is invalid."""
    runs_script = argv[:1] == ["record"] or any(word.startswith("--script") for word in argv)
    separator_index = argv.index("--") if runs_script and "--" in argv else len(argv)
    arguments = _build_parser().parse_args(argv[:separator_index])
    arguments.script_arguments = argv[separator_index + 1 :]
    return arguments
