# R's results for coefficient tests, nested models, marginal means, the delta method and terms.
# From the top of the repository, this makes fixtures/inference/effects.json again:
#   Rscript r_reference/effects.R
# It needs MASS, robustbase, sandwich, lmtest, car and emmeans.

library(MASS)
source("pyrlm/parity/recorder.R")
to_json <- pyrlm_recorder$to_json

cars <- transform(mtcars,
  engine = ifelse(vs == 1, "in-line", "V"), heavy = wt > 3.3, gears = as.character(gear),
  precision = rep(1:4, 8), gap = replace(hp, c(3, 17), NA)
)
datasets <- lapply(
  list(looms = warpbreaks[-c(1:3, 20, 31, 40, 41), ], cars = cars, stack = stackloss),
  function(data) {
    data[] <- lapply(data, function(v) if (is.factor(v)) as.character(v) else v)
    data
  }
)

means <- function(specs, by = NULL, at = NULL) list(specs = I(specs), by = by, at = at)
case <- function(formula, data, smaller, means, delta, ...) {
  list(formula = formula, data = data, smaller = smaller, means = means, delta = delta,
    options = list(maxit = 200, ...))
}
cases <- list(
  interaction = case("breaks ~ wool * tension", "looms", "breaks ~ wool",
    list(means("tension", "wool"), means("wool"), means(c("wool", "tension"))),
    "(tensionL - tensionM) / (`(Intercept)` + `woolB:tensionL`)"),
  mm = case("breaks ~ wool + tension", "looms", "breaks ~ 1",
    list(means("tension"), means("wool", "tension")), "exp(woolB / 10)^2", method = "MM"),
  sum_contrasts = case("log(breaks) ~ wool * tension", "looms", "log(breaks) ~ wool + tension",
    list(means("tension")), "wool1 - 2 * tension2",
    psi = "psi.hampel", contrasts = list(wool = "contr.sum", tension = "contr.sum")),
  covariates = case("stack.loss ~ Air.Flow + Water.Temp + Acid.Conc.", "stack",
    "stack.loss ~ Air.Flow", list(means("Air.Flow", at = list(Air.Flow = I(c(50, 62.5, 80))))),
    "(0.4 - `(Intercept)`) / Air.Flow"),
  transformed = case("mpg ~ factor(cyl) * log(wt) + am + poly(hp, 2)", "cars",
    "mpg ~ factor(cyl) + log(wt) + am + poly(hp, 2)",
    list(means("cyl"), means("am", "cyl"), means("cyl", "wt", list(wt = I(c(2, 4))))),
    "sqrt(am^2 + 1) * log(2 * Intercept)"),
  labels = case("mpg ~ engine + heavy + gears + qsec", "cars", "mpg ~ heavy + qsec",
    list(means(c("engine", "gears")), means("heavy", c("gears", "engine")),
      means("gears", at = list(gears = I(c("3", "5")), qsec = I(20)))),
    "atan(qsec) - gears4 * gears5", psi = "psi.bisquare"),
  weighted = case("mpg ~ gears + wt + qsec", "cars", "mpg ~ wt", list(means("gears")),
    "wt / qsec", weights = "precision"),
  case_weights = case("mpg ~ gears + wt + qsec", "cars", "mpg ~ wt", list(means("gears")),
    "wt / qsec", weights = "precision", wt_method = "case"),
  omitted = case("mpg ~ gears + gap + I(gap^2)", "cars", "mpg ~ gap", list(means("gears")),
    "gears4 / gap"),
  offset = case("mpg ~ gears + wt + offset(log(hp))", "cars", "mpg ~ wt + offset(log(hp))",
    list(means("gears")), "wt - gears5"),
  no_intercept = case("mpg ~ gears + wt - 1", "cars", "mpg ~ wt - 1", list(means("gears")),
    "gears4 / gears3")
)

fit_case <- function(case, formula = case$formula) {
  options <- case$options
  names(options) <- chartr("_", ".", names(options))
  if (!is.null(options$weights)) options$weights <- str2lang(options$weights)
  set.seed(1)
  do.call("rlm", c(list(as.formula(formula), datasets[[case$data]]), options))
}

flatten <- function(x) I(as.double(t(x))) # row by row
columns <- function(table) {
  lapply(as.list(table), function(v) if (is.numeric(v)) flatten(v) else I(as.character(v)))
}

compute_means <- function(request, fit, ...) {
  at <- lapply(request$at, unclass)
  grid <- suppressMessages(emmeans::emmeans(fit, c(request$specs), request$by, at = at, ...))
  adjustments <- c("tukey", "holm", "bonferroni", "BH", "none")
  pair <- function(adjust) columns(summary(pairs(grid), adjust = adjust))
  list(means = columns(summary(grid, level = 0.9)), pairs = sapply(adjustments, pair, simplify = FALSE))
}

# rho by integrating the fit's own psi between its breakpoints, and the normal expectations of R^2.
integrate_pieces <- function(f, upper) {
  edges <- sort(unique(pmin(c(0, 1.345, 2, 4, 4.685, 8, upper), upper)))
  sum(vapply(seq_along(edges[-1]), function(i) {
    integrate(f, edges[i], edges[i + 1], rel.tol = 1e-12)$value
  }, 0))
}

