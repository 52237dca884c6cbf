# R's results for everything that follows a fit: printing, prediction, tests and diagnostics.
# From the top of the repository, this makes fixtures/inference again:
#   Rscript r_reference/inference.R
# mass_answers() needs only MASS; package_answers() needs sandwich, car, broom and sfsmisc.

library(MASS)
source("pyrlm/parity/recorder.R")
to_json <- pyrlm_recorder$to_json

stack <- transform(stackloss, v = rep(1:3, 7))
gaps <- stack
gaps$Air.Flow[c(2, 9)] <- NA
datasets <- lapply(
  list(
    stack = stack, gaps = gaps, phones = as.data.frame(phones), hills = hills,
    motors = mtcars, looms = warpbreaks[-c(1:3, 20, 31, 40, 41), ], longley = longley
  ),
  function(data) {
    rownames(data) <- seq_len(nrow(data)) - 1 # as pandas counts
    data[] <- lapply(data, function(v) if (is.factor(v)) as.character(v) else as.double(v))
    data
  }
)

case <- function(formula, data, ...) list(formula = formula, data = data, options = list(...))
loss <- "stack.loss ~ Air.Flow + Water.Temp + Acid.Conc."
cases <- list(
  huber = case(loss, "stack"),
  hampel = case(loss, "stack", psi = "psi.hampel", a = 1, b = 2, c = 5, maxit = 50),
  bisquare = case(loss, "stack", psi = "psi.bisquare"),
  mm = case("calls ~ year", "phones", method = "MM"),
  unconverged = case("calls ~ year", "phones"),
  inverse_variances = case(loss, "stack", weights = "v"),
  weighted_bisquare = case("time ~ dist + climb", "hills", weights = "1/dist^2", psi = "psi.bisquare"),
  case_weights = case(loss, "stack", weights = "v", wt_method = "case"),
  omitted = case(loss, "gaps"),
  excluded = case(loss, "gaps", na_action = "na.exclude"),
  offset = case("stack.loss ~ Air.Flow + offset(Water.Temp)", "stack"),
  interaction = case("breaks ~ wool * tension", "looms"),
  three_way = case("mpg ~ wt * hp * am", "motors", maxit = 50),
  wide = case("mpg ~ .", "motors"),
  ill_conditioned = case("Employed ~ .", "longley", maxit = 200),
  few_rows = case(loss, "stack", subset = "c(1, 3, 5, 9, 15, 12, 21, 7)"),
  location = case("stack.loss ~ 1", "stack"),
  no_intercept = case("stack.loss ~ Air.Flow + Water.Temp - 1", "stack"),
  large = case("I(stack.loss * 1e9) ~ Air.Flow", "stack"),
  small = case("I(stack.loss / 1e7) ~ Air.Flow", "stack")
)
lqs_cases <- list(
  lts = case("time ~ dist + climb", "hills"),
  lms = case("time ~ dist + climb", "hills", method = "lms"),
  s = case("mpg ~ .", "motors", method = "S"),
  excluded = case("log(stack.loss) ~ log(Air.Flow)", "gaps",
    method = "S", na_action = "na.exclude"
  )
)

fit_case <- function(case, fun = "rlm") {
  options <- case$options
  names(options) <- chartr("_", ".", names(options))
  code <- names(options) %in% c("weights", "subset")
  options[code] <- lapply(options[code], str2lang)
  data <- datasets[[case$data]]
  set.seed(1)
  suppressWarnings(do.call(fun, c(list(as.formula(case$formula), quote(data)), options)))
}

flatten <- function(x) I(as.double(t(x))) # row by row
columns <- function(table) lapply(as.data.frame(table), flatten)
get_new_rows <- function(case) datasets[[case$data]][c(5, 2, 14), ]

# The call is a Python call there, so a placeholder replaces it.
capture_print <- function(object) {
  object$call <- quote(CALL)
  I(capture.output(print(object)))
}

