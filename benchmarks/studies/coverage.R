# lmrob's side of coverage.py: reads samples as doubles, and writes each one's confidence limits.
# Usage: Rscript coverage.R SAMPLES_PATH LIMITS_PATH n p

library(robustbase)

arguments <- commandArgs(trailingOnly = TRUE)
n <- as.integer(arguments[3])
p <- as.integer(arguments[4])
values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
samples <- array(values, c(n, p + 1, length(values) / (n * (p + 1))))

set.seed(1)
limits <- apply(samples, 3, function(sample) {
  x <- sample[, 1:p]
  y <- sample[, p + 1]
  tryCatch(
    t(confint(suppressWarnings(lmrob(y ~ x - 1, k.max = 2000, max.it = 500)))),
    error = function(error) rep(NaN, 2 * p)
  )
})
writeBin(as.double(limits), arguments[2])
