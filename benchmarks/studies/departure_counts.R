# Prints, as JSON, the model matrix of each real data set with R's default M and MM coefficients.
# departure_counts.py runs it. The data come from the installed packages; their help pages give the
# sources.

models <- list(
  datasets = list(
    airquality = Ozone ~ Solar.R + Wind + Temp, attenu = log(accel) ~ mag + log(dist),
    attitude = rating ~ ., cars = dist ~ speed, ChickWeight = weight ~ Time + Diet,
    chickwts = weight ~ feed, CO2 = uptake ~ log(conc) + Type + Treatment, faithful = eruptions ~ waiting,
    freeny = y ~ ., InsectSprays = count ~ spray, iris = Sepal.Length ~ ., LifeCycleSavings = sr ~ .,
    Loblolly = height ~ age, longley = Employed ~ ., mtcars = mpg ~ wt + hp, npk = yield ~ N + P + K,
    Orange = circumference ~ age, PlantGrowth = weight ~ group, Puromycin = rate ~ log(conc) + state,
    quakes = stations ~ mag + depth, rock = log(perm) ~ ., sleep = extra ~ group,
    stackloss = stack.loss ~ ., swiss = Fertility ~ ., ToothGrowth = len ~ supp + dose,
    trees = Volume ~ ., USArrests = Murder ~ ., warpbreaks = breaks ~ wool + tension,
    women = weight ~ height
  ),
  MASS = list(
    Animals = log(brain) ~ log(body), anorexia = Postwt ~ Prewt + Treat,
    birthwt = bwt ~ age + lwt + smoke + factor(race), Boston = medv ~ ., cabbages = VitC ~ .,
    Cars93 = MPG.city ~ Weight + Horsepower, cats = Hwt ~ ., cement = y ~ .,
    cpus = perf ~ syct + mmin + mmax + cach + chmin + chmax, crabs = BD ~ CL + sp + sex,
    forbes = pres ~ bp, GAGurine = log(GAG) ~ Age, genotype = Wt ~ ., geyser = waiting ~ duration,
    hills = time ~ dist + climb, mammals = brain ~ body, michelson = Speed ~ Expt,
    nlschools = lang ~ IQ + SES, oats = Y ~ N + V, phones = calls ~ year, quine = Days ~ .,
    road = deaths ~ ., Rubber = loss ~ ., steam = log(Press) ~ Temp,
    UScereal = calories ~ protein + fat + carbo + sugars, UScrime = y ~ M + Ed + Po1 + Ineq + Prob,
    whiteside = Gas ~ Insul * Temp
  ),
  robustbase = list(
    aircraft = Y ~ ., airmay = Y ~ ., alcohol = logSolubility ~ ., cloud = CloudPoint ~ .,
    coleman = Y ~ ., delivery = delTime ~ ., education = Y ~ X1 + X2 + X3, heart = clength ~ .,
    kootenay = Newgate ~ Libby, lactic = Y ~ X, milk = X4 ~ ., NOxEmissions = LNOx ~ LNOxEm + sqrtWS,
    pension = Reserves ~ Income, phosphor = plant ~ ., pilot = Y ~ X, salinity = Y ~ .,
    starsCYG = log.light ~ log.Te, toxicity = toxicity ~ .,
    wagnerGrowth = y ~ PA + GPA + HS + GHS + Region + Period, wood = y ~ .
  ),
  boot = list(
    calcium = cal ~ time, catsM = Hwt ~ Bwt, ducks = plumage ~ behaviour,
    nuclear = log(cost) ~ date + log(cap) + ne + ct + log(cum.n) + pt, poisons = time ~ poison + treat,
    survival = log(surv) ~ dose, urine = calc ~ gravity + ph + urea
  ),
  carData = list(
    Anscombe = education ~ ., Davis = weight ~ height + sex, Duncan = prestige ~ income + education,
    Freedman = crime ~ log(population) + nonwhite + density, Leinhardt = log(infant) ~ log(income) + oil,
    Ornstein = interlocks ~ log(assets) + sector + nation, Prestige = prestige ~ education + income + type,
    Robey = tfr ~ ., Sahlins = acres ~ consumers, Salaries = salary ~ rank + discipline + yrs.service,
    SLID = log(wages) ~ education + age + sex, States = SATM ~ percent + pay,
    UN = log(infantMortality) ~ log(ppgdp)
  )
)

format_numbers <- function(values) sprintf("[%s]", paste(sprintf("%.17g", values), collapse = ","))

for (package in names(models)) {
  for (name in names(models[[package]])) {
    data <- get(data(list = name, package = package, envir = environment()))
    frame <- model.frame(models[[package]][[name]], as.data.frame(data), drop.unused.levels = TRUE)
    x <- model.matrix(attr(frame, "terms"), frame)
    y <- as.double(model.response(frame))
    coefficients <- vapply(c("M", "MM"), FUN.VALUE = "", function(method) {
      set.seed(1)
      fit <- tryCatch(suppressWarnings(MASS::rlm(x, y, method = method)), error = function(e) NULL)
      if (is.null(fit)) "null" else format_numbers(coef(fit))
    })
    cat(sprintf(
      '{"name": "%s::%s", "x": %s, "y": %s, "M": %s, "MM": %s}\n',
      package, name, format_numbers(t(x)), format_numbers(y), coefficients[["M"]], coefficients[["MM"]]
    ))
  }
}