# R's own hatvalues() stops at a row of weight 0.
compute_hat_values <- function(fit) {
  if (all(fit$w > 0)) return(hatvalues(fit))
  prior <- if (identical(fit$call$wt.method, "case")) 1 else fit$weights
  hat(model.matrix(fit) * sqrt(fit$w * prior), intercept = FALSE)
}

# The same fit without weights: rows are repeated or rescaled. sandwich mishandles weights.
expand_weights <- function(fit) {
  has_case_weights <- identical(fit$call$wt.method, "case")
  rows <- seq_along(fit$w)
  if (has_case_weights) rows <- rep(rows, fit$weights)
  roots <- if (has_case_weights) 1 else sqrt(fit$weights)
  x <- (model.matrix(fit) * roots)[rows, , drop = FALSE]
  frame <- model.frame(fit)
  offset <- if (is.null(model.offset(frame))) 0 else model.offset(frame)
  y <- ((as.double(model.response(frame)) - offset) * roots)[rows]
  list(x = x, y = y, rows = rows, cluster = (rows - 1) %% 7)
}

# The sandwich from its definition, with the sign of psi' that the sandwich package drops.
compute_sandwich <- function(fit) {
  expanded <- expand_weights(fit)
  u <- fit$wresid[expanded$rows] / fit$s
  decomposed <- qr(expanded$x)
  q <- qr.Q(decomposed)
  bread <- backsolve(qr.R(decomposed), solve(crossprod(q, q * fit$psi(u, deriv = 1))))
  fit$s^2 * bread %*% crossprod(q * u * fit$psi(u)) %*% t(bread)
}

compute_fit_results <- function(case) {
  fit <- fit_case(case)
  summary <- summary(fit, correlation = TRUE)
  reweighted <- summary(fit, method = "XtWX")
  predicted <- function(..., padding = NULL) {
    fit$na.action <- NULL # with na.exclude, R's intervals come out too long and misaligned
    prediction <- suppressWarnings(predict(fit, ..., se.fit = TRUE))
    columns(napredict(padding, cbind(prediction$fit, se_fit = prediction$se.fit)))
  }
  has_case_weights <- identical(case$options$wt_method, "case")
  regular <- all(fit$w > 0) && !has_case_weights
  limits <- confint.default(fit, level = 0.999)
  c(case, list(
    print = capture_print(fit), summary = capture_print(summary),
    summary_xtwx = capture_print(reweighted),
    residuals = flatten(residuals(fit)), fitted_values = flatten(fitted(fit)),
    effects = flatten(fit$effects), r_factor = flatten(qr.R(fit$qr)),
    # A reflection takes its sign from a pivot, and roundoff decides it if the pivot is near 0.
    firm_signs = all(fit$qr$qraux - 1 > 1e-12),
    table = flatten(summary$coefficients), stddev = summary$stddev, df = flatten(summary$df),
    cov_unscaled = flatten(summary$cov.unscaled),
    vcov = list(
      XtX = flatten(vcov(fit)), XtWX = flatten(reweighted$cov.unscaled * reweighted$stddev^2),
      HC0 = flatten(compute_sandwich(fit))
    ),
    confint = columns(limits),
    confidence = predicted(get_new_rows(case), interval = "confidence", level = 0.9),
    prediction = predicted(get_new_rows(case), interval = "prediction", weights = c(1, 4, 0.5)),
    # R would take case weights for inverse variances here.
    in_sample = predicted(
      interval = if (has_case_weights) "confidence" else "prediction", padding = fit$na.action
    ),
    hatvalues = flatten(compute_hat_values(fit)),
    rstandard = if (regular) flatten(rstandard(fit, sd = fit$s)),
    cooks_distance = if (regular) flatten(cooks.distance(fit, sd = fit$s))
  ))
}

compute_lqs_results <- function(case) {
  fit <- fit_case(case, "lqs")
  c(case, list(
    print = capture_print(fit), residuals = flatten(residuals(fit)),
    fitted_values = flatten(fitted(fit)), predict = flatten(predict(fit, get_new_rows(case)))
  ))
}

