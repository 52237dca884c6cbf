"""Covariances, tests and diagnostics, as functions on arrays.

The same functions serve one fit, a stack of fits (leading dimensions) and a fit on Dask.
"""
