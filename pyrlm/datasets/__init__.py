"""Five classic data sets of robust regression, as R has them.

``stackloss`` (R's datasets package)
    21 days of a plant that oxidizes ammonia. K. A. Brownlee (1965), *Statistical Theory and
    Methodology in Science and Engineering*, 2nd ed., Wiley.
``phones`` (MASS)
    Millions of telephone calls in Belgium, 1950 to 1973. P. J. Rousseeuw and A. M. Leroy (1987),
    *Robust Regression and Outlier Detection*, Wiley.
``hills`` (MASS)
    Record times of 35 Scottish hill races in 1984. A. C. Atkinson (1986), "Comment: Aspects of
    diagnostic regression analysis", *Statistical Science* 1, 397-402.
``kootenay`` (robustbase)
    January flow of the Kootenay river at two sites, 1931 to 1943, with one value changed to make
    an outlier. Ezekiel and Fox (1959), *Methods of Correlation and Regression Analysis*, Wiley.
``warpbreaks`` (R's datasets package)
    Breaks of yarn in 54 looms, by wool and tension. L. H. C. Tippett (1950), *Technological
    Applications of Statistics*, Wiley.
"""

from importlib import resources

lazy import pandas as pd

__all__ = ["NAMES", "load"]

NAMES = ("stackloss", "phones", "hills", "kootenay", "warpbreaks")


def load(name: str) -> pd.DataFrame:
    """Load a bundled data set.

    Parameters
    ----------
    name : {"stackloss", "phones", "hills", "kootenay", "warpbreaks"}

    Returns
    -------
    pandas.DataFrame
        A new frame of floats and categoricals. Its index holds R's row names, as text, or else
        counts from 0.

    Examples
    --------
    >>> import pyrlm.datasets
    >>> pyrlm.datasets.load("hills").head(2)
                 dist   climb    time
    Greenmantle   2.5   650.0  16.083
    Carnethy      6.0  2500.0  48.350
    """
    if name not in NAMES:
        raise ValueError(f"unknown data set {name!r}: choose from {', '.join(NAMES)}")
    with resources.files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        data = pd.read_csv(file, dtype={"Unnamed: 0": str})
    if data.columns[0] == "Unnamed: 0":
        data = data.set_index("Unnamed: 0").rename_axis(None)
    factors = data.select_dtypes(exclude="number")  # their levels are in order of appearance
    dtypes = {name: pd.CategoricalDtype(factors[name].unique()) for name in factors}
    return data.astype(dict.fromkeys(data, float) | dtypes)
