"""The plots of a fit, drawn from records of arrays with matplotlib."""
