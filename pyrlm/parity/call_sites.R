# Finds the file and line of a running call. Rscript keeps no source references, and turning them
# on would change how functions print, so the calls on the stack are looked up in the parsed files.

make_call_site_locator <- local(envir = new.env(parent = baseenv()), {
  # The lines of a file. In R Markdown, those outside the R chunks are blanked.
  read_code <- function(path) {
    lines <- readLines(path, warn = FALSE)
    if (!grepl("[.][rq]md$", path, ignore.case = TRUE)) return(lines)
    code <- character(length(lines))
    fences <- grep("^[\t >]*```", lines)
    for (start in grep("^[\t >]*```+ *[{][rR][ ,}]", lines)) {
      end <- c(fences[fences > start], length(lines) + 1)[1]
      rows <- seq(start + 1, length.out = end - start - 1)
      # A chunk with eval = FALSE need not be valid R.
      if (!is.null(try_parse(lines[rows]))) code[rows] <- lines[rows]
    }
    code
  }

  try_parse <- function(text, keep_source = FALSE) {
    tryCatch(error = function(e) NULL, suppressWarnings(
      parse(text = text, keep.source = keep_source)
    ))
  }

  # The parse tree of a file, and the first line of each of its top-level expressions.
  index_file <- function(path) {
    old_options <- options(keep.parse.data = TRUE)
    on.exit(options(old_options))
    lines <- tryCatch(suppressWarnings(read_code(path)), error = function(e) character())
    expressions <- try_parse(lines, keep_source = TRUE)
    list2env(list(
      lines = lines, tree = utils::getParseData(expressions), calls = new.env(),
      starts = vapply(attr(expressions, "srcref"), `[`, 0L, 1)
    ))
  }

  # Each call of the function `name` in an indexed file: its line, its expression, the number of
  # its top-level expression, and the body of the innermost function around it.
  list_calls <- function(index, name) {
    if (!is.null(index$calls[[name]])) return(index$calls[[name]])
    tree <- index$tree
    get_parent <- function(id) tree$parent[match(id, tree$id)]
    get_expression <- function(id) try_parse(c("(", utils::getParseText(tree, id), ")"))[[1]][[2]]
    definitions <- tree$parent[tree$token %in% c("FUNCTION", "'\\\\'")]
    pipes <- tree$parent[tree$token == "PIPE"]
    tokens <- tree$id[tree$token == "SYMBOL_FUNCTION_CALL" & tree$text == name]
    index$calls[[name]] <- lapply(tokens, function(token) {
      id <- get_parent(get_parent(token))
      ancestors <- id
      while ((parent <- get_parent(ancestors[length(ancestors)])) > 0) {
        ancestors <- c(ancestors, parent)
      }
      definition <- ancestors[ancestors %in% definitions][1]
      top_level <- tree$id[tree$parent == 0 & !tree$terminal]
      list2env(list(
        line = tree$line1[tree$id == token], use_count = 0,
        # The parser rewrites x |> f() as f(x).
        calls = lapply(c(id, intersect(get_parent(id), pipes)), get_expression),
        position = match(ancestors[length(ancestors)], top_level),
        body = if (!is.na(definition)) get_expression(definition)[[3]]
      ))
    })
  }

  # The numbers of the top-level expressions in the R Markdown chunk that knitr is evaluating.
  find_chunk_positions <- function(index) {
    code <- if (isNamespaceLoaded("knitr")) trimws(knitr::opts_current$get("code"))
    lines <- trimws(index$lines)
    is_chunk <- function(start) identical(lines[start - 1 + seq_along(code)], code)
    rows <- outer(Filter(is_chunk, which(lines == code[1])) - 1, seq_along(code), `+`)
    which(index$starts %in% rows)
  }

  # `script` is the recorded file, and paths are reported relative to the directory `root`.
  function(script, root) {
    indices <- list()
    source_frames <- list()
    source_frames[script] <- list(NULL)
    # Only the main process runs the script itself, one top-level expression for each callback.
    is_main_process <- Sys.getenv("PYRLM_IS_WORKER") == ""
    Sys.setenv(PYRLM_IS_WORKER = "1")
    finished_count <- 0
    count_expression <- function(...) {
      finished_count <<- finished_count + 1
      TRUE
    }
    if (is_main_process) addTaskCallback(count_expression)

    note_sourced_file <- function(frame) {
      if (eval(quote(missing(file)), frame)) return()
      path <- frame$file
      if (is.character(path) && isTRUE(file.exists(path))) {
        source_frames[[normalizePath(path, "/")]] <<- frame
      }
    }

    # The numbers of the top-level expressions of a file that may be running now.
    find_running_positions <- function(path) {
      if (grepl("[.][rq]md$", path, ignore.case = TRUE)) {
        return(find_chunk_positions(indices[[path]]))
      }
      frame <- source_frames[[path]]
      if (is.null(frame)) return(if (is_main_process) finished_count + 1)
      # source() and sys.source() count their expressions in `i`.
      if (any(vapply(sys.frames(), identical, NA, frame))) frame$i
    }

    describe_site <- function(path, line) {
      prefix <- paste0(root, "/")
      file <- if (startsWith(path, prefix)) substring(path, nchar(prefix) + 1) else basename(path)
      list(file = file, line = line)
    }

    # The site of `call`. Among equal calls, it is one in a running function or top-level
    # expression, and among those the least used, since a block runs its calls in turn.
    find_site <- function(call, bodies, positions) {
      name <- utils::tail(if (!is.function(call[[1]])) all.names(call[[1]]), 1)
      best <- NULL
      for (path in names(indices)) {
        for (site in if (length(name)) list_calls(indices[[path]], name)) {
          if (!any(vapply(site$calls, identical, NA, call))) next
          is_current <- site$position %in% positions[[path]]
          is_active <- if (is.null(site$body)) 0 else any(vapply(bodies, identical, NA, site$body))
          score <- 2 * is_active + is_current + 1 / (2 + site$use_count)
          if (score > max(0, best$score)) best <- list(site = site, path = path, score = score)
        }
      }
      if (is.null(best)) return(NULL)
      best$site$use_count <- best$site$use_count + 1
      describe_site(best$path, best$site$line)
    }

    # The site of the innermost call in the user's files, at or outside frame number `depth`.
    locate <- function(depth) {
      for (path in setdiff(names(source_frames), names(indices))) {
        indices[[path]] <<- index_file(path)
      }
      positions <- sapply(names(indices), find_running_positions, simplify = FALSE)
      bodies <- lapply(seq_len(depth), function(i) body(sys.function(i)))
      for (call in rev(sys.calls()[seq_len(depth)])) {
        attr(call, "srcref") <- NULL
        is_source <- identical(call[[1]], quote(source)) || identical(call[[1]], quote(sys.source))
        if (is_source) break
        site <- find_site(call, bodies, positions)
        if (!is.null(site)) return(site)
      }
      # No call is written in a file, as when printing a plot fits its smoother.
      for (path in rev(names(Filter(length, positions)))) {
        line <- indices[[path]]$starts[positions[[path]][1]]
        if (!is.na(line)) return(describe_site(path, line))
      }
    }

    watch_sourced_files <- function() {
      tracer <- as.call(list(note_sourced_file, quote(environment())))
      for (name in c("source", "sys.source")) {
        suppressMessages(trace(name, tracer, print = FALSE, where = baseenv()))
      }
    }

    list(locate = locate, watch_sourced_files = watch_sourced_files)
  }
})
