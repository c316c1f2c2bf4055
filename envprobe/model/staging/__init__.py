"""Lays out a model for a rehearsal: its small files whole, and its weights as sparse files with their headers."""
