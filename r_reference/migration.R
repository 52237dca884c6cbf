# Simulates the data of examples/migration. From the top of the repository:
#   Rscript r_reference/migration.R
# Then, in examples/migration, remove cases/ and run: pyrlm record analysis.R --out cases

set.seed(1)
n <- 48
visits <- data.frame(
  patient = sample(n),
  clinic = sample(rep(c("North", "South", "West"), n / 3)),
  arm = sample(rep(c("placebo", "low", "high"), n / 3)),
  date = as.Date("2024-01-01") + sample(300, n),
  age = sample(16:80, n, replace = TRUE),
  weight_kg = round(rnorm(n, 75, 12), 1),
  marker = round(rlnorm(n), 3),
  readings = sample(5, n, replace = TRUE),
  comment = sample(c("none", "late", NA), n, replace = TRUE, prob = c(8, 1, 1))
)
effect <- c(placebo = 0, low = -4, high = -9)[visits$arm]
visits$pressure <- with(visits, round(110 + 0.3 * age + 0.1 * weight_kg + effect + 3 * rt(n, 3), 2))
visits$weight_kg[c(5, 17)] <- -99 # the code for a missing value
write.csv(visits, "examples/migration/visits.csv", row.names = FALSE)
