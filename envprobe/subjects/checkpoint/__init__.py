"""The model: its files, its config, and who can load it."""
