"""The warnings of a finished fit, and of a batch."""

import re
from collections import Counter
from itertools import compress
from typing import Any

import numpy as np

from pyrlm.array_types import FloatArray
from pyrlm.errors import ConvergenceWarning, RDifferenceWarning, warn
from pyrlm.fitting.batch import BatchResult
from pyrlm.fitting.result import FitResult
from pyrlm.model_data.single import ModelData

STRICT_HINT = "strict_r=True gives R's numbers"


def emit_fit_warnings(data: ModelData, result: FitResult, maxit: int) -> None:
    for message in result.r_differences.values():
        warn(f"{message}; {STRICT_HINT}", RDifferenceWarning)
    if True in result.is_aliased.tolist():
        for name in compress(data.names, result.is_aliased):
            warn(f"column {name!r} lost all its weight, so its coefficient is NaN")
    if not result.converged:
        maxit = max(maxit, len(result.conv))
        cause = _describe_scale_collapse(result.scale_path)
        warn(f"'rlm' failed to converge in {maxit} steps{cause}", ConvergenceWarning)


def _describe_scale_collapse(scales: FloatArray) -> str:
    """Return the likely cause if the scale was still falling fast at `maxit`, and the advice."""
    if len(scales) < 10 or scales[-1] > min(0.9 * scales[-2], 0.1 * scales[0]):
        return "; raise 'maxit'"
    return (
        ": the scale is collapsing, as it does when over half the rows fit exactly (a binary y, "
        "for example) or after a huge outlier. Raise 'maxit', or use method='MM'"
    )


def emit_batch_warnings(result: BatchResult, labels: Any) -> None:
    arrays, fit_count = result.arrays, len(result.arrays.s)
    # Messages of one kind differ only in their numbers.
    for message in {re.sub(r"\d+", "", m): m for m in sorted(result.warning_messages)}.values():
        warn(message)
    if departure_count := np.count_nonzero(arrays.differs_from_r):
        warn(
            f"{departure_count} of {fit_count} fits differ from R's, which are materially wrong "
            f"(see fits.differs_from_r and fits[i].r_differences); {STRICT_HINT}",
            RDifferenceWarning,
        )
    if arrays.converged.all() and (arrays.is_aliased.sum(axis=1) <= result.padding_counts).all():
        return
    counts = sorted(Counter(result.get_statuses().tolist()).items())
    summary = ", ".join(f"{count} {status}" for status, count in counts if status != "converged")
    message = f"of {fit_count} fits, {summary}; see their status"
    message += ", or raise 'maxit'" * ("not converged" in dict(counts))
    if result.errors:
        index = min(result.errors)
        label = index if labels is None else labels[index]
        message += f". The first without a fit is {label}: {result.errors[index]}"
    warn(message, ConvergenceWarning)
