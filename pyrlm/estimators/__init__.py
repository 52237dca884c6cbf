"""One module for each method, with its options and its algorithm."""
