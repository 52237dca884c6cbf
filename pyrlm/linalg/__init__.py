"""Least squares and functions of its triangular factor."""
