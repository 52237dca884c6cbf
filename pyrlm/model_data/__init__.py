"""The design matrix, response and weights of one fit or of a batch."""
