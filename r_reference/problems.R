# The data behind the cases: a model matrix x and a response y for each name.

make_problem <- function(formula, data) {
  frame <- model.frame(formula, data, drop.unused.levels = TRUE)
  list(x = model.matrix(formula, frame), y = as.double(model.response(frame)))
}

load_robustbase_data <- function(name) {
  get(data(list = name, package = "robustbase", envir = environment()))
}

real <- list(
  airquality = make_problem(Ozone ~ Solar.R + Wind + Temp, airquality),
  animals = make_problem(log(brain) ~ log(body), MASS::Animals),
  attitude = make_problem(rating ~ ., attitude),
  cars = make_problem(dist ~ speed, cars),
  chem = make_problem(chem ~ 1, list(chem = MASS::chem)),
  chickwts = make_problem(weight ~ feed, chickwts),
  coleman = make_problem(Y ~ ., load_robustbase_data("coleman")),
  cpus = make_problem(perf ~ syct + mmin + mmax + cach + chmin + chmax, MASS::cpus),
  delivery = make_problem(delTime ~ ., load_robustbase_data("delivery")),
  forbes = make_problem(pres ~ bp, MASS::forbes),
  hbk = make_problem(Y ~ ., load_robustbase_data("hbk")),
  hills = make_problem(time ~ dist + climb, MASS::hills),
  kootenay = make_problem(Newgate ~ Libby, load_robustbase_data("kootenay")),
  longley = make_problem(Employed ~ ., longley),
  mtcars = make_problem(mpg ~ wt + hp + factor(cyl), mtcars),
  phones = make_problem(calls ~ year, MASS::phones),
  salinity = make_problem(Y ~ ., load_robustbase_data("salinity")),
  savings = make_problem(sr ~ ., LifeCycleSavings),
  stackloss = make_problem(stack.loss ~ ., stackloss),
  stars = make_problem(log.light ~ log.Te, load_robustbase_data("starsCYG")),
  swiss = make_problem(Fertility ~ ., swiss),
  trees = make_problem(Volume ~ Girth + Height, trees),
  warpbreaks = make_problem(breaks ~ wool * tension, warpbreaks),
  whiteside = make_problem(Gas ~ Insul / Temp - 1, MASS::whiteside),
  wood = make_problem(y ~ ., load_robustbase_data("wood"))
)

# A tenth of the rows are outliers. Rounding keeps the files small and the same under any BLAS.
make_contaminated <- function(seed, n, p, leverage = 0, noise = rnorm) {
  set.seed(seed)
  x <- cbind(1, matrix(round(rnorm(n * (p - 1)), 3), n))
  y <- rowSums(x) + noise(n)
  outliers <- seq_len(n %/% 10)
  y[outliers] <- y[outliers] + 10
  x[outliers, p] <- round(x[outliers, p] + leverage, 3)
  list(x = x, y = round(y, 4))
}

make_rare_levels <- function(count) {
  set.seed(1)
  g <- factor(c(seq_len(count), rep(0, 200 - count)))
  make_problem(y ~ x + g, list(g = g, x = round(rnorm(200), 3), y = round(rnorm(200), 3)))
}

# Three levels of 20 rows, and a baseline level with the given responses.
make_small_level <- function(responses) {
  set.seed(3)
  g <- factor(c(rep(1:3, each = 20), rep(0, length(responses))))
  make_problem(y ~ g, list(g = g, y = c(round(rnorm(60), 3), responses)))
}

# Each distinct row once, with its count. The outliers are 10% of the cases, but over 40% of the rows.
frequency_table <- local({
  set.seed(1)
  x <- sample(0:3, 200, replace = TRUE)
  y <- round(2 * x + rnorm(200, sd = 1.5)) + c(sample(10:60, 20), rep(0, 180))
  cells <- aggregate(list(count = rep(1, 200)), list(x = x, y = y), sum)
  c(make_problem(y ~ x, cells), list(counts = cells$count))
})

synthetic <- local({
  line <- list(x = cbind(1, 1:20), y = 2 + 3 * (1:20))
  list(
    n12p2 = make_contaminated(1, 12, 2),
    n30p3 = make_contaminated(2, 30, 3),
    leverage = make_contaminated(3, 40, 3, leverage = 8),
    cauchy = make_contaminated(4, 41, 2, noise = rcauchy),
    n60p8 = make_contaminated(5, 60, 8),
    # choose(100, 2) is the last count under 5000, so these two fall on either side of "best".
    n100p2 = make_contaminated(6, 100, 2),
    n101p2 = make_contaminated(7, 101, 2),
    n700p3 = make_contaminated(8, 700, 3),
    line = line,
    most_on_line = within(line, y[c(2, 7, 11, 15, 19)] <- c(50, -20, 90, 0, 10)),
    most_zero = within(line, y <- c(rep(0, 15), 5, -7, 9, 20, -3)),
    # Exactly (n - p)/2 rows are off y = -2: just enough to keep R's S scale above 0.
    barely_off_line = make_problem(y ~ x, list(
      x = c(3, 3, 0, 0, 3, 1, 1, 0, 2, 4, 3, 0), y = c(-2, -6, -3, -7, 2, -2, -2, -2, -3, -2, -2, -2)
    )),
    # Level "c" has two rows, and both are gross outliers.
    lost_level = make_problem(y ~ g + x, list(
      g = rep(c("a", "b", "c"), c(9, 9, 2)), x = round(sin(1:20), 4),
      y = c(round(cos(1:18 * 3), 4), -50, 50)
    )),
    # Three levels fit exactly, and do not determine the last. R weights its rows by s/|r|,
    # and only large values there keep eight digits under so small a scale.
    open_level = make_problem(y ~ g * x, within(list(g = rep(1:4, each = 9), x = round(sin(1:36), 4)), {
      y <- g / 7 + g * x / 3 + (g == 4) * 1e5 * c(50, round(cos(2:9 * 3), 4))
      g <- factor(g)
    })),
    small_level = make_small_level(c(0.7, -0.37, 49.64)),
    level_of_five = make_small_level(c(0.7, -0.37, 1.1, 49.64, 50.2)),
    frequencies = frequency_table[c("x", "y")],
    rare1 = make_rare_levels(1),
    rare2 = make_rare_levels(2)
  )
})

problems <- c(real, synthetic)
