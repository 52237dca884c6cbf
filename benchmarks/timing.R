# Times one benchmark inside R, and prints the seconds and then the coefficients.
# Usage: Rscript timing.R DATA_DIRECTORY SETUP CODE. The directory holds the arrays as raw doubles.
suppressMessages(library(MASS))
arguments <- commandArgs(TRUE)

for (path in list.files(arguments[1], full.names = TRUE)) {
  parts <- strsplit(basename(path), "_")[[1]]
  shape <- as.integer(parts[-1])
  values <- readBin(path, "double", prod(shape))
  assign(parts[1], if (length(shape) == 2) matrix(values, shape[1]) else values)
}
delayedAssign("d", {
  frame <- data.frame(x[, -1, drop = FALSE], y = y)
  if (exists("groups")) cbind(frame, g = factor(groups)) else frame
})
invisible(eval(parse(text = arguments[2])))
run_benchmark <- compiler::cmpfun(eval(parse(text = sprintf("function() {%s}", arguments[3]))))
# Loading a package can take over a second, which would count as a slow first call.
packages <- regmatches(arguments[3], gregexpr("[[:alnum:].]+(?=::)", arguments[3], perl = TRUE))
invisible(suppressMessages(lapply(packages[[1]], loadNamespace)))
options(warn = -1)

# The protocol of `time_call` in timing.py.
time_once <- function() {
  set.seed(1)
  start <- Sys.time()
  result <<- run_benchmark()
  as.numeric(Sys.time() - start, units = "secs")
}
durations <- time_once()
# R compiles and loads functions in their first call, which can itself take a second.
if (durations >= 1 && durations < 5) durations <- time_once()
if (durations < 1) {
  durations <- numeric()
  while (length(durations) < 3 || sum(durations) < 0.2) durations <- c(durations, time_once())
}
cat(sprintf("%.17g", c(median(durations), if (is.list(result)) coef(result) else result)), "\n")
