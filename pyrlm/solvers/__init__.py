"""Algorithms that the estimators share. None knows the name of a method."""