compute_criteria <- function(fit, case) {
  counts <- if (is.null(case$options$wt_method)) rep(1, length(fit$w)) else fit$weights
  compute_rfpe <- function(scale) {
    u <- fit$wresid / scale
    rho <- vapply(abs(u), function(v) integrate_pieces(function(t) t * fit$psi(t), v), 0)
    sum(counts * rho) +
      fit$rank * sum(counts * (u * fit$psi(u))^2) / sum(counts * fit$psi(u, deriv = 1))
  }
  gamma <- integrate_pieces(function(z) fit$psi(z) * dnorm(z), 12) /
    integrate_pieces(function(z) z^2 * fit$psi(z) * dnorm(z), 12)
  w <- counts * fit$psi(fit$wresid / fit$s)
  y <- model.response(model.frame(fit))
  total <- sum(w * (y - attr(terms(fit), "intercept") * weighted.mean(y, w))^2)
  error <- sum(w * (y - fitted_with_offset(fit))^2)
  list(rfpe = compute_rfpe(fit$s), rfpe_at_3 = compute_rfpe(3),
    r_squared = (total - error) / (total + (gamma - 1) * error))
}

fitted_with_offset <- function(fit) {
  offset <- model.offset(model.frame(fit))
  drop(model.matrix(fit) %*% coef(fit)) + if (is.null(offset)) 0 else offset
}

compute_terms <- function(fit, ...) {
  terms <- predict(fit, ..., type = "terms", se.fit = TRUE, interval = "confidence", level = 0.9)
  list(labels = I(colnames(terms$fit)), constant = attr(terms$fit, "constant"),
    fit = flatten(terms$fit), se_fit = flatten(terms$se.fit))
}

compute_results <- function(case) {
  fit <- fit_case(case)
  df <- sum(summary(fit)$df[2])
  larger <- replace(fit, "df.residual", df) # rlm leaves it NA, so waldtest has no p-value
  smaller <- fit_case(case, case$smaller)
  smaller$df.residual <- summary(smaller)$df[2]
  vif <- suppressWarnings(suppressMessages(car::vif(fit)))
  c(case, list(
    coeftest = columns(as.data.frame(unclass(lmtest::coeftest(fit))[, ])),
    coeftest_t = columns(as.data.frame(unclass(lmtest::coeftest(fit, df = 7))[, ])),
    coefci_t = flatten(lmtest::coefci(fit, df = 7, level = 0.9)),
    waldtest = columns(lmtest::waldtest(smaller, larger, test = "F")),
    vif = list(labels = I(if (is.matrix(vif)) rownames(vif) else names(vif)),
      columns = I(as.character(colnames(vif))), values = flatten(vif)),
    delta_method = columns(car::deltaMethod(fit, case$delta, level = 0.9)),
    emmeans = lapply(case$means, compute_means, fit),
    criteria = compute_criteria(fit, case),
    terms = compute_terms(fit), new_terms = compute_terms(fit, datasets[[case$data]][c(5, 2, 14), ])
  ))
}

# The same tables under a sandwich, which the sandwich package gets right for this Huber fit.
compute_sandwich_results <- function(case) {
  fit <- fit_case(case)
  smaller <- fit_case(case, case$smaller)
  cluster <- seq_along(fit$w) %% 9
  covariances <- list(
    rows = list(matrix = sandwich::vcovHC(fit, type = "HC3"), df = Inf),
    clusters = list(matrix = sandwich::vcovCL(fit, cluster, type = "HC1"), df = 8)
  )
  lapply(covariances, function(covariance) {
    v <- covariance$matrix
    x <- model.matrix(fit)
    list(
      coeftest = columns(as.data.frame(unclass(lmtest::coeftest(fit, v, covariance$df))[, ])),
      f = lmtest::waldtest(smaller, fit, vcov = v, test = "F")$F[2],
      delta_se = car::deltaMethod(fit, case$delta, vcov. = v)$SE,
      emmeans = compute_means(case$means[[1]], fit, vcov. = v, df = covariance$df),
      se_fit = flatten(sqrt(rowSums(x %*% v * x)))
    )
  })
}

compute_batch_results <- function() {
  responses <- c("mpg", "disp", "drat", "qsec", "carb", "gap")
  tables <- lapply(responses, function(name) {
    fit <- rlm(cbind(1, cars$wt, cars$am)[!is.na(cars[[name]]), ], na.omit(cars[[name]]), maxit = 200)
    lmtest::coeftest(fit, df = summary(fit)$df[2])
  })
  p_values <- t(sapply(tables, function(table) table[, 4]))
  adjust <- function(method) flatten(apply(p_values, 2, p.adjust, method))
  list(responses = I(responses), p_values = flatten(p_values),
    adjusted = sapply(c("BH", "holm", "bonferroni"), adjust, simplify = FALSE))
}

# robustbase's R^2, for pyrlm's formula on the same residuals and scale.
compute_lmrob_results <- function() {
  set.seed(1)
  fit <- robustbase::lmrob(stack.loss ~ ., stackloss)
  list(coefficients = flatten(coef(fit)), scale = fit$scale, c = fit$control$tuning.psi,
    r_squared = summary(fit)$r.squared)
}

effect_answers <- function() {
  packages <- c("MASS", "robustbase", "sandwich", "lmtest", "car", "emmeans")
  leverage_data <- list(hbk = robustbase::hbk, stars = robustbase::starsCYG)
  to_json(list(
    versions = as.list(c(R = format(getRversion()), sapply(packages, function(name) format(packageVersion(name))))),
    data = lapply(c(datasets, leverage_data), lapply, I), fits = lapply(cases, compute_results),
    sandwich = compute_sandwich_results(cases$interaction), batch = compute_batch_results(),
    lmrob = compute_lmrob_results()
  ))
}

if (sys.nframe() == 0) writeLines(effect_answers(), "fixtures/inference/effects.json")
