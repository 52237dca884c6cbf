# R's side of the simulations. Python draws the same samples from the same stream.
# From the top of the repository, this makes fixtures/s_tau/simulations.json again, in two minutes:
#   Rscript r_reference/simulation.R

library(MASS)
library(robustbase)

# examples/m_against_mm.py. Each row is a trial: intercept and slope by least squares, M and MM.
m_against_mm <- function(outliers, trials = 1:300) {
  t(sapply(trials, function(trial) {
    set.seed(trial)
    x <- rnorm(100)
    y <- 2 + 3 * x + rnorm(100, sd = 0.5)
    rows <- sample(100, outliers)
    y[rows] <- 2 + 3 * x[rows] + runif(outliers, -30, -20)
    unname(c(
      coef(lm(y ~ x)),
      coef(rlm(y ~ x, psi = psi.bisquare, maxit = 100)),
      coef(rlm(y ~ x, method = "MM", maxit = 100))
    ))
  }))
}

# benchmarks/studies. The true coefficients are 0. Least squares shows that the samples agree.
normal_sample <- function(trial, n) {
  set.seed(trial)
  list(x = cbind(1, matrix(rnorm(2 * n), n)), y = rnorm(n))
}
fitters <- list(
  LS = function(x, y) lm(y ~ x - 1),
  lmrob = function(x, y) suppressWarnings(lmrob(y ~ x - 1, k.max = 2000, max.it = 500))
)

at_the_normal <- function(n, fitter, trials = 1:1000) {
  figures <- sapply(trials, function(trial) {
    fit <- do.call(fitter, normal_sample(trial, n))
    bounds <- confint(fit)
    c(sum(coef(fit)^2), mean(bounds[, 1] < 0 & 0 < bounds[, 2]))
  })
  list(squared_error = mean(figures[1, ]), coverage = mean(figures[2, ]))
}

bias <- function(fitter, kind, percent, shift, n = 200, trials = 1:100) {
  coefficients <- sapply(trials, function(trial) {
    data <- normal_sample(trial, n)
    rows <- seq_len(n * percent / 100)
    data$y[rows] <- data$y[rows] + shift
    if (kind == "leverage") data$x[rows, 2] <- data$x[rows, 2] + 5
    coef(do.call(fitter, data))
  })
  sqrt(sum(apply(coefficients, 1, median)^2))
}

if (sys.nframe() == 0) {
  source("pyrlm/parity/recorder.R")
  to_json <- pyrlm_recorder$to_json
  each <- function(values, f) setNames(lapply(values, f), values)
  writeLines(to_json(list(
    made_by = paste(R.version.string, "with robustbase", packageVersion("robustbase")),
    m_against_mm = each(c(10, 30), m_against_mm),
    normal = lapply(fitters, function(fitter) {
      each(c(30, 100, 1000), function(n) at_the_normal(n, fitter))
    }),
    bias = lapply(fitters, function(fitter) {
      each(c("vertical", "leverage"), function(kind) {
        each(c(10, 20, 30, 40), function(percent) {
          each(c(3, 6, 12, 25, 100), function(shift) bias(fitter, kind, percent, shift))
        })
      })
    })
  )), "fixtures/s_tau/simulations.json")
}
