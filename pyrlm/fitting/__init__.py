"""From validated data to the numbers of one fit, or of a batch."""
