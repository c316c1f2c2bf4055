"""Faults in what is installed."""
