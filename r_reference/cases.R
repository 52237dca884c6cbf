# The list of cases. rlm(feature, problems, ...) and lqs(...) add one case for each problem and
# each combination of the values in each(). The arguments are R's own; they may use, and replace,
# the problem's x and y, and may use its n and p.

small <- c("stackloss", "phones", "hills")
cyclic <- function(n) rep_len(1:3, n)
uneven <- function(n) round(0.2 + (1:n * 0.618034) %% 1 * 3, 2)
zeros <- function(n, count) rep(0:1, c(count, n - count))
near_copy <- function(gap) cbind(1, 1:21, 1:21 + gap * round(sin(1:21), 4))
ordinary <- c(setdiff(names(real), "cpus"), "n12p2", "n30p3", "leverage", "cauchy", "n60p8")

rlm("huber", c(ordinary, "n700p3"))
rlm("huber", small, k = each(0.5, 2, Inf))
rlm("bisquare", ordinary, psi = "psi.bisquare")
rlm("bisquare", small, psi = "psi.bisquare", c = each(2, 3.44, 7))
rlm("hampel", ordinary, psi = "psi.hampel")
rlm("hampel", small, psi = "psi.hampel", a = each(1, 1.5), b = 2.5, c = each(3, 6))

rlm("mm", c(ordinary, "n100p2", "n101p2", "n700p3", "rare1", "lost_level"), method = "MM")
rlm("mm", small, method = "MM", c = each(1, 1.548, 1.6, 3.44, 7))
rlm("mm", c("stackloss", "coleman", "wood"), method = "MM", seed = each(2, 123, -7))
rlm("mm", "stackloss", method = "MM", psi = "psi.huber", scale.est = "Huber", init = "lts")
rlm("mm", "stackloss", method = "MM", w = cyclic(n))

rlm("scales", c(small, "longley", "kootenay", "trees", "n30p3"),
  scale.est = "Huber", psi = each("psi.huber", "psi.bisquare", "psi.hampel"))
rlm("scales", small, scale.est = "proposal 2", k2 = each(0.8, 1.345, 2))
rlm("scales", "stackloss", scale.est = "Huber", k = 2)

rlm("weights", c(small, "n12p2"), weights = each(cyclic(n), uneven(n)),
  wt.method = each("inv.var", "case"), scale.est = each("MAD", "Huber"))
rlm("weights", small, weights = uneven(n), wt.method = each("inv.var", "case"),
  psi = each("psi.bisquare", "psi.hampel"))
rlm("weights", small, weights = each(cyclic(n), uneven(n)), wt.method = each("inv.var", "case"),
  method = "MM")
rlm("weights", c("hills", "n30p3"), weights = uneven(n), wt.method = each("inv.var", "case"),
  init = "lts")
rlm("weights", "stackloss", weights = uneven(n), wt.method = each("inv.var", "case"),
  test.vec = each("coef", "w", NULL))
rlm("weights", "stackloss", weights = uneven(n), wt.method = each("inv.var", "case"), w = cyclic(n))
rlm("weights", "hills", weights = 1 / x[, "dist"]^2, method = each("M", "MM"))
rlm("weights", "stackloss", weights = 100 * cyclic(n))
# Equal weights reach one half exactly only if they are added with more than double precision.
rlm("weights", c("phones", "cars"), wt.method = "case",
  weights = each(rep(1, n), rep(0.1, n), rep(0.3, n), rep(1 / 3, n), rep(1.1, n), rep(1 / 7, n)))

rlm("starts", small, w = each(cyclic(n), zeros(n, 8)), psi = each("psi.huber", "psi.bisquare"))
rlm("starts", small, init = each(rep(0, p), c(1e6, rep(0, p - 1))),
  psi = each("psi.huber", "psi.bisquare"))
rlm("starts", "stackloss", init = c(-40, 1, 1, 0), scale.est = each("MAD", "Huber"),
  test.vec = each("resid", "coef"))
rlm("starts", c(small, "animals", "coleman", "wood", "stars", "leverage", "n12p2"),
  init = "lts", psi = each("psi.huber", "psi.bisquare"))
rlm("starts", "salinity", init = "lts", scale.est = each("MAD", "Huber"), test.vec = "coef")

rlm("lqs-control", c("stackloss", "salinity"), method = "MM", lqs.control = each(
  list(nsamp = "exact"), list(nsamp = "sample"), list(nsamp = 1), list(nsamp = 50),
  list(nsamp = 30000), list(psamp = 6), list(psamp = 2), list(psamp = n), list(quantile = 20)
))
rlm("lqs-control", "salinity", init = "lts", lqs.control = each(
  list(quantile = 22), list(method = "S"), list(method = "lms"), list(adjust = TRUE),
  list(nsamp = "exact"), list(psamp = 7, nsamp = 100)
))

