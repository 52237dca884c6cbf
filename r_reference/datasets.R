# Writes the data sets that ship with pyrlm. From the root: Rscript r_reference/datasets.R

# write.csv keeps 15 digits, and some of the values in `phones` need 17.
format_exactly <- function(x) {
  ifelse(as.numeric(as.character(x)) == x, as.character(x), sprintf("%.17g", x))
}

write_dataset <- function(data, name) {
  has_row_names <- !identical(rownames(data), as.character(seq_len(nrow(data))))
  is_numeric <- vapply(data, is.numeric, TRUE)
  data[is_numeric] <- lapply(data[is_numeric], format_exactly)
  path <- file.path("pyrlm", "datasets", paste0(name, ".csv"))
  write.csv(data, path, row.names = has_row_names, quote = FALSE)
}

write_dataset(datasets::stackloss, "stackloss")
write_dataset(as.data.frame(MASS::phones), "phones")
write_dataset(MASS::hills, "hills")
write_dataset(robustbase::kootenay, "kootenay")
write_dataset(datasets::warpbreaks, "warpbreaks")
