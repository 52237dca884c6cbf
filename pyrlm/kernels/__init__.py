"""Compiled passes over one `Block`."""
