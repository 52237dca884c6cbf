"""The benchmarks of tables, model comparison, effects and plots, each against its R line."""

import dataclasses
import functools
import io

import numpy as np

import pyrlm
from benchmarks.workloads import Benchmark, make_contaminated_data

_FORMULA, _SMALLER_FORMULA = "y ~ x1 + x2 + x3 + g", "y ~ x1 + x2"
_R_FITS = f"""names(d) <- tolower(names(d))
fit <- rlm({_FORMULA}, d); smaller <- rlm({_SMALLER_FORMULA}, d)"""
# R has no function for these two criteria of an rlm fit, so they are vectorized R.
_R_SQUARED = """w <- fit$psi(fit$wresid / fit$s); y <- model.response(fit$model)
total <- sum(w * (y - weighted.mean(y, w))^2); error <- sum(w * residuals(fit)^2)
expect <- function(f) integrate(function(z) f(z) * fit$psi(z) * dnorm(z), -Inf, Inf)$value
(total - error) / (total + (expect(function(z) 1) / expect(function(z) z^2) - 1) * error)"""
_R_RFPE = """u <- fit$wresid / fit$s
rho <- ifelse(abs(u) < 1.345, u^2 / 2, 1.345 * (abs(u) - 0.6725))
sum(rho) + fit$rank * mean((u * fit$psi(u))^2) / mean(fit$psi(u, deriv = 1))"""
_R_PLOT_FIT = """png(tempfile(), 600, 440)
print(ggplot2::ggplot(d, ggplot2::aes(x1, y, colour = g)) +
ggplot2::geom_point() + ggplot2::geom_smooth(method = rlm, formula = y ~ x)); dev.off()"""
_R_PLOT_TERMS = """png(tempfile(), 920, 720); par(mfrow = c(2, 2))
termplot(fit, d, partial.resid = TRUE, se = TRUE); dev.off()"""


def copy_fit(fit):
    """Return the fit with an empty cache of derived results."""
    return type(fit)(dataclasses.replace(fit.to_fitted_model()))


def make_fit_benchmark(call, formula=_FORMULA):
    def prepare(data):
        fit = pyrlm.rlm(formula, data.frame)
        return lambda n_jobs: call(copy_fit(fit), data.frame)

    return prepare


def prepare_anova(data):
    fits = [pyrlm.rlm(formula, data.frame) for formula in (_SMALLER_FORMULA, _FORMULA)]
    return lambda n_jobs: pyrlm.anova(*map(copy_fit, fits))


def prepare_batch_table(data):
    fits = pyrlm.rlm_many(data.x, data.y)
    return lambda n_jobs: dataclasses.replace(fits).tidy()


def render_plot(fit, which):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    figure = np.ravel(fit.plot(which))[0].figure
    figure.savefig(io.BytesIO(), format="png")
    pyplot.close(figure)


# For each name: the call in pyrlm, the R package, and the R line.
_CALLS = {
    "coeftest": (lambda fit, d: fit.coeftest(), "lmtest", "lmtest::coeftest(fit)"),
    "summary, HC3 and p-values": (
        lambda fit, d: fit.summary(kind="HC3", p_values=True).coefficients,
        "sandwich",
        "lmtest::coeftest(fit, sandwich::vcovHC(fit))",
    ),
    "tidy": (lambda fit, d: fit.tidy(True, df=30), "broom", "broom::tidy(fit, conf.int = TRUE)"),
    "confint": (lambda fit, d: fit.confint(df=30), "lmtest", "lmtest::coefci(fit, df = 30)"),
    "augment": (lambda fit, d: fit.augment(data=d), "broom", "broom::augment(fit, data = d)"),
    "r_squared": (lambda fit, d: fit.r_squared, "vectorized R", _R_SQUARED),
    "rfpe": (lambda fit, d: fit.rfpe(), "vectorized R", _R_RFPE),
    "vif": (lambda fit, d: fit.vif(), "car", "car::vif(fit)"),
    "emmeans": (
        lambda fit, d: fit.emmeans("g").to_frame(),
        "emmeans",
        "summary(emmeans::emmeans(fit, 'g'))",
    ),
    "emmeans and pairs": (
        lambda fit, d: fit.emmeans("g").pairs(),
        "emmeans",
        "summary(pairs(emmeans::emmeans(fit, 'g')))",
    ),
    "delta_method": (
        lambda fit, d: fit.delta_method("(0.4 - `(Intercept)`) / x1"),
        "car",
        "car::deltaMethod(fit, '(0.4 - `(Intercept)`) / x1')",
    ),
    "predict terms": (
        lambda fit, d: fit.predict(type="terms", se_fit=True),
        "predict.rlm",
        "predict(fit, type = 'terms', se.fit = TRUE)",
    ),
    "predict, clusters": (
        lambda fit, d: fit.predict(se_fit=True, kind="HC1", cluster=np.arange(len(d)) % 20),
        "sandwich",
        "v <- sandwich::vcovCL(fit, seq_len(nrow(d)) %% 20, type = 'HC1');"
        "m <- model.matrix(fit); cbind(fitted(fit), sqrt(rowSums(m %*% v * m)))",
    ),
    "plot terms": (lambda fit, d: render_plot(fit, "terms"), "termplot", _R_PLOT_TERMS),
}
_ROWS = {name: (make_fit_benchmark(call), *r_line) for name, (call, *r_line) in _CALLS.items()}
_ROWS["anova"] = prepare_anova, "lmtest", "lmtest::waldtest(smaller, fit)"
_ROWS["plot fit"] = (
    make_fit_benchmark(lambda fit, d: render_plot(fit, "fit"), "y ~ x1 * g"),
    "ggplot2",
    _R_PLOT_FIT,
)


def generate_post_fit_benchmarks():
    for name, (prepare, r_name, r_code) in _ROWS.items():
        for n in (100, 10**5):
            yield Benchmark(
                name=f"after the fit: {name}, {n:,} rows",
                make_data=functools.partial(make_contaminated_data, n, 4, level_count=4),
                prepare=prepare,
                r_code=f"{r_code}; NULL",
                r_setup=_R_FITS,
                r_name=r_name,
                target_speedup=5,
            )
    for n, response_count in ((100, 1000), (10**5, 10)):
        yield Benchmark(
            name=f"after the fit: tidy of {response_count:,} fits, {n:,} rows",
            make_data=functools.partial(
                make_contaminated_data, n, 4, response_count=response_count
            ),
            prepare=prepare_batch_table,
            r_code="t <- do.call(rbind, lapply(fits, function(f) coef(summary(f))));"
            "p <- 2 * pt(-abs(t[, 3]), nrow(x) - 4);"
            "data.frame(t, p, ave(p, rownames(t), FUN = function(v) p.adjust(v, 'BH'))); NULL",
            r_setup="fits <- apply(y, 2, function(v) rlm(x, v))",
            r_name="p.adjust",
            target_speedup=5,
        )
