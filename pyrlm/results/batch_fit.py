"""The result of `rlm_many`."""

import contextlib
import copy
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
lazy import pandas as pd

from pyrlm.array_types import FloatArray, IntArray
from pyrlm.backends.thread_pool import ThreadPool
from pyrlm.errors import MissingDerivativeError
from pyrlm.fitting.batch import BatchResult
from pyrlm.fitting.batch_kernel import BatchResultArrays
from pyrlm.fitting.pipeline import fit_model
from pyrlm.inference.batch_covariance import BatchCovariances, compute_batch_covariances
from pyrlm.inference.linear_functions import Estimates
from pyrlm.inference.multiplicity import ADJUSTMENTS
from pyrlm.inference.selection import emit_departure_warning, validate_kind
from pyrlm.model_data.batch import BatchData, MemoryBatch
from pyrlm.model_data.single import ModelData, make_default_names
from pyrlm.options import FitOptions
from pyrlm.pickling import get_result_class, reduce_result
from pyrlm.results import state as codec
from pyrlm.results.aliases import suggest_attribute
from pyrlm.results.fit import Fit
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.tables import build_long_table, list_tidy_columns
from pyrlm.rng import RRandom
from pyrlm.validation.scalars import validate_choice


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fits:
    """Many fits, with a row of each table for each. Named problems give labelled pandas objects.

    ``fits[i]`` is one complete `Fit`, by position or by a label that is not an integer. It is
    refitted from copies of the data, and for a problem without a fit it raises the error.

    Examples
    --------
    >>> import numpy as np, pyrlm
    >>> x = np.column_stack([np.ones(5), np.arange(5)])
    >>> fits = pyrlm.rlm_many(x, [[1, 5], [3, 4], [5, 3], [7, 2], [9, 1]])
    >>> fits.coefficients.round(6)
    array([[ 1.,  2.],
           [ 5., -1.]])
    >>> fits[1].s
    0.0
    """

    _batch: BatchData
    _result: BatchResult
    _options: FitOptions
    _seeds: IntArray
    _warned_kinds: set[str | None] = field(default_factory=set, init=False)

    @property
    def coefficients(self) -> Any:
        """m × p, with NaN for a problem without a fit, and for a lost column."""
        arrays = self._result.arrays
        coefficients = np.where(arrays.is_aliased, np.nan, arrays.coefficients)
        return self._label(self._batch.expand_columns(coefficients))

    @property
    def std_errors(self) -> Any:
        """m × p, as in each fit's `summary`."""
        return self._label(self._select_covariances(None, full=False).values.copy())

    @property
    def s(self) -> Any:
        """Each fit's scale."""
        return self._label(self._result.arrays.s.copy())

    @property
    def converged(self) -> Any:
        """Whether each fit converged."""
        return self._label(self._result.arrays.converged.copy())

    @property
    def differs_from_r(self) -> Any:
        """Whether each fit or its standard errors depart from R's: ``fits[i].r_differences``."""
        flags = self._result.arrays.differs_from_r.copy()
        if self._options.estimator.has_r_result:
            with contextlib.suppress(MissingDerivativeError):  # there are no standard errors
                flags |= self._default_errors.differs_from_r
        return self._label(flags)

    @property
    def steps(self) -> Any:
        """The number of iterations of each fit."""
        return self._label(self._result.arrays.iteration_counts.copy())

    @property
    def status(self) -> Any:
        """``"converged"``, ``"not converged"``, ``"lost column"``, ``"singular"``, ``"failed"``."""
        return self._label(self._result.get_statuses())

    @property
    def baselines(self) -> pd.DataFrame:
        """Each fit's first level of each factor, to which that factor's coefficients refer."""
        baselines = getattr(self._batch, "baselines", {})
        labels = self._batch.labels
        return pd.DataFrame(baselines, index=range(len(self)) if labels is None else labels)

    def vcov(self, kind: str | None = None) -> FloatArray:
        """The m × p × p covariance matrices of the coefficients.

        Parameters
        ----------
        kind
            As for `Fit.vcov`. By default, each fit's own default.

        Examples
        --------
        >>> import numpy as np, pyrlm
        >>> y = pyrlm.RRandom(1).rnorm(60).reshape(20, 3)
        >>> pyrlm.rlm_many(np.ones((20, 1)), y).vcov("HC0").shape
        (3, 1, 1)
        """
        return self._select_covariances(kind, full=True).values

    def to_frame(self, kind: str | None = None) -> pd.DataFrame:
        """A row for each fit: its coefficients, their errors (``se_…``), s, steps and status.

        Parameters
        ----------
        kind
            The covariance behind the standard errors, as for `vcov`.

        Examples
        --------
        >>> import numpy as np, pyrlm
        >>> y = pyrlm.RRandom(1).rnorm(60).reshape(20, 3)
        >>> list(pyrlm.rlm_many(np.ones((20, 1)), y).to_frame())
        ['X1', 'se_X1', 's', 'steps', 'converged', 'status']
        """
        errors = self._select_covariances(kind, full=False).values
        arrays, names = (
            self._result.arrays,
            self._batch.names or make_default_names(errors.shape[1]),
        )
        columns = {"s": arrays.s, "steps": arrays.iteration_counts, "converged": arrays.converged}
        columns["status"] = self._result.get_statuses()
        columns |= self._list_baselines()
        parts = [
            pd.DataFrame(np.asarray(self.coefficients), columns=list(names)),
            pd.DataFrame(errors, columns=[f"se_{name}" for name in names]),
            # A predictor may itself be called "s" or "status".
            pd.DataFrame(
                {name + "_" * (name in names): values for name, values in columns.items()}
            ),
        ]
        frame, labels = pd.concat(parts, axis=1), self._batch.labels
        return frame if labels is None else frame.set_axis(labels)

    def tidy(
        self,
        conf_int: bool = False,
        conf_level: float = 0.95,
        *,
        kind: str | None = None,
        df: float | None = None,
        adjust: str = "BH",
    ) -> Any:
        """A long frame: each fit's `Fit.tidy` under its label, with adjusted p-values.

        The label is in the columns of ``by``, or else in ``fit``.

        Parameters
        ----------
        conf_int, conf_level, kind, df
            As for `Fit.tidy`.
        adjust
            The method of ``p.adjusted``, which is applied to each term across the fits that
            estimate it: ``"BH"`` (Benjamini and Hochberg), ``"holm"``, ``"bonferroni"``
            or ``"none"``.

        Examples
        --------
        >>> import numpy as np, pyrlm
        >>> y = pyrlm.RRandom(1).rnorm(60).reshape(20, 3)
        >>> list(pyrlm.rlm_many(np.ones((20, 1)), y).tidy())
        ['fit', 'term', 'estimate', 'std.error', 'statistic', 'p.value', 'p.adjusted']
        """
        adjust = validate_choice("adjust", adjust, ADJUSTMENTS)
        errors = self._select_covariances(kind, full=False)
        estimates = Estimates(
            values=np.asarray(self.coefficients), std_errors=errors.values, df=errors.df[:, None]
        )
        columns = list_tidy_columns(
            estimates, errors.interval_df[:, None], conf_int, conf_level, df
        )
        names = self._batch.names or make_default_names(errors.values.shape[1])
        return build_long_table(self._batch.labels, self._list_baselines(), names, columns, adjust)

    def __len__(self) -> int:
        return len(self._seeds)

    def __getitem__(self, key: Any) -> Fit:
        labels, index, options = self._batch.labels, key, self._options
        if not isinstance(key, (int, np.integer, slice)) and labels is not None:
            index = labels.get_loc(key)
        if not isinstance(index, (int, np.integer)):
            raise TypeError(f"{key!r} does not select exactly one fit: give its position")
        if not -len(self) <= index < len(self):
            raise IndexError(f"an integer is a position, and {key} is beyond the {len(self)} fits")
        if (index := int(index) % len(self)) in self._result.errors:
            raise copy.copy(self._result.errors[index])
        data, rng = self._batch.get_problem(index), RRandom(int(self._seeds[index]))
        with ThreadPool(None) as pool:  # `rlm_many` has emitted the warnings
            data, result = fit_model(
                data, options.estimator, options.are_case_weights, rng, lambda message: None, pool
            )
        fit_class: type[Fit] = get_result_class(options.estimator.result_class)
        return fit_class.from_model(FittedModel(data=data, result=result, options=options))

    if not TYPE_CHECKING:  # a type checker would accept any attribute
        __getattr__ = suggest_attribute

    def get_inputs(self, index: int) -> tuple[ModelData, dict[str, Any]]:
        # The data and options of one problem, which `parity` compares with those of an R call
        return self._batch.get_problem(index), self._options.arguments

    def __repr__(self) -> str:
        counts = Counter(self._result.get_statuses().tolist()).most_common()
        summary = ", ".join(f"{count} {status}" for status, count in counts)
        return f"<{len(self)} {self._options.estimator.name} fits: {summary}>"

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"batch": codec.encode_batch(self._batch), "seeds": self._seeds}
        state |= {"arrays": self._result.arrays._asdict(), "errors": self._result.errors}
        state["padding_counts"] = self._result.padding_counts
        return reduce_result("Fits", state | {"options": codec.encode_options(self._options)})

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Fits:
        arrays = BatchResultArrays(**state["arrays"])
        return cls(
            _batch=codec.decode_batch(state["batch"]),
            _result=BatchResult(
                arrays=arrays,
                errors=state["errors"],
                warning_messages=set(),
                padding_counts=state.get("padding_counts", 0),
            ),
            _options=codec.decode_options(state["options"]),
            _seeds=state["seeds"],
        )

    @cached_property
    def _default_errors(self) -> BatchCovariances:
        return self._compute_covariances(None, full=False)

    def _select_covariances(self, kind: str | None, full: bool) -> BatchCovariances:
        """Return the matrices if `full`, else the errors. Departures from R give one warning."""
        is_cached = kind is None and not full
        result = self._default_errors if is_cached else self._compute_covariances(kind, full)
        if result.warning_messages and kind not in self._warned_kinds:
            examples = ". In others, ".join(result.warning_messages.values())
            message = f"in {result.differs_from_r.sum()} of {len(self)} fits, {examples}"
            emit_departure_warning(self._options.estimator, message)
            self._warned_kinds.add(kind)
        return result

    def _compute_covariances(self, kind: str | None, full: bool) -> BatchCovariances:
        arrays, options, seeds = self._result.arrays, self._options, self._seeds
        kind = validate_kind(options.estimator, kind)

        def compute_part(batch: MemoryBatch, start: int) -> BatchCovariances:
            part = BatchResultArrays._make(each[start : start + batch.shape[0]] for each in arrays)
            return compute_batch_covariances(batch, part, options, seeds[start:], kind, full)

        values, df, interval_df, flags, messages = zip(*self._batch.map(compute_part), strict=True)
        return BatchCovariances(
            values=self._batch.expand_columns(np.concatenate(values)),
            df=np.concatenate(df),
            interval_df=np.concatenate(interval_df),
            differs_from_r=np.concatenate(flags),
            warning_messages={**part for part in messages},
        )

    def _list_baselines(self) -> dict[str, Any]:
        """Return a column for each factor whose baseline is not the same in all fits."""
        if not getattr(self._batch, "baselines", None):
            return {}
        baselines = self.baselines.items()
        return {
            f"baseline_{name}": each.to_numpy() for name, each in baselines if each.nunique() > 1
        }

    def _label(self, values: Any) -> Any:
        names, labels = self._batch.names, self._batch.labels
        if names is None and labels is None:
            return values
        if values.ndim == 1:
            return pd.Series(values, index=labels)
        return pd.DataFrame(values, labels, list(names or make_default_names(values.shape[1])))
