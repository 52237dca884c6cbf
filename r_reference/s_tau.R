# Reference values for the S and tau estimates, on real data sets that come with R.
# From the top of the repository, this makes fixtures/s_tau/real_data.json again:
#   Rscript r_reference/s_tau.R

library(robustbase)

load_problem <- function(package, name, formula) {
  data(list = name, package = package, envir = environment())
  frame <- model.frame(formula, get(name))
  list(
    source = paste0(package, "::", name), formula = deparse(formula),
    x = unname(model.matrix(formula, frame)[, ]), y = as.double(model.response(frame))
  )
}

real_sets <- list(
  kootenay = load_problem("robustbase", "kootenay", Newgate ~ Libby),
  phones = load_problem("MASS", "phones", calls ~ year),
  starsCYG = load_problem("robustbase", "starsCYG", log.light ~ log.Te),
  delivery = load_problem("robustbase", "delivery", delTime ~ .),
  hills = load_problem("MASS", "hills", time ~ .),
  stackloss = load_problem("datasets", "stackloss", stack.loss ~ .),
  hbk = load_problem("robustbase", "hbk", Y ~ .),
  salinity = load_problem("robustbase", "salinity", Y ~ .),
  aircraft = load_problem("robustbase", "aircraft", Y ~ .),
  swiss = load_problem("datasets", "swiss", Fertility ~ .),
  coleman = load_problem("robustbase", "coleman", Y ~ .),
  wood = load_problem("robustbase", "wood", y ~ .),
  attitude = load_problem("datasets", "attitude", rating ~ .),
  npk = load_problem("datasets", "npk", yield ~ block + N + P + K),
  toxicity = load_problem("robustbase", "toxicity", toxicity ~ .),
  longley = load_problem("datasets", "longley", Employed ~ .),
  mtcars = load_problem("datasets", "mtcars", mpg ~ .),
  UScrime = load_problem("MASS", "UScrime", y ~ .)
)

rho <- function(u, c) 1 - (1 - pmin(1, (u / c)^2))^3
psi_over_u <- function(u, c) 6 / c^2 * (1 - pmin(1, (u / c)^2))^2

m_scale <- function(r, c0 = 1.547, b = 0.5) {
  equation <- function(log_s) mean(rho(r / exp(log_s), c0)) - b
  exp(uniroot(equation, log(median(abs(r))) + c(-1, 2), extendInt = "downX", tol = 1e-14)$root)
}

# The bisquare tau estimate by its definition: rank every subset, then iterate the best of them.
tau_by_every_subset <- function(x, y, c0 = 1.547, c2 = 6.081, iterated = 25) {
  objective <- function(beta) {
    r <- drop(y - x %*% beta)
    if (anyNA(r) || median(abs(r)) == 0) return(Inf)
    s <- m_scale(r, c0)
    s^2 * mean(rho(r / s, c2))
  }
  iterate <- function(beta) {
    for (step in 1:1000) {
      r <- drop(y - x %*% beta)
      s <- m_scale(r, c0)
      u <- r / s
      W <- sum(2 * rho(u, c2) - psi_over_u(u, c2) * u^2) / sum(psi_over_u(u, c0) * u^2)
      fit <- lm.wfit(x, y, W * psi_over_u(u, c0) + psi_over_u(u, c2))
      beta <- unname(fit$coefficients)
      if (max(abs(y - x %*% beta - r)) < 1e-11 * s) break
    }
    beta
  }
  starts <- combn(nrow(x), ncol(x), function(i) qr.coef(qr(x[i, ]), y[i]), simplify = FALSE)
  minima <- lapply(starts[head(order(sapply(starts, objective)), iterated)], iterate)
  best <- minima[[which.min(sapply(minima, objective))]]
  list(coefficients = best, s = m_scale(drop(y - x %*% best), c0), objective = objective(best))
}

# lmrob.S divides its scale's equation by n - p, which `bb` here undoes.
lmrob_s <- function(x, y, seed, c0 = 1.547, b = 0.5, ...) {
  set.seed(seed)
  control <- lmrob.control(tuning.chi = c0, bb = b * nrow(x) / (nrow(x) - ncol(x)), ...)
  beta <- unname(suppressWarnings(lmrob.S(x, y, control))$coefficients)
  list(coefficients = beta, s = m_scale(drop(y - x %*% beta), c0, b))
}

# lmrob.S with many more subsets than its default, and iterated to convergence.
thorough_lmrob_s <- function(x, y, ...) {
  lmrob_s(x, y, 1, ..., nResample = 5000, best.r.s = 100, k.max = 5000, refine.tol = 1e-12,
          scale.tol = 1e-14, maxit.scale = 2000)
}

compute_references <- function(set) {
  c(set, list(
    lmrob_scales = sapply(1:20, function(seed) lmrob_s(set$x, set$y, seed)$s),
    thorough_lmrob = thorough_lmrob_s(set$x, set$y),
    tau = if (choose(nrow(set$x), ncol(set$x)) < 10000) tau_by_every_subset(set$x, set$y)
  ))
}

if (sys.nframe() == 0) {
  source("pyrlm/parity/recorder.R")
  to_json <- pyrlm_recorder$to_json
  made_by <- paste(R.version.string, "with robustbase", packageVersion("robustbase"))
  text <- to_json(list(made_by = made_by, sets = lapply(real_sets, compute_references)))
  writeLines(text, "fixtures/s_tau/real_data.json")
}
