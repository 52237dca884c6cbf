# Saves calls of MASS's rlm, lqs, ltsreg and lmsreg, and of robustbase's lmrob, as cases for
# `pyrlm verify`. It needs no other package, and is one file so that it can be copied elsewhere.
#
#   source("recorder.R")
#   pyrlm_recorder$start("cases")
#   ... your analysis ...
#   pyrlm_recorder$stop()
#
# A case holds the data of its call.

pyrlm_recorder <- local(envir = new.env(parent = baseenv()), {
  # JSON ------------------------------------------------------------------------------------------

  encode_numbers <- function(x) {
    x <- as.double(x)
    # Seventeen digits always give the same double back. Fewer do when x is the correctly rounded
    # quotient of two exact numbers. Reading the text back would not tell: R's parser is inexact.
    is_short <- is.finite(x) & abs(x) < 1e9 & round(x * 1e6) / 1e6 == x
    text <- sprintf(c("%.17g", "%.15g")[is_short + 1], x)
    text[text == "-0"] <- "-0.0"
    text[!is.finite(x)] <- sprintf('"%s"', text[!is.finite(x)])
    text[is.na(x) & !is.nan(x)] <- "null"
    text
  }

  encode_strings <- function(x) {
    if (!anyNA(x) && !any(grepl('[^ !#-[^-~]', x, perl = TRUE, useBytes = TRUE))) {
      return(sprintf('"%s"', x))
    }
    vapply(enc2utf8(x), USE.NAMES = FALSE, FUN.VALUE = "", function(string) {
      if (is.na(string)) return("null")
      units <- iconv(string, "UTF-8", "UTF-16BE", sub = "", toRaw = TRUE)[[1]]
      codes <- colSums(matrix(as.integer(units), 2) * c(256, 1))
      is_plain <- codes >= 32 & codes < 127 & codes != 34 & codes != 92
      text <- sprintf("\\u%04x", codes)
      text[is_plain] <- intToUtf8(codes[is_plain], multiple = TRUE)
      text[codes == 34] <- '\\"'
      paste0('"', paste(text, collapse = ""), '"')
    })
  }

  # A named list is an object, and I() keeps a vector of one element an array.
  to_json <- function(x, indent = "") {
    if (is.null(x)) return("null")
    if (is.list(x)) {
      inner <- paste0(indent, " ")
      items <- vapply(x, to_json, "", inner)
      named <- !is.null(names(x))
      if (named) items <- sprintf("%s: %s", encode_strings(names(x)), items)
      body <- if (length(x)) paste0("\n", paste0(inner, items, collapse = ",\n"), "\n", indent)
      return(if (named) paste0("{", body, "}") else paste0("[", body, "]"))
    }
    items <- if (is.character(x)) {
      encode_strings(x)
    } else if (is.logical(x)) {
      ifelse(is.na(x), "null", tolower(x))
    } else {
      encode_numbers(x)
    }
    if (length(x) == 1 && !inherits(x, "AsIs")) return(items)
    paste0("[", paste(items, collapse = ","), "]")
  }

  as_number_array <- function(x) if (!is.null(x)) I(as.double(x))

  # R's result ------------------------------------------------------------------------------------

  get_random_state <- function() get0(".Random.seed", globalenv(), inherits = FALSE)

  set_random_state <- function(state) {
    if (!is.null(state)) {
      assign(".Random.seed", state, globalenv())
    } else if (!is.null(get_random_state())) {
      rm(".Random.seed", envir = globalenv())
    }
  }

  flush_translations <- function() {
    if (getRversion() >= "4.2.0") return(bindtextdomain(NULL))
    # gettext also drops its cache when a domain is bound to another directory.
    bindtextdomain("pyrlm", tempfile())
  }

  # Evaluates `code` with English messages, which are the ones that pyrlm repeats.
  with_english_messages <- function(code) {
    language <- Sys.getenv("LANGUAGE", NA)
    on.exit({
      if (is.na(language)) Sys.unsetenv("LANGUAGE") else Sys.setenv(LANGUAGE = language)
      flush_translations()
    })
    Sys.setenv(LANGUAGE = "en")
    flush_translations()
    code
  }

  compute_rlm_fields <- function(arguments) {
    # rlm does not return its lqs start, so an untraced copy of it gets an lqs that captures it.
    start <- NULL
    rlm <- MASS:::rlm.default
    if (isS4(rlm)) rlm <- rlm@original
    capture_start <- function(...) start <<- MASS::lqs(...)
    environment(rlm) <- list2env(list(lqs = capture_start), parent = asNamespace("MASS"))
    # rlm names a vector after its text in the call, which do.call would make far too long.
    arguments$x <- as.matrix(arguments$x)
    # summary() reads wt.method from the text of the call, where do.call puts its value.
    fit <- do.call(rlm, arguments)
    std_errors <- tryCatch(
      suppressWarnings(MASS:::summary.rlm(fit, correlation = FALSE)$coefficients[, 2]),
      error = function(e) NULL
    )
    c(
      lapply(FUN = as_number_array, list(
        coefficients = fit$coefficients, std_errors = std_errors, residuals = fit$residuals,
        wresid = fit$wresid, fitted_values = fit$fitted.values, w = fit$w,
        conv = as.double(fit$conv)
      )),
      list(s = fit$s, converged = fit$converged, rank = fit$rank),
      if (!is.null(start)) get_search_fields(start)
    )
  }

  compute_lqs_fields <- function(arguments) {
    arguments$x <- as.matrix(arguments$x)
    fit <- do.call(MASS::lqs, arguments)
    c(
      lapply(FUN = as_number_array, list(
        # MASS spells the name of the refined coefficients so.
        coefficients = fit$coefficients, refined_coefficients = fit[["coefficents"]],
        residuals = fit$residuals, fitted_values = fit$fitted.values, scale = fit$scale
      )),
      get_search_fields(fit)[c("crit", "bestone", "sing")]
    )
  }

  # lmrob has only a formula interface. A first column of ones becomes the formula's intercept.
  compute_lmrob_fields <- function(arguments) {
    x <- as.matrix(arguments$x)
    is_constant <- apply(x, 2, function(column) all(column == column[1]))
    has_intercept <- isTRUE(is_constant[1] && x[1] == 1)
    data <- list(y = arguments$y, x = unname(x[, seq_len(ncol(x)) > has_intercept, drop = FALSE]))
    formula <- if (!has_intercept) y ~ x - 1 else if (ncol(x) > 1) y ~ x else y ~ 1
    arguments[c("x", "y")] <- NULL
    names(arguments) <- sub("^n.resample$", "nResample", names(arguments))
    arguments <- c(list(formula, data), Filter(length, arguments))
    fit <- do.call(robustbase::lmrob, arguments, envir = asNamespace("stats"))
    start <- fit
    while (is.list(start) && is.null(start[["k.iter"]])) {
      start <- if (is.null(start[["init.S"]])) start[["init"]] else start[["init.S"]]
    }
    is_kept <- !is.na(fit$coefficients)
    expand <- function(values) {
      if (length(values) == length(is_kept)) return(values)
      replace(fit$coefficients, is_kept, if (length(values) == sum(is_kept)) values else NA)
    }
    # A chain that ends with S has only its final residuals, which are on the original scale.
    weights <- if (identical(start, fit)) arguments[["weights"]]
    residuals <- if (is.null(weights)) start$residuals else (start$residuals * sqrt(weights))[weights > 0]
    has_r_squared <- fit$converged && (has_intercept || !any(is_constant))
    Filter(length, c(
      lapply(FUN = as_number_array, list(
        coefficients = fit$coefficients, std_errors = expand(sqrt(diag(as.matrix(fit$cov)))),
        residuals = fit$residuals, fitted_values = fit$fitted.values, w = fit$rweights,
        start_coefficients = if (!is.null(start)) expand(start$coefficients),
        start_residuals = residuals
      )),
      list(
        s = fit$scale, converged = fit$converged, rank = fit$rank, iter = fit[["iter"]],
        start_scale = start$scale, k_iter = start$k.iter,
        r_squared = if (has_r_squared) suppressWarnings(summary(fit)$r.squared)
      )
    ))
  }

  get_search_fields <- function(fit) {
    list(
      start_coefficients = as_number_array(fit$coefficients), crit = fit$crit,
      bestone = I(fit$bestone), sing = as.numeric(sub(" .*", "", fit$sing))
    )
  }

  # Runs the call from the current random state, and advances that state.
  run_call <- function(fun, arguments) {
    warnings <- character()
    capture_warning <- function(w) {
      warnings <<- c(warnings, conditionMessage(w))
      invokeRestart("muffleWarning")
    }
    compute_fields <- r_functions[[fun]]$compute_fields
    result <- with_english_messages(tryCatch(
      c(kind = fun, withCallingHandlers(compute_fields(arguments), warning = capture_warning)),
      error = function(e) list(kind = "error", error = conditionMessage(e))
    ))
    c(result, list(warnings = I(warnings)))
  }

  # A case ----------------------------------------------------------------------------------------

  is_numeric <- function(value) is.numeric(value) || is.logical(value)

  # Whether the case format can store the value.
  is_storable <- function(name, value) {
    is_scalar <- function(v) is.null(v) || length(v) == 1 && (is_numeric(v) || is.character(v))
    switch(name,
      x = is_numeric(as.matrix(value)),
      y = , w = is_numeric(value) && NCOL(value) == 1,
      weights = is.null(value) || is_numeric(value),
      init = is_numeric(value) || is.character(value) && length(value) == 1 ||
        is.list(value) && identical(names(value), c("coefficients", "scale")),
      tuning.chi = , tuning.psi = is_numeric(value),
      lqs.control = is.null(value) || is.list(value) && all(vapply(value, is_scalar, NA)) &&
        length(names(value)) == length(value),
      is_scalar(value)
    )
  }

  # Why pyrlm could not repeat the call, or NULL.
  find_obstacle <- function(arguments) {
    psi <- arguments[["psi"]]
    if (identical(psi, "ggw")) return("pyrlm does not implement the loss ggw")
    if (identical(arguments[["init"]], list())) return("init is the result of lmrob.S or lmrob.M.S")
    is_known <- !is.function(psi) && all(psi %in% c(psi_names, lmrob_psi_names))
    if (!is_known) return("psi is not one of MASS's functions")
    if (!is.null(arguments[["lqs.control"]][["seed"]])) return("lqs.control has an invalid seed")
    unsupported <- names(arguments)[!mapply(is_storable, names(arguments), arguments)]
    if (length(unsupported)) sprintf("'%s' has a type that pyrlm does not accept", unsupported[1])
  }

  # R matches a choice partially, and reads the full vector of choices as the first.
  expand_choices <- function(arguments, choices) {
    for (name in intersect(names(choices), names(arguments))) {
      given <- arguments[[name]]
      choice <- tryCatch(match.arg(given, choices[[name]]), error = function(e) given)
      arguments[name] <- list(choice)
    }
    arguments
  }

  encode_options <- function(arguments) {
    options <- arguments[!names(arguments) %in% c("x", "y", "weights")]
    names(options) <- chartr(".", "_", names(options))
    for (name in intersect(c("w", "init"), names(options))) {
      if (is_numeric(options[[name]])) options[[name]] <- as_number_array(options[[name]])
    }
    if (is.list(options[["init"]])) {
      options$init$coefficients <- as_number_array(options$init$coefficients)
    }
    # An empty list is a request for lqs's own defaults, and has to stay an object.
    if (identical(options[["lqs_control"]], list())) names(options$lqs_control) <- character()
    options
  }

  # For a departure of pyrlm's default from R, the corrected call whose result the default must
  # equal. Each function returns that call's arguments, or NULL if the departure does not apply.
  reference_calls <- list(
    "iteration limit" = function(fun, arguments, result) {
      if (fun == "rlm" && isFALSE(result$converged) && is.null(arguments[["maxit"]])) {
        c(arguments, maxit = 500)
      }
    },
    "case weights" = function(fun, arguments, result) {
      counts <- arguments[["weights"]]
      is_mm <- identical(arguments[["method"]], "MM") && identical(arguments[["wt.method"]], "case")
      # The bound keeps the case's file small. Above it, the default is checked by its equations.
      if (!is_mm || all(counts == 1) || any(counts %% 1 != 0) || sum(counts) > 5000) return(NULL)
      rows <- rep(seq_along(counts), counts)
      arguments[c("x", "y")] <- list(as.matrix(arguments$x)[rows, , drop = FALSE], arguments$y[rows])
      arguments[!names(arguments) %in% c("weights", "wt.method", "w")]
    },
    "zero weights" = function(fun, arguments, result) {
      is_used <- arguments[["weights"]] > 0
      if (fun != "rlm" || all(is_used) || result$kind == "error") return(NULL)
      for (name in intersect(c("y", "weights", "w"), names(arguments))) {
        arguments[[name]] <- arguments[[name]][is_used]
      }
      arguments$x <- as.matrix(arguments$x)[is_used, , drop = FALSE]
      arguments
    }
  )

  compute_references <- function(fun, arguments, result, state) {
    references <- lapply(reference_calls, function(correct_call) {
      corrected <- tryCatch(correct_call(fun, arguments, result), error = function(e) NULL)
      if (is.null(corrected)) return(NULL)
      set_random_state(state)
      reference <- run_call(fun, corrected)
      has_stream <- reference$kind != "error" && !is.null(result$next_uniform)
      c(reference, if (has_stream) list(next_uniform = stats::runif(1)))
    })
    Filter(length, references)
  }

  # The case for one call of `fun`. `seed` is for set.seed(), or is a .Random.seed.
  # The session's random state is left as it was.
  make_case <- function(fun, arguments, seed, call, obstacle = find_obstacle(arguments),
                        source = NULL, model = NULL) {
    arguments <- expand_choices(arguments, r_functions[[fun]]$choices)
    session_state <- get_random_state()
    on.exit(set_random_state(session_state))
    if (length(seed) == 1) {
      set.seed(seed, "Mersenne-Twister", "Inversion", "Rejection")
    } else {
      set_random_state(seed)
    }
    state <- get_random_state()
    result <- if (is.null(obstacle)) run_call(fun, arguments)
    # A search of all subsets draws nothing, but that of the repeated rows may.
    has_repeated_call <- is.null(obstacle) && result$kind != "error" &&
      !is.null(reference_calls[["case weights"]](fun, arguments, result))
    if (identical(state, get_random_state()) && !has_repeated_call) {
      seed <- NULL
    } else if (state[1] %% 100 != 3) {
      obstacle <- sprintf("the random generator is %s, not Mersenne-Twister", RNGkind()[1])
    } else {
      # Subsets take uniforms alone, so the kinds for rnorm() and sample() do not matter.
      if (length(seed) > 1) seed[1] <- 10403L
      if (result$kind != "error") result$next_uniform <- stats::runif(1)
    }
    package <- r_functions[[fun]]$package
    versions <- list(R = format(getRversion()))
    versions[[package]] <- unname(getNamespaceVersion(package))
    case <- list(pyrlm_case = 2, "function" = fun, call = call, versions = versions)
    case$source <- source
    if (!is.null(obstacle)) return(c(case, obstacle = obstacle))
    x <- as.matrix(arguments$x)
    options <- encode_options(arguments)
    if (is.function(options[["psi"]])) options$psi <- NULL
    case$model <- model
    references <- compute_references(fun, arguments, result, state)
    if (length(references)) case$references <- references
    c(case, list(
      options = options, seed = seed, columns = I(paste(colnames(x))),
      x = lapply(seq_len(ncol(x)), function(j) as_number_array(x[, j])),
      y = I(as.double(arguments$y)),
      weights = as_number_array(arguments[["weights"]]), result = result
    ))
  }

  # The formula -----------------------------------------------------------------------------------

  # If a formula calls only these, each row of its matrix depends on that row of the data alone.
  rowwise_functions <- c(
    "~", "+", "-", "*", "/", "^", ":", "(", "$", "%in%", "<", "<=", ">", ">=", "==", "!=", "&", "|",
    "!", "I", "offset", "log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos",
    "factor", "as.factor", "ifelse", "pmin", "pmax"
  )

  # The variables of an expression. Each is a path: "x" for x, and c("d", "x") for d$x.
  find_paths <- function(node) {
    if (is.name(node)) return(if (nzchar(node)) list(as.character(node)))
    if (!is.call(node)) return(NULL)
    if (!identical(node[[1]], quote(`$`))) return(do.call(c, lapply(as.list(node)[-1], find_paths)))
    paths <- find_paths(node[[2]])
    is_path <- all(setdiff(all.names(node[[2]]), unlist(paths)) == "$")
    if (is_path) lapply(paths, c, as.character(node[[3]])) else paths
  }

  # The entry of a variable's `rows`, or NULL if the format has no type for it.
  describe_variable <- function(path, value, rows) {
    types <- c(
      ordered = is.ordered(value), factor = is.factor(value), character = is.character(value),
      Date = inherits(value, "Date"), POSIXct = inherits(value, "POSIXct"),
      logical = is.logical(value), numeric = is.numeric(value)
    )
    if (!any(types) || is.matrix(value) && !is.numeric(value)) return(NULL)
    variable <- list(path = I(path), type = names(which(types))[1])
    if (is.matrix(value)) {
      columns <- lapply(seq_len(ncol(value)), function(j) as_number_array(value[rows, j]))
      return(c(variable, list(values = columns, columns = I(paste(colnames(value))))))
    }
    value <- value[rows]
    if (is.character(value)) value <- factor(value)
    if (is.factor(value)) variable$levels <- I(paste(levels(value)))
    c(variable, list(values = list(as_number_array(value))))
  }

  # The positions in the data of the model frame's rows, or NULL if they are ambiguous.
  find_subset_rows <- function(model_frame, data, response) {
    row_count <- NROW(response)
    labels <- if (is.data.frame(data)) row.names(data) else names(response)
    if (length(labels) != row_count) labels <- seq_len(row_count)
    rows <- match(row.names(model_frame), labels)
    if (!anyNA(rows) && !anyDuplicated(labels)) rows
  }

  # The formula, variables and contrasts of the formula method that is running in `frame`.
  # Only names are evaluated again, never calls, which could draw random numbers or print.
  describe_model <- function(frame, method) {
    model_frame <- get_model_frame(frame, method)
    terms <- attr(model_frame, "terms")
    x <- stats::model.matrix(terms, model_frame, frame$contrasts)
    factors <- Map(names(attr(x, "contrasts")), attr(x, "contrasts"), f = function(name, coding) {
      values <- model_frame[[name]]
      levels <- if (is.logical(values)) c("FALSE", "TRUE") else levels(as.factor(values))
      if (!isTRUE(coding %in% paste0("contr.", c("treatment", "sum", "helmert", "poly")))) {
        if (is.character(coding)) coding <- get(coding, globalenv())(levels)
        coding <- lapply(seq_len(ncol(coding)), function(j) as_number_array(coding[, j]))
      }
      list(name = name, levels = I(paste(levels)), contrasts = coding)
    })
    formula <- stats::formula(terms)
    model <- list(
      formula = paste(trimws(deparse(formula, width.cutoff = 500)), collapse = " "),
      terms = I(c("(Intercept)", attr(terms, "term.labels"))[attr(x, "assign") + 1]),
      factors = unname(factors), omitted = length(attr(model_frame, "na.action"))
    )
    paths <- unique(find_paths(formula))
    values <- lapply(paths, function(path) {
      tryCatch(error = function(e) NULL, {
        Reduce(`[[`, path[-1], eval(as.name(path[1]), frame$.pyrlm_data, environment(terms)))
      })
    })
    functions <- setdiff(all.names(formula), unlist(paths))
    # A frame that is indexed, as in d[, 2], is stored by column.
    for (i in rev(which(vapply(values, is.data.frame, NA)))) {
      paths <- c(paths[-i], lapply(names(values[[i]]), function(name) c(paths[[i]], name)))
      values <- c(values[-i], unname(as.list(values[[i]])))
    }
    # An indexed variable can be far larger than the model, and a loop would store it each time.
    is_indexed <- any(c("[", "[[") %in% functions)
    if (is_indexed && sum(lengths(values)) > 50 * length(x)) return(model)
    row_count <- nrow(model_frame) + model$omitted
    rows <- setdiff(seq_len(row_count), attr(model_frame, "na.action"))
    if (!eval(quote(missing(subset)), frame)) {
      response <- values[[which.max(vapply(values, NROW, 0))]]
      row_count <- NROW(response)
      rows <- if (!is_indexed) find_subset_rows(model_frame, frame$.pyrlm_data, response)
    }
    if (length(rows) != nrow(model_frame) || row_count > max(0, vapply(values, NROW, 0))) {
      return(model)
    }
    is_rowwise <- all(functions %in% rowwise_functions)
    variables <- Map(paths, values, f = function(path, value) {
      is_column <- NROW(value) == row_count
      describe_variable(path, value, if (is_rowwise && is_column) rows else seq_len(NROW(value)))
    })
    c(model, list(
      rows = I(rows), row_count = if (!is_rowwise) row_count,
      variables = Filter(length, unname(variables))
    ))
  }

  # Files -----------------------------------------------------------------------------------------

  # Writes the text under the first free name from `number` on, and returns the number used.
  # The directory beside the file is a lock, since forked workers may record at the same time.
  # An empty file in `log_directory` marks the case as pending, and then as saved.
  write_case <- function(text, output_directory, stem, number, log_directory) {
    repeat {
      path <- file.path(output_directory, sprintf("%s-%04d.json", stem, number))
      lock <- paste0(path, ".lock")
      if (!file.exists(path) && dir.create(lock, showWarnings = FALSE)) {
        if (!file.exists(path)) break
        unlink(lock, recursive = TRUE)
      } else if (file.access(output_directory, 2) != 0 || !dir.exists(lock) && !file.exists(path)) {
        stop("cannot write to ", output_directory)
      }
      number <- number + 1
    }
    markers <- file.path(log_directory, paste0(basename(path), c(".pending", ".saved")))
    on.exit(unlink(c(lock, markers[1]), recursive = TRUE))
    if (!file.create(markers[1], showWarnings = FALSE)) stop("cannot write to ", log_directory)
    partial_path <- file.path(lock, "part")
    bytes <- charToRaw(paste0(text, "\n"))
    # R reports a short write as a warning, or not at all.
    suppressWarnings(writeBin(bytes, partial_path))
    is_complete <- isTRUE(file.size(partial_path) == length(bytes))
    if (!is_complete || !file.rename(partial_path, path)) stop("cannot write ", path)
    file.rename(markers[1], markers[2])
    number
  }

  # Whether the call site has fewer than `limit` cases. If so, this claims one more for it.
  # Each claim is a directory, so that parallel workers share the count.
  claim_slot <- function(site, limit, log_directory) {
    checksum <- Reduce(function(sum, byte) (sum * 257 + byte) %% 1e13, as.integer(charToRaw(site)))
    slots <- file.path(log_directory, sprintf("site-%.0f", checksum))
    dir.create(slots, showWarnings = FALSE)
    first <- length(list.files(slots)) + 1
    for (slot in seq(first, length.out = max(0, limit - first + 1))) {
      if (dir.create(file.path(slots, slot), showWarnings = FALSE)) return(TRUE)
    }
    cat(".", file = file.path(log_directory, "omitted"), append = TRUE)
    FALSE
  }

  # Tracing ---------------------------------------------------------------------------------------

  psi_names <- c("psi.huber", "psi.hampel", "psi.bisquare")
  lmrob_psi_names <- c("bisquare", "lqq", "optimal", "welsh", "hampel")

  # MASS's own functions become names. One taken from a fit carries its constants as defaults.
  replace_psi_by_name <- function(arguments) {
    psi <- arguments[["psi"]]
    for (name in psi_names) {
      known <- getExportedValue("MASS", name)
      if (is.function(psi) && identical(body(psi), body(known))) {
        changed <- formals(psi)[!mapply(identical, formals(psi), formals(known))]
        arguments$psi <- name
        return(c(arguments, changed[!names(changed) %in% names(arguments)]))
      }
    }
    arguments
  }

  get_supplied <- function(frame, ...) {
    mget(Filter(function(name) !eval(call("missing", as.name(name)), frame), c(...)), frame)
  }

  get_dots <- function(frame) eval(quote(list(...)), frame)

  # The arguments of a running rlm.default. Evaluating one may draw random numbers or fit another
  # model, so they are taken in rlm's own order, and those that MM ignores stay unevaluated.
  read_rlm_arguments <- function(frame) {
    arguments <- get_supplied(frame, "x", "method", "wt.method", "test.vec", "y", "weights", "w")
    if (identical(arguments[["method"]], "MM")) {
      arguments <- c(arguments, get_supplied(frame, "lqs.control"))
      arguments$c <- get_dots(frame)[["c"]]
    } else {
      arguments <- c(arguments, get_supplied(frame, "scale.est", "psi"), get_dots(frame))
      arguments <- replace_psi_by_name(c(arguments, get_supplied(frame, "init", "lqs.control")))
      if (is.list(arguments[["init"]]) && is.numeric(arguments$init$coef)) {
        arguments$init <- arguments$init$coef
      }
    }
    seed <- arguments[["lqs.control"]][["seed"]]
    if (is.integer(seed) && length(seed) > 1) {
      arguments$lqs.control$seed <- NULL
      arguments$seed <- seed
    }
    c(arguments, get_supplied(frame, "k2", "maxit", "acc"))
  }

  read_lqs_arguments <- function(frame) {
    arguments <- get_supplied(frame, "x", "y", "intercept", "method", "quantile", "k0", "seed")
    control <- get_supplied(frame, "control")$control
    if (is.null(control)) control <- get_dots(frame)
    c(arguments, Filter(function(value) !identical(value, NA), control))
  }

  get_model_frame <- function(frame, method) {
    locals <- mget(setdiff(ls(frame), names(formals(method))), frame)
    Find(function(x) is.data.frame(x) && !is.null(attr(x, "terms")), locals)
  }

  # The controls that differ from those that the setting, the method and psi imply.
  find_changed_controls <- function(control) {
    control$method <- sub("^(MM|[Sl]?M)$", "SM", sub("^l?MD", "SMD", control$method))
    given <- list()
    for (name in c("setting", "method", "psi", names(control))) {
      implied <- do.call(robustbase::lmrob.control, given[names(given) %in% c("setting", "method", "psi")])
      implied$method <- sub("^MM$", "SM", implied$method)
      if (!identical(deparse(control[[name]]), deparse(implied[[name]]))) given[[name]] <- control[[name]]
    }
    given[c("trace.lev", "compute.outlier.stats")] <- NULL
    stats::setNames(given, sub("^nResample$", "n.resample", names(given)))
  }

  # `frame` is that of the first stage that lmrob calls, by which time it has its model frame.
  read_lmrob_arguments <- function(frame) {
    caller <- sys.parents()[find_depth(frame)]
    model_frame <- get_model_frame(sys.frame(caller), sys.function(caller))
    x <- stats::model.matrix(attr(model_frame, "terms"), model_frame, sys.frame(caller)$contrasts)
    offset <- stats::model.offset(model_frame)
    y <- stats::model.response(model_frame, "numeric") - if (is.null(offset)) 0 else offset
    arguments <- list(x = x, y = y, weights = stats::model.weights(model_frame))
    init <- frame[["init"]]
    if (!is.null(init)) {
      arguments$init <- if (is.null(init[["control"]])) init[c("coefficients", "scale")] else list()
    }
    controls <- find_changed_controls(frame$control)
    # lmrob has already evaluated the default of eps.x, on the weighted matrix.
    roots <- if (is.null(arguments$weights)) 1 else sqrt(arguments$weights)
    defaults <- robustbase::lmrob.control()$eps.x(c(max(abs(x * roots)), max(abs(frame$x))))
    if (is.numeric(controls$eps.x) && controls$eps.x %in% defaults) controls$eps.x <- NULL
    c(arguments, controls)
  }

  # The functions that are recorded. `traced` is the function that receives the design matrix,
  # `formula_method` the one that builds it, and `entry_points` are those that users call.
  r_functions <- list(
    rlm = list(
      package = "MASS", traced = "rlm.default", formula_method = "rlm.formula",
      entry_points = "rlm", read_arguments = read_rlm_arguments,
      compute_fields = compute_rlm_fields,
      choices = list(
        method = c("M", "MM"), wt.method = c("inv.var", "case"),
        scale.est = c("MAD", "Huber", "proposal 2")
      )
    ),
    lqs = list(
      package = "MASS", traced = "lqs.default", formula_method = "lqs.formula",
      entry_points = c("lqs", "ltsreg", "lmsreg"), read_arguments = read_lqs_arguments,
      compute_fields = compute_lqs_fields,
      choices = list(method = c("lts", "lqs", "lms", "S"))
    ),
    # With init = "S", lmrob calls lmrob.S before lmrob.fit.
    lmrob = list(
      package = "robustbase", traced = c("lmrob.S", "lmrob.fit"), formula_method = "lmrob",
      entry_points = "lmrob", read_arguments = read_lmrob_arguments,
      compute_fields = compute_lmrob_fields, needs_formula = TRUE
    )
  )

  # Whether frame number `depth` runs one of the functions `names` of a loaded package.
  is_running <- function(depth, package, names) {
    depth > 0 && isNamespaceLoaded(package) && any(vapply(names, function(name) {
      identical(body(sys.function(depth)), body(get(name, asNamespace(package))))
    }, NA))
  }

  find_depth <- function(frame) Position(function(other) identical(other, frame), sys.frames())

  # The frame number of the call that the user, or a package, wrote.
  find_entry_depth <- function(depth, definition) {
    is_entry <- function(i) is_running(i, definition$package, definition$entry_points[1])
    depth <- Find(is_entry, c(depth - 0:2, sys.parents()[depth]), nomatch = depth)
    # ltsreg and lmsreg call lqs through eval.parent, which adds three frames.
    if (is_running(depth - 4, definition$package, definition$entry_points[-1])) depth - 4 else depth
  }

  # The file and line of the innermost call with a source reference, as interactive R keeps them.
  locate_by_srcref <- function(depth) {
    for (call in rev(sys.calls()[seq_len(depth)])) {
      srcref <- attr(call, "srcref")
      file <- attr(srcref, "srcfile")$filename
      if (isTRUE(file.exists(paste(file)))) return(list(file = file, line = srcref[1]))
    }
  }

  # Keeps the data of a formula method in its frame. Evaluating that argument a second time could
  # give other rows, as in d[sample(n), ].
  keep_model_data <- function(frame) {
    depth <- find_depth(frame)
    for (definition in r_functions) {
      # The method calls model.frame through eval or eval.parent, and model.frame dispatches.
      for (caller in depth - 4:5) {
        if (!is_running(caller, definition$package, definition$formula_method)) next
        tracingState(TRUE)
        assign(".pyrlm_data", frame$data, sys.frame(caller))
      }
    }
  }

  # The traced call runs unchanged. Its case comes from a second, private run, so the
  # script's warnings, errors and handlers stay as they were.
  record_call <- function(frame, fun, session) {
    definition <- r_functions[[fun]]
    depth <- find_depth(frame)
    caller <- sys.parents()[depth]
    # rlm's own call of lqs is part of rlm's case.
    if (is_running(caller, "MASS", "rlm.default")) return()
    if (isTRUE(definition$needs_formula)) {
      if (!is_running(caller, definition$package, definition$formula_method)) return()
      if (isTRUE(sys.frame(caller)$.pyrlm_is_recorded)) return()
      assign(".pyrlm_is_recorded", TRUE, sys.frame(caller))
    }
    # R suspends tracing here, but an argument such as init = rlm(...) is a call to record.
    tracingState(TRUE)
    arguments <- definition$read_arguments(frame)
    tracingState(FALSE)
    entry <- find_entry_depth(depth, definition)
    tryCatch(error = session$fail, {
      call <- strtrim(paste(trimws(deparse(sys.call(entry), nlines = 4)), collapse = " "), 200)
      source <- session$locate(entry)
      if (!session$claim(if (is.null(source)) call else paste(source, collapse = ":"))) return()
      model <- if (is_running(caller, definition$package, definition$formula_method)) {
        # The matrix is still worth a case if its variables cannot be described.
        tryCatch(error = function(e) NULL, suppressWarnings(
          describe_model(sys.frame(caller), sys.function(caller))
        ))
      }
      # A session with no random state yet would seed itself from the clock, if the call draws.
      unseeded <- is.null(get_random_state())
      if (unseeded) set.seed(NULL)
      has_own_seed <- is.integer(arguments[["seed"]]) && length(arguments[["seed"]]) > 1
      seed <- if (has_own_seed) arguments[["seed"]] else get_random_state()
      if (has_own_seed) arguments$seed <- NULL
      case <- make_case(fun, arguments, seed, call, source = source, model = model)
      if (unseeded && (has_own_seed || is.null(case[["seed"]]))) set_random_state(NULL)
      session$save(to_json(case))
    })
  }

  set_trace <- function(name, package, ...) {
    tracer <- as.call(list(...))
    suppressMessages(trace(name, tracer, print = FALSE, where = asNamespace(package)))
  }

  find_installed_packages <- function() {
    packages <- unique(vapply(r_functions, `[[`, "", "package"))
    Filter(function(package) requireNamespace(package, quietly = TRUE), packages)
  }

  # `pyrlm record` gives the last three arguments. With its `log_directory`, a call that cannot be
  # saved is logged there and the script goes on; without, it is an R error.
  start <- function(output_directory, stem = "rlm", max_per_site = Inf, log_directory = NULL,
                    locate = locate_by_srcref, packages = find_installed_packages()) {
    dir.create(output_directory, showWarnings = FALSE, recursive = TRUE)
    output_directory <- normalizePath(output_directory, mustWork = TRUE)
    force(stem)
    is_logged <- !is.null(log_directory)
    if (!is_logged) dir.create(log_directory <- tempfile())
    number <- 0
    session <- list(
      locate = locate,
      claim = function(site) max_per_site == Inf || claim_slot(site, max_per_site, log_directory),
      save = function(text) {
        number <<- write_case(text, output_directory, stem, number + 1, log_directory)
      },
      fail = function(error) {
        text <- paste("pyrlm could not record a call:", conditionMessage(error))
        marker <- tempfile(tmpdir = log_directory, fileext = ".failed")
        if (is_logged && file.create(marker)) message(text) else stop(text, call. = FALSE)
      }
    )
    force(max_per_site)
    for (fun in names(Filter(function(each) each$package %in% packages, r_functions))) {
      definition <- r_functions[[fun]]
      for (name in definition$traced) {
        set_trace(name, definition$package, record_call, quote(environment()), fun, session)
      }
    }
    invisible(set_trace("model.frame.default", "stats", keep_model_data, quote(environment())))
  }

  stop_recording <- function() {
    for (each in c(r_functions, list(list(package = "stats", traced = "model.frame.default")))) {
      if (isNamespaceLoaded(each$package)) {
        for (name in each$traced) suppressMessages(untrace(name, where = asNamespace(each$package)))
      }
    }
  }

  list(
    start = start, stop = stop_recording, to_json = to_json,
    packages = unique(vapply(r_functions, `[[`, "", "package")),
    compute_case_json = function(...) to_json(make_case(...))
  )
})
