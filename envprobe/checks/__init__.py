"""Arithmetic that a rule's condition cannot hold, for any engine. matrix/names.toml gives rules their names for it."""
