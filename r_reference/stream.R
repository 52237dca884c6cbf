# Writes what R's random stream and weight functions give, as JSON.
# Usage: Rscript r_reference/stream.R [FILE]

script_path <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(script_path), "../pyrlm/parity/recorder.R"))

draw_after_seed <- function(seed) {
  set.seed(seed)
  lapply(FUN = I, list(
    unit = runif(3), wide = runif(2, -30, -20), normal = tail(rnorm(700, 1, 2), 4),
    constant = runif(1, 2, 2) + rnorm(1, 3, 0),
    all = sample(8), few = sample(100, 5), two_pieces = sample(70000, 3), hashed = sample(2e7, 3),
    again = sample(5, 9, replace = TRUE),
    state = .Random.seed[c(1, 2, 3, 626)]
  ))
}

seeds <- c(1, 0, -5, 20250324, .Machine$integer.max)
u <- c(-9, -8, -4.685, -4, -2, -1.345, -0.3, 0.7, 1.5, 3, 6)
weights <- sapply(c("huber", "hampel", "bisquare"), simplify = FALSE, function(name) {
  psi <- getExportedValue("MASS", paste0("psi.", name))
  list(psi(u), as.double(psi(u, deriv = 1)))
})

writeLines(con = c(commandArgs(TRUE), "fixtures/stream.json")[1], pyrlm_recorder$to_json(list(
  r = format(getRversion()), mass = format(packageVersion("MASS")),
  runs = setNames(lapply(seeds, draw_after_seed), sprintf("%d", seeds)), u = u, psi = weights
)))
