"""Where the rows of a fit are stored and processed: in memory, on threads, or on Dask."""
