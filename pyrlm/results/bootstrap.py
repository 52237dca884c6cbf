"""The result of `Fit.bootstrap`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import pandas as pd

from pyrlm.escaping import escape_control_characters
from pyrlm.inference.bootstrap import BootstrapResult, compute_bootstrap_limits
from pyrlm.inference.intervals import format_limit_labels, validate_level
from pyrlm.pickling import reduce_result
from pyrlm.validation.scalars import validate_choice


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bootstrap:
    """The coefficients of a fit's bootstrap draws.

    Examples
    --------
    >>> import pyrlm
    >>> boot = pyrlm.rlm("time ~ dist", pyrlm.datasets.load("hills")).bootstrap(200)
    >>> boot.coefficients.shape, boot.failed
    ((200, 2), 0)
    """

    _result: BootstrapResult
    _names: tuple[str, ...] | None

    @property
    def failed(self) -> int:
        """How many draws gave no fit, or lost a column. They are NaN, and count in no statistic."""
        return len(self._result.draws) - len(self._result.valid_draws)

    @property
    def unconverged(self) -> int:
        """How many of the other draws stopped at `maxit`. They count, as they would in R."""
        return self._result.unconverged_count

    @property
    def coefficients(self) -> Any:
        """One row for each draw."""
        draws = self._result.draws.copy()
        return draws if self._names is None else pd.DataFrame(draws, columns=list(self._names))

    @property
    def std_errors(self) -> Any:
        """The standard deviation of each coefficient over the draws."""
        draws = self._result.valid_draws
        unit = np.maximum(np.abs(draws).max(axis=0), np.finfo(float).tiny)
        errors = (draws / unit).std(axis=0, ddof=1) * unit
        errors[:] = np.nan if self._result.is_degenerate else errors
        return errors if self._names is None else pd.Series(errors, index=list(self._names))

    def confint(self, level: float = 0.95, kind: str = "bca") -> Any:
        """Confidence intervals, with a row for each coefficient.

        Parameters
        ----------
        level
            The coverage.
        kind
            ``"percentile"``, or ``"bca"`` for Efron's correction of it for bias and skewness.

        Examples
        --------
        >>> import pyrlm
        >>> boot = pyrlm.rlm("time ~ dist", pyrlm.datasets.load("hills")).bootstrap(200)
        >>> list(boot.confint(0.9, kind="percentile"))
        ['5 %', '95 %']
        """
        level, kind = validate_level(level), validate_choice("kind", kind, ("bca", "percentile"))
        limits = compute_bootstrap_limits(self._result, level, kind == "bca")
        if self._names is None:
            return limits
        return pd.DataFrame(limits, index=list(self._names), columns=format_limit_labels(level))

    def __repr__(self) -> str:
        counts = f"{self.failed} failed, {self.unconverged} unconverged"
        limits = self.confint()
        if hasattr(limits, "rename"):
            limits = limits.rename(index=escape_control_characters)
        return f"Bootstrap of {len(self._result.draws)} draws ({counts})\n95% BCa:\n{limits}"

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_result("Bootstrap", {"result": self._result._asdict(), "names": self._names})

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Bootstrap:
        return cls(_result=BootstrapResult(**state["result"]), _names=state["names"])
