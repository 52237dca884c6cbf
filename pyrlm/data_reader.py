"""`read_data`: the choice of a reader by a file's suffix."""

import csv
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from pyrlm.csv_reader import read_csv
from pyrlm.errors import import_extra
from pyrlm.readers.cells import FileFormatError
from pyrlm.readers.columns import is_text_column
from pyrlm.readers.delimited import TextOptions, parse_table
from pyrlm.readers.model_columns import ModelColumns
from pyrlm.readers.r_files import read_r_file

_R_SUFFIXES = (".rds", ".rdata", ".rda")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_OPTIONS_BY_SUFFIX = {
    **dict.fromkeys(_R_SUFFIXES, frozenset({"table"})),
    **dict.fromkeys(_SPREADSHEET_SUFFIXES, frozenset({"table", *TextOptions._fields}) - {"sep"}),
    **dict.fromkeys((".dta", ".parquet"), frozenset[str]()),
}
_CSV_OPTIONS = frozenset({"encoding", *TextOptions._fields})


def read_data(
    path: str | os.PathLike[str], formula: str | None = None, *expressions: str, **options: Any
) -> pd.DataFrame:
    """Read a table from a CSV, R, Excel, Stata or Parquet file, according to its suffix.

    Factor levels, their order and dates are kept. Any format but CSV needs the ``io`` extra.

    Parameters
    ----------
    path : path-like
        Its suffix is ``.rds``, ``.RData``, ``.rda``, ``.xlsx``, ``.xlsm``, ``.xls``, ``.ods``,
        ``.dta`` or ``.parquet``, in any letter case. Any other file is read as CSV.
    formula : str, optional
        In a CSV file or spreadsheet, only the columns that it uses are checked for ambiguous
        numbers and dates; by default, all are.
    *expressions : str
        The fit's weights and subset, whose columns are checked too.
    **options
        ``table``, the name of a sheet or of an object in an R file; and for CSV files and
        spreadsheets, the options of `pyrlm.csv_reader.read_csv`.

    Returns
    -------
    pandas.DataFrame
        Its index is the file's row names, or else counts from 1 as R does.

    Examples
    --------
    >>> import pathlib, tempfile, pyrlm
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "trial.csv")
    ...     _ = path.write_text("Trial 3\\n\\nday;dose\\n30.01.2024;1,5\\n31.01.2024;n/a\\n")
    ...     pyrlm.read_data(path)
              day  dose
    1  2024-01-30   1.5
    2  2024-01-31   NaN
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if unknown := options.keys() - _OPTIONS_BY_SUFFIX.get(suffix, _CSV_OPTIONS):
        raise TypeError(f"{min(unknown)}= does not apply to a {path.suffix or 'CSV'} file")
    if suffix not in _OPTIONS_BY_SUFFIX:
        return read_csv(path, formula, *expressions, **options)
    path.open("rb").close()  # raises the usual OSError, which some libraries would replace
    model, table = ModelColumns(formula, expressions), options.pop("table", None)
    with _translate_errors(path):
        if suffix in _SPREADSHEET_SUFFIXES:
            return _read_spreadsheet(path, table, model, TextOptions(sep=",", **options))
        if suffix in _R_SUFFIXES:
            data = read_r_file(path, table)
        else:
            data = _read_stata(path) if suffix == ".dta" else _read_parquet(path)
    has_default_index = data.index.name is None and data.index.equals(pd.RangeIndex(len(data)))
    return data.set_axis(data.index + 1) if has_default_index else data


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    """Raise ValueError for a damaged file, for which each library has exceptions of its own."""
    try:
        yield
    except FileFormatError as error:
        raise ValueError(f"{path}: {error}") from None
    except ImportError, MemoryError:
        raise
    except Exception as error:
        cause = str(error) or type(error).__name__
        raise ValueError(f"{path} cannot be read as a {path.suffix} file: {cause}") from error


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return f"{cell} 00:00:00" if type(cell) is date else str(cell)


def _read_spreadsheet(
    path: Path, table: str | None, model: ModelColumns, options: TextOptions
) -> pd.DataFrame:
    """Read the sheet `table`, or the first. It has a CSV file's titles, notes and totals."""
    with import_extra("python_calamine", "io").CalamineWorkbook.from_path(path) as workbook:
        names = workbook.sheet_names
        if table is not None and table not in names:
            raise FileFormatError(f"the file has the sheets {names}; choose one with table=")
        sheet = workbook.get_sheet_by_name(table or names[0], load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False)[max(options.skip, 0) :]
    # An empty first column is a margin, and not a column of row names.
    margin = sheet.start[1] if sheet.start else 0
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_format_cell, row[margin:]) for row in rows)
    data = parse_table(text.getvalue(), model, options._replace(skip=0))
    for index, (name, column) in enumerate(data.items()):
        if name not in options.text and is_text_column(column):
            # A date cell is written with its time of day, unlike a date typed as text.
            pattern = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?"
            if column.dropna().str.fullmatch(pattern).all():
                data.isetitem(index, pd.to_datetime(column, format="ISO8601").array)
    return data


def _read_stata(path: Path) -> pd.DataFrame:
    """Read a Stata file. As in R's ``read.dta``, a fully labeled variable becomes a factor."""
    native, metadata = import_extra("pyreadstat", "io").read_dta(
        path, dates_as_pandas_datetime=True
    )
    data = pd.DataFrame(native)
    for name, column in data.items():
        if column.dtype == object:  # integers with missing values
            data[name] = column.infer_objects()
        elif column.dtype.kind == "M" and "c" in metadata.original_variable_types[name][:4].lower():
            data[name] = column.dt.tz_localize("UTC")  # %tc counts in seconds, even at midnight
    for name, labels in metadata.variable_value_labels.items():
        # The labels of the missing values .a to .z have keys of type str.
        codes = sorted(code for code in labels if not isinstance(code, str))
        if data[name].dropna().isin(codes).all():
            levels = list(dict.fromkeys(labels[code] for code in codes))
            data[name] = pd.Categorical(data[name].map(labels), categories=levels)
    return data


def _read_parquet(path: Path) -> pd.DataFrame:
    schema = import_extra("pyarrow.parquet", "io").read_schema(path)
    data = pd.read_parquet(path, dtype_backend="numpy_nullable")
    # Polars marks an Enum as ordered and a Categorical's levels in order of appearance. In a
    # formula they are an unordered factor and text.
    for field in schema:
        keys = b" ".join(field.metadata or ())
        if b"_PL_ENUM" in keys:
            data[field.name] = data[field.name].cat.as_unordered()
        elif b"_PL_CATEGORICAL" in keys:
            data[field.name] = data[field.name].astype("str")
    return data
