# Saves R's model matrix for each formula in a list. It needs only base R. From the root:
#   Rscript r_reference/formulas.R r_reference/formulas.txt fixtures/formulas/matrices.json
library(splines)
script_path <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(script_path), "../pyrlm/parity/recorder.R"))
paths <- commandArgs(trailingOnly = TRUE)
Sys.setenv(TZ = "UTC")
invisible(icuSetCollate(locale = "en_US"))

make_columns <- function(n, spread) {
  draw <- function(values) sample(rep_len(values, n))
  normal <- function() round(spread * rnorm(n), 2)
  positive <- function() round(runif(n, 1, 9), 2)
  columns <- list(
    y = positive(), x = normal(), z = normal(), w = positive(), k = draw(1:5),
    a = factor(draw(c("u", "v"))), b = factor(draw(c("p", "q", "r")), c("r", "p", "q")),
    o = ordered(draw(c("low", "mid", "high", "top")), c("low", "mid", "high", "top")),
    L = draw(c(TRUE, FALSE)), text = draw(c("placebo", "Treated", "control")),
    marks = draw(c("a b", "ab", "A", "a", "a_b", "a-b", "é", "f", "10", "2", "<5", "Z")),
    unused = factor(draw(c("s", "t")), c("never", "s", "t")),
    gap = replace(normal(), c(2, 5), NA), holes = replace(draw(c("m", "n")), 3, NA),
    Air.Flow = positive(), Acid.Conc. = normal(), lambda = normal(), `my var` = positive(),
    `größe` = normal(), day = as.Date("2020-01-01") + draw(1:400),
    stamp = as.POSIXct("2020-01-01", tz = "UTC") + 3600.5 * draw(1:400),
    M = cbind(normal(), normal()), named = cbind(p = normal(), q = normal()), one = cbind(normal())
  )
  columns$d <- data.frame(y = positive(), x = normal(), g = draw(c("e", "f")))
  columns$accents <- draw(c("pèche", "péche", "Péche", "pêche", "ß", "ss", "ø", "å", "ä", "ё", "ж"))
  columns$tokyo <- as.POSIXct("2020-01-01", tz = "Asia/Tokyo") + 12600 * draw(1:100)
  columns$iso <- format(columns$day + draw(1:9))
  columns$dotted <- format(columns$stamp, "%d.%m.%Y %H:%M")
  columns$wait <- columns$day - as.Date("2019-12-01")
  columns$wide <- rbind(normal(), normal())
  columns
}

set.seed(1)
fitted_data <- make_columns(16, spread = 1)
new_data <- make_columns(5, spread = 1.5)
dot_columns <- c("y", "x", "z", "w", "b", "L")

# Makes every vector a JSON array of strings or numbers, and every matrix an array of columns.
as_arrays <- function(x) {
  if (is.matrix(x)) x <- lapply(seq_len(ncol(x)), function(j) x[, j])
  if (is.list(x)) return(lapply(x, as_arrays))
  if (!is.null(x)) I(if (is.character(x)) x else as.numeric(x))
}

describe_column <- function(x) {
  if (is.data.frame(x)) return(list(class = "data.frame", values = lapply(x, describe_column)))
  values <- if (is.factor(x)) as.character(x) else x
  list(class = class(x)[1], values = values, levels = levels(x), names = colnames(x),
       zone = attr(x, "tzone"))
}

# R's safe prediction reaches only the outermost call, and only poly, scale, bs and ns. Where it
# would recompute a mean or breaks from the new data, there is no reference to compare with.
data_dependent_pattern <-
  paste0("(mean|sd|median|quantile|rank)\\(|cut\\([^,]*, [0-9]|labels = \"|relevel|",
         "as.numeric\\((b|inter)|\\[1[],]|m..\\(day|stamp - tokyo|\\[[0-9]+:")

build_new_matrix <- function(line, frame, x) {
  if (grepl(data_dependent_pattern, line)) return(NULL)
  # With the response on the right as well, R's matrix for new data has columns left unfilled.
  if (grepl("~.* y", line)) return(NULL)
  terms <- delete.response(terms(frame))
  levels <- .getXlevels(terms(frame), frame)
  new_frame <- model.frame(terms, new_data, xlev = levels, na.action = na.pass)
  if (!length(new_frame)) new_frame <- model.frame(terms, data.frame(n = 1:5))
  list(x = model.matrix(terms, new_frame, attr(x, "contrasts")), offset = model.offset(new_frame))
}

run_case <- function(line) {
  parts <- strsplit(line, "; ")[[1]]
  arguments <- lapply(sub("^\\w+ = ", "", parts[-1]), str2lang)
  names(arguments) <- sub(" = .*", "", parts[-1])
  contrasts <- eval(arguments$contrasts)
  arguments$contrasts <- NULL
  formula <- as.formula(parts[1])
  data <- if ("." %in% all.vars(formula)) fitted_data[dot_columns] else fitted_data
  if (is.null(arguments$row)) arguments$row <- seq_along(data$y)
  frame <- do.call(model.frame, c(list(formula, data, drop.unused.levels = TRUE), arguments))
  x <- model.matrix(terms(frame), frame, contrasts)
  list(
    names = as.character(colnames(x)), assign = attr(x, "assign"),
    terms = attr(terms(frame), "term.labels"), x = x, y = as.numeric(model.response(frame)),
    offset = model.offset(frame), weights = model.weights(frame), rows = frame$`(row)` - 1,
    omitted = length(attr(frame, "na.action")), contrasts = contrasts,
    new = tryCatch(build_new_matrix(line, frame, x), error = function(error) NULL)
  )
}

lines <- grep("^[^#]", readLines(paths[1], encoding = "UTF-8"), value = TRUE)
cases <- lapply(setNames(nm = lines), function(line) {
  tryCatch(suppressWarnings(run_case(line)), error = function(e) list(error = conditionMessage(e)))
})
reference <- as_arrays(list(
  dot_columns = dot_columns, data = lapply(fitted_data, describe_column),
  new_data = lapply(new_data, describe_column), cases = cases
))
writeLines(pyrlm_recorder$to_json(c(r = R.version.string, reference)), paths[2])
