# The list of cases of robustbase's lmrob, in the notation of cases.R. n.resample is R's nResample.

small <- c("stackloss", "phones", "hills")
uneven <- function(n) round(0.2 + (1:n * 0.618034) %% 1 * 3, 2)
# Two rows for each level: either can be fitted, and the S scale is the same.
make_pairs <- function(seed) {
  set.seed(seed)
  g <- factor(c(rep(0, 20), rep(1:5, each = 2)))
  make_problem(y ~ x + g, list(g = g, x = round(rnorm(30), 3), y = round(rcauchy(30), 3)))
}
for (seed in 1:3) problems[[paste0("pairs", seed)]] <- make_pairs(seed)
problems$n2100p2 <- make_contaminated(9, 2100, 2)
problems$n9p5 <- make_contaminated(10, 9, 5)
ordinary <- c(setdiff(names(real), "longley"), "n12p2", "n30p3", "leverage", "cauchy", "n60p8")

lmrob("default", c(ordinary, "n700p3"))
lmrob("default", c("stackloss", "wood"), seed = each(2, 123, -7))
lmrob("settings", ordinary, setting = "KS2014")
lmrob("settings", c(small, "warpbreaks"), setting = "KS2011")
lmrob("settings", "stackloss", setting = "KS2014", method = "MM", psi = "bisquare")
lmrob("losses", c("stackloss", "hills"), method = each("S", "SM", "SMD", "SMDM"),
  psi = each("bisquare", "lqq", "optimal", "welsh", "hampel"))

lmrob("tuning", "hills", method = each("MM", "SMDM"), psi = "bisquare", tuning.psi = 3.44)
lmrob("tuning", "hills", method = "SMD", psi = each("welsh", "optimal"), tuning.psi = 1.5)
lmrob("tuning", "hills", method = "SMDM", psi = "hampel", tuning.psi = c(1, 2.5, 6))
lmrob("tuning", "hills", method = "SMDM",
  tuning.psi = each(c(-0.5, 1.5, 0.95, NA), c(-0.5, 1.5, 0.85, NA), c(-0.25, 1, 0.9, NA)))
lmrob("tuning", "n30p3", psi = "lqq", tuning.chi = c(-0.5, 1.5, NA, 0.3), bb = 0.3)
lmrob("tuning", "hills", method = "S", tuning.psi = 3.44)
lmrob("tuning", "hills", method = "S", tuning.chi = 2.937, bb = 0.25)
lmrob("tuning", "n30p3", tuning.chi = 2.937, bb = 0.25)

lmrob("controls", "salinity", n.resample = each(1, 50), best.r.s = each(1, 5))
lmrob("controls", "salinity", k.fast.s = each(2, 3))
lmrob("controls", "salinity", refine.tol = 1e-4, rel.tol = 1e-10, scale.tol = 1e-3, max.it = 200)
lmrob("controls", "salinity", cov = ".vcov.w", zero.tol = 1e-6, solve.tol = 1e-5)
lmrob("controls", "salinity", method = "SMD", numpoints = each(5, 30))
lmrob("controls", c("salinity", "mtcars"), subsampling = "simple")
lmrob("controls", "stackloss", init = list(coefficients = c(-40, 0.9, 0.6, -0.1), scale = 2),
  method = each("MM", "SMDM"))

lmrob("weights", c(small, "n30p3"), weights = each(uneven(n), rep_len(0:3, n)),
  method = each("MM", "SMDM"))
lmrob("weights", "hills", weights = rep_len(0:3, n), method = "S")
lmrob("aliased", "stackloss", x = each(cbind(x, x[, 2]), cbind(x[, 1:2], 0, x[, 3:4])),
  method = each("MM", "SMDM"))
lmrob("aliased", "chickwts", weights = 1 - x[, 3])
lmrob("large-n", "n2100p2")
lmrob("large-n", "n700p3", fast.s.large.n = 500, groups = 3, n.group = 150,
  method = each("MM", "SMDM"))
lmrob("large-n", "n100p2", fast.s.large.n = 50, groups = 4, n.group = 12)

lmrob("warnings", "stackloss", max.it = 3)
lmrob("warnings", "stackloss", k.max = 3)
lmrob("warnings", "stackloss", maxit.scale = 5)
lmrob("warnings", "n30p3", x = x[, -1] * (1:n != 4))
lmrob("warnings", "chickwts", warn.limit.meanrw = 0.93)
lmrob("warnings", "chickwts", eps.outlier = 0.9, eps.x = 1e-3, warn.limit.reject = 0.3)

lmrob("errors", "stackloss", x = cbind(x, x[, 2]), singular.ok = FALSE)
lmrob("errors", "stackloss", method = "SMDM", cov = ".vcov.avar1")
lmrob("errors", "stackloss", init = list(coefficients = c(-40, 1, 0.5, 0), scale = 2))
lmrob("errors", "rare2", subsampling = "simple", mts = 3)
lmrob("errors", "rare2", fast.s.large.n = 100, groups = 2, n.group = 50)
lmrob("errors", "n100p2", fast.s.large.n = 50, n.group = each(2, 400))

lmrob("unstable", c("pairs1", "pairs2", "pairs3", "longley", "lost_level", "rare1"))
lmrob("unstable", c("pairs1", "longley"), setting = "KS2014")
lmrob("exact-fits", c("line", "most_on_line", "most_zero"))
lmrob("exact-fits", "n100p2", y = ifelse(1:n > 20, x[, 2] / 3, y), fast.s.large.n = 50, n.group = 20)
lmrob("false-exact-fit", "n100p2", y = each(replace(y, 1, 1e12), y + 1e10))
lmrob("false-exact-fit", "n100p2", y = replace(y, 1, 1e12), setting = "KS2014")
lmrob("false-exact-fit", "leverage", y = replace(y, n, 1e12))
lmrob("false-exact-fit", "n9p5", max.it = 200)
lmrob("s-residuals", "coleman", seed = 123, method = each("S", "MM"))
lmrob("false-convergence", "n100p2", y = each(y + 1e7, y * 1e-15))
lmrob("false-convergence", "n100p2", y = y * 1e-15, setting = "KS2014")
