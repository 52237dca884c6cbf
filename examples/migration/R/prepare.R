read_visits <- function(path) {
  visits <- read.csv(path, na.strings = c("NA", "-99"))
  visits <- visits[visits$age >= 18, ]
  visits$date <- as.Date(visits$date)
  visits$arm <- factor(visits$arm, c("placebo", "low", "high"))
  visits$age_z <- (visits$age - mean(visits$age)) / sd(visits$age)
  visits[order(visits$patient), ]
}
