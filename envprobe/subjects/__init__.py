"""Facts worked out from a context, by subject. matrix/names.toml gives rules their names for them."""
