"""Read CSV files as people save them, and reject ambiguous ones."""

import os
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from pyrlm.readers.cells import FileFormatError
from pyrlm.readers.delimited import TextOptions, parse_table
from pyrlm.readers.model_columns import ModelColumns


def read_csv(
    path: str | os.PathLike[str],
    formula: str | None = None,
    *expressions: str,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    skip: int = 0,
    na: Collection[str] = (),
    text: Collection[str] = (),
    date_format: str | None = None,
) -> pd.DataFrame:
    """Read a text table with a header, whatever the file's suffix.

    Parameters
    ----------
    path : path-like
    formula : str, optional
        Helps to find the header. Only the columns that it uses are checked for ambiguous numbers
        and dates; by default, all are.
    *expressions : str
        The fit's weights and subset, whose columns are checked too.
    sep : str, optional
        By default the comma, semicolon, tab, bar or space that splits the rows best.
    decimal : {".", ","}, optional
        By default the decimal mark that the numbers show.
    encoding : str
    skip : int
        Lines to ignore before the header is searched for.
    na : collection of str
        Further cells that mean a missing value.
    text : collection of str
        Columns to read as text, whatever they hold.
    date_format : str, optional
        The format of the dates, such as ``"%d/%m/%Y"``.

    Returns
    -------
    pandas.DataFrame
        Its index is the file's row names, or else counts from 1 as R does.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from pyrlm.csv_reader import read_csv
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "trial.csv")
    ...     _ = path.write_text('"";"dose";"drug"\\n"a";1,5;"None"\\n"b";NA;"new"\\n')
    ...     read_csv(path)
       dose  drug
    a   1.5  None
    b   NaN   new
    """
    model = ModelColumns(formula, expressions)
    options = TextOptions(
        sep=sep, decimal=decimal, skip=skip, na=na, text=text, date_format=date_format
    )
    try:
        return parse_table(_read_text(path, encoding), model, options)
    except FileFormatError as error:
        raise ValueError(f"{path}: {error}") from None


def _read_text(path: str | os.PathLike[str], encoding: str) -> str:
    try:
        return Path(path).read_text(encoding=encoding)
    except (UnicodeError, LookupError) as error:
        raise FileFormatError(
            f"the file cannot be read as {encoding} ({error}); "
            "pass its encoding, such as encoding='cp1252' or encoding='utf-16'"
        ) from None
