# Starts the recorder in a script run by `pyrlm record`, and in the R processes that it starts.
# R sources the file named by R_TESTS before any profile, so the user's own start-up is unchanged.

local({
  startup_path <- Sys.getenv("R_TESTS")
  for (name in c("recorder.R", "call_sites.R")) {
    source(file.path(dirname(startup_path), name), local = TRUE)
  }
  settings <- as.list(Sys.getenv(paste0("PYRLM_", c(
    "CASES", "STEM", "MAX_PER_SITE", "LOG", "SCRIPT", "ROOT"
  ))))
  sites <- make_call_site_locator(settings$PYRLM_SCRIPT, settings$PYRLM_ROOT)
  # trace() needs the methods package, which is loaded by then.
  setHook(packageEvent("stats", "attach"), function(...) sites$watch_sourced_files())

  # The script decides whether a package is loaded, and from which library.
  lapply(pyrlm_recorder$packages, function(package) {
    setHook(packageEvent(package, "onLoad"), function(...) {
      pyrlm_recorder$start(
        settings$PYRLM_CASES, settings$PYRLM_STEM, as.numeric(settings$PYRLM_MAX_PER_SITE),
        settings$PYRLM_LOG, sites$locate, package
      )
    })
  })

  # callr clears R_TESTS in its workers, through the default of its `env` argument.
  setHook(packageEvent("callr", "onLoad"), function(...) {
    namespace <- asNamespace("callr")
    get_environment <- namespace$rcmd_safe_env
    unlockBinding("rcmd_safe_env", namespace)
    namespace$rcmd_safe_env <- function() replace(get_environment(), "R_TESTS", startup_path)
    lockBinding("rcmd_safe_env", namespace)
  })
})
