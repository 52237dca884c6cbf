# Regenerates fixtures/cases-lmrob. From the top of the repository, with robustbase 0.99-7:
# Rscript r_reference/make_lmrob_cases.R

stopifnot(packageVersion("robustbase") >= "0.99")
options(pyrlm.case_list = "lmrob_cases.R")
texts <- source("r_reference/build_cases.R", chdir = TRUE)$value

unlink("fixtures/cases-lmrob", recursive = TRUE)
paths <- file.path("fixtures/cases-lmrob", names(texts))
for (feature in unique(dirname(paths))) dir.create(feature, recursive = TRUE)
invisible(Map(writeLines, texts, paths))
cat(length(texts), "cases from robustbase", getNamespaceVersion("robustbase"), "\n")
