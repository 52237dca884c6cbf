# Evaluates the R Markdown file that `pyrlm record` is given. No report or figure is kept, so this
# needs knitr but not pandoc.

local({
  if (!requireNamespace("knitr", quietly = TRUE)) {
    stop('recording R Markdown needs knitr: run install.packages("knitr")', call. = FALSE)
  }
  path <- Sys.getenv("PYRLM_SCRIPT")
  lines <- readLines(path, warn = FALSE, encoding = "UTF-8")
  if (any(startsWith(lines, "params:"))) {
    assign("params", lapply(knitr::knit_params(lines), `[[`, "value"), globalenv())
  }
  # As in rmarkdown::render, an error stops the document unless its chunk allows errors.
  knitr::opts_chunk$set(error = FALSE)
  # A cached chunk would not make its calls.
  knitr::opts_hooks$set(fig.path = function(options) {
    utils::modifyList(options, list(cache = FALSE, fig.path = tempfile()))
  })
  invisible(knitr::knit(path, tempfile(), quiet = TRUE, envir = globalenv()))
})