rlm("stopping", small, test.vec = each("coef", "w", NULL), psi = each("psi.huber", "psi.bisquare"))
rlm("stopping", small, test.vec = each("coef", "w", NULL), method = "MM")
rlm("stopping", small, maxit = each(1, 2, 50), method = each("M", "MM"))
rlm("stopping", small, acc = each(1e-2, 1e-6, 1e-10), maxit = 200)
rlm("stopping", "phones", acc = 0)

rlm("shapes", "stackloss", x = each(x[, 1, drop = FALSE], x[, 2, drop = FALSE], x[, -1]),
  method = each("M", "MM"))
rlm("shapes", "stackloss", x = x[c(1, 3, 5, 9, 15), ], y = y[c(1, 3, 5, 9, 15)],
  psi = each("psi.huber", "psi.bisquare"))
rlm("shapes", "stackloss", y = as.double(y > 15), x = x[, 1:2])

rlm("magnitudes", "stackloss", y = each(y * 1e150, y * 1e-8, y + 1e5), method = each("M", "MM"))
rlm("magnitudes", "stackloss", x = each(x * 1e150, x * 1e-150))
rlm("magnitudes", "stackloss", x = each(near_copy(1e-2), near_copy(1e-3), cbind(1, 1e4 + 1:21)),
  psi = each("psi.huber", "psi.bisquare"))
rlm("magnitudes", "stackloss", y = replace(y, 1, 1e3), method = each("M", "MM"))
rlm("magnitudes", "stackloss", y = replace(y, 1, 1e9), test.vec = "coef", maxit = 100,
  method = each("M", "MM"))

# Where R is wrong. The reference cases in right-answers have the correct results.
swamped <- function(y) replace(y, 1, 99999999)
rlm("false-convergence", c("stackloss", "n30p3"), y = swamped(y), method = each("M", "MM"), maxit = 99)
rlm("false-convergence", "stackloss", y = replace(y, 1, 1e6), psi = each("psi.huber", "psi.bisquare"))
# Weights that stay at 1 pass for convergence too, as does a scale that is converging to 0.
rlm("false-convergence", "stackloss", test.vec = "w", init = c(-40, 1, 1, 0))
rlm("false-convergence", c("most_on_line", "most_zero"))
rlm("right-answers", c("stackloss", "n30p3"), y = swamped(y), method = each("M", "MM"),
  test.vec = "w", acc = 1e-7, maxit = 500)
# Under proposal 2 the fit changes little relative to the scale, which is still decreasing.
rlm("false-convergence", "n100p2", y = swamped(y), scale.est = "Huber", maxit = 99)
rlm("right-answers", "n100p2", y = swamped(y), scale.est = "Huber", test.vec = "w", acc = 1e-12,
  maxit = 500)

rlm("iteration-limit", "cpus", psi = "psi.bisquare")
rlm("iteration-limit", "phones", scale.est = "Huber", k2 = 0.8, test.vec = each("coef", "w"))
rlm("small-level", c("small_level", "level_of_five"), method = "MM")
rlm("case-weights", "frequencies", weights = frequency_table$counts, wt.method = "case",
  method = "MM", seed = each(1, 2))
rlm("case-weights", "frequencies", weights = frequency_table$counts / 2, wt.method = "case",
  method = "MM")
rlm("singular-subsets", "rare2", method = "MM")

rlm("tiny-units", "stackloss", y = each(y * 1e-12, y * 1e-14, y * 1e-15, y * 1e-150),
  method = each("M", "MM"))
rlm("right-answers", "stackloss", method = each("M", "MM"))

rlm("zero-weights", c("stackloss", "hills"), weights = uneven(n) * zeros(n, 8),
  wt.method = each("inv.var", "case"), scale.est = each("MAD", "Huber"))
rlm("zero-weights", "hills", weights = uneven(n) * zeros(n, 8), wt.method = each("inv.var", "case"),
  method = "MM")
rlm("right-answers", c("stackloss", "hills"), x = x[9:n, ], y = y[9:n], weights = uneven(n)[9:n],
  wt.method = each("inv.var", "case"), scale.est = each("MAD", "Huber"))
rlm("right-answers", "hills", x = x[9:n, ], y = y[9:n], weights = uneven(n)[9:n],
  wt.method = each("inv.var", "case"), method = "MM")

