fit_clinic <- function(visits) {
  rlm(pressure ~ age, visits, maxit = 50)
}
