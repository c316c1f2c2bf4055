"""Faults in a launch's words and variables."""
