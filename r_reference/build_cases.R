# Evaluates cases.R. The value of this file is the JSON text of each case, named by its path.
# Source it with chdir = TRUE. The option pyrlm.case_list names another list than cases.R.

local({
  source("../pyrlm/parity/recorder.R", local = TRUE)
  source("problems.R", local = TRUE)
  case_scope <- environment()
  case_texts <- character()

  make_file_name <- function(problem, arguments) {
    words <- paste(names(arguments), vapply(arguments, deparse1, ""), collapse = " ")
    words <- gsub("psi psi.|, drop = FALSE", "", gsub('"', "", words))
    words <- gsub("[^A-Za-z0-9._]+", "-", chartr("+-", "pm", words))
    paste0(sub("-+$", "", paste(problem, words, sep = "-")), ".json")
  }

  add_case <- function(fun, feature, problem, expressions) {
    data <- problems[[problem]]
    given <- lapply(expressions, eval, c(data, n = nrow(data$x), p = ncol(data$x)), case_scope)
    arguments <- c(data[setdiff(c("x", "y"), names(given))], given[names(given) != "seed"])
    seed <- if (is.null(given[["seed"]])) 1 else given[["seed"]]
    path <- file.path(feature, make_file_name(problem, expressions))
    stopifnot(!tolower(path) %in% tolower(names(case_texts)))
    call <- deparse1(as.call(c(as.name(fun), as.name(problem), expressions)))
    case_texts[[path]] <<- pyrlm_recorder$compute_case_json(fun, arguments, seed, call)
  }

  make_case_adder <- function(fun) {
    function(feature, problems, ...) {
      expressions <- as.list(do.call(bquote, list(substitute(list(...)), case_scope)))[-1]
      choices <- lapply(expressions, function(e) {
        if (is.call(e) && identical(e[[1]], quote(each))) as.list(e)[-1] else list(e)
      })
      grid <- expand.grid(c(list(problems), lapply(choices, seq_along)), stringsAsFactors = FALSE)
      for (row in seq_len(nrow(grid))) {
        add_case(fun, feature, grid[row, 1], Map(`[[`, choices, grid[row, -1]))
      }
    }
  }

  rlm <- make_case_adder("rlm")
  lqs <- make_case_adder("lqs")
  lmrob <- make_case_adder("lmrob")
  source(getOption("pyrlm.case_list", "cases.R"), local = TRUE)
  case_texts
})
