"""The one parser of an engine's flags: reading words as a release would, and changing them."""
