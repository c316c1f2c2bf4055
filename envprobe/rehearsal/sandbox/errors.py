"""The sandbox's one error."""


class CannotConfine(Exception):
    """Nothing was run. The message tells the user why, and what to do."""
