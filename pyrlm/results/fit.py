"""The result of `rlm`. Its methods validate, delegate and label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from pyrlm.array_types import FloatArray, any_dask_array
from pyrlm.estimators.base import InitialEstimate
from pyrlm.inference.goodness_of_fit import compute_rfpe
from pyrlm.inference.influence import compute_cooks_distances
from pyrlm.model_data.single import ModelData
from pyrlm.pickling import reduce_result
from pyrlm.psi import Psi, PythonPsi
from pyrlm.results import maketables_plugin, printing, tables
from pyrlm.results.aliases import suggest_attribute
from pyrlm.results.augment import build_augmented_table
from pyrlm.results.comparison import build_comparison_table, build_vif_table
from pyrlm.results.effects import run_delta_method
from pyrlm.results.fitted_model import FittedModel
from pyrlm.results.hypotheses import WaldTest, build_anova_table, run_wald_test
from pyrlm.results.labels import (
    add_offset,
    label_columns,
    label_data_rows,
    label_fitted_rows,
    make_frame,
    make_read_only,
    make_series,
)
from pyrlm.results.predictions import PredictionOptions, build_predictions
from pyrlm.results.state import decode_model, encode_model
from pyrlm.results.summary import Summary
from pyrlm.solvers.subset_search import SubsetSearchResult
from pyrlm.validation.scalars import validate_boolean, validate_choice, validate_positive
lazy from pyrlm.inference.bootstrap import run_bootstrap
lazy from pyrlm.plotting.figure import draw_plots
lazy from pyrlm.results.bootstrap import Bootstrap
lazy from pyrlm.results.effect_panels import build_fit_panel, build_term_panels
lazy from pyrlm.results.marginal_means import MarginalMeans, build_marginal_means
lazy from pyrlm.results.plot_data import build_plot_data


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A robust fit, as `rlm` returns it. It is immutable, can be pickled, and prints as R's does.

    Its values are arrays if the data were, and labelled pandas objects for a frame or a formula.
    On Dask, those with an entry for each row are lazy.

    Examples
    --------
    >>> import pyrlm
    >>> fit = pyrlm.rlm("calls ~ year", pyrlm.datasets.load("phones"), method="MM")
    >>> fit  # doctest: +NORMALIZE_WHITESPACE
    Call:
    rlm('calls ~ year', data, method='MM')
    Converged in 3 iterations
    <BLANKLINE>
    Coefficients:
    (Intercept)        year
     -52.423017    1.100947
    <BLANKLINE>
    Degrees of freedom: 24 total; 22 residual
    Scale estimate: 2.13
    """

    _model: FittedModel

    @property
    def method(self) -> str:
        """``"M"``, ``"MM"``, ``"S"`` or ``"tau"``."""
        return self._model.options.estimator.name

    @property
    def coefficients(self) -> Any:
        """The estimates; NaN for an aliased column."""
        return label_columns(self._model.data, make_read_only(self._model.coefficients))

    @property
    def std_errors(self) -> Any:
        """The standard errors that `summary` reports by default."""
        errors = self._model.select_covariance().compute_std_errors()
        return label_columns(self._model.data, make_read_only(errors))

    @property
    def fitted_values(self) -> Any:
        """Xβ, plus any offset."""
        values = add_offset(self._model.data, self._model.linear_predictor)
        return label_data_rows(self._model.data, make_read_only(values))

    @property
    def residuals(self) -> Any:
        """The response less the fitted values."""
        return label_data_rows(self._model.data, make_read_only(self._model.residuals))

    @property
    def wresid(self) -> Any:
        """The residuals, times the roots of any inverse-variance weights."""
        return label_fitted_rows(self._model.data, make_read_only(self._model.result.wresid))

    @property
    def w(self) -> Any:
        """The robustness weights of the last iteration, times any case weights."""
        return label_fitted_rows(self._model.data, make_read_only(self._model.result.w))

    @property
    def weights(self) -> Any:
        """The prior weights. Without any, R has None for a matrix, and ones for a formula."""
        data = self._model.data
        weights = np.ones(len(data.y)) if data.weights is None and data.frame else data.weights
        return None if weights is None else label_fitted_rows(data, make_read_only(weights))

    @property
    def x(self) -> Any:
        """The design matrix, before any weighting."""
        data, x = self._model.data, make_read_only(self._model.data.x)
        is_labeled = data.is_labeled and not any_dask_array(x)
        return make_frame(x, data.labels, data.names) if is_labeled else x

    @property
    def s(self) -> float:
        """The robust scale of the residuals; 0 for an exact fit."""
        return self._model.result.s

    @property
    def conv(self) -> FloatArray:
        """The change in each iteration, as the stopping criterion measured it."""
        return make_read_only(self._model.result.conv)  # type: ignore[no-any-return]

    @property
    def converged(self) -> bool:
        """Whether the stopping criterion was met within ``maxit`` iterations."""
        return self._model.result.converged

    @property
    def rank(self) -> int:
        """The number of coefficients that were estimated."""
        return self._model.rank

    @property
    def df_residual(self) -> float:
        """The number of rows in use, or the sum of the case weights, less the rank."""
        return self._model.df_residual

    @property
    def k2(self) -> float:
        """The constant of Huber's scale."""
        return self._model.options.k2

    @property
    def psi(self) -> Psi | PythonPsi:
        """The weight function, with its constants: ``psi(u)`` and ``psi(u, deriv=1)``."""
        return self._model.result.psi

    @property
    def start(self) -> SubsetSearchResult | None:
        """The result of the subset search (``coefficients``, ``bestone``, …), if there was one."""
        search = self._model.result.subset_search
        return search and SubsetSearchResult._make(map(make_read_only, search))

    @property
    def scale_path(self) -> FloatArray | None:
        """The scale in each iteration of an S or τ fit; otherwise None."""
        return (
            None
            if self._model.options.estimator.follows_mass
            else make_read_only(self._model.result.scale_path)
        )

    @property
    def tau(self) -> float | None:
        """The τ scale of a τ fit; otherwise None."""
        return self._model.result.other_scales.get("tau")

    @property
    def r_differences(self) -> tuple[str, ...]:
        """The reasons, if any, why this fit or its errors are not R's; see `RDifferenceWarning`."""
        return self._model.departure_names

    @property
    def r_squared(self) -> float:
        """robustbase's robust R², with the consistency correction of this fit's ψ."""
        return self._model.r_squared

    @property
    def effects(self) -> Any:
        """Qᵀy of the last solve, one for each row of positive weight; on Dask, the first p."""
        _, effects = self._model.last_qr
        if not self._model.data.is_labeled:
            return make_read_only(effects)
        names = list(compress(self._model.data.names, ~self._model.result.is_aliased))
        return make_series(make_read_only(effects), (*names, *[""] * (len(effects) - len(names))))

    @property
    def r_factor(self) -> Any:
        """The R factor of the last solve, R's ``qr.R(fit$qr)``; NaN for an aliased column."""
        is_kept = ~self._model.result.is_aliased
        r_factor = np.full((len(is_kept), len(is_kept)), np.nan)
        r_factor[np.ix_(is_kept, is_kept)], _ = self._model.last_qr
        return label_columns(self._model.data, make_read_only(r_factor), self._model.data.names)

    def summary(
        self,
        method: str | None = None,
        correlation: bool = False,
        *,
        kind: str | None = None,
        cluster: Any = None,
        p_values: bool = False,
    ) -> Summary:
        """R's summary: the quartiles of the residuals, and the coefficients with their errors.

        Parameters
        ----------
        method
            ``"XtX"``, or ``"XtWX"`` to weight the design matrix by the robustness weights.
            By default the covariance of `vcov`.
        correlation
            Whether to include the correlations of the coefficients.
        kind, cluster
            As for `vcov`, instead of `method`.
        p_values
            Whether to add the p-values of `tidy`.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.rlm("calls ~ year", pyrlm.datasets.load("phones"), method="MM")
        >>> fit.summary().coefficients.round(3)
                      Value  Std. Error  t value
        (Intercept) -52.423       2.916  -17.978
        year          1.101       0.047   23.367
        """
        if method is not None:
            if kind is not None:
                raise TypeError("give either 'method' or 'kind': both choose the covariance")
            validate_choice("method", method, self._model.options.estimator.covariance_kinds)
        return Summary(
            _model=self._model,
            _covariance=self._model.select_covariance(method or kind, cluster),
            _has_correlation=validate_boolean("correlation", correlation),
            _has_p_values=validate_boolean("p_values", p_values),
        )

    def vcov(self, kind: str | None = None, *, cluster: Any = None) -> Any:
        """The covariance matrix of the coefficients.

        Parameters
        ----------
        kind
            R's ``"XtX"`` or ``"XtWX"``; or a sandwich, which allows unequal variances: ``"HC0"``,
            ``"HC1"``, ``"HC3"`` or, with clusters, ``"CR3"``. The default is XtX, but XtWX if the
            fit rejected leverage points, CR3 with clusters, and ``"refit"`` for S and τ.
        cluster
            A label for each row of the data, or for each fitted row, where errors may be
            correlated among rows of the same label. A pandas Series is matched by its index.
            Text names a variable of the formula.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.rlm("stack.loss ~ Air.Flow", pyrlm.datasets.load("stackloss"))
        >>> fit.vcov("HC0").shape
        (2, 2)
        """
        matrix = self._model.select_covariance(kind, cluster).compute_matrix()
        return label_columns(self._model.data, matrix, self._model.data.names)

    def confint(
        self,
        level: float = 0.95,
        *,
        kind: str | None = None,
        cluster: Any = None,
        df: float | None = None,
    ) -> Any:
        """Intervals for the coefficients: R's ``confint.default``, or t for S, τ and clusters.

        Parameters
        ----------
        level
            The coverage.
        kind, cluster
            As for `vcov`.
        df
            As for `coeftest`.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.rlm("calls ~ year", pyrlm.datasets.load("phones"), method="MM")
        >>> fit.confint().round(2)
                     2.5 %  97.5 %
        (Intercept) -58.14  -46.71
        year          1.01    1.19
        """
        covariance = self._model.select_covariance(kind, cluster)
        return tables.build_limits_table(self._model, covariance, level, df)

    def coeftest(
        self, kind: str | None = None, *, cluster: Any = None, df: float | None = None
    ) -> Any:
        """A frame of the estimates, their errors, statistics and p-values: ``lmtest::coeftest``.

        Parameters
        ----------
        kind, cluster
            As for `vcov`.
        df
            The degrees of freedom of t, or ``math.inf`` for the normal distribution. The default
            is R's z test, unless the covariance calls for t, as one with clusters does.

        Examples
        --------
        >>> import pyrlm
        >>> pyrlm.rlm("stack.loss ~ .", pyrlm.datasets.load("stackloss")).coeftest().round(3)
                     Estimate  Std. Error  z value  Pr(>|z|)
        (Intercept)   -41.027       9.807   -4.183     0.000
        Air.Flow        0.829       0.111    7.460     0.000
        Water.Temp      0.926       0.303    3.052     0.002
        Acid.Conc.     -0.128       0.129   -0.992     0.321
        """
        covariance = self._model.select_covariance(kind, cluster)
        return tables.build_test_table(self._model, covariance, df)

    def tidy(
        self,
        conf_int: bool = False,
        conf_level: float = 0.95,
        *,
        kind: str | None = None,
        cluster: Any = None,
        df: float | None = None,
    ) -> Any:
        """A frame of the coefficients with broom's columns, and p-values from t on `df_residual`.

        Parameters
        ----------
        conf_int, conf_level
            Whether to add the limits of `confint`, and their coverage.
        kind, cluster
            As for `vcov`.
        df
            The degrees of freedom of both the p-values and the limits; ``math.inf`` for normal.

        Examples
        --------
        >>> import pyrlm
        >>> pyrlm.rlm("stack.loss ~ .", pyrlm.datasets.load("stackloss")).tidy().round(3)
                  term  estimate  std.error  statistic  p.value
        0  (Intercept)   -41.027      9.807     -4.183    0.001
        1     Air.Flow     0.829      0.111      7.460    0.000
        2   Water.Temp     0.926      0.303      3.052    0.007
        3   Acid.Conc.    -0.128      0.129     -0.992    0.335
        """
        covariance = self._model.select_covariance(kind, cluster)
        return tables.build_tidy_table(self._model, covariance, conf_int, conf_level, df)

    def wald_test(
        self,
        hypothesis: Any = None,
        rhs: Any = None,
        *,
        kind: str | None = None,
        cluster: Any = None,
    ) -> WaldTest:
        """An F test of linear restrictions, as ``car::linearHypothesis`` gives.

        Parameters
        ----------
        hypothesis
            One text or a list: equations such as ``"2*x1 - x2 = 1"``, or coefficients or whole
            terms that are to be 0. Or the matrix L of Lβ = rhs. By default, every coefficient
            but the intercept is 0. Of a term, only the estimable part is tested, as in `anova`.
        rhs
            The right side, where `hypothesis` has none; 0 by default.
        kind, cluster
            As for `vcov`. With ``kind="XtWX"`` this is ``sfsmisc::f.robftest``.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.rlm("stack.loss ~ .", pyrlm.datasets.load("stackloss"))
        >>> fit.wald_test("Air.Flow = 1")
        Wald test: F = 2.3552 on 1 and 17 degrees of freedom, p-value = 0.1433
        """
        return run_wald_test(
            self._model, hypothesis, rhs, self._model.select_covariance(kind, cluster)
        )

    def anova(self, type: int | str = 2, *, kind: str | None = None, cluster: Any = None) -> Any:
        """A frame of Wald F tests by term, as ``car::Anova`` gives.

        With aliased columns, only the estimable part of a term is tested. A term without one has
        ``Df`` 0 and NaN.

        Parameters
        ----------
        type
            2 tests each term after all the others, except the interactions that contain it.
            3 tests it after those too. ``"II"`` and ``"III"`` mean the same.
        kind, cluster
            As for `vcov`.

        Examples
        --------
        >>> import pyrlm
        >>> pyrlm.rlm("stack.loss ~ .", pyrlm.datasets.load("stackloss")).anova().round(4)
                    Df        F  Pr(>F)
        Air.Flow     1  55.6474  0.0000
        Water.Temp   1   9.3169  0.0072
        Acid.Conc.   1   0.9845  0.3350
        Residuals   17      NaN     NaN
        """
        if isinstance(type, Fit):
            raise TypeError("to compare two fits, call pyrlm.anova(smaller, larger)")
        is_type_2 = validate_choice("type", str(type), ("2", "3", "II", "III")) in ("2", "II")
        return build_anova_table(
            self._model, self._model.select_covariance(kind, cluster), is_type_2
        )

    def rfpe(self, scale: float | None = None) -> float:
        """The robust final prediction error, Σρ(r/s) + p·mean(ψ²)/mean(ψ′). Lower is better.

        Parameters
        ----------
        scale
            The s of the formula; by default the fit's own. To compare models, give each the
            scale of the largest.

        Examples
        --------
        >>> import pyrlm
        >>> data = pyrlm.datasets.load("stackloss")
        >>> full = pyrlm.rlm("stack.loss ~ .", data, method="MM")
        >>> full.rfpe() < pyrlm.rlm("stack.loss ~ Acid.Conc.", data, method="MM").rfpe(full.s)
        True
        """
        scale = self.s if scale is None else validate_positive("scale", scale)
        return compute_rfpe(self._model.inputs, scale)

    def vif(self, *, kind: str | None = None, cluster: Any = None) -> Any:
        """The variance inflation factor of each term, as ``car::vif`` gives.

        Parameters
        ----------
        kind, cluster
            As for `vcov`.

        Returns
        -------
        Series or DataFrame
            If a term has several columns, a frame of ``GVIF``, ``Df`` and ``GVIF^(1/(2*Df))``.

        Examples
        --------
        >>> import pyrlm
        >>> pyrlm.rlm("stack.loss ~ .", pyrlm.datasets.load("stackloss")).vif().round(2).tolist()
        [2.91, 2.57, 1.33]
        """
        return build_vif_table(self._model, self._model.select_covariance(kind, cluster))

    def emmeans(
        self,
        specs: str | Sequence[str],
        by: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        kind: str | None = None,
        cluster: Any = None,
    ) -> MarginalMeans:
        """Estimated marginal means: other factors have equal weights, and covariates their means.

        Parameters
        ----------
        specs
            The variables whose combinations get a mean, by their names in the data: ``"cyl"``
            for ``factor(cyl)``.
        by
            Further variables, within whose levels the means are compared.
        at
            Values or levels for some variables, such as ``{"dose": [1, 2]}``.
        kind, cluster
            As for `vcov`.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.rlm("breaks ~ wool * tension", pyrlm.datasets.load("warpbreaks"))
        >>> fit.emmeans("tension", by="wool").to_frame()["emmean"].round(1).tolist()
        [42.8, 24.0, 24.2, 28.2, 28.8, 18.8]
        """
        distribution = self._model.select_distribution(kind, cluster)
        return build_marginal_means(self._model, distribution, specs, by, at)

    def delta_method(
        self, expression: str, level: float = 0.95, *, kind: str | None = None, cluster: Any = None
    ) -> Any:
        """One row with a function of the coefficients, its error and limits: ``car::deltaMethod``.

        Parameters
        ----------
        expression
            R arithmetic on the names of the coefficients, with ``sqrt``, ``exp``, ``log`` and the
            trigonometric functions. A name such as `` `log(x)` `` needs backticks.
        level
            The coverage of the interval.
        kind, cluster
            As for `vcov`.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.rlm("calls ~ year", pyrlm.datasets.load("phones"), method="MM")
        >>> fit.delta_method("(30 - `(Intercept)`) / year").round(2)
                                     Estimate    SE  2.5 %  97.5 %
        (30 - `(Intercept)`) / year     74.87  0.64   73.6   76.13
        """
        distribution = self._model.select_distribution(kind, cluster)
        return run_delta_method(self._model, distribution, expression, level)

    def predict(
        self,
        newdata: Any = None,
        se_fit: bool = False,
        interval: str | None = None,
        level: float = 0.95,
        weights: Any = None,
        *,
        type: str = "response",
        kind: str | None = None,
        cluster: Any = None,
    ) -> Any:
        """Predict the response, as R's ``predict`` does.

        Parameters
        ----------
        newdata
            For a formula, a frame with its variables. For a matrix, rows with the same columns,
            which are matched by name if both have names. By default the fitted rows.
        se_fit
            Whether to give the standard errors of the predictions.
        interval
            ``"confidence"`` for the mean, or ``"prediction"`` for a new response.
        level
            The coverage of the interval, which has the quantiles of `confint`.
        weights
            For prediction intervals, the inverse variance of the new responses: one number or
            one for each row. By default 1, or the fit's own on the fitted rows.
        type
            ``"terms"`` gives a frame with the contribution of each term, centered at its mean.
            With `se_fit` or `interval`, ``result["fit"]``, ``result["se_fit"]`` and so on are
            such frames. ``result.attrs["constant"]`` is the rest of the prediction.
        kind, cluster
            As for `vcov`.

        Returns
        -------
        array, Series or DataFrame
            The predictions. With `se_fit` or `interval`, a frame with the columns ``fit`` and
            ``se_fit``, and ``lwr`` and ``upr`` for an interval; on Dask, a dict of lazy columns.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.rlm("calls ~ year", pyrlm.datasets.load("phones"), method="MM")
        >>> fit.predict({"year": [74]}, interval="confidence").round(2)
             fit  se_fit    lwr   upr
        0  29.05     0.9  27.29  30.8
        """
        options = PredictionOptions(
            se_fit=se_fit,
            interval=interval,
            level=level,
            weights=weights,
            kind=kind,
            cluster=cluster,
        )
        return build_predictions(self._model, newdata, type, options)

    def hatvalues(self) -> Any:
        """The leverage of each row in the last weighted solve; 0 for a row without weight.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.rlm("stack.loss ~ .", pyrlm.datasets.load("stackloss"))
        >>> fit.hatvalues().head(3).round(3).tolist()
        [0.327, 0.343, 0.155]
        """
        return label_data_rows(self._model.data, make_read_only(self._model.hat_values), fill=0.0)

    def rstandard(self) -> Any:
        """The standardised residuals, ``wresid`` / (s·√(1 − h)), with the robust scale s.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.rlm("stack.loss ~ .", pyrlm.datasets.load("stackloss"))
        >>> int(fit.rstandard().abs().idxmax())
        20
        """
        return label_data_rows(self._model.data, self._model.standardize_residuals())

    def cooks_distance(self) -> Any:
        """Cook's distance e²·h / (p·(1 − h)), for the standardised residual e.

        Examples
        --------
        >>> import pyrlm
        >>> pyrlm.rlm("time ~ .", pyrlm.datasets.load("hills")).cooks_distance().idxmax()
        'Bens of Jura'
        """
        model = self._model
        distances = compute_cooks_distances(
            model.inputs, model.hat_values, model.standardize_residuals()
        )
        return label_data_rows(model.data, distances)

    def glance(self) -> Any:
        """One row with broom's columns.

        ``sigma`` is the robust scale. ``logLik``, ``AIC``, ``BIC`` and ``deviance`` are R's: they
        take the residuals to be normal, so outliers dominate them.

        Examples
        --------
        >>> import pyrlm
        >>> pyrlm.rlm("stack.loss ~ .", pyrlm.datasets.load("stackloss")).glance().round(2)
           sigma  converged  logLik     AIC     BIC  deviance  nobs
        0   2.44       True  -52.95  115.91  121.13    190.54    21
        """
        return tables.build_glance_table(self._model)

    def augment(
        self,
        newdata: Any = None,
        se_fit: bool = False,
        interval: str | None = None,
        level: float = 0.95,
        *,
        data: Any = None,
        kind: str | None = None,
        cluster: Any = None,
    ) -> Any:
        """The model's variables on the fitted rows, followed by broom's columns.

        Those are ``.fitted``, ``.resid``, ``.hat``, ``.sigma``, ``.cooksd`` and ``.std.resid``,
        and then the robustness weight ``.weight``. The index is the data's.

        Parameters
        ----------
        newdata
            Other rows. They get ``.fitted``, and ``.resid`` if the response is among the columns.
        se_fit, interval, level, kind, cluster
            As for `predict`; they add ``.se.fit``, ``.lower`` and ``.upper``.
        data
            The pandas, Polars or Arrow frame that was fitted. The result is then a frame of its
            type with all its rows and columns, and missing values in the rows not fitted.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.rlm("calls ~ year", pyrlm.datasets.load("phones"), method="MM")
        >>> list(fit.augment())
        ['calls', 'year', '.fitted', '.resid', '.hat', '.sigma', '.cooksd', '.std.resid', '.weight']
        """
        options = PredictionOptions(
            se_fit=se_fit, interval=interval, level=level, kind=kind, cluster=cluster
        )
        return build_augmented_table(self._model, newdata, data, options)

    def plot(
        self,
        which: str | Sequence[str] | None = None,
        ax: Any = None,
        labels: int = 8,
        *,
        kind: str | None = None,
        cluster: Any = None,
    ) -> Any:
        """Draw the diagnostic plots, with the outliers labelled. Needs the ``plot`` extra.

        Parameters
        ----------
        which
            One or more of ``"residuals"`` (against the fitted values), ``"qq"``, ``"weights"``,
            ``"leverage"``, ``"fit"`` and ``"terms"``. ``"fit"`` needs at most one numeric
            variable: it draws a line and a 95% band for each level of the factors or, for factors
            alone, the marginal means. ``"terms"`` draws the partial residuals of each term.
            By default all that apply but ``"terms"``, or as many as `ax` has axes.
        ax
            Matplotlib axes, one for each plot. By default a new figure is made.
        labels
            The maximum number of rows to label, of those with a standardised residual beyond ±2.5.
        kind, cluster
            As for `vcov`, for the bands.

        Returns
        -------
        Axes or array of Axes
            One if `which` names one panel or `ax` is a single Axes; otherwise a flat array.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.rlm("calls ~ year", pyrlm.datasets.load("phones"), method="MM")
        >>> fit.plot("fit").get_xlabel()
        'year'
        """
        fit_panel = partial(build_fit_panel, self._model, kind, cluster)
        term_panels = partial(build_term_panels, self._model, kind, cluster)
        return draw_plots(build_plot_data(self._model), fit_panel, term_panels, which, ax, labels)

    def bootstrap(
        self, draws: int = 1000, *, by: str = "rows", seed: int = 1, n_jobs: int | None = None
    ) -> Any:
        """Refit the model to resampled data.

        Parameters
        ----------
        draws
            How many samples to fit.
        by
            Whether to resample the ``"rows"``, or the ``"residuals"`` about the fitted values.
        seed, n_jobs
            As for `rlm`.

        Returns
        -------
        Bootstrap
            It has the ``coefficients`` of the draws, their ``std_errors``, the count that
            ``failed``, and ``confint(level=0.95, kind="bca")``, which also takes ``"percentile"``.

        Examples
        --------
        >>> import pyrlm
        >>> fit = pyrlm.rlm("time ~ dist", pyrlm.datasets.load("hills"), maxit=200)
        >>> fit.bootstrap(200).confint(kind="percentile").shape
        (2, 2)
        """
        data, result, options = self._model.data, self._model.result, self._model.options
        resampled = run_bootstrap(data, result, options, draws, by, seed, n_jobs)
        return Bootstrap(_result=resampled, _names=data.names if data.is_labeled else None)

    def to_initial_estimate(self) -> InitialEstimate:
        # What `rlm` takes from a fit that is given as `init`
        arguments = self._model.options.arguments
        return InitialEstimate(coefficients=self.coefficients, scale=self.s, arguments=arguments)

    if not TYPE_CHECKING:  # a type checker would accept any attribute
        __getattr__ = suggest_attribute

    def get_inputs(self) -> tuple[ModelData, dict[str, Any]]:
        # The data and options, which `parity` compares with those of an R call
        return self._model.data, self._model.options.arguments

    def to_fitted_model(self) -> FittedModel:
        # What `anova` takes from each of its fits
        return self._model

    @property
    def __maketables_coef_table__(self) -> Any:
        return maketables_plugin.build_coefficient_table(
            self._model, self._model.select_covariance()
        )

    def __maketables_stat__(self, key: str) -> Any:
        return maketables_plugin.get_statistic(self._model, self._model.select_covariance(), key)

    @property
    def __maketables_depvar__(self) -> str:
        return maketables_plugin.get_response_name(self._model)

    @property
    def __maketables_vcov_info__(self) -> dict[str, Any]:
        return maketables_plugin.describe_covariance(self._model.select_covariance())

    @property
    def __maketables_stat_labels__(self) -> dict[str, str]:
        return dict(maketables_plugin.STATISTIC_LABELS)

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return list(maketables_plugin.DEFAULT_STATISTICS)

    def __repr__(self) -> str:
        return printing.format_fit(self._model)

    def _repr_html_(self) -> str:
        return printing.format_fit_html(self._model)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_result("Fit", encode_model(self._model))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Fit:
        return cls.from_model(decode_model(state))

    @classmethod
    def from_model(cls, model: FittedModel) -> Fit:
        return cls(model)

    @staticmethod
    def compare_models(
        models: Sequence[FittedModel], test: Any, kind: str | None, cluster: Any
    ) -> Any:
        # The table of `anova` for fits of this class
        validate_choice("test", test, ("Wald",))
        return build_comparison_table(models, kind, cluster)


