"""The documented input limits. Each is checked before the work that it bounds."""

MAX_COLUMNS = 5_000
MAX_CELLS = 1_000_000_000
"""Bounds an array that is built from a much smaller input, such as a sparse matrix."""
MAX_DYNAMIC_RANGE = 1e303
"""Bounds a column's largest absolute value over its median nonzero absolute value."""
MAX_CASE_WEIGHT_SUM = 1e100
"""Keeps weighted sums of squares within the range of float64."""
MAX_ITERATIONS = 10**6
MAX_SUBSETS = 10**9
MAX_SHORTLIST_SLOTS = 10_000
MAX_HERMITE_NODES = 100
MAX_THREADS = 1024
MAX_SEED = 2**31 - 1
MAX_SAMPLE_SIZE = 10**8
MAX_BOOTSTRAP_DRAWS = 10**7
MAX_BOOTSTRAP_CASES = 1e18
MAX_REPEATED_CELLS = 2**21
"""Bounds [X | y] with each row repeated by its case weight. Above it, MM starts from S."""
TUNING_CONSTANT_RANGE = (1e-6, 1e6)
MAX_EVALUATED_CONSTANT = 1e100
"""Bounds a constant at which `pyrlm.tuning` evaluates a breakdown point or an efficiency."""
K2_RANGE = (1e-3, 1e100)
INITIAL_WEIGHT_RANGE = (1e-100, 1e100)
"""Bounds the largest element of `w`."""
MIN_BREAKDOWN = 1e-9
MAX_COMPARISONS = 1_000_000
MAX_PLOT_GROUPS = 60
MAX_PLOT_PANELS = 64

MAX_CHARACTERS = 200_000
MAX_DEPTH = 100
MAX_TERMS = 5_000
MAX_DEGREE = 100
MAX_RANGE_LENGTH = 10_000_000
MAX_POLYNOMIAL_LEVELS = 95
"""R's own limit, beyond which its polynomial contrasts are inaccurate."""
MAX_LEVELS = 50_000
"""Larger than `MAX_COLUMNS`, because `subset` may leave most levels unused."""


def check_matrix_size(row_count: int, column_count: int, description: str) -> None:
    """Raise ValueError if a matrix would exceed `MAX_COLUMNS` or `MAX_CELLS`."""
    if column_count > MAX_COLUMNS:
        raise ValueError(
            f"{description} would have {column_count:,} columns; the limit is {MAX_COLUMNS:,}"
        )
    if row_count * column_count > MAX_CELLS:
        raise ValueError(
            f"{description} would have {row_count:,} rows of {column_count:,} columns; "
            f"the limit is {MAX_CELLS:,} cells"
        )
