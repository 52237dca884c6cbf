"""Compilation with numba. No other package imports the internals of numba or llvmlite."""