def anova(
    smaller: Fit,
    larger: Fit,
    *others: Fit,
    test: str = "Wald",
    kind: str | None = None,
    cluster: Any = None,
) -> Any:
    """The Wald test of nested fits, with the statistic of ``lmtest::waldtest``.

    The fits must have the same rows, response and weights. One is nested in another if the
    other's columns span its own, so ``y ~ x`` is nested in ``y ~ poly(x, 3)``.

    Parameters
    ----------
    smaller, larger, *others
        Each fit is tested against the one before it, with the covariance of the larger.
    test
        Fits of `lmrob` also have the ``"Deviance"`` test.
    kind, cluster
        As for `Fit.vcov`.

    Returns
    -------
    DataFrame
        A row for each fit, with ``Res.Df``, ``Df``, ``F`` and ``Pr(>F)``. For `lmrob`, the
        largest fit is first, and the columns are ``pseudoDf``, ``Test.Stat``, ``Df`` and
        ``Pr(>chisq)``.

    Examples
    --------
    >>> import pyrlm
    >>> data = pyrlm.datasets.load("warpbreaks")
    >>> fits = [pyrlm.rlm(f, data) for f in ("breaks ~ wool", "breaks ~ wool * tension")]
    >>> pyrlm.anova(*fits).round(4)
                             Res.Df   Df       F  Pr(>F)
    breaks ~ wool              52.0  NaN     NaN     NaN
    breaks ~ wool * tension    48.0  4.0  5.1582  0.0015
    """
    fits = (smaller, larger, *others)
    for fit in fits:
        if not isinstance(fit, Fit):
            raise TypeError(f"anova compares fits of rlm or lmrob, not a {type(fit).__name__}")
    if len(set(map(type, fits))) > 1:
        raise TypeError("the fits must all be of rlm or all of lmrob")
    return smaller.compare_models([fit.to_fitted_model() for fit in fits], test, kind, cluster)
