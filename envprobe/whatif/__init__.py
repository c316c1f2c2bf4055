"""Hosts and launches with something changed."""