compute_format_results <- function(count) {
  set.seed(1)
  drawn <- replicate(count, simplify = FALSE, {
    n <- sample(4, 1)
    signif(rnorm(n) * 10^(sample(-9:9, 1) + sample(-2:2, n, TRUE)), sample(c(1, 2, 5, 12), n, TRUE))
  })
  edges <- list(0, 1e5, 123456, 99999.7, c(99999.7, 0.5), 1e-4, c(1e-100, 1), -1e300, c(1, Inf, NaN))
  lapply(c(edges, drawn), function(x) {
    list(
      values = flatten(x), seven = I(format(x)), four = I(format(x, digits = 4)),
      thrice = I(capture.output(print(rep(x, 3))))
    )
  })
}

get_versions <- function(packages) {
  versions <- vapply(packages, function(name) format(packageVersion(name)), "")
  as.list(c(R = format(getRversion()), versions))
}

mass_answers <- function(formats = 60) {
  to_json(list(
    versions = get_versions("MASS"), data = lapply(datasets, lapply, I),
    fits = lapply(cases, compute_fit_results), lqs = lapply(lqs_cases, compute_lqs_results),
    formats = compute_format_results(formats)
  ))
}

compute_sandwich_results <- function(fit) {
  expanded <- expand_weights(fit)
  x <- expanded$x
  y <- expanded$y
  refit <- suppressWarnings(rlm(y ~ x - 1, maxit = length(fit$conv), acc = 0))
  clustered <- function(type) flatten(sandwich::vcovCL(refit, expanded$cluster, type = type))
  list(
    rows = lapply(c(HC0 = "HC0", HC1 = "HC1", HC3 = "HC3"), function(type) {
      flatten(sandwich::vcovHC(refit, type = type))
    }),
    clusters = lapply(c(HC0 = "HC0", HC1 = "HC1"), clustered)
  )
}

compute_test_results <- function(fit) {
  p <- length(coef(fit))
  restrictions <- rbind(seq_len(p), c(rep(0, p - 1), 1))
  tested <- car::linearHypothesis(fit, restrictions, rhs = c(1, -2))
  robust <- sfsmisc::f.robftest(fit)
  by_term <- function(...) {
    table <- car::Anova(fit, ...)
    c(list(terms = I(rownames(table))), columns(table))
  }
  list(
    restrictions = flatten(restrictions),
    linear = flatten(c(tested$F[2], tested$Df[2], tested$Res.Df[2], tested[2, "Pr(>F)"])),
    robftest = flatten(c(robust$statistic, robust$df, robust$p.value)),
    type_2 = by_term(type = 2), type_3 = by_term(type = 3)
  )
}

package_answers <- function() {
  compute_results <- function(name) {
    fit <- fit_case(cases[[name]])
    huber <- !any(c("psi", "method") %in% names(cases[[name]]$options))
    # These packages invert squared matrices, and lose half their digits on such designs.
    conditioned <- !name %in% c("ill_conditioned", "three_way")
    list(
      sandwich = if (huber && conditioned) compute_sandwich_results(fit),
      tests = if (!name %in% c("location", "ill_conditioned")) compute_test_results(fit),
      tidy = columns(broom::tidy(fit, conf.int = TRUE, conf.level = 0.9)[-1]),
      glance = columns(broom::glance(fit)),
      augment = if (name %in% c("huber", "inverse_variances", "omitted")) {
        augmented <- broom::augment(fit, se_fit = TRUE)
        columns(augmented[names(augmented) != ".rownames"])
      }
    )
  }
  to_json(list(
    versions = get_versions(c("MASS", "sandwich", "car", "broom", "sfsmisc")),
    fits = sapply(names(cases), compute_results, simplify = FALSE)
  ))
}

if (sys.nframe() == 0) {
  dir.create("fixtures/inference", showWarnings = FALSE)
  writeLines(mass_answers(), "fixtures/inference/mass.json")
  writeLines(package_answers(), "fixtures/inference/packages.json")
}
