"""Output of a fit as JSON, as an image and as CSV."""

import io
import json
import math
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

lazy import numpy as np

from pyrlm.errors import import_extra

# A spreadsheet evaluates a cell that starts with one of these as a formula.
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def check_output_paths(paths: Sequence[Path], data_path: Path, force: bool) -> None:
    """Raise ValueError if a path is not a valid output file, or exists and `force` is false."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("--plot and --augment name the same file")
    for path in paths:
        if not path.parent.is_dir():
            raise ValueError(f"the directory {path.parent} does not exist")
        if path.is_dir():
            raise ValueError(f"{path} is a directory; specify a file")
        if path.exists() and data_path.exists() and path.samefile(data_path):
            raise ValueError(f"{path} is the input file, and is never replaced")
        if path.exists() and not force:
            raise ValueError(f"{path} exists; pass --force to replace it")


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file under a temporary name and then rename it, so a failure loses nothing."""
    with ExitStack() as cleanup:
        renames = {}
        for path, content in contents.items():
            if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
                path.write_bytes(content)
                continue
            target = path.resolve()  # a symbolic link stays a link
            try:
                directory = tempfile.TemporaryDirectory(prefix=".pyrlm-", dir=target.parent)
                temporary_path = Path(cleanup.enter_context(directory), target.name)
                temporary_path.write_bytes(content)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path)) from None
            if target.exists():
                shutil.copymode(target, temporary_path)
            renames[temporary_path] = target
        for temporary_path, target in renames.items():
            temporary_path.replace(target)


def to_json(record: dict[str, Any]) -> str:
    return json.dumps(record, indent=2, allow_nan=False)


def _to_json_rows(table: Any) -> list[dict[str, Any]]:
    """Convert a DataFrame to a list of dicts. NaN and infinity, which JSON lacks, become None."""
    is_null = table.isna() | table.isin([math.inf, -math.inf])
    return list(table.astype(object).mask(is_null, None).to_dict("records"))


def fit_to_dict(fit: Any) -> dict[str, Any]:
    """Return the columns of ``glance()``, and the rows of ``tidy()`` as ``coefficients``."""
    return {**_to_json_rows(fit.glance())[0], "coefficients": _to_json_rows(fit.tidy())}


def render_plot(fit: Any, suffix: str) -> bytes:
    """Render the diagnostic plots in the image format of the file suffix `suffix`."""
    import_extra("matplotlib", "plot").use("agg")
    figure = np.ravel(fit.plot())[0].figure
    buffer = io.BytesIO()
    try:
        figure.savefig(buffer, format=suffix.removeprefix(".") or "png", dpi=150)
    finally:
        import_extra("matplotlib.pyplot", "plot").close(figure)
    return buffer.getvalue()


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell


def render_csv(table: Any) -> bytes:
    """Render `table` in ``write.csv``'s layout, escaping text that a spreadsheet would evaluate."""
    escaped = table.apply(
        lambda column: column if column.dtype.kind in "fiu" else column.map(_escape_formula)
    )
    text: str = escaped.rename(index=_escape_formula, columns=_escape_formula).to_csv(
        lineterminator="\r\n"
    )
    return text.encode()
