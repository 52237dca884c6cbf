# Writes the sample files of tests/test_data_reader.py, and R's fit of each.
# Usage, in a UTF-8 locale: Rscript r_reference/data_files.R tests/data_files
setwd(commandArgs(TRUE)[1])
set.seed(1)
n <- 24
trial <- data.frame(
  x = round(runif(n, 0, 10), 2),
  count = c(NA, rpois(n - 1, 4)),
  treated = c(TRUE, NA, runif(n - 2) > 0.5),
  site = rep(c("Caf\u00e9", "bar"), n / 2),
  dose = factor(rep(c("low", "mid", "high"), n / 3), c("low", "mid", "high", "unused")),
  grade = ordered(sample(c("poor", "fair", "good"), n, TRUE), c("poor", "fair", "good")),
  day = as.Date("2024-01-13") + c(sample(300, n - 1), NA),
  time = as.POSIXct("2024-01-13", tz = "UTC") + 86400 * sample(300, n)
)
trial$y <- round(2 * trial$x + as.integer(trial$dose) + rt(n, 3), 2)
saveRDS(trial, "trial.rds")

unrelated <- function(x) x + 1
model <- lm(y ~ x, trial)
save(trial, unrelated, model, n, file = "trial.RData")
hills <- MASS::hills
save(trial, hills, file = "two.RData")
saveRDS(MASS::phones, "list.rds")
saveRDS(as.matrix(hills), "matrix.rds")
saveRDS(1:3, "vector.rds")

unusual <- data.frame(level = addNA(factor(c("a", NA, "a"))), row.names = c("p", "q", "r"))
unusual$scaled <- scale(1:3)
unusual$m <- cbind(a = 1:3, b = c(4, NA, 6))
unusual$berlin <- as.POSIXct("2024-07-01 10:00", tz = "Europe/Berlin") + 0:2
unusual$big <- bit64::as.integer64(c("9007199254740993", NA, "1"))
class(unusual) <- c("tbl_df", "tbl", "data.frame")
saveRDS(unusual, "unusual.rds")

stata <- trial
stata$age <- haven::labelled(c(99, 21:43), c(refused = 99))
haven::write_dta(stata, "trial.dta")
stata <- haven::as_factor(haven::read_dta("trial.dta"))

fit_coefficients <- function(data) {
  formula <- y ~ x + count + site + dose + grade + day + time
  coefficients <- coef(MASS::rlm(formula, droplevels(data), maxit = 200))
  data.frame(term = names(coefficients), estimate = sprintf("%.17g", coefficients))
}
write.csv(fit_coefficients(trial), "expected_r.csv", row.names = FALSE, quote = FALSE)
write.csv(fit_coefficients(stata), "expected_stata.csv", row.names = FALSE, quote = FALSE)
