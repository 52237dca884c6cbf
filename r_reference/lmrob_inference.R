# R's printed output and inference for fits of lmrob. With robustbase 0.99-7, from the top of the
# repository: Rscript r_reference/lmrob_inference.R fixtures/lmrob_inference.json

library(robustbase)
source("pyrlm/parity/recorder.R")
options(warn = -1, useFancyQuotes = "UTF-8")

stack <- setNames(stackloss, c("air", "water", "acid", "loss"))
stack$w <- rep(1:3, 7)
stack$w0 <- rep(c(2, 0, 1, 3, 1, 1, 2), 3)
stack$gap <- replace(stack$water, 7, NA)
set.seed(1)
wide <- data.frame(x = round(rnorm(150), 3), g = rep(c("a", "b", "c"), c(100, 44, 6)))
wide$y <- round(1000 + wide$x / 100 + rnorm(150) / 10 + (1:150 %% 5 == 0 | 1:150 > 147) * 1:150, 4)
datasets <- list(
  stack = stack, few = stack[c(5, 9, 10, 13, 15, 17, 20), ], wide = wide,
  line = data.frame(x = 1:12, y = c(1:10 * 2, 50, 3)),
  warp = data.frame(lapply(warpbreaks, as.vector))
)

# Each has a data set, a formula, a smaller formula or NULL, and further arguments of lmrob.
calls <- list(
  default = list("stack", "loss ~ air + water + acid", "loss ~ air"),
  ks2014 = list("stack", "loss ~ air + water + acid", "loss ~ air", setting = "KS2014"),
  s = list("stack", "loss ~ air + water", NULL, method = "S"),
  smd = list("stack", "loss ~ air + water", NULL, method = "SMD", psi = "hampel"),
  tuned = list("stack", "loss ~ air + water", "loss ~ air", psi = "welsh", tuning.psi = 1.8),
  optimal = list("stack", "loss ~ air + water - 1", "loss ~ air - 1", psi = "optimal"),
  location = list("stack", "loss ~ 1", NULL, fast.s.large.n = Inf),
  weights = list("stack", "loss ~ air + water", "loss ~ air", weights = quote(w)),
  zero_weights = list("stack", "loss ~ air + water", NULL, weights = quote(w0), setting = "KS2011"),
  offset = list("stack", "loss ~ air + water + offset(acid/9)", "loss ~ air + offset(acid/9)"),
  aliased = list("stack", "loss ~ air + I(2 * air) + gap", NULL),
  init = list("stack", "loss ~ air", NULL, init = list(coefficients = c(-44, 1), scale = 2)),
  unconverged_m = list("stack", "loss ~ air + water + acid", NULL, max.it = 3),
  unconverged_s = list("stack", "loss ~ air + water + acid", NULL, k.max = 3),
  few_rows = list("few", "loss ~ air", NULL),
  exact = list("line", "y ~ x", NULL),
  outliers = list("wide", "y ~ x + g", "y ~ x", fast.s.large.n = 120, groups = 1, n.group = 140),
  factors = list("warp", "breaks ~ wool * tension", "breaks ~ wool + tension", setting = "KS2014")
)

describe_call <- function(call) {
  data <- datasets[[call[[1]]]]
  row.names(data) <- NULL
  options <- call[-(1:3)]
  warnings <- character()
  fit_formula <- function(formula) {
    set.seed(1)
    do.call("lmrob", c(list(as.formula(formula), quote(data)), options))
  }
  fit <- withCallingHandlers(fit_formula(call[[2]]), warning = function(w) {
    warnings <<- c(warnings, conditionMessage(w))
  })
  result <- list(
    data = call[[1]], formula = call[[2]], smaller = call[[3]], warnings = I(warnings),
    options = lapply(options, function(value) if (is.name(value)) deparse(value) else value),
    print = capture.output(print(fit)),
    summary = capture.output(print(summary(fit, correlation = identical(call, calls$default))))
  )
  if (!fit$converged) return(result)
  summary <- summary(fit)
  new_rows <- predict(fit, data[1:3, ], interval = "prediction", se.fit = TRUE, weights = 1:3)
  values <- list(
    vcov = vcov(fit), confint = confint(fit, level = 0.9), p_values = coef(summary)[, 4],
    r_squared = c(summary$r.squared, summary$adj.r.squared), hatvalues = hatvalues(fit),
    predict = cbind(new_rows$fit, new_rows$se.fit), ostats = unlist(fit$ostats),
    fitted_rows = if (!anyNA(coef(fit))) predict(fit, interval = "confidence"),
    vcov_w = if (!anyNA(coef(fit))) vcov(fit, cov = ".vcov.w")
  )
  if (!is.null(call[[3]])) {
    smaller <- fit_formula(call[[3]])
    values$wald <- unlist(anova(fit, smaller)[2, ])
    values$deviance <- unlist(anova(fit, smaller, test = "Deviance")[2, ])
  }
  c(result, list(values = lapply(Filter(length, values), function(value) I(c(value)))))
}

reference <- list(
  version = unname(getNamespaceVersion("robustbase")), datasets = datasets,
  calls = lapply(calls, describe_call)
)
writeLines(pyrlm_recorder$to_json(reference), commandArgs(trailingOnly = TRUE)[1])
