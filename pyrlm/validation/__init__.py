"""Validation of arguments, with errors that name the parameter and the value."""
