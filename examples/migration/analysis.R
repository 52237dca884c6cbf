# A small analysis of simulated clinic visits. port.py is the same analysis in Python.

library(MASS)
source("R/prepare.R")
source("R/models.R")

visits <- read_visits("visits.csv")
main <- rlm(pressure ~ arm + age_z + weight_kg, visits, weights = readings)
trend <- rlm(pressure ~ date + log(marker), visits, psi = psi.bisquare, maxit = 50)
clinics <- lapply(split(visits, visits$clinic), fit_clinic)

set.seed(42)
resistant <- ltsreg(pressure ~ age + weight_kg + marker, visits)
efficient <- rlm(pressure ~ age + weight_kg + marker, visits, method = "MM")
print(coef(main))
