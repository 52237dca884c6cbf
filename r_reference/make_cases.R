# Regenerates fixtures/cases. From the top of the repository: Rscript r_reference/make_cases.R
# Given a directory, it writes the cases there instead, and changes nothing in the repository.

output_directory <- commandArgs(trailingOnly = TRUE)[1]
texts <- source("r_reference/build_cases.R", chdir = TRUE)$value

if (is.na(output_directory)) {
  output_directory <- "fixtures/cases"
  unlink(output_directory, recursive = TRUE)

  # The case that ships with the package, for its documentation.
  source("pyrlm/parity/recorder.R")
  example <- list(x = model.matrix(~year, MASS::phones), y = MASS::phones$calls, method = "MM")
  call <- 'rlm(calls ~ year, phones, method = "MM")'
  text <- pyrlm_recorder$compute_case_json("rlm", example, 1, call)
  writeLines(text, "pyrlm/parity/example.json")
}

paths <- file.path(output_directory, names(texts))
for (feature in unique(dirname(paths))) dir.create(feature, recursive = TRUE)
invisible(Map(writeLines, texts, paths))
cat(length(texts), "cases from", R.version.string, "and MASS", getNamespaceVersion("MASS"), "\n")