rlm("mm", "barely_off_line", method = "MM")
lqs("lqs-s", "barely_off_line", x = x[, -1, drop = FALSE], method = "S")
rlm("exact-fits", "line", psi = each("psi.huber", "psi.bisquare"))
rlm("exact-fits", "line", scale.est = "Huber")
rlm("exact-fits", "line", y = each(0 * y, 0 * y + 5), method = each("M", "MM"))
rlm("exact-fits", c("line", "most_on_line"), init = each(c(2, 3), "lts"))
rlm("exact-fits", c("most_on_line", "most_zero"), psi = each("psi.bisquare", "psi.hampel"))
rlm("exact-fits", c("line", "most_on_line", "most_zero"), method = "MM")
rlm("exact-fits", "most_on_line", y = y / 7, x = x / 3, method = "MM")
rlm("exact-fits", "stackloss", x = x[c(1, 3, 5, 9), ], y = y[c(1, 3, 5, 9)])
lqs("exact-fits", "most_on_line", x = x[, -1, drop = FALSE], method = each("lts", "lms", "S"))
rlm("stale-scale", "most_on_line", y = y / 7, psi = "psi.bisquare", scale.est = "Huber",
  init = c(2, 3) / 6)
rlm("open-levels", "open_level", maxit = each(3, 50), scale.est = each("MAD", "Huber"))

# The scale is 3e-10 of the response, so roundoff reaches its sixth digit.
rlm("roundoff", "n100p2", y = y + 1.7e9, method = each("M", "MM"))
lqs("roundoff", "n30p3", x = x[, -1], y = y + 1.7e9, method = each("lts", "S"))

rlm("lost-columns", "lost_level", psi = each("psi.bisquare", "psi.hampel"),
  test.vec = each("resid", "w", "coef"))

rlm("errors", "stackloss", x = each(cbind(x, x[, 2]), cbind(x, 0), near_copy(1e-6), cbind(1, 1e8 + 1:21)))
rlm("errors", "stackloss", x = x[1:3, ], y = y[1:3])
rlm("errors", "stackloss", x = x[c(1, 3, 5, 9), ], y = y[c(1, 3, 5, 9)], init = "lts")
rlm("errors", "stackloss", y = each(replace(y, 1, NA), replace(y, 1, NaN), replace(y, 1, -Inf), y[-1]),
  method = each("M", "MM"))
rlm("errors", "stackloss", x = each(replace(x, 30, NA), replace(x, 30, Inf)))
rlm("errors", "stackloss",
  weights = each(0 - cyclic(n), cyclic(n - 1), replace(cyclic(n), 1, NA), replace(cyclic(n), 1, Inf)))
rlm("errors", "stackloss", w = each(0 - cyclic(n), 1))
rlm("errors", "stackloss", init = each("lms", c(1, 2), c(NA, 1, 1, 0)))
rlm("errors", "stackloss", test.vec = "res")
rlm("errors", "stackloss", scale.est = "mad")
rlm("errors", "stackloss", scale.est = "Huber", k2 = 0)
rlm("errors", "stackloss", method = "mm")
rlm("errors", "stackloss", k = -1)
rlm("errors", "stackloss", method = "MM", lqs.control = each(list(nsamp = 0), list(psamp = 22)))
rlm("errors", "rare2", init = "lts")
lqs("errors", "stackloss", x = x[, -1], quantile = 21)
lqs("errors", "stackloss", x = cbind(x[, -1], 1))

searched <- c(small, "animals", "coleman", "salinity", "wood", "n12p2", "leverage")
for (method in c("lts", "lqs", "lms", "S")) {
  feature <- paste0("lqs-", tolower(method))
  lqs(feature, searched, x = x[, -1, drop = FALSE], method = .(method))
  lqs(feature, c("hills", "n30p3"), intercept = FALSE, method = .(method))
  lqs(feature, "n30p3", x = x[, -1], method = .(method), nsamp = each("sample", 25, 5000))
  lqs(feature, "salinity", x = x[, -1], method = .(method), psamp = 6, seed = 42)
  lqs(feature, "salinity", x = x[, -1], method = .(method), adjust = FALSE)
  lqs(feature, "salinity", x = x[, -1], method = .(method), quantile = 22)
  lqs(feature, "chem", intercept = FALSE, method = .(method))
}
# Data of few digits, on which subsets tie.
lqs("ties", c("stars", "cars"), x = x[, -1, drop = FALSE], method = each("lts", "lqs", "lms", "S"))
rlm("ties", "warpbreaks", init = "lts", lqs.control = each(list(method = "lts"), list(method = "lms")))
lqs("lqs-s", c("stackloss", "wood"), x = x[, -1], method = "S", k0 = each(1, 2.5))
lqs("lqs-s", c("warpbreaks", "chickwts"), x = x[, -1], method = "S")
lqs("lqs-s", "stackloss", x = x[, -1], method = "S", nsamp = 5985)
