# R functions that compare() calls in the embedded R, after recorder.R is sourced.

compute_case_json <- function(fun, arguments, seed, call) {
  # A psi written in Python is no obstacle, since R calls back into Python.
  pyrlm_recorder$compute_case_json(fun, arguments, as.integer(seed), call, obstacle = NULL)
}

as_psi <- function(callback) {
  function(u, deriv = 0) {
    value <- callback(as.double(u), deriv)
    if (is.character(value)) stop(value)
    value
  }
}

as_factor <- function(codes, levels, kind) {
  codes <- replace(as.integer(codes) + 1L, codes < 0, NA)
  if (kind == "text") return(levels[codes])
  structure(codes, levels = levels, class = c(if (kind == "ordered") kind, "factor"))
}

as_time <- function(x, kind, unit) {
  switch(kind, date = .Date(x), datetime = .POSIXct(x, unit), duration = .difftime(x, unit))
}

as_frame <- function(columns) data.frame(columns, check.names = FALSE)

# An environment that holds these functions and nothing else, so that a formula can call in R only
# what it can call in pyrlm.
make_restricted_environment <- function(names) {
  allowed <- new.env(parent = emptyenv())
  for (name in c(names, "~", "$", "list", "pi", "T", "F")) {
    namespaces <- list(asNamespace("splines"), asNamespace("stats"), baseenv())
    namespace <- Find(function(namespace) exists(name, namespace, inherits = FALSE), namespaces)
    if (!is.null(namespace)) assign(name, get(name, namespace), allowed)
  }
  allowed[["::"]] <- function(package, name) get(as.character(substitute(name)), allowed)
  allowed
}

# The arguments that rlm's formula method gives to its default method. As in lm, and unlike rlm,
# unused factor levels are dropped. Weights and subset are expressions if they are text.
build_model <- function(formula, data, row_names, weights, subset, contrasts, functions, zone) {
  # pyrlm reads a literal time in the zone of the data, and R in that of the session.
  old_zone <- Sys.getenv("TZ", NA)
  on.exit(if (is.na(old_zone)) Sys.unsetenv("TZ") else Sys.setenv(TZ = old_zone))
  Sys.setenv(TZ = zone)
  # The parentheses let an expression span several lines.
  to_language <- function(x) if (is.character(x)) str2lang(paste0("(", x, "\n)"))[[2]] else x
  formula <- eval(to_language(formula), make_restricted_environment(functions))
  # A numeric frame as a whole term is a matrix.
  for (name in intersect(names(data), all.vars(formula))) {
    variables <- attr(stats::terms(formula, allowDotAsName = TRUE), "variables")
    is_term <- name %in% as.character(variables)
    if (is_term && is.data.frame(data[[name]])) data[[name]] <- as.matrix(data[[name]])
  }
  data <- structure(data, class = "data.frame", row.names = make.unique(row_names))
  frame <- do.call(stats::model.frame, list(
    formula, data,
    weights = to_language(weights), subset = to_language(subset), na.action = stats::na.omit,
    drop.unused.levels = TRUE
  ))
  contrasts <- lapply(contrasts, function(coding) {
    if (is.character(coding)) getExportedValue("stats", coding) else coding
  })
  x <- stats::model.matrix(attr(frame, "terms"), frame, if (length(contrasts)) contrasts)
  offset <- stats::model.offset(frame)
  weights <- stats::model.weights(frame)
  list(
    x = x,
    y = as.double(stats::model.response(frame)) - if (is.null(offset)) 0 else as.double(offset),
    weights = if (is.null(weights)) rep(1, nrow(x)) else as.double(weights)
  )
}
