# R's values for the standard errors that depart from R's default, and for strict_r's sandwiches.
# From the top of the repository, this makes fixtures/inference/covariance.json again:
#   Rscript r_reference/covariance.R

library(MASS)
source("pyrlm/parity/recorder.R")

flatten <- function(x) I(as.double(t(x)))

fit_rlm <- function(data, options, weights = NULL) {
  names(options) <- chartr("_", ".", names(options))
  set.seed(1)
  do.call(rlm, c(list(y ~ ., data = data, weights = weights), options))
}

describe_case <- function(fit, options, weights) {
  list(
    x = flatten(model.matrix(fit)), y = flatten(fit$model$y), options = options,
    weights = if (!is.null(weights)) flatten(weights)
  )
}

# The default for rejected leverage is summary(fit, method = "XtWX").
compute_leverage_case <- function(data, weights = NULL, ...) {
  fit <- fit_rlm(data, list(...), weights)
  summary <- summary(fit, method = "XtWX")
  covariance <- summary$stddev^2 * summary$cov.unscaled
  x <- model.matrix(fit)
  c(describe_case(fit, list(...), weights), list(
    xtx = flatten(coef(summary(fit))[, 2]), xtwx = flatten(covariance),
    se_fit = flatten(sqrt(rowSums(x %*% covariance * x)))
  ))
}

compute_sandwich_case <- function(data, weights = NULL, ...) {
  fit <- fit_rlm(data, list(...), weights)
  cluster <- seq_len(nrow(data)) %% 7
  kinds <- c(HC0 = "HC0", HC1 = "HC1", HC3 = if (all(fit$w > 0) && all(weights > 0)) "HC3")
  c(describe_case(fit, list(...), weights), list(
    rows = lapply(kinds, function(type) flatten(sandwich::vcovHC(fit, type = type))),
    cluster = flatten(cluster), default_cluster = flatten(sandwich::vcovCL(fit, cluster)),
    hc1_cluster = flatten(sandwich::vcovCL(fit, cluster, type = "HC1"))
  ))
}

compute_covariance_results <- function() {
  stack <- with(stackloss, data.frame(y = stack.loss, Air.Flow, Water.Temp))
  wild <- transform(stack, Air.Flow = replace(Air.Flow, 21, 700))
  weights <- rep(1:3, 7)
  pyrlm_recorder$to_json(list(
    leverage = list(
      mammals = compute_leverage_case(with(mammals, data.frame(y = brain, body)), method = "MM"),
      wild = compute_leverage_case(wild, method = "MM"),
      weighted = compute_leverage_case(wild, weights, method = "MM"),
      case_weights = compute_leverage_case(
        wild, weights, psi = "psi.hampel", init = c(-40, 1, 0), wt_method = "case", maxit = 99
      )
    ),
    sandwich = list(
      mm = compute_sandwich_case(stack, method = "MM"),
      weighted = compute_sandwich_case(stack, weights),
      huge_weights = compute_sandwich_case(stack, 1e12 * weights),
      case_weights = compute_sandwich_case(stack, weights, wt_method = "case", maxit = 99),
      zero_weights = compute_sandwich_case(stack, replace(weights, 3, 0), maxit = 99),
      hampel = compute_sandwich_case(stack, weights, psi = "psi.hampel", a = 1, b = 2, c = 12, maxit = 99)
    )
  ))
}

if (sys.nframe() == 0) {
  writeLines(compute_covariance_results(), "fixtures/inference/covariance.json")
}
